opencode:
  title: OpenCode
  package: opencode-ai
  version: 1.19.5
  debian_packages: [ripgrep] # OpenCode would download it for its first search.

  # The variable overrides a repository's settings, so no prompt goes to another provider, such as
  # OpenCode's own with its free models. The model is in a file, which a repository can override.
  profiles:
    claude-api-key:
      env:
        OPENCODE_CONFIG_CONTENT: >-
          {"enabled_providers": ["anthropic"], "provider": {"anthropic": {"options": {"baseURL": "${base_url}/v1", "apiKey": ${stand_in:json}}}}}
      files: &claude-model
        .config/opencode/opencode.json: |
          {"model": "anthropic/claude-sonnet-5-5"}
    claude-gateway:
      env:
        OPENCODE_CONFIG_CONTENT: >-
          {"enabled_providers": ["anthropic"], "provider": {"anthropic": {"options": {"baseURL": "${base_url}/v1", "authToken": ${stand_in:json}}}}}
        ANTHROPIC_API_KEY: "" # OpenCode fails if it has both a key and a token.
      files: *claude-model
    codex-api-key:
      env:
        OPENCODE_CONFIG_CONTENT: >-
          {"enabled_providers": ["openai"], "provider": {"openai": {"options": {"baseURL": "${base_url}", "apiKey": ${stand_in:json}}}}}
      files:
        .config/opencode/opencode.json: |
          {"model": "openai/gpt-6.1-sol"}
    gemini-api-key:
      env:
        OPENCODE_CONFIG_CONTENT: >-
          {"enabled_providers": ["google"], "provider": {"google": {"options": {"baseURL": "${base_url}/v1beta", "apiKey": ${stand_in:json}}}}}
      files:
        .config/opencode/opencode.json: |
          {"model": "google/gemini-3.8-flash"}

  unattended: [run, --auto]
  resume: [--continue]
  conversation: [.local/share/opencode/plans, .local/share/opencode/tool-output]
  databases:
    - path: .local/share/opencode/opencode.db
      # The database also holds sign-ins, approvals, remote workspaces and commands. A trigger could put them back.
      scrub:
        - PRAGMA writable_schema = ON; DELETE FROM sqlite_schema WHERE type = 'trigger'; PRAGMA writable_schema = RESET
        - DELETE FROM account
        - DELETE FROM account_state
        - DELETE FROM control_account
        - DELETE FROM credential
        - DELETE FROM permission
        - DELETE FROM session_share
        - DELETE FROM workspace
        - UPDATE project SET commands = NULL

  env:
    OPENCODE_DISABLE_AUTOUPDATE: "1"
    OPENCODE_DISABLE_DEFAULT_PLUGINS: "1" # They sign in to subscriptions.
    OPENCODE_DISABLE_LSP_DOWNLOAD: "1"
    OPENCODE_DISABLE_MODELS_FETCH: "1"
    OTUI_TREE_SITTER_WORKER_PATH: ${home}/.config/opencode/highlighter.js
  files:
    # Without these two files, OpenCode installs its plugin SDK from npm at each start.
    .config/opencode/node_modules/.keep: "\n"
    .config/opencode/package-lock.json: |
      {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
    # No setting stops these downloads.
    .config/opencode/highlighter.js: |
      // This is OpenCode's own highlighter, but it does not download grammars from GitHub.
      import "/$bunfs/root/opentui-tree-sitter-worker.js";
      globalThis.fetch = () => Promise.reject(new Error("the highlighter downloads nothing in a sandbox"));
  with_task:
    files:
      .config/opencode/AGENTS.md: |
        ${task}

  home_variables: [OPENCODE_AUTH_CONTENT, OPENCODE_CONFIG, OPENCODE_CONFIG_DIR, OPENCODE_DB]
  secret_files: [.local/share/opencode/auth.json, .config/opencode/opencode.json*]

  grammar:
    prompted_resume: [--mini] # The full interface drops a prompt when it continues a conversation.
    interactive_prompt: --prompt
    batch_commands: [run]
    batch_only: [--attach, --command, --dir, --file, --format, --interactive, --password, --thinking, --title, --username, --variant]
    selectors: [--continue, --session]
    single_run: [--command, --file, --fork, --help, --title, --version]
    repeatable: [--cors]
    other_commands: [acp, agent, attach, auth, completion, db, debug, export, github, import, mcp, models, plug, plugin, pr, providers, serve,
      session, stats, uninstall, upgrade, web]
    # These are the flags of OpenCode itself, and of run.
    flags:
      - --agent <v>
      - --attach <v>
      - --auto --yolo --dangerously-skip-permissions
      - --command <v>
      - --continue -c
      - --cors <v...>
      - --dir <v>
      - --file -f <v...>
      - --fork
      - --format <v>
      - --help -h
      - --hostname <v>
      - --interactive -i
      - --log-level <v>
      - --mdns
      - --mdns-domain <v>
      - --mini
      - --model -m <v>
      - --no-replay
      - --password -p <v>
      - --port <v>
      - --print-logs
      - --prompt <v>
      - --pure
      - --replay-limit <v>
      - --session -s <v>
      - --thinking
      - --title <v>
      - --username -u <v>
      - --variant <v>
      - --version -v
