//go:build e2e

package e2e

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// aDaysWork is what the model has Claude Code run, call by call.
var aDaysWork = []string{
	`git stash -u -m "the user's" && git checkout -b fix && echo fixed >>gone.txt && git commit -qam "Fix it" && git tag -a -m tried v1`,
	`git checkout -b other main && echo other >>gone.txt && git commit -qam "Another way" && git checkout main && git stash pop`,
	`echo idea >idea.txt && git stash push -u -m idea -- idea.txt && echo staged >staged.txt && git add staged.txt && echo later >>staged.txt`,
	`git worktree add -b feat .claude/worktrees/feat && git worktree add -b spike ~/spike && echo spike >~/spike/spike.txt`,
	`git worktree add /tmp/rebasing other && git -C /tmp/rebasing rebase fix`,
}

// allWork prints all that git knows, and the files of each worktree.
const allWork = `git for-each-ref; git stash list --format='%H %gs'; git fsck --no-dangling --no-progress
	for dir in $(git worktree list --porcelain | sed -n 's/^worktree //p'); do
		(cd $dir; pwd; git status; git ls-files --stage; git reflog --format='%H %gs'; git ls-files -co | sort -u | grep -v /$ | xargs md5sum)
	done`

// One session goes through every ending but disk_full, which is stored as disk is. Each of its sandboxes must have what the last one had just
// before its end, and adds a commit, a stash entry and an edit in a worktree.
func TestADaysGitWorkSurvivesEveryEnding(t *testing.T) {
	m := newSandboxMachine(t, sandbox.Docker)
	m.importAgents("agents")
	d := &day{liveSandbox: liveSandbox{machine: m, name: "day"}, provider: &provider{machine: m, token: realKey}, asked: make(chan chan string)}
	m.host("api.anthropic.com", d.serveModel)
	m.write(configFile, "sandbox: {image: agents}")
	m.run("git clone -q --bare shop origin.git && git -C shop remote add -f origin ~/origin.git")
	m.start()
	t.Run("a line in its own worktree", func(t *testing.T) { testClaudesWorktree(m.within(t), d) })

	d.begin("cd shop && exec sandstile run --unattended --name day claude -- hi")
	d.work(aDaysWork...)
	assert.Contains(t, d.had, "refs/tags/v1", "On main: idea", "rebase in progress", "new file:   staged.txt", "spike.txt", "/repos/shop/.claude/worktrees/feat\n")
	d.reply <- ""
	d.wantExit(0, "the branch fix (1 file, 1 commit): diff, apply and push take it with --from fix", "the stash entry stash@{0} (1 file)", "the branch spike (1 file)", "the worktree /tmp/rebasing")
	m.run("cd shop && git commit -qam 'The user goes on' && git gc -q --prune=now")

	endings := []struct {
		name, flags string
		cause       func()
	}{
		{"exited", "", func() { assert.NoError(t, d.cmd.Process.Signal(syscall.SIGINT)) }},
		{"user", "", func() { m.run("sandstile session end day") }},
		{"failed", "", func() { m.run("docker kill sandstile-$(" + m.idOf("", "day") + ")-relay") }},
		{"serve_stopped", "", m.restart},
		{"serve_restarted", "", func() {
			assert.NoError(t, m.server.Process.Kill())
			_ = m.server.Wait() // which says that it was killed
			m.start()
		}},
		{"abandoned", "", func() { assert.NoError(t, d.cmd.Process.Kill()) }},
		{"idle", "--idle 10s", func() {}},
		{"turn", "--turn 25s", func() {}},
		{"disk", "--disk 64MiB", func() { // the sandbox may be ended before dd is
			m.run(d.inside("dd if=/dev/zero of=dump bs=1M count=80") + " || true")
		}},
	}
	for _, ending := range endings {
		d.resume(ending.flags)
		d.work(fmt.Sprintf(`cd /repos/shop/.claude/worktrees/feat && echo %s >>log.txt && git add log.txt && git commit -qm %[1]s &&
			echo %[1]s >>log.txt && git stash -q && echo %[1]s >>~/spike/spike.txt`, ending.name))
		assert.Contains(t, d.had, "commit: "+ending.name+"\n")
		ending.cause()
		_ = d.cmd.Wait() // each ending has its own exit code
		m.eventually("sandstile session list | grep '^day '", "ended:"+ending.name+" ")
	}
	d.resume("") // with the same limit, and so without the file that went over it
	d.reply <- ""
	d.wantExit(0, "/repos/shop/dump (", "stays in a volume until you discard")

	m.run("sandstile push day --from fix --yes --no-pr && git -C origin.git log --format=%s --numstat main..sandstile/day", "Changes from the sandbox day\n\n1\t0\tgone.txt\n")
	m.run(fmt.Sprintf("sandstile apply day --from stash@{%d} && cat shop/idea.txt shop/new.txt", len(endings)), "idea\nuntracked\n")
	m.run("sandstile diff day --from /tmp/rebasing", "shop: The sandbox's work tree is in the middle of a rebase")
	m.run("sandstile discard day", "That included the branch fix")
	m.wantNothingLeft()
}

