profiles:
  # This profile is for no agent. Its routes and variables depend on the repositories
  # and the site that a user names, so github.go adds them.
  github-read:
    requires: [repositories]
    accepts: [base_url]
    header: Authorization
    format: "Bearer {}"
    basic_user: x-access-token
    unset: [GH_TOKEN, GITHUB_TOKEN, GH_ENTERPRISE_TOKEN, GITHUB_ENTERPRISE_TOKEN]
