ai_hosts:
  generativelanguage.googleapis.com: gemini
  generativelanguage.mtls.googleapis.com: gemini

profiles:
  gemini-api-key:
    accepts: [base_url]
    base_url: https://generativelanguage.googleapis.com
    header: X-Goog-Api-Key
    format: "{}"
    key_parameter: key
    routes:
      - POST ${base_url}/v1beta/models/*:streamGenerateContent
      - POST ${base_url}/v1beta/models/*:generateContent
      - POST ${base_url}/v1beta/models/*:countTokens
      - GET ${base_url}/v1beta/models
      - POST ${base_url}/v1/models/*:streamGenerateContent
      - POST ${base_url}/v1/models/*:generateContent
      - POST ${base_url}/v1/models/*:countTokens
      - GET ${base_url}/v1/models
    gateway:
      env:
        GOOGLE_GEMINI_BASE_URL: "${base_url}"
    wire_format: gemini
    env:
      GEMINI_API_KEY: "${stand_in}"
    unset: [GOOGLE_API_KEY] # Google's SDKs prefer it to GEMINI_API_KEY.
    files:
      .gemini/settings.json: |
        {
          "security": {"auth": {"selectedType": "gemini-api-key"}},
          "privacy": {"usageStatisticsEnabled": false},
          "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false}
        }

auth_headers: [X-Goog-Api-Key]
auth_parameters: [oauth_token]
billing_headers: [x-goog-user-project, x-goog-quota-user]

closed_routes:
  - generativelanguage.googleapis.com/*/auth_tokens* # These are short-lived keys for the Live API.

sign_in_files:
  .gemini/oauth_creds.json: [access_token, refresh_token]
  .gemini/google_accounts.json: [active] # The tokens themselves may be in a keychain.
  # These two are not JSON, so any content counts. Gemini CLI derives the first one's key from the host's and the user's name.
  .gemini/gemini-credentials.json: []
  .gemini/.env: []
