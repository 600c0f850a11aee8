//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"net/http/cgi"
	"os/exec"
	"slices"
	"testing"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// makeRepository makes the bare repository project.git, and upstream to push to it from.
func (m *machine) makeRepository() {
	m.write(".gitconfig", "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n[core]\ncompression = 0\n")
	m.run(`git init -q upstream && echo first >upstream/file && git -C upstream add . && git -C upstream commit -qm first &&
		git clone -q --bare upstream project.git && git -C project.git config http.receivepack true`)
}

func (w *workshop) cloneAndFetch(url string) {
	w.t.Helper()
	w.use("git clone "+url+" clone && cat clone/file", "first")
	w.run("cd upstream && echo second >file && git commit -qam second && git push -q ../project.git main")
	w.use("cd clone && git fetch && git merge -q && cat file", "second")
}

// pushLarge sends far more than the 1 MiB that git sends in one piece.
func (w *workshop) pushLarge(options string) {
	w.t.Helper()
	w.use("cd clone && head -c 20M /dev/urandom >large && git add large && git commit -qm large && git " + options + " push")
	w.run("git -C project.git show main:large | cmp - clone/large")
}

// serveRepository serves a new project.git on the origin.
func (w *workshop) serveRepository() {
	w.makeRepository()
	backend := &cgi.Handler{
		Path: assert.Must(exec.LookPath("git"))(w.t), Args: []string{"http-backend"},
		Env: []string{"GIT_PROJECT_ROOT=" + w.home, "GIT_HTTP_EXPORT_ALL=1"},
	}
	w.mux.HandleFunc("/project.git/", func(w http.ResponseWriter, r *http.Request) {
		r.TransferEncoding = nil // package cgi refuses chunks, though git reads to the end
		backend.ServeHTTP(w, r)
	})
}

func TestGit(t *testing.T) {
	inWays(t, everyWay, func(_ *testing.T, w *workshop) {
		w.serveRepository()
		w.cloneAndFetch("$ORIGIN/project.git")
		if w.way == filter.KindTunnel {
			// The h2 windows are then the origin's own, and libcurl 7.88 now and then hangs on those.
			w.pushLarge("-c http.version=HTTP/1.1")
		} else {
			w.pushLarge("")
		}
		w.pushLarge("-c http.version=HTTP/2 -c http.postBuffer=32M")
		w.wantListed("GET /project.git/info/refs 200", "POST /project.git/git-upload-pack 200", "POST /project.git/git-receive-pack 200")
	})
}

// ssh is not HTTP, so it is tunnelled in both.
func TestGitOverSSH(t *testing.T) {
	inWays(t, overTLS, func(t *testing.T, w *workshop) {
		w.makeRepository()
		w.startSSH()
		const url = "root@" + originHost + ":project.git"
		w.use("! git ls-remote "+url, "sandstile allow "+originHost+":22")
		w.run("sandstile allow " + originHost + ":22 --always")
		w.cloneAndFetch(url)
		w.pushLarge("")
		w.use(recipeIn(t, "reference/tools.md", "ssh with your own command")+"git ls-remote "+url, "refs/heads/main")

		// The user's own settings still apply.
		w.use(`! git -c core.sshCommand='echo my own command >&2' ls-remote `+url, "my own command")
		w.use(`echo "ProxyCommand sh -c 'echo my own proxy >&2'" >>.ssh/config && ! git ls-remote `+url, "my own proxy")

		var got []string
		for _, r := range w.finishedRecords() {
			got = append(got, fmt.Sprint(r.Kind, " ", r.Port, " ", r.Outcome))
		}
		const allowed = "tunnel 22 allowed"
		if want := []string{"tunnel 22 blocked", allowed, allowed, allowed, allowed}; !slices.Equal(got, want) {
			t.Errorf("got records %q, want %q", got, want)
		}
	})
}

// startSSH serves ssh on the origin, for a root whose home is the machine's.
func (w *workshop) startSSH() {
	w.write("passwd", "root:x:0:0::"+w.home+":/bin/sh\n")
	w.write(".ssh/config", fmt.Sprintf("BatchMode yes\nIdentityFile %s/.ssh/key\nUserKnownHostsFile %[1]s/.ssh/known\n", w.home))
	// ssh takes its home from the password file, not from HOME.
	w.write("bin/ssh", fmt.Sprintf("#!/bin/sh\nexec %s -F %s/.ssh/config \"$@\"\n", assert.Must(exec.LookPath("ssh"))(w.t), w.home))
	w.shell = "chmod +x bin/ssh && PATH=$PWD/bin:$PATH"
	w.run(`ssh-keygen -q -t ed25519 -N '' -f .ssh/key && cp .ssh/key.pub .ssh/authorized_keys &&
		dropbearkey -t ed25519 -f host-key | sed -n 's/^ssh-ed25519/` + originHost + ` &/p' >.ssh/known`)
	server := w.command(fmt.Sprintf(`exec unshare --mount sh -c '
		mount --bind passwd /etc/passwd && exec dropbear -F -E -s -r "$PWD/host-key" -P "$PWD/ssh.pid" -p %s:22'`, w.Addr(originHost)))
	assert.NoError(w.t, server.Start())
	w.t.Cleanup(func() { _ = server.Wait() }) // the test's end kills it
	w.eventually("ss -Hltn", ":22 ")
}
