package cmdline_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/agent"
	"github.com/sandstile/sandstile/internal/agent/cmdline"
)

// words splits text at spaces. An underscore stands for a space inside a word.
func words(text string) (list []string) {
	for word := range strings.FieldsSeq(text) {
		list = append(list, strings.ReplaceAll(word, "_", " "))
	}
	return list
}

// resumeOptions returns the options for a resume on a terminal with a conversation, modified by the
// conditions: "unattended", "piped", "lost-worktrees" or "no-conversation".
func resumeOptions(previous, added []string, conditions string) cmdline.ResumeOptions {
	is := func(word string) bool { return strings.Contains(conditions, word) }
	opts := cmdline.ResumeOptions{PreviousArgs: previous, NewArgs: added, LostWorktrees: is("lost-worktrees")}
	opts.Unattended, opts.OnTerminal = is("unattended"), !is("unattended") && !is("piped")
	if !is("no-conversation") {
		opts.HasConversation, opts.ConversationID = true, "ID"
	}
	return opts
}

func builtin(name string) cmdline.Syntax {
	d, _ := agent.Builtin().Find(name)
	return cmdline.Syntax{Unattended: d.Unattended, Resume: d.Resume, Grammar: d.Grammar}
}

type resumeCase struct{ previous, added, conditions, want, omitted string }

func wantResumes(t *testing.T, g cmdline.Syntax, cases []resumeCase) {
	for _, c := range cases {
		got := g.Resumed(resumeOptions(words(c.previous), words(c.added), c.conditions))
		var omitted []string
		for _, omission := range got.Omitted {
			omitted = append(omitted, omission.Args...)
		}
		if !slices.Equal(got.Args, words(c.want)) || !slices.Equal(omitted, words(c.omitted)) {
			t.Errorf("%+v:\ngot %q without %q", c, got.Args, omitted)
		}
	}
}

func TestResumeRepeatsClaudeFlags(t *testing.T) {
	const skip = "--dangerously-skip-permissions"
	wantResumes(t, builtin("claude"), []resumeCase{
		{"", "", "", "--resume ID", ""},
		{skip, "", "", "--resume ID " + skip, ""},
		{skip + " hi", "", "no-conversation", skip, ""},
		{"fix_it --model opus --effort=high -n mine", "", "", "--resume ID --model opus --effort=high -n mine", ""},
		{"--append-system-prompt -_be_brief fix_it", "", "", "--resume ID --append-system-prompt -_be_brief", ""},
		{"fix_it --add-dir a b", "go_on", "", "--resume ID --add-dir a b -- go_on", ""},
		{"--add-dir=a fix_it", "", "", "--resume ID --add-dir=a", ""},
		{"--tools Bash Edit -- --odd_prompt", "-- --odder", "", "--resume ID --tools Bash Edit -- --odder", ""},
		{"hi --debug", "again", "", "--resume ID --debug -- again", ""},

		{"-p fix_it --output-format json", "go_on", "", "--resume ID -p --output-format json -- go_on", ""},
		{"-p fix_it --output-format json", "", "piped", "--resume ID -p --output-format json", ""},
		{"-p fix_it --output-format json --model opus", "", "", "--resume ID --model opus", "-p --output-format json"},
		{"--max-turns 3 fix_it", "go_on", "unattended", "--print " + skip + " --resume ID --max-turns 3 -- go_on", ""},
		{"--max-turns 3 fix_it", "go_on", "", "--resume ID -- go_on", "--max-turns 3"},

		{"--session-id UUID --verbose", "", "", "--resume ID --verbose", "--session-id UUID"},
		{"-r other --fork-session hi", "", "", "--resume ID", "-r other --fork-session"},
		{"-cpw feat hi", "again", "", "--resume ID -p -w feat -- again", "-c"},
		{"--verbose", "--resume other", "", "--verbose --resume other", ""},
		{"", "--fork-session", "", "--resume ID --fork-session", ""},

		{"--worktree feat hi", "", "", "--resume ID --worktree feat", ""},
		{"-wfeat hi", "", "", "--resume ID -wfeat", ""},
		{"hi --worktree", "", "", "--resume ID", "--worktree"},
		{"hi --worktree", "", "no-conversation", "--worktree", ""},
		{"--worktree feat --verbose", "", "lost-worktrees", "--resume ID --verbose", "--worktree feat"},

		{"--model opus --verbose", "--model=sonnet --verbose", "", "--resume ID --model=sonnet --verbose", "--model opus"},
		{skip, "--permission-mode plan", "", "--resume ID --permission-mode plan", skip},
		{"--disallowedTools Edit", "--disallowed-tools Bash", "", "--resume ID --disallowedTools Edit --disallowed-tools Bash", ""},

		{"mcp add --scope user a", "", "no-conversation", "", "mcp add --scope user a"},
		{"--verbose", "mcp list", "", "mcp list", ""},
		{"--newer value fix_it", "", "", "--resume ID --newer value", ""},
		{"--newer a_value fix_it", "", "", "--resume ID --newer a_value", ""},
		{"--newer fix_it --verbose", "", "", "--resume ID --newer --verbose", ""},
		{"--model", "", "", "--resume ID", "--model"},
	})
}

