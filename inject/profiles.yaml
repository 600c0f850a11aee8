# What Sandstile knows about the agents and their providers.
#
# In env, files and headers, ${...} is filled from the stand-in and the facts that
# sign_in finds. template.go has the names. A variable that comes out empty is left out.
#
# A field, like "tokens > access_token > exp", is a way into a JSON document. A
# step into a JWT goes on in its claims.

# The hosts of these profiles are the AI hosts. Routes are exact: a prefix would
# also open routes that store data where a stranger can read it.
profiles:
  claude-api-key:
    header: X-Api-Key
    format: "{}"
    routes: &claude-routes
      - POST api.anthropic.com/v1/messages
      - POST api.anthropic.com/v1/messages/count_tokens
      - GET api.anthropic.com/v1/models
      - GET api.anthropic.com/api/claude_code/settings
      - GET api.anthropic.com/api/claude_code/policy_limits
    # Claude Code asks this before each WebFetch, with no credential.
    open_routes: &claude-open-routes
      - GET api.anthropic.com/api/web/domain_info
    errors: anthropic
    env:
      ANTHROPIC_API_KEY: "${stand_in}"
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
      CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: "1"
    unset: [ANTHROPIC_AUTH_TOKEN, CLAUDE_CODE_OAUTH_TOKEN]
    files:
      # Trust in / does not reach into a git repository, which is still asked about.
      .claude.json: |
        {
          "hasCompletedOnboarding": true,
          "projects": {"/": {"hasTrustDialogAccepted": true}},
          "customApiKeyResponses": {"approved": [${stand_in_tail:json}]}
        }

  claude-oauth:
    header: Authorization
    format: "Bearer {}"
    routes: *claude-routes
    open_routes: *claude-open-routes
    errors: anthropic
    sign_in:
      token: claudeAiOauth > accessToken
      expires: [claudeAiOauth > expiresAt]
      again: start `claude` outside the sandbox, which renews it or asks for /login
      facts:
        plan: [claudeAiOauth > subscriptionType]
        tier: [claudeAiOauth > rateLimitTier]
    env:
      CLAUDE_CODE_OAUTH_TOKEN: "${stand_in}"
      # Claude Code chooses its default model by these, which a token does not tell it.
      CLAUDE_CODE_SUBSCRIPTION_TYPE: "${plan}"
      CLAUDE_CODE_RATE_LIMIT_TIER: "${tier}"
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
      CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: "1"
    unset: [ANTHROPIC_AUTH_TOKEN]
    outranked_by: [ANTHROPIC_API_KEY]
    files:
      .claude.json: |
        {
          "hasCompletedOnboarding": true,
          "projects": {"/": {"hasTrustDialogAccepted": true}}
        }

  codex-api-key:
    header: Authorization
    format: "Bearer {}"
    routes:
      - POST,WEBSOCKET api.openai.com/v1/responses
      - POST api.openai.com/v1/responses/compact
      - POST api.openai.com/v1/alpha/search
      - GET api.openai.com/v1/models
      - GET chatgpt.com/backend-api/codex/models
    # Cloudflare's own, which identify no account.
    cookies: &codex-cookies [__cf_bm, __cflb, _cfuvid, cf_clearance]
    # Codex fetches a tip from here at each start, and no setting stops it.
    anonymous_side_hosts: &codex-side-hosts [raw.githubusercontent.com]
    errors: openai
    sign_in:
      token: OPENAI_API_KEY
    env:
      OPENAI_API_KEY: "${stand_in}" # the SDKs
      CODEX_API_KEY: "${stand_in}" # codex exec
    files:
      .codex/auth.json: |
        {"OPENAI_API_KEY": ${stand_in:json}}
      # Web search would be offered with each request, and need its rule each time.
      # The image tool would call a route that is not listed.
      # The daemon would update itself, and outlive the session whose password it has.
      .codex/config.toml: &codex-settings |
        check_for_update_on_startup = false
        web_search = "disabled"

        [analytics]
        enabled = false

        [features]
        apps = false
        daemon_auto_start = false
        image_generation = false
        plugins = false

  codex-chatgpt:
    header: Authorization
    format: "Bearer {}"
    # Set here whatever the sandbox sent, so that it cannot choose another workspace.
    headers:
      ChatGPT-Account-ID: "${account}"
    routes:
      - POST,WEBSOCKET chatgpt.com/backend-api/codex/responses
      - POST chatgpt.com/backend-api/codex/responses/compact
      - POST chatgpt.com/backend-api/codex/alpha/search
      - GET chatgpt.com/backend-api/codex/models
      - GET chatgpt.com/backend-api/wham/accounts/check
      - GET chatgpt.com/backend-api/wham/config/bundle
      - GET chatgpt.com/backend-api/wham/usage
    cookies: *codex-cookies
    anonymous_side_hosts: *codex-side-hosts
    errors: openai
    sign_in:
      token: tokens > access_token
      expires: [tokens > access_token > exp]
      again: start `codex` outside the sandbox, which renews it, or run `codex login` there
      facts:
        account:
          - tokens > account_id
          - tokens > access_token > https://api.openai.com/auth > chatgpt_account_id
        plan:
          - tokens > id_token > https://api.openai.com/auth > chatgpt_plan_type
          - tokens > access_token > https://api.openai.com/auth > chatgpt_plan_type
    unset: [OPENAI_API_KEY]
    outranked_by: [CODEX_API_KEY]
    files:
      # In this mode Codex never refreshes. The real id_token can be exchanged for
      # an API key, so this one is made up. It has the true plan, by which Codex
      # knows to fetch a workspace's policy.
      .codex/auth.json: |
        {
          "auth_mode": "chatgptAuthTokens",
          "tokens": {
            "id_token": ${id_token:json},
            "access_token": ${stand_in:json},
            "refresh_token": "",
            "account_id": ${account:json}
          },
          "last_refresh": "2099-01-01T00:00:00Z"
        }
      .codex/config.toml: *codex-settings

