ai_hosts:
  bedrock-runtime.*.amazonaws.com: bedrock
  bedrock-runtime.*.amazonaws.com.cn: bedrock
  bedrock-runtime.*.amazonaws.eu: bedrock
  bedrock-runtime.*.api.aws: bedrock
  bedrock-runtime-fips.*.amazonaws.com: bedrock
  bedrock-runtime-fips.*.api.aws: bedrock
  bedrock-mantle.*.api.aws: anthropic

profiles:
  claude-bedrock:
    requires: [region]
    accepts: [base_url]
    base_url: https://bedrock-runtime.${region}.amazonaws.com
    header: Authorization
    format: "Bearer {}"
    # Other makers' models take bodies in formats that are not checked, and other ARNs name stored prompts
    # and endpoints. So a model is one of Anthropic's, or an account's own name for a model.
    routes:
      - POST ${base_url}/model/*anthropic.*/invoke-with-response-stream
      - POST ${base_url}/model/*anthropic.*/invoke
      - POST ${base_url}/model/*anthropic.*/count-tokens
      - POST ${base_url}/model/arn*%2F*anthropic.*/invoke-with-response-stream
      - POST ${base_url}/model/arn*%2F*anthropic.*/invoke
      - POST ${base_url}/model/arn*%2F*anthropic.*/count-tokens
      - POST ${base_url}/model/arn*application-inference-profile%2F*/invoke-with-response-stream
      - POST ${base_url}/model/arn*application-inference-profile%2F*/invoke
      - POST ${base_url}/model/arn*application-inference-profile%2F*/count-tokens
      - POST ${base_url}/model/arn*provisioned-model%2F*/invoke-with-response-stream
      - POST ${base_url}/model/arn*provisioned-model%2F*/invoke
      - POST ${base_url}/model/arn*provisioned-model%2F*/count-tokens
    direct:
      env:
        ANTHROPIC_BEDROCK_BASE_URL: ""
      # Claude Code reads the inference profiles at each start, to find the account's models.
      routes:
        - GET bedrock.${region}.amazonaws.com/inference-profiles
        - GET bedrock.${region}.amazonaws.com/inference-profiles/*
    gateway:
      routes:
        - GET ${base_url}/inference-profiles
        - GET ${base_url}/inference-profiles/*
      env:
        ANTHROPIC_BEDROCK_BASE_URL: "${base_url}"
    open_routes:
      - GET api.anthropic.com/api/web/domain_info
    wire_format: bedrock
    cloud: aws
    env:
      CLAUDE_CODE_USE_BEDROCK: "1"
      # The next two hide the settings of a later credential.
      CLAUDE_CODE_USE_VERTEX: ""
      ANTHROPIC_BASE_URL: ""
      AWS_REGION: "${region}"
      AWS_BEARER_TOKEN_BEDROCK: "${stand_in}"
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
      CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: "1"
    unset:
      - AWS_ACCESS_KEY
      - AWS_ACCESS_KEY_ID
      - AWS_CONTAINER_AUTHORIZATION_TOKEN
      - AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE
      - AWS_CONTAINER_CREDENTIALS_FULL_URI
      - AWS_CONTAINER_CREDENTIALS_RELATIVE_URI
      - AWS_SECRET_ACCESS_KEY
      - AWS_SECRET_KEY
      - AWS_SECURITY_TOKEN
      - AWS_SESSION_TOKEN
      - AWS_WEB_IDENTITY_TOKEN_FILE
      - CLAUDE_CODE_OAUTH_TOKEN
    overridden_by: [ANTHROPIC_API_KEY, ANTHROPIC_AUTH_TOKEN]
    files:
      .claude.json: |
        {
          "hasCompletedOnboarding": true,
          "projects": {"/": {"hasTrustDialogAccepted": true}}
        }

auth_headers: [X-Amz-Security-Token]

# These make up a presigned URL.
auth_parameters: [x_amz_credential, x_amz_security_token, x_amz_signature, awsaccesskeyid]

billing_headers: [x-amzn-bedrock-projectidentifier]
