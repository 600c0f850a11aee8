listen: ":3128"
admin: 127.0.0.1:3129 # No other pod can reach this address, but kubectl exec and port-forward can.
metrics: ":9464"

allow: []

# Private ranges are always refused. Add any public range that the cluster uses for
# its nodes, pods, Services or API server.
reserved: []

credentials:
  - name: claude
    profile: claude-api-key
    file: /run/secrets/sandstile/claude
