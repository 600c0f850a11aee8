//go:build e2e

package e2e

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandstile/sandstile/internal/agent/agentargs"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// testResumedAgent begins a conversation with no terminal, and goes on with it on one, where it also presses Ctrl-Z.
func testResumedAgent(m *machine, p *provider, agent string) {
	name := "flags-" + agent
	first := map[string]string{"claude": "-p $prompt --model model-of-claude --disallowedTools WebFetch WebSearch", "codex": "exec -m model-of-codex -C . --color never $prompt"}
	prompt := "first-of-" + agent + "-" + toolOutput // for which the mock calls for no tool
	m.run("cd shop && prompt="+prompt+" && sandstile run --name "+name+" "+agent+" -- "+first[agent], maskedAnswer)
	m.run("sandstile resume "+name+" -- second-of-"+agent, "Running: "+agent, "model-of-"+agent, maskedAnswer)

	tmux := "tmux -u -S " + m.t.TempDir() + "/tmux "
	m.run(tmux + "new-session -d -x 200 -y 50 'sandstile resume " + name + "; cat'")
	defer m.run(tmux + "kill-server")
	m.eventually(tmux+"capture-pane -p -J", "second-of-"+agent, prompts[agent])
	m.run(tmux + "send-keys C-z")
	time.Sleep(time.Second) // what is typed while it restores the terminal is lost, as in any shell
	m.run(tmux + "send-keys -l third-of-" + agent)
	m.eventually(tmux+"capture-pane -p -J", "third-of-"+agent)
	time.Sleep(500 * time.Millisecond) // or Enter counts as part of a paste
	m.run(tmux + "send-keys Enter")
	assert.Eventually(m.t, "a request with all three prompts and the model", func() (found bool) {
		p.set(func() {
			found = slices.ContainsFunc(p.asked, func(r modelRequest) bool {
				return strings.Contains(r.body, `"model":"model-of-`+agent) && strings.Contains(r.body, "third-of-"+agent) &&
					strings.Contains(r.body, "second-of-"+agent) && strings.Contains(r.body, "first-of-"+agent)
			})
		})
		return found
	})
	m.run("sandstile session end " + name)
}

// flagInHelp captures a flag's names, and the brackets and dots around its value.
var flagInHelp = regexp.MustCompile(`(?m)^ {2,6}(-[\w-]+(?:, -[\w-]+)*)(?: ([<[])[^>\]]*?(\.\.\.)?[>\]](\.\.\.)?)?(?:  |$)`)

func TestResumeKnowsEveryFlagInTheAgentsHelp(t *testing.T) {
	m := newStoppedMachine(t)
	for grammar, commands := range map[*agentargs.Grammar][]string{
		agentargs.Claude: {"claude"},
		agentargs.Codex:  {"codex", "codex exec", "codex resume", "codex fork", "codex review"},
	} {
		for _, command := range commands {
			listed := flagInHelp.FindAllStringSubmatch(m.run(command+" --help"), -1)
			if len(listed) < 10 {
				t.Errorf("the help of %s has only %q", command, listed)
			}
			for _, match := range listed {
				want := strings.Split(match[1], ", ")
				if match[2] != "" {
					want = append(want, match[2]+"v"+match[3]+match[4]+map[string]string{"<": ">", "[": "]"}[match[2]])
				}
				if !slices.ContainsFunc(grammar.Flags, func(line string) bool {
					known := slices.DeleteFunc(strings.Fields(line), func(word string) bool { return word == "--yolo" }) // which the help hides
					return slices.Equal(slices.Sorted(slices.Values(known)), slices.Sorted(slices.Values(want)))
				}) {
					t.Errorf("%s has %q, which package agentargs lacks", command, want)
				}
			}
		}
	}
}
