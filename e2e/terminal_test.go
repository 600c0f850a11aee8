//go:build e2e

package e2e

import (
	"os/exec"
	"strings"
	"time"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// prompts are what each program shows when it waits for a task.
var prompts = map[string]string{"claude": " mode on", "codex": "? for shortcuts"}

// A terminal is a pseudo-terminal in a tmux of its own, with an agent in it.
type terminal struct {
	*agent
	tmux string
}

// openTerminal starts the agent, and waits for its prompt without pressing a key.
func (a *agent) openTerminal() terminal {
	a.t.Helper()
	term := terminal{a, "tmux -u -S " + a.t.TempDir() + "/tmux "}
	a.write("start", a.sandboxed("exec "+a.program))
	a.run(term.tmux + "new-session -d -x 250 -y 50 'sh start; cat'")
	a.t.Cleanup(term.close)
	term.waitFor(prompts[a.program])
	return term
}

func (term terminal) waitFor(text string) {
	term.t.Helper()
	for deadline := time.Now().Add(2 * assert.Timeout); ; time.Sleep(100 * time.Millisecond) {
		screen := term.run(term.tmux + "capture-pane -p -J")
		if strings.Contains(screen, text) {
			return
		}
		if time.Now().After(deadline) {
			term.t.Fatalf("the terminal does not show %q:\n%s", text, screen)
		}
	}
}

func (term terminal) enter(word string) {
	term.t.Helper()
	term.run(term.tmux + "send-keys -l " + word + "-typed")
	term.waitFor(word + "-typed")
	time.Sleep(500 * time.Millisecond) // or Enter counts as part of a paste
	term.run(term.tmux + "send-keys Enter")
}

// close gives the agent no time to write to a home that is about to be removed.
func (term terminal) close() {
	script := `group=$(` + term.tmux + `display -p '#{pane_pid}') && kill -KILL -"$group"; ` + term.tmux + `kill-server`
	_ = exec.Command("sh", "-c", script).Run() //nolint:noctx // the test's context may have ended
}