# These choose who is billed, so a sandbox's are dropped on every credential's host.
billing_headers:
  - OpenAI-Organization
  - OpenAI-Project
  - ChatGPT-Account-ID
  - anthropic-workspace-id
  - anthropic-user-profile-id

# These answer with a new credential, so no configured route opens them.
closed_routes:
  - api.anthropic.com/api/oauth/claude_cli/create_api_key*
  - chatgpt.com/backend-api/accounts/switch-workspace-token*

# On every credential's host, a request whose path ends in one of these is read before it
# is sent: its body or its WebSocket's messages, in that format. On an AI host, so is any
# request below one. A free route spends no tokens. A route with a tool needs that tool's
# rule, whatever its body says.
model_routes:
  - {path: /v1/messages, format: anthropic}
  - {path: /v1/messages/batches, format: anthropic}
  - {path: /v1/messages/count_tokens, format: anthropic, free: true}
  - {path: /responses, format: openai}
  - {path: /responses/compact, format: openai}
  - {path: /responses/input_tokens, format: openai, free: true}
  - {path: /chat/completions, format: openai}
  - {path: /images/generations, format: openai-media}
  - {path: /images/edits, format: openai-media}
  - {path: /images/variations, format: openai-media}
  - {path: /v1/moderations, format: openai-media, free: true}
  - {path: /alpha/search, tool: web_search}

# The agents ask for these at each start and work without them, so nobody is
# asked about them, or advised to add them.
side_routes:
  - GET raw.githubusercontent.com/openai/codex/main/announcement_tip.toml
  - GET chatgpt.com/backend-api/wham/settings/user
  - GET chatgpt.com/backend-api/wham/rate-limit-reset-credits

# The agents ask these on their own and work without them, but wait for the answer.
# A profile's anonymous_side_hosts are of use to other programs too. In a session that does not
# inspect, a CONNECT to one is taken for the agent's if it has no header but Host and the password.
side_hosts:
  - ab.chatgpt.com
  - downloads.claude.ai

# Where a home folder shows that an agent is really signed in.
sign_in_files:
  .claude/.credentials.json:
    - claudeAiOauth > accessToken
    - claudeAiOauth > refreshToken
  .claude/settings.json:
    - env > ANTHROPIC_API_KEY
    - env > ANTHROPIC_AUTH_TOKEN
    - env > CLAUDE_CODE_OAUTH_TOKEN
  .claude.json: &claude-state
    - primaryApiKey
    - oauthAccount > accountUuid # the tokens may be in the macOS Keychain
  .claude.json.backup: *claude-state
  .codex/auth.json:
    - OPENAI_API_KEY
    - tokens > access_token
    - tokens > refresh_token
