//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// newRepository makes one with history, uncommitted work, an ignored file and a token in its configuration.
const newRepository = `git init -q -b main shop && cd shop && echo one >kept.txt && echo old >gone.txt && echo '*.local' >.gitignore && git add . && git commit -qm first &&
	echo two >>kept.txt && git commit -qam second && git config http.extraheader "AUTHORIZATION: bearer $GITHUB_TOKEN" &&
	echo uncommitted >>kept.txt && echo untracked >new.txt && echo ignored >notes.local`

var madeUpGitHubToken = "ghp_" + strings.Repeat("madeup", 6)

// newSandboxMachine has an engine, the image "tools" and the repository shop. Its serve is not running.
func newSandboxMachine(t *testing.T, e sandbox.EngineName) *machine {
	m := newStoppedMachine(t)
	m.startEngine(e)
	m.importImage("tools", []string{"git", "curl"}, "")
	m.write(".gitconfig", "[user]\nname = Made Up\nemail = made-up@example.com\n[alias]\nprivate = status\n")
	m.write(configFile, "sandbox: {image: tools}")
	m.run("GITHUB_TOKEN=" + madeUpGitHubToken + "; " + newRepository)
	return m
}

func onEachEngine(t *testing.T, test func(*testing.T, *machine)) {
	for _, e := range []sandbox.EngineName{sandbox.Docker, sandbox.Podman} {
		t.Run(string(e), func(t *testing.T) { test(t, newSandboxMachine(t, e)) })
	}
}

// step runs a part of a test on the same machine, beside the others of its group.
func (m *machine) step(t *testing.T, name string, test func(*machine)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(m.within(t))
	})
}

// runIn returns a script that runs another in a sandbox of shop.
func runIn(flags, script string) string {
	return "cd shop && exec sandstile run " + flags + " " + shell(script)
}

// shell returns the end of a command line that gives a sandbox a script. The script's errors go to
// its stdout, since an engine keeps no order between the two streams.
func shell(script string) string {
	return "-- sh -ec " + shellWords("exec 2>&1; "+script)
}

// A liveSandbox is one whose command waits, after it has changed a file.
type liveSandbox struct {
	*machine
	name, state string
	cmd         *exec.Cmd
	out         *strings.Builder
}

// startSandbox takes more flags for run, and what the command does after its change.
func (m *machine) startSandbox(state, name, flags, then string) liveSandbox {
	m.t.Helper()
	s := liveSandbox{m, name, state, m.command(runIn(state+" --name "+name+" "+flags, "echo changed by "+name+" >work.txt; "+then)), new(strings.Builder)}
	s.cmd.Stdout, s.cmd.Stderr = s.out, s.out
	assert.NoError(m.t, s.cmd.Start())
	m.eventually(s.inside("cat work.txt"), "changed by "+name)
	return s
}

func (s liveSandbox) inside(script string) string {
	return s.engine + " exec sandstile-$(" + s.idOf(s.state, s.name) + ")-sandbox sh -c " + shellWords(script)
}

// idOf returns a script that prints the part of a session's id that is in the names of its parts.
func (m *machine) idOf(state, name string) string {
	return "sandstile session list " + state + " | awk '$1 == \"" + name + "\" {print substr($2, 3)}'"
}

// wantExit waits for the command.
func (s liveSandbox) wantExit(code int, phrases ...string) {
	s.t.Helper()
	_ = s.cmd.Wait()
	if got := s.cmd.ProcessState.ExitCode(); got != code {
		s.t.Errorf("run ended with %d, want %d:\n%s", got, code, s.out)
	}
	assert.Contains(s.t, s.out.String(), phrases...)
}

func (s liveSandbox) wantKept(ending string) {
	s.t.Helper()
	s.wantRemoved(s.state, s.name, ending)
	s.run("sandstile diff "+s.state+" "+s.name, "+changed by "+s.name)
}

// allParts returns a script that lists them.
func (m *machine) allParts() string {
	return fmt.Sprintf("{ %s ps -a --format {{.Names}}; %[1]s network ls --format {{.Name}}; %[1]s volume ls -q; }", m.engine)
}

func (m *machine) wantRemoved(state, name, ending string) {
	m.t.Helper()
	m.eventually("sandstile session list "+state+" | grep '^"+name+" '", "ended:"+ending+" ")
	m.eventually(fmt.Sprintf(`id=$(%s) && [ -n "$id" ] && %s >parts-%s && ! grep "$id" parts-%[3]s`, m.idOf(state, name), m.allParts(), name))
}

// wantNothingLeft also finds the volumes that an image asked for, which have no name of ours.
func (m *machine) wantNothingLeft() {
	m.t.Helper()
	if left := m.run(m.allParts() + " | grep -vx -e bridge -e host -e none -e podman; true"); left != "" {
		m.t.Errorf("the engine still has:\n%s", left)
	}
}

// importAgents stands in for the default image's base. It has the real agents, and an npm
// that only says what it was asked to install.
func (m *machine) importAgents(name string) {
	m.t.Helper()
	claude := assert.Must(filepath.EvalSymlinks(assert.Must(exec.LookPath("claude"))(m.t)))(m.t)
	codex := assert.Must(filepath.Glob(filepath.Join(claude, "../../../../@openai/codex-linux-*/vendor/*")))(m.t)
	if len(codex) != 1 {
		m.t.Fatalf("want one build of Codex beside %s, got %q", claude, codex)
	}
	m.importImage(name, []string{"git", "bash", "claude"}, `mkdir -p opt/codex; tar -cC `+shellWords(codex[0])+` --exclude=codex-resources . | tar -xC opt/codex
		ln -s /opt/codex/bin/codex usr/local/bin/; ln -s /usr/local/bin/bash bin/; echo node:x:1000:1000::/home/node:/bin/bash >etc/passwd
		printf '#!/bin/sh\necho "npm was asked to $*"\n' >usr/local/bin/npm; chmod +x usr/local/bin/npm`)
}

// importPostgres makes an image that starts as root, as the usual one does, and has git too.
func (m *machine) importPostgres(name string) {
	m.t.Helper()
	bin := filepath.Dir(assert.Must(filepath.EvalSymlinks(assert.Must(exec.LookPath("initdb"))(m.t)))(m.t))
	m.write("entrypoint", `#!/bin/sh -e
		chown postgres /data && chmod 700 /data && cd /data
		run() { su postgres -c "$*"; }
		run initdb -A trust -D /data && echo 'host all all all trust' >>pg_hba.conf
		cat /init/*.sql | run postgres --single -D /data postgres
		exec su postgres -c "exec postgres -D /data -h '*' -k /tmp"`)
	assert.NoError(m.t, os.Chmod(filepath.Join(m.home, "entrypoint"), 0o755))
	m.importImage(name, []string{"git", "curl"}, `prefix=`+shellWords(filepath.Dir(bin))+`; mkdir -p ".$prefix" data; cp ~/entrypoint bin/
		tar -cC "$prefix" --exclude='*.a' bin lib share | tar -xC ".$prefix"; chmod -R a+rX .
		for program in initdb postgres psql pg_isready; do ln -s "$prefix/bin/$program" bin/; done
		for library in $(ldd "$prefix/bin/postgres" "$prefix/bin/psql" | grep -o ' /lib[^ ]*'); do cp -L --parents $library .; done
		printf 'root:x:0:0::/:/bin/sh\npostgres:x:999:999::/data:/bin/sh\nagent:x:1000:1000::/:/bin/sh\n' >etc/passwd; echo postgres:x:999: >etc/group`,
		`ENTRYPOINT ["entrypoint"]`, `VOLUME ["/data"]`)
}
