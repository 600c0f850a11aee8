//go:build e2e

package e2e

import (
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// slowTimeout is how long an outside program, such as a server, may take on a busy machine.
const slowTimeout = time.Minute

// command returns a shell that runs script in the home, with only HOME and PATH in its
// environment. The shell is killed when the test ends.
func (m *machine) command(script string) *exec.Cmd {
	cmd := exec.CommandContext(m.t.Context(), "sh", "-c", script)
	cmd.Dir, cmd.Env = m.home, []string{"HOME=" + m.home, "PATH=" + os.Getenv("PATH")}
	return cmd
}

// run runs a script and returns its stdout and stderr. The script must succeed, must print every
// phrase, and must not print realKey.
func (m *machine) run(script string, phrases ...string) string {
	m.t.Helper()
	out, err := m.command(script).CombinedOutput()
	if err != nil || strings.Contains(string(out), realKey) {
		m.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	assert.Contains(m.t, string(out), phrases...)
	return string(out)
}

// runFailing is like run, for a script that must fail.
func (m *machine) runFailing(script string, phrases ...string) {
	m.t.Helper()
	m.run("! { "+script+"\n}", phrases...)
}

// eventually repeats a script until it succeeds with every phrase on stdout. The pauses grow, to
// leave the CPU to the program that it waits for.
func (m *machine) eventually(script string, phrases ...string) {
	m.t.Helper()
	for start := time.Now(); ; time.Sleep(min(time.Since(start)/5, time.Second)) {
		var stdout, stderr strings.Builder
		cmd := m.command(script)
		cmd.Stdout, cmd.Stderr = &stdout, &stderr
		err := cmd.Run()
		if err == nil && containsAll(stdout.String(), phrases) {
			return
		}
		if time.Since(start) > slowTimeout {
			m.t.Fatalf("gave up waiting for %s to succeed and show %q: %v\n%s%s", script, phrases, err, &stdout, &stderr)
		}
	}
}

func containsAll(text string, phrases []string) bool {
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			return false
		}
	}
	return true
}

// inSession wraps a script so that it runs with a session's environment. The session's name may
// be followed by flags of `sandstile env`.
func inSession(session, script string) string {
	return `vars=$(sandstile env ` + session + ` 2>/dev/null) && eval "$vars" && ` + script
}

// sessionVariable returns the value of a variable in a session's environment.
func (m *machine) sessionVariable(session, name string) string {
	m.t.Helper()
	return m.run(inSession(session, `printf %s "$`+name+`"`))
}

// shellQuote quotes each word for the shell, and joins the words with spaces.
func shellQuote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}

// startDaemon runs a command until the test ends. Its output goes to NAME.log, whose end is shown
// if the test fails.
func (m *machine) startDaemon(name, command string) {
	cmd := m.command("exec " + command + " >" + name + ".log 2>&1")
	assert.NoError(m.t, cmd.Start())
	m.t.Cleanup(func() {
		_ = cmd.Wait() // The end of the test's context has killed it.
		m.showLogOnFailure(name)
	})
}

func (m *machine) showLogOnFailure(name string) {
	if m.t.Failed() {
		log, _ := os.ReadFile(filepath.Join(m.home, name+".log"))
		m.t.Logf("%s:\n%s", name, log[max(0, len(log)-4000):])
	}
}

// A backgroundScript runs while the test goes on. It is usually a request that is held until the
// test makes a decision.
type backgroundScript struct {
	t      testing.TB
	output chan string
}

// startScript starts a script that is expected to end by itself.
func (m *machine) startScript(script string) backgroundScript {
	running, done := backgroundScript{m.t, make(chan string, 1)}, make(chan struct{})
	cmd := m.command(script)
	go func() {
		defer close(done)
		out, _ := cmd.CombinedOutput()
		running.output <- string(out)
	}()
	m.t.Cleanup(func() { <-done })
	return running
}

// startHeldCurl requests a URL in a session, and returns once the request is pending.
func (m *machine) startHeldCurl(session, address string) backgroundScript {
	m.t.Helper()
	held := m.startScript(inSession(session, "exec curl -sS "+address))
	m.eventually("sandstile pending", assert.Must(url.Parse(address))(m.t).Hostname())
	return held
}

// assertOutput waits for the script to end, and checks that it printed the phrase.
func (s backgroundScript) assertOutput(phrase string) {
	s.t.Helper()
	assert.Contains(s.t, assert.Receive(s.t, "the script to end", s.output), phrase)
}
