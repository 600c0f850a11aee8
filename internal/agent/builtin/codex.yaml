codex:
  title: Codex
  package: "@openai/codex"
  version: 0.177.3
  shared_image: true
  profiles: [codex-api-key, codex-chatgpt]

  unattended: [exec]
  resume: [resume, --last]
  conversation: [.codex/sessions]

  # Codex's own sandbox cannot work without privileges that the container lacks. If these settings
  # were in the home, a repository's settings would override them.
  system_files:
    /etc/codex/managed_config.toml: |
      sandbox_mode = "danger-full-access"
  with_task:
    system_files:
      /etc/codex/managed_config.toml: |
        developer_instructions = ${task:json}
  # Trusting a repository is safe, because whatever it makes the agent run stays in the sandbox.
  each_repository:
    files:
      .codex/config.toml: |
        [projects.${repository:json}]
        trust_level = "trusted"

  home_variables: [CODEX_HOME]
  secret_files: [.codex/auth.json, .codex/config.toml]

  grammar:
    batch_commands: [exec, e, review]
    before_batch_command: [--ask-for-approval, --search, --no-alt-screen, --no-daemon]
    batch_only: [--color, --cyber-access-program, --ephemeral, --ignore-rules, --ignore-user-config, --json, --output-last-message, --output-schema,
      --skip-git-repo-check, --thread-source, --trust]
    repeatable: [--add-dir, --config, --disable, --enable]
    selector_commands: [resume, fork, review]
    single_run: [--all, --base, --commit, --help, --image, --include-non-interactive, --last, --title, --uncommitted, --version]
    other_commands: [agents, login, logout, mcp, plugin, app-server, remote-control, completion, update, doctor, sandbox, debug, queue, archive,
      delete, migrate-rollouts, migrate-nfs-db, unarchive, exec-server, features, help]
    interactive_resume: [--include-non-interactive]
    worktree: [--worktree]
    # Without this flag, Codex looks only at the conversations of the current folder.
    worktree_resume: [--all]
    exclusive:
      - [--dangerously-bypass-approvals-and-sandbox, --approve-for-me, --ask-for-approval]
      - [--dangerously-bypass-approvals-and-sandbox, --approve-for-me, --sandbox]
    # These are the flags of Codex itself, and of exec, resume, fork and review.
    flags:
      - --add-dir <v>
      - --all
      - --approve-for-me
      - --ask-for-approval -a <v>
      - --base <v>
      - --cd -C <v>
      - --cloud
      - --color <v>
      - --commit <v>
      - --config -c <v>
      - --cyber-access-program <v>
      - --dangerously-bypass-approvals-and-sandbox --yolo
      - --dangerously-bypass-hook-trust
      - --disable <v>
      - --enable <v>
      - --env <v>
      - --ephemeral
      - --help -h
      - --ignore-rules
      - --ignore-user-config
      - --image -i <v...>
      - --include-non-interactive
      - --json
      - --last
      - --local-provider <v>
      - --model -m <v>
      - --no-alt-screen
      - --no-daemon
      - --oss
      - --output-last-message -o <v>
      - --output-schema <v>
      - --profile -p <v>
      - --remote <v>
      - --remote-auth-token-env <v>
      - --sandbox -s <v>
      - --search
      - --skip-git-repo-check
      - --strict-config
      - --thread-source <v>
      - --title <v>
      - --trust
      - --uncommitted
      - --version -V
      - --worktree
