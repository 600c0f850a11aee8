# The built-in profiles. Their hosts are the AI hosts.
#
# Routes are exact. A prefix would also open routes that hand out new
# credentials, or that store data where a stranger can read it.
#
# In env and files, {} stands for the session's stand-in.

claude-api-key:
  header: X-Api-Key
  format: "{}"
  routes:
    - POST api.anthropic.com/v1/messages
    - POST api.anthropic.com/v1/messages/count_tokens
    - GET api.anthropic.com/v1/models
    - GET api.anthropic.com/api/claude_code/settings
    - GET api.anthropic.com/api/claude_code/policy_limits
  # Claude Code asks this before each WebFetch, with no credential.
  open_routes:
    - GET api.anthropic.com/api/web/domain_info
  errors: anthropic
  env:
    ANTHROPIC_API_KEY: "{}"

codex-api-key:
  header: Authorization
  format: "Bearer {}"
  routes:
    - POST api.openai.com/v1/responses
    - POST api.openai.com/v1/responses/compact
    - GET api.openai.com/v1/models
    - GET chatgpt.com/backend-api/codex/models
  # Cloudflare's own, which identify no account.
  cookies: [__cf_bm, __cflb, _cfuvid, cf_clearance]
  env:
    OPENAI_API_KEY: "{}" # the SDKs
    CODEX_API_KEY: "{}" # codex exec
  files:
    .codex/auth.json: '{"OPENAI_API_KEY":"{}"}'
