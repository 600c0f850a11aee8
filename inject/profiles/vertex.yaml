ai_hosts:
  aiplatform.googleapis.com: vertex
  aiplatform.mtls.googleapis.com: vertex
  aiplatform.*.rep.googleapis.com: vertex
  "*-aiplatform.googleapis.com": vertex
  "*-aiplatform.mtls.googleapis.com": vertex

profiles:
  claude-vertex:
    requires: [project, region]
    accepts: [base_url]
    base_url: https://${region}-aiplatform.googleapis.com/v1
    region_urls:
      global: https://aiplatform.googleapis.com/v1
      us: https://aiplatform.us.rep.googleapis.com/v1
      eu: https://aiplatform.eu.rep.googleapis.com/v1
    header: Authorization
    format: "Bearer {}"
    # Tokens are counted by a model named count-tokens.
    routes:
      - POST ${base_url}/projects/${project}/locations/${region}/publishers/anthropic/models/*:streamRawPredict
      - POST ${base_url}/projects/${project}/locations/${region}/publishers/anthropic/models/*:rawPredict
    direct:
      env:
        ANTHROPIC_VERTEX_BASE_URL: ""
    gateway:
      env:
        ANTHROPIC_VERTEX_BASE_URL: "${base_url}"
    open_routes:
      - GET api.anthropic.com/api/web/domain_info
    wire_format: vertex
    cloud: google
    env:
      CLAUDE_CODE_USE_VERTEX: "1"
      # The next two hide the settings of a later credential.
      CLAUDE_CODE_USE_BEDROCK: ""
      ANTHROPIC_BASE_URL: ""
      CLOUD_ML_REGION: "${region}"
      ANTHROPIC_VERTEX_PROJECT_ID: "${project}"
      # Claude Code then does not sign in to Google itself, and sends the next variable as its Bearer token.
      CLAUDE_CODE_SKIP_VERTEX_AUTH: "1"
      ANTHROPIC_AUTH_TOKEN: "${stand_in}"
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
      CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: "1"
    unset: [CLAUDE_CODE_OAUTH_TOKEN, CLOUDSDK_AUTH_ACCESS_TOKEN, GOOGLE_APPLICATION_CREDENTIALS, GOOGLE_OAUTH_ACCESS_TOKEN]
    overridden_by: [ANTHROPIC_API_KEY]
    files:
      .claude.json: |
        {
          "hasCompletedOnboarding": true,
          "projects": {"/": {"hasTrustDialogAccepted": true}}
        }

# gemini.yaml has the other ways in which Google's APIs take a key, and the header that chooses who is billed.
auth_headers: [X-Goog-Iam-Authorization-Token]
auth_parameters: [bearer_token]
