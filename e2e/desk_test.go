//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// inTerminal runs a script in a terminal of 80 columns, which stays open afterwards.
func (m *machine) inTerminal(script string) terminal {
	m.t.Helper()
	term := terminal{&agent{machine: m}, "tmux -u -S " + m.t.TempDir() + "/tmux "}
	m.run(fmt.Sprintf("%snew-session -d -x 80 -y 24 '%s; echo ended with $?; cat'", term.tmux, script))
	m.t.Cleanup(term.close)
	return term
}

// decide presses a key once the entry under the cursor has settled.
func (term terminal) decide(key string) {
	time.Sleep(time.Second)
	term.run(term.tmux + "send-keys " + key)
}

func TestOneKeyInTheTerminalReleasesAHeldCurl(t *testing.T) {
	m := newMachine(t)
	m.host("new.example.com", testnet.Says("hello"))
	m.run("sandstile session new box --hold 1h --allow 'GET docs.example.com/a'")
	term := m.inTerminal("stty -g >before; sandstile pending --watch && stty -g >after")
	term.waitFor("Nothing is pending")

	var out strings.Builder
	held := m.command(in("box", "curl -sS -m 60 https://new.example.com/"))
	held.Stdout = &out
	assert.NoError(t, held.Start())
	m.eventually(term.tmux+`send-keys a \; capture-pane -p`, "That key was ignored") // as if it were held down
	term.waitFor("Rule: READ new.example.com")
	term.waitFor("First request: GET /")
	m.WantSilence()

	term.decide("s")
	if err := held.Wait(); err != nil || out.String() != "hello" {
		t.Errorf("curl gave %q, %v", out.String(), err)
	}

	m.run(in("box", "! curl -s -m 0.5 http://docs.example.com/b"))
	term.waitFor("Rule: READ docs.example.com/b")
	term.decide("d")
	m.eventually("sandstile rules", "deny")
	m.run(term.tmux + "send-keys u")
	term.waitFor("Removed the rule: deny docs.example.com for session box")
	m.run("! sandstile rules | grep deny")

	m.run(term.tmux + "send-keys q")
	term.waitFor("allow READ new.example.com for session box.\nended with 0")
	m.run("cmp before after && "+term.tmux+"display -p 'alternate #{alternate_on} cursor #{cursor_flag} wrap #{wrap_flag}'", "alternate 0 cursor 1 wrap 1")
}

func TestTheTerminalIsGivenBackWhenServeStops(t *testing.T) {
	m := newMachine(t)
	term := m.inTerminal("sandstile pending --watch")
	term.waitFor("Nothing is pending")
	m.stop()
	m.stop = func() {}
	term.waitFor("ended with 1")
	m.run(term.tmux+`capture-pane -p -J \; display -p 'alternate #{alternate_on}'`, "serve has stopped", "alternate 0")
}

func TestOnlyATerminalGetsColour(t *testing.T) {
	m := newMachine(t)
	m.run("sandstile deny a.test --always && " + in("default", "curl -s http://a.test/"))
	for script, want := range map[string]bool{
		"sandstile log": true, "NO_COLOR=1 sandstile log": false, "TERM=dumb sandstile log": false, "sandstile log | cat": false,
	} {
		term := m.inTerminal(script)
		term.waitFor("ended with 0")
		if screen := m.run(term.tmux+"capture-pane -p -e", "blocked"); strings.Contains(screen, "\x1b[") != want {
			t.Errorf("%s: got %q, want colour: %t", script, screen, want)
		}
	}
}

func TestServeOnATerminalPrintsALinkThatWorks(t *testing.T) {
	m := newStoppedMachine(t)
	term := m.inTerminal("sandstile serve")
	term.waitFor("http://127.0.0.1:3129/#code=")
	m.run(`code=$(`+term.tmux+`capture-pane -p -J | sed -n 's/.*#code=//p') &&
		curl -sS --json "{\"code\": \"$code\"}" http://127.0.0.1:3129/v1/page/tokens`, `"token":"page_`)
	m.run(term.tmux + "send-keys C-c")
	m.eventually("sandstile session list || echo stopped", "stopped")
}
