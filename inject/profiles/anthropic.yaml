ai_hosts:
  api.anthropic.com: anthropic

profiles:
  claude-api-key:
    accepts: [base_url]
    base_url: https://api.anthropic.com
    header: X-Api-Key
    format: "{}"
    routes: &claude-routes
      - POST ${base_url}/v1/messages
      - POST ${base_url}/v1/messages/count_tokens
      - GET ${base_url}/v1/models
    direct: &claude-direct
      routes:
        - GET api.anthropic.com/api/claude_code/settings
        - GET api.anthropic.com/api/claude_code/policy_limits
      # An empty value keeps a later credential's gateway or cloud from applying.
      env: {ANTHROPIC_BASE_URL: "", CLAUDE_CODE_USE_BEDROCK: "", CLAUDE_CODE_USE_VERTEX: ""}
    gateway: &claude-gateway
      env: {ANTHROPIC_BASE_URL: "${base_url}", CLAUDE_CODE_USE_BEDROCK: "", CLAUDE_CODE_USE_VERTEX: ""}
    # Claude Code sends this request without a credential before each WebFetch.
    open_routes: &claude-open-routes
      - GET api.anthropic.com/api/web/domain_info
    wire_format: anthropic
    env:
      ANTHROPIC_API_KEY: "${stand_in}"
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
      CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: "1"
    unset: [CLAUDE_CODE_OAUTH_TOKEN]
    overridden_by: [ANTHROPIC_AUTH_TOKEN]
    files:
      # Trusting / does not extend to git repositories, so Claude Code still asks about those.
      .claude.json: |
        {
          "hasCompletedOnboarding": true,
          "projects": {"/": {"hasTrustDialogAccepted": true}},
          "customApiKeyResponses": {"approved": [${stand_in_tail:json}]}
        }

  claude-oauth:
    base_url: https://api.anthropic.com
    header: Authorization
    format: "Bearer {}"
    routes: *claude-routes
    direct: *claude-direct
    open_routes: *claude-open-routes
    wire_format: anthropic
    sign_in:
      token: claudeAiOauth > accessToken
      expires: [claudeAiOauth > expiresAt]
      metadata:
        plan: [claudeAiOauth > subscriptionType]
        tier: [claudeAiOauth > rateLimitTier]
      client:
        file: .claude/.credentials.json
        folder_variable: CLAUDE_CONFIG_DIR
        prefers: [ANTHROPIC_API_KEY, ANTHROPIC_AUTH_TOKEN, CLAUDE_CODE_OAUTH_TOKEN, CLAUDE_CODE_USE_BEDROCK, CLAUDE_CODE_USE_FOUNDRY, CLAUDE_CODE_USE_VERTEX]
    sign_in_hint: start `claude` outside the sandbox, which renews it or asks for /login
    env:
      CLAUDE_CODE_OAUTH_TOKEN: "${stand_in}"
      # Claude Code chooses its default model by these two values, which it cannot get from a token.
      CLAUDE_CODE_SUBSCRIPTION_TYPE: "${plan}"
      CLAUDE_CODE_RATE_LIMIT_TIER: "${tier}"
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
      CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: "1"
    overridden_by: [ANTHROPIC_API_KEY, ANTHROPIC_AUTH_TOKEN]
    files:
      .claude.json: &claude-onboarded |
        {
          "hasCompletedOnboarding": true,
          "projects": {"/": {"hasTrustDialogAccepted": true}}
        }

  claude-gateway:
    requires: [base_url]
    header: Authorization
    format: "Bearer {}"
    routes: *claude-routes
    gateway: *claude-gateway
    open_routes: *claude-open-routes
    wire_format: anthropic
    env:
      ANTHROPIC_AUTH_TOKEN: "${stand_in}"
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
      CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: "1"
    unset: [CLAUDE_CODE_OAUTH_TOKEN]
    overridden_by: [ANTHROPIC_API_KEY]
    files:
      .claude.json: *claude-onboarded

billing_headers: [anthropic-workspace-id, anthropic-user-profile-id]

closed_routes:
  - api.anthropic.com/api/oauth/claude_cli/create_api_key*

side_hosts: [downloads.claude.ai]

sign_in_files:
  .claude/.credentials.json:
    - claudeAiOauth > accessToken
    - claudeAiOauth > refreshToken
  .claude/settings.json:
    - env > ANTHROPIC_API_KEY
    - env > ANTHROPIC_AUTH_TOKEN
    - env > CLAUDE_CODE_OAUTH_TOKEN
    - env > ANTHROPIC_FOUNDRY_API_KEY
    - env > AWS_BEARER_TOKEN_BEDROCK
    - env > AWS_SECRET_ACCESS_KEY
  .claude.json: &claude-state
    - primaryApiKey
    - oauthAccount > accountUuid # The tokens themselves may be in the macOS Keychain.
  .claude.json.backup: *claude-state
