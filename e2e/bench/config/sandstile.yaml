# The check for reserved addresses, the records and the log have their default settings.
listen: "{{.Listen}}"
metrics: 127.0.0.1:9464
admin_token_file: admin-token
include: [rules.txt]
upstream:
  ca_file: "{{.Roots}}"
credentials:
  - name: "{{.Credential}}"
    host: "{{.API}}"
    header: Authorization
    format: "Bearer {}"
    routes: ["GET {{.API}}/v1/*"]
    stand_in_env: API_TOKEN
    file: key
