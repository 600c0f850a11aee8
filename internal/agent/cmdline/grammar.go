package cmdline

import (
	"slices"
	"strings"
)

// A Grammar describes an agent's command line well enough to tell its flags from its prompt. The
// lists name each flag by its first name in Flags.
type Grammar struct {
	// Flags has one entry for each flag: its names, followed by <v> for a value, [v] for an optional
	// value, or <v...> for one or more values.
	Flags []string

	repeatable       []string   // flags whose values accumulate when they are repeated
	selectors        []string   // flags that select a conversation
	singleRun        []string   // flags that apply only to one prompt or to starting a conversation
	batchOnly        []string   // flags that work only when the agent answers and exits
	exclusive        [][]string // groups in which a later flag replaces an earlier one
	selectorCommands []string   // subcommands that select a conversation
	otherCommands    []string   // subcommands that involve no conversation
}

// splitFlagSpecs splits a list of flags at semicolons and line breaks.
func splitFlagSpecs(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ';' || r == '\n' || r == '\t' })
}

// Claude is the grammar of Claude Code. It includes documented flags that `claude --help` leaves out.
var Claude = &Grammar{
	Flags: splitFlagSpecs(`--add-dir <v...>; --advisor <v>; --agent <v>; --agents <v>; --allow-account-switch; --allow-dangerously-skip-permissions
		--allowedTools --allowed-tools <v...>; --append-system-prompt <v>; --append-system-prompt-file <v>; --append-subagent-system-prompt <v>
		--autocompact <v>; --ax-screen-reader; --bg --background; --bare; --betas <v...>; --brief; --channels <v...>; --chrome; --cloud [v]
		--continue -c; --dangerously-load-development-channels <v...>; --dangerously-skip-permissions; --debug -d [v]; --debug-file <v>; --desktop
		--disable-slash-commands; --disallowedTools --disallowed-tools <v...>; --effort <v>; --environment <v>; --exclude-dynamic-system-prompt-sections
		--fallback-model <v>; --file <v...>; --fork-session; --forward-subagent-text; --from-pr [v]; --help -h; --ide; --include-hook-events
		--include-partial-messages; --init; --init-only; --input-format <v>; --json-schema <v>; --maintenance; --max-budget-usd <v>
		--max-thinking-tokens <v>; --max-turns <v>; --mcp-config <v...>; --model <v>; --name -n <v>; --no-chrome; --no-session-persistence
		--output-format <v>; --permission-mode <v>; --permission-prompt-tool <v>; --permission-prompts <v>; --plugin-dir <v>; --plugin-url <v>
		--prefill <v>; --print -p; --prompt-suggestions [v]; --remote-control [v]; --remote-control-session-name-prefix <v>; --replay-user-messages
		--restricted; --resume -r [v]; --resume-session-at <v>; --rewind-files <v>; --safe-mode; --session-id <v>; --setting-sources <v>
		--settings <v>; --strict-mcp-config; --system-prompt <v>; --system-prompt-file <v>; --system-prompt-snapshot <v>; --teammate-mode <v>
		--teleport [v]; --thinking <v>; --tmux; --tools <v...>; --verbose; --version -v; --worktree -w [v]`),
	repeatable: strings.Fields("--add-dir --allowedTools --betas --channels --disallowedTools --file --mcp-config --plugin-dir --plugin-url"),
	selectors:  strings.Fields("--continue --resume --from-pr --teleport --session-id"),
	singleRun:  strings.Fields("--fork-session --help --init-only --prefill --resume-session-at --rewind-files --version"),
	batchOnly: strings.Fields(`--print --allow-account-switch --forward-subagent-text --include-hook-events --include-partial-messages --input-format
		--json-schema --max-budget-usd --max-turns --no-session-persistence --output-format --permission-prompt-tool --permission-prompts --replay-user-messages`),
	exclusive: [][]string{
		{"--dangerously-skip-permissions", "--permission-mode"}, {"--dangerously-skip-permissions", "--restricted"}, {"--chrome", "--no-chrome"},
		{"--system-prompt", "--system-prompt-file"}, {"--append-system-prompt", "--append-system-prompt-file"},
	},
	otherCommands: strings.Fields(`accept-program agents attach auth auto-mode doctor gateway import install logs mcp plugin plugins purge respawn rm
		setup-token stop kill ultrareview update upgrade`),
}

const codexBypass = "--dangerously-bypass-approvals-and-sandbox"

// Codex is the grammar of Codex and of its subcommands exec, resume, fork and review.
var Codex = &Grammar{
	Flags: splitFlagSpecs(`--add-dir <v>; --all; --approve-for-me; --ask-for-approval -a <v>; --base <v>; --cd -C <v>; --cloud; --color <v>; --commit <v>
		--config -c <v>; --cyber-access-program <v>; --dangerously-bypass-approvals-and-sandbox --yolo; --dangerously-bypass-hook-trust; --disable <v>
		--enable <v>; --env <v>; --ephemeral; --help -h; --ignore-rules; --ignore-user-config; --image -i <v...>; --include-non-interactive; --json; --last
		--local-provider <v>; --model -m <v>; --no-alt-screen; --no-daemon; --oss; --output-last-message -o <v>; --output-schema <v>; --profile -p <v>
		--remote <v>; --remote-auth-token-env <v>; --sandbox -s <v>; --search; --skip-git-repo-check; --strict-config; --thread-source <v>; --title <v>
		--trust; --uncommitted; --version -V; --worktree`),
	repeatable: strings.Fields("--add-dir --config --disable --enable"),
	singleRun:  strings.Fields("--all --base --commit --help --image --include-non-interactive --last --title --uncommitted --version"),
	batchOnly: strings.Fields(`--color --cyber-access-program --ephemeral --ignore-rules --ignore-user-config --json --output-last-message
		--output-schema --skip-git-repo-check --thread-source --trust`),
	exclusive: [][]string{
		{codexBypass, "--approve-for-me", "--ask-for-approval"}, {codexBypass, "--approve-for-me", "--sandbox"},
	},
	selectorCommands: strings.Fields("resume fork review"),
	otherCommands: strings.Fields(`agents login logout mcp plugin app-server remote-control completion update doctor sandbox debug queue archive delete
		migrate-rollouts migrate-nfs-db unarchive exec-server features help`),
}

// codexBeforeExec are the flags that Codex accepts before the exec subcommand, but not after it.
var codexBeforeExec = strings.Fields("--ask-for-approval --search --no-alt-screen --no-daemon")

// An arity is how many values a flag takes, in the notation of [Grammar.Flags].
type arity string

const (
	noValue       arity = ""
	oneValue      arity = "<v>"
	optionalValue arity = "[v]"
	manyValues    arity = "<v...>"
	unknownFlag   arity = "?"
)

// lookup returns the first name and the arity of a flag, given any of its names.
func (g *Grammar) lookup(written string) (name string, _ arity) {
	for _, line := range g.Flags {
		if words := strings.Fields(line); slices.Contains(words, written) {
			if last := words[len(words)-1]; last[0] != '-' {
				return words[0], arity(last)
			}
			return words[0], noValue
		}
	}
	return written, unknownFlag
}

// replaces reports whether a newer flag overrides a previous one.
func (g *Grammar) replaces(newer, previous flag) bool {
	if newer.name == previous.name {
		return !slices.Contains(g.repeatable, newer.name) || slices.Equal(newer.words, previous.words)
	}
	return slices.ContainsFunc(g.exclusive, func(names []string) bool {
		return slices.Contains(names, newer.name) && slices.Contains(names, previous.name)
	})
}
