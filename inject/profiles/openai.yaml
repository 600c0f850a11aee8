ai_hosts:
  api.openai.com: openai
  "*.api.openai.com": openai
  chatgpt.com: openai
  "*.chatgpt.com": openai

profiles:
  codex-api-key:
    accepts: [base_url]
    base_url: https://api.openai.com/v1
    header: Authorization
    format: "Bearer {}"
    routes:
      - POST,WEBSOCKET ${base_url}/responses
      - POST ${base_url}/responses/compact
      - POST ${base_url}/alpha/search
      - GET ${base_url}/models
    direct:
      other_urls:
        - https://us.api.openai.com/v1
        - https://eu.api.openai.com/v1
        - https://ae.api.openai.com/v1
        - https://au.api.openai.com/v1
        - https://in.api.openai.com/v1
        - https://jp.api.openai.com/v1
      routes:
        - GET chatgpt.com/backend-api/codex/models
      env:
        OPENAI_BASE_URL: "" # A later credential's gateway must not apply.
    gateway:
      env:
        OPENAI_BASE_URL: "${base_url}" # for the SDKs
      files:
        # Codex ignores that variable. A provider entry also keeps it from asking chatgpt.com for
        # models, and from trying a WebSocket, which few gateways have. The rest is as below.
        .codex/config.toml: |
          model_provider = "sandstile"
          check_for_update_on_startup = false
          web_search = "disabled"

          [model_providers.sandstile]
          name = "Gateway"
          base_url = "${base_url}"
          requires_openai_auth = true

          [analytics]
          enabled = false

          [features]
          apps = false
          daemon_auto_start = false
          image_generation = false
          plugins = false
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
    named_origin:
      route: GET chatgpt.com/backend-api/wham/accounts/check
      field: workspace_backend_origin
      domains: [chatgpt.com, openai.com]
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
      client:
        file: .codex/auth.json
        folder_variable: CODEX_HOME
        prefers: [CODEX_API_KEY, OPENAI_API_KEY]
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

billing_headers: [OpenAI-Organization, OpenAI-Project, ChatGPT-Account-ID]

closed_routes:
  - chatgpt.com/backend-api/accounts/switch-workspace-token*

side_routes:
  - GET raw.githubusercontent.com/openai/codex/main/announcement_tip.toml
  - GET chatgpt.com/backend-api/wham/settings/user
  - GET chatgpt.com/backend-api/wham/rate-limit-reset-credits

side_hosts: [ab.chatgpt.com]

sign_in_files:
  .codex/auth.json:
    - OPENAI_API_KEY
    - tokens > access_token
    - tokens > refresh_token
