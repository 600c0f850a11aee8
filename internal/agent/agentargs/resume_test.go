package agentargs_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/agent/agentargs"
)

// words splits at spaces, and turns each _ into one.
func words(text string) (list []string) {
	for word := range strings.FieldsSeq(text) {
		list = append(list, strings.ReplaceAll(word, "_", " "))
	}
	return list
}

// resume takes the circumstances in which it differs from a resume on a terminal, with a conversation.
func resume(earlier, fresh []string, circumstances string) agentargs.Resume {
	is := func(word string) bool { return strings.Contains(circumstances, word) }
	how := agentargs.Resume{Earlier: earlier, New: fresh, Unattended: is("unattended"), OnTerminal: !is("unattended") && !is("piped"), LostWorktrees: is("old")}
	if !is("silent") {
		how.HasConversation, how.ConversationID = true, "ID"
	}
	return how
}

type resumeCase struct{ earlier, fresh, circumstances, want, leftOut string }

func wantResumes(t *testing.T, g *agentargs.Grammar, cases []resumeCase) {
	for _, c := range cases {
		got := g.Resume(resume(words(c.earlier), words(c.fresh), c.circumstances))
		var leftOut []string
		for _, omission := range got.LeftOut {
			leftOut = append(leftOut, omission.Args...)
		}
		if !slices.Equal(got.Args, words(c.want)) || !slices.Equal(leftOut, words(c.leftOut)) {
			t.Errorf("%+v:\ngot %q without %q", c, got.Args, leftOut)
		}
	}
}

func TestClaudeCodeKeepsItsFlags(t *testing.T) {
	const skip = "--dangerously-skip-permissions"
	wantResumes(t, agentargs.Claude, []resumeCase{
		{"", "", "", "--resume ID", ""},
		{skip, "", "", "--resume ID " + skip, ""},
		{skip + " hi", "", "silent", skip, ""},
		{"mend_it --model opus --effort=high -n mine", "", "", "--resume ID --model opus --effort=high -n mine", ""},
		{"--append-system-prompt -_be_brief mend_it", "", "", "--resume ID --append-system-prompt -_be_brief", ""},
		{"mend_it --add-dir a b", "go_on", "", "--resume ID --add-dir a b -- go_on", ""},
		{"--add-dir=a mend_it", "", "", "--resume ID --add-dir=a", ""},
		{"--tools Bash Edit -- --odd_prompt", "-- --odder", "", "--resume ID --tools Bash Edit -- --odder", ""},
		{"hi --debug", "again", "", "--resume ID --debug -- again", ""},

		{"-p mend_it --output-format json", "go_on", "", "--resume ID -p --output-format json -- go_on", ""},
		{"-p mend_it --output-format json", "", "piped", "--resume ID -p --output-format json", ""},
		{"-p mend_it --output-format json --model opus", "", "", "--resume ID --model opus", "-p --output-format json"},
		{"--max-turns 3 mend_it", "go_on", "unattended", "--print " + skip + " --resume ID --max-turns 3 -- go_on", ""},
		{"--max-turns 3 mend_it", "go_on", "", "--resume ID -- go_on", "--max-turns 3"},

		{"--session-id UUID --verbose", "", "", "--resume ID --verbose", "--session-id UUID"},
		{"-r other --fork-session hi", "", "", "--resume ID", "-r other --fork-session"},
		{"-cpw feat hi", "again", "", "--resume ID -p -w feat -- again", "-c"},
		{"--verbose", "--resume other", "", "--verbose --resume other", ""},
		{"", "--fork-session", "", "--resume ID --fork-session", ""},

		{"--worktree feat hi", "", "", "--resume ID --worktree feat", ""},
		{"-wfeat hi", "", "", "--resume ID -wfeat", ""},
		{"hi --worktree", "", "", "--resume ID", "--worktree"},
		{"hi --worktree", "", "silent", "--worktree", ""},
		{"--worktree feat --verbose", "", "old", "--resume ID --verbose", "--worktree feat"},

		{"--model opus --verbose", "--model=sonnet --verbose", "", "--resume ID --model=sonnet --verbose", "--model opus"},
		{skip, "--permission-mode plan", "", "--resume ID --permission-mode plan", skip},
		{"--disallowedTools Edit", "--disallowed-tools Bash", "", "--resume ID --disallowedTools Edit --disallowed-tools Bash", ""},

		{"mcp add --scope user a", "", "silent", "", "mcp add --scope user a"},
		{"--verbose", "mcp list", "", "mcp list", ""},
		{"--newer value mend_it", "", "", "--resume ID --newer value", ""},
		{"--newer a_value mend_it", "", "", "--resume ID --newer a_value", ""},
		{"--newer mend_it --verbose", "", "", "--resume ID --newer --verbose", ""},
		{"--model", "", "", "--resume ID", "--model"},
	})
}

func TestCodexKeepsItsFlags(t *testing.T) {
	const last = "resume --last --include-non-interactive"
	wantResumes(t, agentargs.Codex, []resumeCase{
		{"", "", "", last, ""},
		{"-m one --yolo mend_it", "", "", last + " -m one --yolo", ""},
		{"-m one mend_it", "go_on", "silent", "-m one -- go_on", ""},
		{"-p work -c a=1 --config=b=2 -mone", "-c a=2 --model two", "", last + " -p work -c a=1 --config=b=2 -c a=2 --model two", "-mone"},
		{"--yolo", "-a never", "", last + " -a never", "--yolo"},
		{"look -i a.png b.png", "", "", last, "-i a.png b.png"},

		{"exec -C sub --json mend_it", "go_on", "", "exec -C sub --json resume --last -- go_on", ""},
		{"-m one e --json -", "", "piped", "exec -m one --json resume --last", ""},
		{"exec -C sub --json mend_it", "", "", last + " -C sub", "exec --json"},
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

func TestEachResumeKeepsWhatTheLastOneHad(t *testing.T) {
	kept := words("-p --newer a_value first --model opus --session-id UUID")
	for _, step := range [][2]string{
		{"second --add-dir a", "--resume ID -p --newer a_value --model opus --add-dir a -- second"},
		{"--model sonnet --resume other", "--newer a_value --add-dir a --model sonnet --resume other"},
		{"doctor", "doctor"},
		{"third --add-dir a", "--resume ID -p --newer a_value --model sonnet --add-dir a -- third"},
	} {
		got := agentargs.Claude.Resume(resume(kept, words(step[0]), ""))
		if kept = got.Kept; !slices.Equal(got.Args, words(step[1])) {
			t.Errorf("with %s: got %q", step[0], got.Args)
		}
	}
}

// What is kept must be read back as it was written, however odd the arguments were.
func FuzzResume(f *testing.F) {
	f.Add("-cpw feat --add-dir a b -- hi")
	f.Add("-m one exec --newer a_b resume --last x y")
	f.Add("-p- --model")
	f.Fuzz(func(t *testing.T, text string) {
		for _, g := range []*agentargs.Grammar{agentargs.Claude, agentargs.Codex} {
			once := g.Resume(resume(words(text), nil, "piped"))
			if twice := g.Resume(resume(once.Kept, nil, "piped")); !slices.Equal(once.Args, twice.Args) {
				t.Errorf("%q gave %q, and then %q", text, once.Args, twice.Args)
			}
		}
	})
}
