package cmdline_test

import (
	"testing"

	"github.com/sandstile/sandstile/internal/agent/cmdline"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

var (
	withoutGrammar  = cmdline.Syntax{Unattended: words("run --auto"), Resume: words("--continue")}
	withPromptFlags = cmdline.Syntax{Unattended: words("--yolo"), Resume: words("--resume latest"), Grammar: &cmdline.Grammar{
		Flags:       []string{"--prompt -p <v>", "--chat -i <v>", "--model -m <v>", "--yolo", "--mode <v>"},
		BatchPrompt: "--prompt", InteractivePrompt: "--chat",
		Exclusive: [][]string{{"--yolo", "--mode"}}, Strict: true,
	}}
)

func TestFirstArguments(t *testing.T) {
	for _, c := range []struct {
		syntax                 cmdline.Syntax
		args, conditions, want string
	}{
		{withoutGrammar, "-m a hi", "", "-m a hi"},
		{withoutGrammar, "-m a hi", "unattended", "run --auto -m a hi"},
		{withoutGrammar, "run hi", "unattended", "run --auto hi"},
		{withPromptFlags, "-m a", "", "-m a"},
		{withPromptFlags, "hi -m a", "", "-m a --chat=hi"},
		{withPromptFlags, "hi", "piped", "--prompt=hi"},
		{withPromptFlags, "-p hi", "", "--prompt=hi"},
		{withPromptFlags, "-- --odd", "unattended", "--yolo --prompt=--odd"},
		{withPromptFlags, "--yolo -i hi", "unattended", "--yolo --prompt=hi"},
		{withPromptFlags, "--mode plan hi", "unattended", "--mode plan --prompt=hi"},
		{builtin("claude"), "--permission-mode plan hi", "unattended", "--print --dangerously-skip-permissions --permission-mode plan hi"},
		{builtin("codex"), "review --base main", "", "review --base main"},
		{builtin("codex"), "review --base main", "unattended", "exec review --base main"},
	} {
		assert.Equal(t, c.syntax.First(words(c.args), resumeOptions(nil, nil, c.conditions).Mode), words(c.want))
	}
}

func TestResumeWithoutGrammarRepeatsNothing(t *testing.T) {
	wantResumes(t, withoutGrammar, []resumeCase{
		{"first", "", "", "--continue", ""},
		{"--auto first", "-m a second", "unattended", "run --auto --continue -m a second", "--auto first"},
		{"first", "run second", "", "run --continue second", ""},
		{"first", "second", "no-conversation", "second", ""},
	})
}

func TestResumeNeverRepeatsAPromptFlag(t *testing.T) {
	wantResumes(t, withPromptFlags, []resumeCase{
		{"-i first -m a", "", "", "--resume latest -m a", ""},
		{"--chat=first", "second", "", "--resume latest --chat=second", ""},
		{"-pfirst", "second", "", "--resume latest --prompt=second", ""},
		{"--prompt= --", "second", "", "--resume latest --prompt=second", ""},
		{"-p first", "", "", "--resume latest", ""},
		{"--yolo first", "second", "unattended", "--resume latest --yolo --prompt=second", ""},
	})
}

func TestInteractiveResumeWithAPromptKeepsTheConversation(t *testing.T) {
	wantResumes(t, builtin("gemini"), []resumeCase{
		{"first", "second", "", "--resume latest", "second"},
		{"first", "second", "piped", "--resume latest --prompt=second", ""},
	})
	wantResumes(t, builtin("opencode"), []resumeCase{
		{"first", "second", "", "--continue --mini --prompt=second", ""},
		{"--mini", "second", "", "--continue --mini --prompt=second", ""},
		{"first", "", "", "--continue", ""},
	})
}
