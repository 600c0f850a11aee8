package launch_test

import (
	"encoding/json"
	"maps"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/agent"
	"github.com/sandstile/sandstile/internal/agent/cmdline"
	"github.com/sandstile/sandstile/internal/sandbox/launch"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestRecipeCommand(t *testing.T) {
	for _, c := range []struct {
		agent      string
		args       string
		unattended bool
		want       string
	}{
		{"", "make test", true, "make test"},
		{"claude", "", false, "claude"},
		{"claude", "hi", true, "claude --print --dangerously-skip-permissions hi"},
		{"codex", "hi", true, "codex exec hi"},
		{"codex", "exec hi", true, "codex exec hi"},
		{"codex", "e hi", false, "codex exec hi"},
	} {
		recipe := launch.Recipe{Agent: c.agent, Args: strings.Fields(c.args)}
		assert.Must(recipe.UseAgents(agent.Builtin()))(t)
		if got := strings.Join(recipe.Command(cmdline.Mode{Unattended: c.unattended}), " "); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestRecipeResume(t *testing.T) {
	for _, c := range []struct{ stored, args, want, wantNext string }{
		{`{"args": ["make", "test"]}`, "", "make test", "make test"},
		{`{"args": ["make", "test"]}`, "sh", "sh", "sh"},
		{`{"agent": "claude", "args": ["--verbose", "-w", "a", "hi"], "keeps_worktrees": true}`, "again", "claude --verbose -w a -- again", "claude --verbose -w a"},
		{`{"agent": "claude", "args": ["--verbose", "-w", "a", "hi"], "services": {"services": null}}`, "", "claude --verbose", "claude --verbose"}, // a recipe of format 1
		{`{"agent": "claude"}`, "-w b", "claude -w b", "claude -w b"},
	} {
		var recipe launch.Recipe
		assert.NoError(t, json.Unmarshal([]byte(c.stored), &recipe))
		assert.Must(recipe.UseAgents(agent.Builtin()))(t)
		first, _ := recipe.Resume(cmdline.ResumeOptions{NewArgs: strings.Fields(c.args)})
		second, _ := recipe.Resume(cmdline.ResumeOptions{})
		if strings.Join(first, " ") != c.want || strings.Join(second, " ") != c.wantNext {
			t.Errorf("%+v: got %q, and then %q", c, first, second)
		}
	}
}

func TestRecipeWithoutEntryKeepsBothAgentsConversations(t *testing.T) {
	for _, name := range []string{"", "claude", "codex"} {
		recipe := launch.Recipe{Agent: name}
		assert.Must(recipe.UseAgents(agent.Builtin()))(t)
		assert.Equal(t, recipe.Conversation.Include, []string{".claude/plans", ".claude/projects", ".claude/tasks", ".claude/todos", ".codex/sessions"})
	}
}

func TestRecipeFollowsAnEntryThatChangesOrGoes(t *testing.T) {
	recipe := launch.Recipe{Agent: "mine"}
	_, err := recipe.UseAgents(agent.Builtin())
	assert.ErrorContains(t, err, "is no agent")
	assert.Must(recipe.UseAgents(agent.Set{{Name: "mine", Conversation: []string{".a"}}}))(t)
	changed := agent.Set{{Name: "mine", Command: []string{"newer"}, Conversation: []string{".b"}}}
	assert.Must(recipe.UseAgents(changed))(t)

	assert.Equal(t, assert.Must(recipe.UseAgents(agent.Builtin()))(t), changed)
	assert.Equal(t, recipe.Command(cmdline.Mode{}), []string{"newer"})
	assert.Equal(t, recipe.Conversation.Include, []string{".a", ".b"})
}

func TestRecipeVariablesRefusesTokensAndReservedNames(t *testing.T) {
	token := "ghp_" + strings.Repeat("madeup", 6)
	lookupEnv := func(name string) (string, bool) {
		value, ok := map[string]string{"EDITOR": "vi", "GH": token}[name]
		return value, ok
	}
	got := assert.Must(launch.Recipe{Env: []string{"EDITOR", "A=b=c", "EMPTY="}}.Variables(lookupEnv))(t)
	if !maps.Equal(got, map[string]string{"EDITOR": "vi", "A": "b=c", "EMPTY": ""}) {
		t.Errorf("got %q", got)
	}
	for item, want := range map[string]string{
		"GH": "holds", "A=Bearer " + token: "holds", token: "no variable's name", "A B=c": "no variable's name",
		"ABSENT": "not set", "https_proxy=x": "as it is",
	} {
		_, err := launch.Recipe{Env: []string{item}}.Variables(lookupEnv)
		assert.ErrorContains(t, err, want)
		if err != nil && strings.Contains(err.Error(), token) {
			t.Errorf("the error repeats the token: %v", err)
		}
	}
}
