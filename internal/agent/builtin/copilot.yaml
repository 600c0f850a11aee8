copilot:
  title: Copilot CLI
  package: "@github/copilot"
  version: 1.0.102
  profiles: [copilot]

  # No setting or variable turns the telemetry off.
  command: [copilot, --disable-client-telemetry]
  # Skipping the permission questions is safe, because the sandbox confines the agent.
  unattended: [--allow-all, --no-ask-user]
  resume: [--resume, "${conversation_id}"]

  conversation: [.copilot/session-state]
  # A lock names a process of the earlier sandbox.
  not_stored: [.copilot/session-state/.session-operation-locks, .copilot/session-state/*/*.lock]
  conversation_id:
    path: '\.copilot/session-state/([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})/events\.jsonl'
    contains: '"type":"user.message"'

  env:
    COPILOT_SETUP_TERMINAL: "false"
  files:
    # Trusting every folder is safe, because whatever one makes the agent run stays in the sandbox.
    .copilot/config.json: |
      {"trustedFolders": ["/"]}
    # These settings turn off what needs routes that are closed, and the provider's tool search, which
    # would make every request need a tool rule.
    .copilot/settings.json: |
      {
        "disabledMcpServers": ["github-mcp-server", "githubiq"],
        "memory": false,
        "remoteExport": false,
        "toolSearch": false
      }
  with_task:
    files:
      .copilot/copilot-instructions.md: "${task}"

  home_variables: [COPILOT_HOME, COPILOT_CACHE_HOME, COPILOT_PKG_CACHE_HOME]
  secret_files: [.copilot/config.json, .copilot/mcp-config.json, .copilot/providers.json]

  grammar:
    batch_prompt: --prompt
    interactive_prompt: --interactive
    batch_only: [--enable-memory, --output-format, --share, --share-gist, --silent]
    repeatable: [--add-dir, --add-github-mcp-tool, --add-github-mcp-toolset, --additional-mcp-config, --allow-tool, --allow-url, --deny-tool,
      --deny-url, --disable-mcp-server, --dynamic-retrieval, --enable-mcp-server, --mcp-github-auth, --plugin-dir, --secret-env-vars]
    selectors: [--connect, --continue, --resume, --session-id]
    single_run: [--attachment, --fleet, --help, --name, --trust-folder, --version]
    other_commands: [app, completion, config, help, init, instruction, login, lsp, mcp, memories, plugin, sandbox, sessions, skill, update,
      version, workflow]
    worktree: [--worktree]
    exclusive:
      - [--allow-all, --yolo]
      - [--autopilot, --mode]
      - [--bash-env, --no-bash-env]
      - [--experimental, --no-experimental]
      - [--mouse, --no-mouse]
      - [--remote, --no-remote]
      - [--remote-export, --no-remote-export]
    flags:
      - --acp
      - --add-dir <v>
      - --add-github-mcp-tool <v>
      - --add-github-mcp-toolset <v>
      - --additional-mcp-config <v>
      - --agent <v>
      - --allow-all
      - --allow-all-mcp-server-instructions
      - --allow-all-paths
      - --allow-all-tools
      - --allow-all-urls
      - --allow-tool <v...>
      - --allow-url <v...>
      - --assisted-approval
      - --attachment <v>
      - --auto-tier <v>
      - --autopilot
      - --available-tools <v...>
      - --banner
      - --bash-env [v]
      - -C <v>
      - --connect [v]
      - --context <v>
      - --continue
      - --deny-tool <v...>
      - --deny-url <v...>
      - --disable-builtin-mcps
      - --disable-client-telemetry
      - --disable-mcp-server <v>
      - --disallow-temp-dir
      - --dynamic-retrieval <v>
      - --enable-all-github-mcp-tools
      - --enable-mcp-server <v>
      - --enable-memory
      - --environment-compute-id <v>
      - --environment-host <v>
      - --excluded-tools <v...>
      - --experimental
      - --extension-sdk-path <v>
      - --fleet
      - --help -h
      - --interactive -i <v>
      - --log-dir <v>
      - --log-level <v>
      - --max-ai-credits <v>
      - --max-autopilot-continues <v>
      - --mcp-github-auth <v>
      - --mode <v>
      - --model <v>
      - --mouse [v]
      - --name -n <v>
      - --no-ask-user
      - --no-auto-update
      - --no-bash-env
      - --no-color
      - --no-custom-instructions
      - --no-eager-powershell-resolution
      - --no-experimental
      - --no-mouse
      - --no-remote
      - --no-remote-export
      - --output-format <v>
      - --plain-diff
      - --plan
      - --plugin-dir <v>
      - --prompt -p <v>
      - --reasoning-effort <v>
      - --remote
      - --remote-export
      - --resume -r [v]
      - --screen-reader
      - --secret-env-vars <v...>
      - --session-id <v>
      - --share [v]
      - --share-gist
      - --silent -s
      - --stream <v>
      - --trust-folder
      - --usage-output-file <v>
      - --version -v
      - --yolo
      - --worktree -w [v]
