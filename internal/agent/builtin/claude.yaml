claude:
  title: Claude Code
  package: "@anthropic-ai/claude-code"
  version: 2.1.358
  shared_image: true
  profiles: [claude-api-key, claude-oauth, claude-gateway, claude-bedrock, claude-vertex]

  # Skipping the permission questions is safe, because the sandbox confines the agent.
  unattended: [--print, --dangerously-skip-permissions]
  # --continue would skip a conversation that was started with --print.
  resume: [--resume, "${conversation_id}"]

  conversation: [.claude/projects, .claude/todos, .claude/tasks, .claude/plans]
  # Memories are notes, which are copied from the host for each run.
  not_stored: [.claude/projects/*/memory]
  conversation_id:
    path: '\.claude/projects/[^/]+/([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\.jsonl'
    contains: '"type":"user"'

  # Trusting a repository is safe, because whatever it makes the agent run stays in the sandbox.
  each_repository:
    files:
      .claude.json: '{"projects": {${repository:json}: {"hasTrustDialogAccepted": true}}}'
  with_task:
    system_files:
      /etc/claude-code/CLAUDE.md: "${task}"

  home_variables: [CLAUDE_CONFIG_DIR]
  secret_files: [.claude.json*, .claude/.credentials.json, .claude/settings*.json]

  grammar:
    batch_flags: [--print]
    batch_only: [--print, --allow-account-switch, --forward-subagent-text, --include-hook-events, --include-partial-messages, --input-format,
      --json-schema, --max-budget-usd, --max-turns, --no-session-persistence, --output-format, --permission-prompt-tool, --permission-prompts,
      --replay-user-messages]
    repeatable: [--add-dir, --allowedTools, --betas, --channels, --disallowedTools, --file, --mcp-config, --plugin-dir, --plugin-url]
    selectors: [--continue, --resume, --from-pr, --teleport, --session-id]
    single_run: [--fork-session, --help, --init-only, --prefill, --resume-session-at, --rewind-files, --version]
    other_commands: [accept-program, agents, attach, auth, auto-mode, doctor, gateway, import, install, logs, mcp, plugin, plugins, purge, respawn,
      rm, setup-token, stop, kill, ultrareview, update, upgrade]
    worktree: [--worktree, --tmux]
    exclusive:
      - [--dangerously-skip-permissions, --permission-mode]
      - [--dangerously-skip-permissions, --restricted]
      - [--chrome, --no-chrome]
      - [--system-prompt, --system-prompt-file]
      - [--append-system-prompt, --append-system-prompt-file]
    # These include documented flags that `claude --help` leaves out.
    flags:
      - --add-dir <v...>
      - --advisor <v>
      - --agent <v>
      - --agents <v>
      - --allow-account-switch
      - --allow-dangerously-skip-permissions
      - --allowedTools --allowed-tools <v...>
      - --append-system-prompt <v>
      - --append-system-prompt-file <v>
      - --append-subagent-system-prompt <v>
      - --autocompact <v>
      - --ax-screen-reader
      - --bg --background
      - --bare
      - --betas <v...>
      - --brief
      - --channels <v...>
      - --chrome
      - --cloud [v]
      - --continue -c
      - --dangerously-load-development-channels <v...>
      - --dangerously-skip-permissions
      - --debug -d [v]
      - --debug-file <v>
      - --desktop
      - --disable-slash-commands
      - --disallowedTools --disallowed-tools <v...>
      - --effort <v>
      - --environment <v>
      - --exclude-dynamic-system-prompt-sections
      - --fallback-model <v>
      - --file <v...>
      - --fork-session
      - --forward-subagent-text
      - --from-pr [v]
      - --help -h
      - --ide
      - --include-hook-events
      - --include-partial-messages
      - --init
      - --init-only
      - --input-format <v>
      - --json-schema <v>
      - --maintenance
      - --max-budget-usd <v>
      - --max-thinking-tokens <v>
      - --max-turns <v>
      - --mcp-config <v...>
      - --model <v>
      - --name -n <v>
      - --no-chrome
      - --no-session-persistence
      - --output-format <v>
      - --permission-mode <v>
      - --permission-prompt-tool <v>
      - --permission-prompts <v>
      - --plugin-dir <v>
      - --plugin-url <v>
      - --prefill <v>
      - --print -p
      - --prompt-suggestions [v]
      - --remote-control [v]
      - --remote-control-session-name-prefix <v>
      - --replay-user-messages
      - --restricted
      - --resume -r [v]
      - --resume-session-at <v>
      - --rewind-files <v>
      - --safe-mode
      - --session-id <v>
      - --setting-sources <v>
      - --settings <v>
      - --strict-mcp-config
      - --system-prompt <v>
      - --system-prompt-file <v>
      - --system-prompt-snapshot <v>
      - --teammate-mode <v>
      - --teleport [v]
      - --thinking <v>
      - --tmux
      - --tools <v...>
      - --verbose
      - --version -v
      - --worktree -w [v]
