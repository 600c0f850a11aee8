# Every key is described in docs/reference/configuration.md.
allow: []

# When the service starts, systemd provides /etc/sandstile/keys/NAME as the credential keys_NAME.
# credentials:
#   - name: claude
#     profile: claude-api-key
#     file: /run/credentials/sandstile.service/keys_claude
