//go:build e2e

package e2e

import (
	"os"
	"path/filepath"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// keepRunning runs a command until the test ends, and shows the end of its output
// if that has failed.
func (m *machine) keepRunning(name, command string) {
	cmd := m.command("exec " + command + " >" + name + ".log 2>&1")
	assert.NoError(m.t, cmd.Start())
	m.t.Cleanup(func() {
		_ = cmd.Wait() // it was killed with the test's context
		m.showLogOnFailure(name)
	})
}

func (m *machine) showLogOnFailure(name string) {
	if m.t.Failed() {
		log, _ := os.ReadFile(filepath.Join(m.home, name+".log"))
		m.t.Logf("%s:\n%s", name, log[max(0, len(log)-4000):])
	}
}

// wantFailure runs a script that must fail and print each of the phrases.
func (m *machine) wantFailure(script string, phrases ...string) {
	m.t.Helper()
	m.run("! { "+script+"\n}", phrases...)
}
