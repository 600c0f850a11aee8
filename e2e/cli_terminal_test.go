//go:build e2e

package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// pressDecisionKey presses a key in `pending --watch`, after the time for which that command
// ignores keys on an entry that has just appeared.
func (term terminal) pressDecisionKey(key string) {
	time.Sleep(time.Second)
	term.sendKeys(key)
}

func TestPendingWatchDecidesWithOneKey(t *testing.T) {
	m := newMachine(t)
	m.serveHTTPS("new.example.com", testnet.TextHandler("hello"))
	m.run("sandstile session new box --hold 1h --allow 'GET docs.example.com/a'")
	term := m.runOnTerminal("stty -g >before; sandstile pending --watch && stty -g >after")
	term.waitFor("Nothing is pending")

	var out strings.Builder
	held := m.command(inSession("box", "curl -sS -m 60 https://new.example.com/"))
	held.Stdout = &out
	assert.NoError(t, held.Start())
	// The key repeats, as if it were held down.
	m.eventually(term.tmux+`send-keys a \; capture-pane -p`, "That key was ignored")
	term.waitFor("Rule: READ new.example.com")
	term.waitFor("First request: GET /")
	m.AssertNoTraffic()

	term.pressDecisionKey("s")
	if err := held.Wait(); err != nil || out.String() != "hello" {
		t.Errorf("curl gave %q, %v", out.String(), err)
	}

	m.run(inSession("box", "! curl -s -m 0.5 http://docs.example.com/b"))
	term.waitFor("Rule: READ docs.example.com/b")
	term.pressDecisionKey("d")
	m.eventually("sandstile rules", "deny")
	term.sendKeys("u")
	term.waitFor("Removed the rule: deny docs.example.com for session box")
	m.run("! sandstile rules | grep deny")

	term.sendKeys("q")
	term.waitFor("allow READ new.example.com for session box.\nended with 0")
	m.run("cmp before after && "+term.tmux+"display -p 'alternate #{alternate_on} cursor #{cursor_flag} wrap #{wrap_flag}'", "alternate 0 cursor 1 wrap 1")
}

func TestPendingWatchRestoresTerminalWhenServeStops(t *testing.T) {
	m := newMachine(t)
	term := m.runOnTerminal("sandstile pending --watch")
	term.waitFor("Nothing is pending")
	m.stopServe()
	term.waitFor("ended with 1")
	m.run(term.tmux+`capture-pane -p -J \; display -p 'alternate #{alternate_on}'`, "serve has stopped", "alternate 0")
}

func TestLogUsesColourOnlyOnTerminal(t *testing.T) {
	m := newMachine(t)
	m.run("sandstile deny a.test --always && " + inSession("default", "curl -s http://a.test/"))
	for script, want := range map[string]bool{
		"sandstile log": true, "NO_COLOR=1 sandstile log": false, "TERM=dumb sandstile log": false, "sandstile log | cat": false,
	} {
		term := m.runOnTerminal(script)
		term.waitFor("ended with 0")
		if screen := m.run(term.tmux+"capture-pane -p -e", "blocked"); strings.Contains(screen, "\x1b[") != want {
			t.Errorf("%s: got %q, want colour: %t", script, screen, want)
		}
	}
}

func TestServeOnTerminalPrintsWorkingSignInLink(t *testing.T) {
	m := newStoppedMachine(t)
	term := m.runOnTerminal("sandstile serve")
	term.waitFor("http://127.0.0.1:3129/#code=")
	m.run(`code=$(`+term.tmux+`capture-pane -p -J | sed -n 's/.*#code=//p') &&
		curl -sS --json "{\"code\": \"$code\"}" http://127.0.0.1:3129/v1/page/tokens`, `"token":"page_`)
	term.sendKeys("C-c")
	m.eventually("sandstile session list || echo stopped", "stopped")
}
