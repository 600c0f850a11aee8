package agentargs

import (
	"slices"
	"strings"
)

// A Grammar is what must be known of an agent's command line to tell its flags from its prompt.
// Each list has flags by their first long name.
type Grammar struct {
	// Flags is written as the agent's help writes them: the names, and then <v> for a value, [v]
	// for an optional one, or <v...> for one or more.
	Flags []string

	lists        []string   // whose values add up when they are repeated
	selectors    []string   // which choose a conversation
	forOneRun    []string   // which belong to the first prompt, or to starting a conversation
	batchOnly    []string   // which work only where the agent answers and exits
	rivals       [][]string // of which a later one takes the place of an earlier one
	selectorCmds []string   // subcommands that choose a conversation
	otherCmds    []string   // subcommands that hold no conversation
}

func flagLines(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ';' || r == '\n' || r == '\t' })
}

// Claude is the grammar of Claude Code, with the documented flags that its help leaves out.
var Claude = &Grammar{
	Flags: flagLines(`--add-dir <v...>; --advisor <v>; --agent <v>; --agents <v>; --allow-account-switch; --allow-dangerously-skip-permissions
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
	lists:     strings.Fields("--add-dir --allowedTools --betas --channels --disallowedTools --file --mcp-config --plugin-dir --plugin-url"),
	selectors: strings.Fields("--continue --resume --from-pr --teleport --session-id"),
	forOneRun: strings.Fields("--fork-session --help --init-only --prefill --resume-session-at --rewind-files --version"),
	batchOnly: strings.Fields(`--print --allow-account-switch --forward-subagent-text --include-hook-events --include-partial-messages --input-format
		--json-schema --max-budget-usd --max-turns --no-session-persistence --output-format --permission-prompt-tool --permission-prompts --replay-user-messages`),
	rivals: [][]string{
		{"--dangerously-skip-permissions", "--permission-mode"}, {"--dangerously-skip-permissions", "--restricted"}, {"--chrome", "--no-chrome"},
		{"--system-prompt", "--system-prompt-file"}, {"--append-system-prompt", "--append-system-prompt-file"},
	},
	otherCmds: strings.Fields(`accept-program agents attach auth auto-mode doctor gateway import install logs mcp plugin plugins purge respawn rm
		setup-token stop kill ultrareview update upgrade`),
}

const codexBypass = "--dangerously-bypass-approvals-and-sandbox"

// Codex is the grammar of Codex, and of its subcommands exec, resume, fork and review.
var Codex = &Grammar{
	Flags: flagLines(`--add-dir <v>; --all; --approve-for-me; --ask-for-approval -a <v>; --base <v>; --cd -C <v>; --cloud; --color <v>; --commit <v>
		--config -c <v>; --cyber-access-program <v>; --dangerously-bypass-approvals-and-sandbox --yolo; --dangerously-bypass-hook-trust; --disable <v>
		--enable <v>; --env <v>; --ephemeral; --help -h; --ignore-rules; --ignore-user-config; --image -i <v...>; --include-non-interactive; --json; --last
		--local-provider <v>; --model -m <v>; --no-alt-screen; --no-daemon; --oss; --output-last-message -o <v>; --output-schema <v>; --profile -p <v>
		--remote <v>; --remote-auth-token-env <v>; --sandbox -s <v>; --search; --skip-git-repo-check; --strict-config; --thread-source <v>; --title <v>
		--trust; --uncommitted; --version -V; --worktree`),
	lists:     strings.Fields("--add-dir --config --disable --enable"),
	forOneRun: strings.Fields("--all --base --commit --help --image --include-non-interactive --last --title --uncommitted --version"),
	batchOnly: strings.Fields(`--color --cyber-access-program --ephemeral --ignore-rules --ignore-user-config --json --output-last-message
		--output-schema --skip-git-repo-check --thread-source --trust`),
	rivals: [][]string{
		{codexBypass, "--approve-for-me", "--ask-for-approval"}, {codexBypass, "--approve-for-me", "--sandbox"},
	},
	selectorCmds: strings.Fields("resume fork review"),
	otherCmds: strings.Fields(`agents login logout mcp plugin app-server remote-control completion update doctor sandbox debug queue archive delete
		migrate-rollouts migrate-nfs-db unarchive exec-server features help`),
}

// codexBeforeExec are the flags that Codex takes before exec, and not after it.
var codexBeforeExec = strings.Fields("--ask-for-approval --search --no-alt-screen --no-daemon")

// An arity is how many values a flag takes, as [Grammar.Flags] writes it.
type arity string

const (
	noValue       arity = ""
	oneValue      arity = "<v>"
	optionalValue arity = "[v]"
	manyValues    arity = "<v...>"
	unknownFlag   arity = "?"
)

// lookUp returns a flag's first name.
func (g *Grammar) lookUp(written string) (name string, _ arity) {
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

// replaces reports whether a later flag takes the place of an earlier one.
func (g *Grammar) replaces(later, earlier flag) bool {
	if later.name == earlier.name {
		return !slices.Contains(g.lists, later.name) || slices.Equal(later.words, earlier.words)
	}
	return slices.ContainsFunc(g.rivals, func(names []string) bool {
		return slices.Contains(names, later.name) && slices.Contains(names, earlier.name)
	})
}
