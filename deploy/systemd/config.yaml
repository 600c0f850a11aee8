# Every key is described in docs/reference/configuration.md.
allow: []

# systemd hands over /etc/sandstile/keys/NAME as keys_NAME, when the service starts.
# credentials:
#   - name: claude
#     profile: claude-api-key
#     file: /run/credentials/sandstile.service/keys_claude