func testClaudesWorktree(m *machine, shared *day) {
	d := &day{liveSandbox: liveSandbox{machine: m, name: "line"}, asked: shared.asked}
	d.begin("cd shop && exec sandstile run --unattended --name line claude -- --worktree feat hi")
	d.work("echo one line >>gone.txt")
	d.reply <- ""
	d.wantExit(0, "the branch worktree-feat (1 file)")
	m.run("sandstile diff line", "The work tree has no changes.", "--from worktree-feat")
	m.run("sandstile diff line --from worktree-feat | git apply --numstat | sed 's/^/<&/' | tr -d '\n'; echo '>'", "<1\t0\tgone.txt>")

	d.begin("exec sandstile resume --unattended line -- again")
	d.work("git commit -qam 'One line'")
	d.reply <- ""
	d.wantExit(0, "the branch worktree-feat (1 file, 1 commit)")
	m.run("sandstile discard line")
}

// A day is a session of Claude Code's in which the test is the model.
type day struct {
	liveSandbox
	provider *provider
	asked    chan chan string // gets each of Claude Code's requests, as the channel for its reply
	reply    chan string      // to the request that waits: a command, or "" to end the turn
	had      string           // all of the work, when it was last looked at
}

func (d *day) serveModel(w http.ResponseWriter, r *http.Request) {
	body := d.provider.body(r)
	r.Header.Del("Content-Encoding")
	r.Body = io.NopCloser(strings.NewReader(body))
	var command string
	if path.Base(r.URL.Path) == "messages" && strings.Contains(body, `"name":"Bash"`) {
		reply := make(chan string, 1)
		select {
		case d.asked <- reply:
		case <-r.Context().Done():
		}
		select {
		case command = <-reply:
		case <-r.Context().Done():
			return
		}
	}
	if command == "" {
		d.provider.serve(w, r)
		return
	}
	events, unique := anthropicCalls([]toolCall{{name: "Bash", input: `{"command":` + quoted(command) + `}`}}), rand.Text()
	for i := range events {
		events[i] = strings.NewReplacer(callID, unique, "msg_calls", "msg_"+unique).Replace(events[i])
	}
	streamEvents(w, events, "")
}

// begin returns once Claude Code waits for the model.
func (d *day) begin(script string) {
	d.t.Helper()
	d.cmd, d.out = d.command(script), new(strings.Builder)
	d.cmd.Stdout, d.cmd.Stderr, d.cmd.WaitDelay = d.out, d.out, time.Second // a killed run leaves the engine's command behind
	assert.NoError(d.t, d.cmd.Start())
	d.awaitRequest()
}

func (d *day) awaitRequest() {
	d.t.Helper()
	select {
	case d.reply = <-d.asked:
	case <-time.After(slowStart):
		_ = d.cmd.Process.Kill()
		_ = d.cmd.Wait()
		d.t.Fatalf("Claude Code has asked nothing:\n%s", d.out)
	}
}

func (d *day) work(commands ...string) {
	d.t.Helper()
	for _, command := range commands {
		d.reply <- command
		d.awaitRequest()
	}
	d.had = d.run(d.inside(allWork))
}

func (d *day) resume(flags string) {
	d.t.Helper()
	d.begin("exec sandstile resume --unattended " + flags + " day -- 'go on'")
	if diff := cmp.Diff(d.had, d.run(d.inside(allWork))); diff != "" {
		d.t.Fatalf("the work after a resume (-before +after):\n%s", diff)
	}
}

func testWhatCannotBeStored(m *machine) {
	const work = `git checkout -qb fix; echo fixed >>gone.txt; git commit -qam fix; git checkout -q main; git worktree add -qb side /tmp/side
		echo precious >locked.txt; echo in a worktree >/tmp/side/locked.txt; chmod 0 locked.txt /tmp/side/locked.txt; truncate -s 3G dump; echo small >small.txt`
	told := []string{"/repos/shop/dump (3.0 GiB) is not stored", "/repos/shop/locked.txt is not stored", "/tmp/side/locked.txt is not stored", "stays in a volume until you discard"}
	m.run("git clone -q shop huge/shop && cd huge/shop && sandstile run --name huge "+shell(work), told...)
	m.run("sandstile apply huge && cat huge/shop/small.txt", append(told, "small\n")...)
	m.run("sandstile resume huge "+shell("test ! -e dump; git show fix:gone.txt; cat small.txt; echo more >>small.txt"), append(told, "fixed\nsmall\n")...)

	out := m.run("sandstile diff huge", append(told, "+more")...)
	for line := range strings.Lines(out) {
		if _, call, ok := strings.Cut(strings.TrimSpace(line), "discard the session: "); ok {
			out += m.run(strings.Replace(call, " -it ", " --network=none ", 1) + " -c 'cat /repos/shop/locked.txt /tmp/side/locked.txt; ls /repos/shop; true'")
		}
	}
	assert.Contains(m.t, out, "precious\n", "in a worktree\n", "dump\n")
	m.run("sandstile discard huge", "That included /repos/shop/dump")
	m.wantRemoved("", "huge", "exited")
}
