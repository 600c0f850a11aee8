gemini:
  title: Gemini CLI
  package: "@google/gemini-cli"
  version: 0.72.0
  profiles: [gemini-api-key]

  # Skipping the permission questions is safe, because the sandbox confines the agent.
  unattended: [--yolo]
  resume: [--resume, latest]

  # Each project has a folder under tmp, whose .project_root says which project that is.
  conversation: [.gemini/tmp/*/.project_root, .gemini/tmp/*/chats, .gemini/tmp/*/tool-outputs, .gemini/tmp/*/*/plans, .gemini/tmp/*/*/tracker]

  # Trusting a repository is safe, because whatever it makes the agent run stays in the sandbox.
  each_repository:
    env:
      GEMINI_CLI_TRUST_WORKSPACE: "true"
  with_task:
    files:
      .gemini/GEMINI.md: "${task}"

  home_variables: [GEMINI_CLI_HOME]
  secret_files: [.gemini/.env, .gemini/oauth_creds.json, .gemini/settings.json, .gemini/mcp-oauth-tokens.json, .gemini/a2a-oauth-tokens.json]

  grammar:
    no_prompt_on_resume: true
    batch_prompt: --prompt
    interactive_prompt: --prompt-interactive
    batch_only: [--output-format]
    repeatable: [--admin-policy, --allowed-mcp-server-names, --allowed-tools, --extensions, --include-directories, --policy]
    selectors: [--resume, --session-file, --session-id]
    single_run: [--delete-session, --help, --list-extensions, --list-models, --list-sessions, --version]
    other_commands: [extension, extensions, gemma, hook, hooks, mcp, models, skill, skills]
    worktree: [--worktree]
    strict: true
    exclusive:
      - [--yolo, --approval-mode]
    flags:
      - --accept-raw-output-risk
      - --acp --experimental-acp
      - --admin-policy <v>
      - --allowed-mcp-server-names <v>
      - --allowed-tools <v>
      - --approval-mode <v>
      - --debug -d
      - --delete-session <v>
      - --extensions -e <v>
      - --help -h
      - --include-directories <v>
      - --list-extensions -l
      - --list-models
      - --list-sessions
      - --model -m <v>
      - --output-format -o <v>
      - --policy <v>
      - --prompt -p <v>
      - --prompt-interactive -i <v>
      - --raw-output
      - --resume -r [v]
      - --sandbox -s
      - --screen-reader
      - --session-file <v>
      - --session-id <v>
      - --skip-trust
      - --version -v
      - --worktree -w [v]
      - --yolo -y
