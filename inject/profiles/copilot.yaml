ai_hosts:
  "*.githubcopilot.com": copilot

profiles:
  # The credential is a GitHub token, which may open much more than Copilot.
  copilot:
    base_url: https://api.githubcopilot.com
    header: Authorization
    format: "Bearer {}"
    routes:
      - POST ${base_url}/chat/completions
      - POST,WEBSOCKET ${base_url}/responses
      - POST ${base_url}/v1/messages
      - GET ${base_url}/models
      # These three choose the model for "auto", which is all that some plans have. They answer with
      # a session token, which clients send along with their credential and never in its place.
      - POST ${base_url}/auto
      - POST ${base_url}/models/session
      - POST ${base_url}/models/session/intent
    direct:
      other_urls:
        - https://api.individual.githubcopilot.com
        - https://api.business.githubcopilot.com
        - https://api.enterprise.githubcopilot.com
      routes:
        - GET api.github.com/copilot_internal/user # the login, the plan and its host
        # Copilot CLI enforces an organisation's policy from these two.
        - GET api.github.com/copilot_internal/managed_settings
        - GET api.github.com/copilot_internal/content_exclusion
    shared_hosts: [api.github.com]
    wire_format: copilot
    # Copilot CLI ignores a token that lacks one of GitHub's prefixes.
    token_prefix: gho_
    env:
      COPILOT_GITHUB_TOKEN: "${stand_in}"
      # Copilot CLI would otherwise follow the GH_HOST of a credential for GitHub Enterprise.
      COPILOT_GH_HOST: github.com
      COPILOT_AUTO_UPDATE: "false"
    unset: [GH_TOKEN, GITHUB_TOKEN]

# Copilot's API takes an integration's signature in place of a token.
auth_headers: [Request-Hmac]

closed_routes:
  - api.github.com/copilot_internal/v2/token*
  - api.github.com/copilot_internal/token*

# GitHub's MCP server would act with all that the token may do, so no error suggests adding it.
side_routes:
  - api.githubcopilot.com/mcp*
  - api.individual.githubcopilot.com/mcp*
  - api.business.githubcopilot.com/mcp*
  - api.enterprise.githubcopilot.com/mcp*
  - GET api.githubcopilot.com/agents/swe/*
  - GET api.individual.githubcopilot.com/agents/swe/*
  - GET api.business.githubcopilot.com/agents/swe/*
  - GET api.enterprise.githubcopilot.com/agents/swe/*

side_hosts:
  - cafe.github.com # metrics
  - telemetry.individual.githubcopilot.com
  - telemetry.business.githubcopilot.com
  - telemetry.enterprise.githubcopilot.com

sign_in_files:
  .copilot/config.json:
    - authTokens > * > token
    - lastLoggedInUser > login # The token itself may be in the system's keychain.
    - copilotTokens > * # Older versions wrote these two.
    - copilot_tokens > *