func TestResumeRepeatsCodexFlags(t *testing.T) {
	const last = "resume --last --include-non-interactive"
	wantResumes(t, builtin("codex"), []resumeCase{
		{"", "", "", last, ""},
		{"-m one --yolo fix_it", "", "", last + " -m one --yolo", ""},
		{"-m one fix_it", "go_on", "no-conversation", "-m one -- go_on", ""},
		{"-p work -c a=1 --config=b=2 -mone", "-c a=2 --model two", "", last + " -p work -c a=1 --config=b=2 -c a=2 --model two", "-mone"},
		{"--yolo", "-a never", "", last + " -a never", "--yolo"},
		{"look -i a.png b.png", "", "", last, "-i a.png b.png"},

		{"exec -C sub --json fix_it", "go_on", "", "exec -C sub --json resume --last -- go_on", ""},
		{"-m one e --json -", "", "piped", "exec -m one --json resume --last", ""},
		{"exec -C sub --json fix_it", "", "", last + " -C sub", "exec --json"},
		{"--search -a never -m one", "go_on -i a.png", "unattended", "--search -a never exec -m one resume --last -i a.png -- go_on", ""},
		{"", "exec go_on", "", "exec resume --last -- go_on", ""},
		{"exec help", "", "piped", "exec resume --last", ""},

		{"resume --last -m one", "", "", last + " -m one", "resume --last"},
		{"review --base main", "why", "", "exec resume --last -- why", "review --base main"},
		{"-m one", "resume OTHER", "", "resume -m one -- OTHER", ""},
		{"-m one", "--last", "", last + " -m one", ""},
		{"exec --worktree hi", "go_on", "", "exec resume --last --all -- go_on", "--worktree"},
		{"--newer exec hi", "go_on", "", "exec --newer resume --last -- go_on", ""},
	})
}

func TestFlagsAccumulateAcrossResumes(t *testing.T) {
	repeated := words("-p --newer a_value first --model opus --session-id UUID")
	for _, step := range [][2]string{
		{"second --add-dir a", "--resume ID -p --newer a_value --model opus --add-dir a -- second"},
		{"--model sonnet --resume other", "--newer a_value --add-dir a --model sonnet --resume other"},
		{"doctor", "doctor"},
		{"third --add-dir a", "--resume ID -p --newer a_value --model sonnet --add-dir a -- third"},
	} {
		got := builtin("claude").Resumed(resumeOptions(repeated, words(step[0]), ""))
		repeated = got.SavedArgs
		if !slices.Equal(got.Args, words(step[1])) {
			t.Errorf("with %s: got %q", step[0], got.Args)
		}
	}
}

// FuzzResume checks that the saved arguments parse back to the same flags, however odd they are.
func FuzzResume(f *testing.F) {
	f.Add("-cpw feat --add-dir a b -- hi")
	f.Add("-m one exec --newer a_b resume --last x y")
	f.Add("-p- --model")
	f.Fuzz(func(t *testing.T, text string) {
		for _, g := range []cmdline.Syntax{builtin("claude"), builtin("codex")} {
			once := g.Resumed(resumeOptions(words(text), nil, "piped"))
			if twice := g.Resumed(resumeOptions(once.SavedArgs, nil, "piped")); !slices.Equal(once.Args, twice.Args) {
				t.Errorf("%q gave %q, and then %q", text, once.Args, twice.Args)
			}
		}
	})
}
