# This is the sidecar's configuration. After a change, run: docker compose exec sandstile sandstile reload

admin: ":3129"
admin_hosts: [sandstile]
admin_token_file: /run/secrets/admin_token
metrics: ":9464"

credentials:
  - name: claude
    profile: claude-api-key # or claude-oauth, for a token from `claude setup-token`
    file: /run/secrets/claude_key

allow: []
