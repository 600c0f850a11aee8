//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"time"

	"github.com/sandstile/sandstile/internal/testnet"
)

// slowStart is how long another project's server may take on a busy machine.
const slowStart = time.Minute

// keepRunning runs a command until the test ends, and shows the end of its output
// if that has failed.
func (m *machine) keepRunning(name, command string) {
	cmd := m.command("exec " + command + " >" + name + ".log 2>&1")
	testnet.Check(m.t, cmd.Start())
	m.t.Cleanup(func() {
		_ = cmd.Wait() // it was killed with the test's context
		if m.t.Failed() {
			log, _ := os.ReadFile(filepath.Join(m.home, name+".log"))
			m.t.Logf("%s:\n%s", name, log[max(0, len(log)-4000):])
		}
	})
}

// await runs a script until it succeeds.
func (m *machine) await(script string) {
	m.t.Helper()
	for deadline := time.Now().Add(slowStart); ; time.Sleep(200 * time.Millisecond) {
		out, err := m.command(script).CombinedOutput()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			m.t.Fatalf("%s: %v\n%s", script, err, out)
		}
	}
}

// wantFailure runs a script that must fail and print each of the phrases.
func (m *machine) wantFailure(script string, phrases ...string) {
	m.t.Helper()
	m.run("! { "+script+"\n}", phrases...)
}
