# This file holds what Sandstile knows about the agents and their providers. The
# type profile in profile.go documents the keys of a profile.
#
# In env, files and headers, ${...} expands to the stand-in or to metadata from
# sign_in. template.go lists the names. A variable that expands to nothing is not set.
#
# A path such as "tokens > access_token > exp" leads to a value in a JSON document.
# Where it meets a JWT, it continues in the JWT's claims.

# The hosts of these routes are the AI hosts. The routes are exact, because a prefix
# would also open routes that store data where other people can read it.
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
    # Claude Code sends this request without a credential before each WebFetch.
    open_routes: &claude-open-routes
      - GET api.anthropic.com/api/web/domain_info
    wire_format: anthropic
    env:
      ANTHROPIC_API_KEY: "${stand_in}"
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
      CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: "1"
    unset: [ANTHROPIC_AUTH_TOKEN, CLAUDE_CODE_OAUTH_TOKEN]
    files:
      # Trusting / does not extend to git repositories, so Claude Code still asks about those.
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
    wire_format: anthropic
    sign_in:
      token: claudeAiOauth > accessToken
      expires: [claudeAiOauth > expiresAt]
      metadata:
        plan: [claudeAiOauth > subscriptionType]
        tier: [claudeAiOauth > rateLimitTier]
    sign_in_hint: start `claude` outside the sandbox, which renews it or asks for /login
    env:
      CLAUDE_CODE_OAUTH_TOKEN: "${stand_in}"
      # Claude Code chooses its default model by these two values, which it cannot get from a token.
      CLAUDE_CODE_SUBSCRIPTION_TYPE: "${plan}"
      CLAUDE_CODE_RATE_LIMIT_TIER: "${tier}"
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
      CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: "1"
    unset: [ANTHROPIC_AUTH_TOKEN]
    overridden_by: [ANTHROPIC_API_KEY]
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
    # These cookies are Cloudflare's, and identify no account.
    cookies: &codex-cookies [__cf_bm, __cflb, _cfuvid, cf_clearance]
    # Codex fetches a tip from here at each start, and no setting stops it.
    anonymous_side_hosts: &codex-side-hosts [raw.githubusercontent.com]
    wire_format: openai
    sign_in:
      token: OPENAI_API_KEY
    env:
      OPENAI_API_KEY: "${stand_in}" # for the SDKs
      CODEX_API_KEY: "${stand_in}" # for codex exec
    files:
      .codex/auth.json: |
        {"OPENAI_API_KEY": ${stand_in:json}}
      # These settings turn off web search, which would make every request need a tool rule,
      # the image tool, which calls a route that is not listed, and the daemon, which would
      # update itself and outlive the session whose password it has.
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
    # This replaces the sandbox's header, so that the sandbox cannot choose another workspace.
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
    wire_format: openai
    sign_in:
      token: tokens > access_token
      expires: [tokens > access_token > exp]
      metadata:
        account:
          - tokens > account_id
          - tokens > access_token > https://api.openai.com/auth > chatgpt_account_id
        plan:
          - tokens > id_token > https://api.openai.com/auth > chatgpt_plan_type
          - tokens > access_token > https://api.openai.com/auth > chatgpt_plan_type
    sign_in_hint: start `codex` outside the sandbox, which renews it, or run `codex login` there
    unset: [OPENAI_API_KEY]
    overridden_by: [CODEX_API_KEY]
    files:
      # In this auth_mode, Codex never refreshes its token. The real id_token can be
      # exchanged for an API key, so the sandbox gets a fake one. The fake names the real
      # plan, from which Codex learns whether to fetch a workspace's policy.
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

  # This profile is for no agent. Its routes and variables depend on the repositories
  # and the site that a user names, so github.go adds them.
  github-read:
    header: Authorization
    format: "Bearer {}"
    basic_user: x-access-token
    unset: [GH_TOKEN, GITHUB_TOKEN, GH_ENTERPRISE_TOKEN, GITHUB_ENTERPRISE_TOKEN]

# These headers choose who is billed, so they are removed from a sandbox's requests
# to every credential's host.
billing_headers:
  - OpenAI-Organization
  - OpenAI-Project
  - ChatGPT-Account-ID
  - anthropic-workspace-id
  - anthropic-user-profile-id

# These routes answer with a new credential, so no configured route can open them.
closed_routes:
  - api.anthropic.com/api/oauth/claude_cli/create_api_key*
  - chatgpt.com/backend-api/accounts/switch-workspace-token*

# On every credential's host, a request whose path ends in one of these paths is checked
# before it is sent: its body or its WebSocket messages are read in the given format. On an
# AI host, that also applies to the paths below these. A free route costs no tokens. A route
# with a tool needs the rule for that tool, whatever the body says.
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

# The agents request these routes at each start, and work without them. So they do not
# become pending, and no error suggests adding them.
side_routes:
  - GET raw.githubusercontent.com/openai/codex/main/announcement_tip.toml
  - GET chatgpt.com/backend-api/wham/settings/user
  - GET chatgpt.com/backend-api/wham/rate-limit-reset-credits

# The agents contact these hosts in the background. They work without them, but they wait
# for the answer, so requests to these hosts are not held.
#
# A profile's anonymous_side_hosts are similar, but other programs use them too. In a session
# that does not inspect, a CONNECT to one of them counts as the agent's only if it has no
# headers other than Host and Proxy-Authorization.
side_hosts:
  - ab.chatgpt.com
  - downloads.claude.ai

# These files in a home directory show that an agent is signed in with a real credential.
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
    - oauthAccount > accountUuid # The tokens themselves may be in the macOS Keychain.
  .claude.json.backup: *claude-state
  .codex/auth.json:
    - OPENAI_API_KEY
    - tokens > access_token
    - tokens > refresh_token
