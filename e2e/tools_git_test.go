//go:build e2e

package e2e

import (
	"fmt"
	"os/exec"
	"slices"
	"testing"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestGitClonesFetchesAndPushes(t *testing.T) {
	forEachKind(t, allKinds, func(_ *testing.T, f *toolFixture) {
		f.serveRepository()
		f.cloneAndFetch("$ORIGIN/project.git")
		if f.kind == filter.KindTunnel {
			// In a tunnel the HTTP/2 windows are the origin's, and libcurl 7.88 sometimes hangs on those.
			f.pushLarge("-c http.version=HTTP/1.1")
		} else {
			f.pushLarge("")
		}
		f.pushLarge("-c http.version=HTTP/2 -c http.postBuffer=32M")
		f.assertRecorded("GET /project.git/info/refs 200", "POST /project.git/git-upload-pack 200", "POST /project.git/git-receive-pack 200")
	})
}

// SSH is not HTTP, so it is tunnelled even in a session that inspects its traffic.
func TestGitOverSSH(t *testing.T) {
	forEachKind(t, tlsKinds, func(t *testing.T, f *toolFixture) {
		f.createBareRepository()
		f.startSSH()
		const url = "root@" + originHost + ":project.git"
		f.runTool("! git ls-remote "+url, "sandstile allow "+originHost+":22")
		f.run("sandstile allow " + originHost + ":22 --always")
		f.cloneAndFetch(url)
		f.pushLarge("")
		f.runTool(manualSnippet(t, "reference/tools.md", "ssh with your own command")+"git ls-remote "+url, "refs/heads/main")

		// The user's own settings still apply.
		f.runTool(`! git -c core.sshCommand='echo my own command >&2' ls-remote `+url, "my own command")
		f.runTool(`echo "ProxyCommand sh -c 'echo my own proxy >&2'" >>.ssh/config && ! git ls-remote `+url, "my own proxy")

		var got []string
		for _, r := range f.finishedRecords() {
			got = append(got, fmt.Sprint(r.Kind, " ", r.Port, " ", r.Outcome))
		}
		const allowed = "tunnel 22 allowed"
		if want := []string{"tunnel 22 blocked", allowed, allowed, allowed, allowed}; !slices.Equal(got, want) {
			t.Errorf("got records %q, want %q", got, want)
		}
	})
}

// pushLarge pushes far more than the 1 MiB that git sends without chunked encoding.
func (f *toolFixture) pushLarge(options string) {
	f.t.Helper()
	f.runTool("cd clone && head -c 20M /dev/urandom >large && git add large && git commit -qm large && git " + options + " push")
	f.run("git -C project.git show main:large | cmp - clone/large")
}

// startSSH starts an SSH server on the origin, on which root's home is the machine's home.
func (f *toolFixture) startSSH() {
	f.writeFile("passwd", "root:x:0:0::"+f.home+":/bin/sh\n")
	f.writeFile(".ssh/config", fmt.Sprintf("BatchMode yes\nIdentityFile %s/.ssh/key\nUserKnownHostsFile %[1]s/.ssh/known\n", f.home))
	// ssh takes its home from the password file, not from HOME.
	f.writeFile("bin/ssh", fmt.Sprintf("#!/bin/sh\nexec %s -F %s/.ssh/config \"$@\"\n", assert.Must(exec.LookPath("ssh"))(f.t), f.home))
	f.shellSetup = "chmod +x bin/ssh && PATH=$PWD/bin:$PATH"
	f.run(`ssh-keygen -q -t ed25519 -N '' -f .ssh/key && cp .ssh/key.pub .ssh/authorized_keys &&
		dropbearkey -t ed25519 -f host-key | sed -n 's/^ssh-ed25519/` + originHost + ` &/p' >.ssh/known`)
	server := f.command(fmt.Sprintf(`exec unshare --mount sh -c '
		mount --bind passwd /etc/passwd && exec dropbear -F -E -s -r "$PWD/host-key" -P "$PWD/ssh.pid" -p %s:22'`, f.Addr(originHost)))
	assert.NoError(f.t, server.Start())
	f.t.Cleanup(func() { _ = server.Wait() }) // The end of the test's context kills it.
	f.eventually("ss -Hltn", ":22 ")
}
