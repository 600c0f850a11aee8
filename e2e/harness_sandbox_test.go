//go:build e2e

package e2e

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// createShopScript creates the repository "shop", with history, uncommitted work, an ignored file
// and a token in its configuration.
const createShopScript = `git init -q -b main shop && cd shop && echo one >kept.txt && echo old >gone.txt && echo '*.local' >.gitignore && git add . && git commit -qm first &&
	echo two >>kept.txt && git commit -qam second && git config http.extraheader "AUTHORIZATION: bearer $GITHUB_TOKEN" &&
	echo uncommitted >>kept.txt && echo untracked >new.txt && echo ignored >notes.local`

// newSandboxMachine returns a machine with a container engine, the image "tools" and the repository
// "shop". It does not start serve.
func newSandboxMachine(t *testing.T, engine sandbox.EngineName) *machine {
	m := newStoppedMachine(t)
	m.startEngine(engine)
	m.importImage("tools", []string{"git", "curl"}, "")
	m.writeFile(".gitconfig", "[user]\nname = Made Up\nemail = made-up@example.com\n[alias]\nprivate = status\n")
	m.writeFile(configFile, "sandbox: {image: tools}")
	m.run("GITHUB_TOKEN=" + fakeGitHubToken + "; " + createShopScript)
	return m
}

// forEachEngine runs test as a subtest on Docker and on Podman, each time on a new sandbox machine.
func forEachEngine(t *testing.T, test func(*testing.T, *machine)) {
	for _, engine := range []sandbox.EngineName{sandbox.Docker, sandbox.Podman} {
		t.Run(string(engine), func(t *testing.T) { test(t, newSandboxMachine(t, engine)) })
	}
}

// inSandbox wraps a script so that `sandstile run` runs it in a new sandbox of "shop".
func inSandbox(flags, script string) string {
	return "cd shop && exec sandstile run " + flags + " " + scriptArgs(script)
}

// scriptArgs returns the last arguments of a `run` or `resume` command that runs script. The
// script's stderr goes to its stdout, because an engine keeps no order between the two streams.
func scriptArgs(script string) string {
	return "-- sh -ec " + shellQuote("exec 2>&1; "+script)
}

// A runningSandbox is a `sandstile run` command in the background.
type runningSandbox struct {
	*machine
	name      string // the session's name
	stateFlag string // like "--state ~/other", or empty for the default state folder
	cmd       *exec.Cmd
	out       *strings.Builder
}

// startSandbox starts a sandbox that writes "changed by NAME" to work.txt and then runs script. It
// returns once the file is written.
func (m *machine) startSandbox(stateFlag, name, flags, script string) runningSandbox {
	m.t.Helper()
	s := runningSandbox{m, name, stateFlag, m.command(inSandbox(stateFlag+" --name "+name+" "+flags, "echo changed by "+name+" >work.txt; "+script)), new(strings.Builder)}
	s.cmd.Stdout, s.cmd.Stderr = s.out, s.out
	assert.NoError(m.t, s.cmd.Start())
	m.eventually(s.inContainer("cat work.txt"), "changed by "+name)
	return s
}

// inContainer wraps a script so that the engine runs it in the sandbox's container.
func (s runningSandbox) inContainer(script string) string {
	return s.engineCommand() + " exec sandstile-$(" + s.sessionIDScript(s.stateFlag, s.name) + ")-sandbox sh -c " + shellQuote(script)
}

// sessionIDScript returns a script that prints a session's ID without the prefix "s_". The names of
// the session's containers and volumes contain that text.
func (m *machine) sessionIDScript(stateFlag, name string) string {
	return "sandstile session list " + stateFlag + " | awk '$1 == \"" + name + "\" {print substr($2, 3)}'"
}

// assertExit waits for the command to end, and checks its exit code and its output.
func (s runningSandbox) assertExit(code int, phrases ...string) {
	s.t.Helper()
	_ = s.cmd.Wait()
	if got := s.cmd.ProcessState.ExitCode(); got != code {
		s.t.Errorf("run ended with %d, want %d:\n%s", got, code, s.out)
	}
	assert.Contains(s.t, s.out.String(), phrases...)
}

// assertChangesKept checks that the sandbox was removed for the given reason, and that its change
// to work.txt was stored.
func (s runningSandbox) assertChangesKept(reason string) {
	s.t.Helper()
	s.assertRemoved(s.stateFlag, s.name, reason)
	s.run("sandstile diff "+s.stateFlag+" "+s.name, "+changed by "+s.name)
}

// assertRemoved waits until a session has ended for the given reason, and the engine has none of
// its resources left.
func (m *machine) assertRemoved(stateFlag, name, reason string) {
	m.t.Helper()
	m.eventually("sandstile session list "+stateFlag+" | grep '^"+name+" '", "ended:"+reason+" ")
	m.eventually(fmt.Sprintf(`id=$(%s) && [ -n "$id" ] && %s >parts-%s && ! grep "$id" parts-%[3]s`, m.sessionIDScript(stateFlag, name), m.listResourcesScript(), name))
}
