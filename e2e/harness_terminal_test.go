//go:build e2e

package e2e

import (
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// A terminal is a pseudo-terminal in a tmux server of its own.
type terminal struct {
	*machine
	tmux string // the start of a tmux command line for that server
}

// startTerminal runs a script on a new terminal. The script must contain no single quote. The
// caller ends the terminal with killServer or close.
func (m *machine) startTerminal(columns, rows int, script string) terminal {
	m.t.Helper()
	term := terminal{m, "tmux -u -S " + m.t.TempDir() + "/tmux "}
	m.run(fmt.Sprintf("%snew-session -d -x %d -y %d '%s'", term.tmux, columns, rows, script))
	return term
}

// runOnTerminal runs a script on a terminal of 80 columns. When the script ends, the terminal
// shows "ended with STATUS" and stays open until the test ends.
func (m *machine) runOnTerminal(script string) terminal {
	m.t.Helper()
	term := m.startTerminal(80, 24, script+"; echo ended with $?; cat")
	m.t.Cleanup(term.close)
	return term
}

// waitFor waits until the screen shows text. It fails if the screen ever shows realKey.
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

// eventuallyShows waits until the screen shows every phrase. It waits longer and polls less often
// than waitFor, which suits a sandbox that is starting.
func (term terminal) eventuallyShows(phrases ...string) {
	term.t.Helper()
	term.eventually(term.tmux+"capture-pane -p -J", phrases...)
}

// sendKeys runs tmux's send-keys with the given arguments.
func (term terminal) sendKeys(arguments string) {
	term.t.Helper()
	term.run(term.tmux + "send-keys " + arguments)
}

// submitPrompt types a word at an agent's prompt, and presses Enter.
func (term terminal) submitPrompt(word string) {
	term.t.Helper()
	term.sendKeys("-l " + word + "-typed")
	term.waitFor(word + "-typed")
	time.Sleep(500 * time.Millisecond) // Without a pause, Enter counts as part of a paste.
	term.sendKeys("Enter")
}

// killServer ends tmux, which hangs up on the terminal's program.
func (term terminal) killServer() {
	term.t.Helper()
	term.run(term.tmux + "kill-server")
}

// close kills the terminal's program, and then tmux. The program thus gets no time to write to a
// home that is about to be removed.
func (term terminal) close() {
	script := `group=$(` + term.tmux + `display -p '#{pane_pid}') && kill -KILL -"$group"; ` + term.tmux + `kill-server`
	_ = exec.Command("sh", "-c", script).Run() //nolint:noctx // the test's context may have ended
}
