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

// gitWorkCommands create branches, a tag, stash entries, staged changes, worktrees and an unfinished
// rebase. The fake model has Claude Code run each of them as one tool call.
var gitWorkCommands = []string{
	`git stash -u -m "the user's" && git checkout -b fix && echo fixed >>gone.txt && git commit -qam "Fix it" && git tag -a -m tried v1`,
	`git checkout -b other main && echo other >>gone.txt && git commit -qam "Another way" && git checkout main && git stash pop`,
	`echo idea >idea.txt && git stash push -u -m idea -- idea.txt && echo staged >staged.txt && git add staged.txt && echo later >>staged.txt`,
	`git worktree add -b feat .claude/worktrees/feat && git worktree add -b spike ~/spike && echo spike >~/spike/spike.txt`,
	`git worktree add /tmp/rebasing other && git -C /tmp/rebasing rebase fix`,
}

// gitStateScript prints the whole state of a repository, and checksums of each worktree's files.
const gitStateScript = `git for-each-ref; git stash list --format='%H %gs'; git fsck --no-dangling --no-progress
	for dir in $(git worktree list --porcelain | sed -n 's/^worktree //p'); do
		(cd $dir; pwd; git status; git ls-files --stage; git reflog --format='%H %gs'; git ls-files -co | sort -u | grep -v /$ | xargs md5sum)
	done`

// One session is ended for every reason but disk_full, which stores changes in the same way as disk.
// After each end, the resumed sandbox must have exactly the state that the previous one had. It then
// adds a commit, a stash entry and an edit in a worktree.
func TestGitStateSurvivesEveryEndOfSandbox(t *testing.T) {
	m := newSandboxMachine(t, sandbox.Docker)
	m.importAgentsImage("agents")
	claude := &scriptedClaude{
		runningSandbox: runningSandbox{machine: m, name: "day"},
		provider:       &fakeProvider{machine: m, token: realKey},
		requests:       make(chan chan string),
	}
	m.serveHTTPS("api.anthropic.com", claude.serveModel)
	m.writeFile(configFile, "sandbox: {image: agents}")
	m.run("git clone -q --bare shop origin.git && git -C shop remote add -f origin ~/origin.git")
	m.startServe()
	t.Run("Claude Code's own worktree", func(t *testing.T) { testClaudeWorktreeFlag(m.forSubtest(t), claude) })

	claude.start("cd shop && exec sandstile run --unattended --name day claude -- hi")
	claude.runCommands(gitWorkCommands...)
	assert.Contains(t, claude.gitState, "refs/tags/v1", "On main: idea", "rebase in progress", "new file:   staged.txt", "spike.txt", "/repos/shop/.claude/worktrees/feat\n")
	claude.endTurn()
	claude.assertExit(0, "the branch fix (1 file, 1 commit): diff, apply and push take it with --from fix", "the stash entry stash@{0} (1 file)", "the branch spike (1 file)", "the worktree /tmp/rebasing")
	m.run("cd shop && git commit -qam 'The user goes on' && git gc -q --prune=now")

	endings := []struct {
		name, flags string
		cause       func()
	}{
		{"exited", "", func() { assert.NoError(t, claude.cmd.Process.Signal(syscall.SIGINT)) }},
		{"user", "", func() { m.run("sandstile session end day") }},
		{"failed", "", func() { m.run("docker kill sandstile-$(" + m.sessionIDScript("", "day") + ")-relay") }},
		{"serve_stopped", "", m.restartServe},
		{"serve_restarted", "", func() {
			m.killServe()
			m.startServe()
		}},
		{"abandoned", "", func() { assert.NoError(t, claude.cmd.Process.Kill()) }},
		{"idle", "--idle 10s", func() {}},
		{"turn", "--turn 25s", func() {}},
		{"disk", "--disk 64MiB", func() {
			// The sandbox may be ended before dd has finished.
			m.run(claude.inContainer("dd if=/dev/zero of=dump bs=1M count=80") + " || true")
		}},
	}
	for _, ending := range endings {
		claude.resume(ending.flags)
		claude.runCommands(fmt.Sprintf(`cd /repos/shop/.claude/worktrees/feat && echo %s >>log.txt && git add log.txt && git commit -qm %[1]s &&
			echo %[1]s >>log.txt && git stash -q && echo %[1]s >>~/spike/spike.txt`, ending.name))
		assert.Contains(t, claude.gitState, "commit: "+ending.name+"\n")
		ending.cause()
		_ = claude.cmd.Wait() // The exit code differs from one reason to the next.
		m.eventually("sandstile session list | grep '^day '", "ended:"+ending.name+" ")
	}
	claude.resume("") // The disk limit still applies, so the file that exceeded it is left out.
	claude.endTurn()
	claude.assertExit(0, "/repos/shop/dump (", "stays in a volume until you discard")

	m.run("sandstile push day --from fix --yes --no-pr && git -C origin.git log --format=%s --numstat main..sandstile/day", "Changes from the sandbox day\n\n1\t0\tgone.txt\n")
	m.run(fmt.Sprintf("sandstile apply day --from stash@{%d} && cat shop/idea.txt shop/new.txt", len(endings)), "idea\nuntracked\n")
	m.run("sandstile diff day --from /tmp/rebasing", "shop: The sandbox's work tree is in the middle of a rebase")
	m.run("sandstile discard day", "That included the branch fix")
	m.assertEngineEmpty()
}

// testClaudeWorktreeFlag checks that changes are found in the worktree that `claude --worktree`
// creates. The parent test's scriptedClaude serves the model's API.
func testClaudeWorktreeFlag(m *machine, shared *scriptedClaude) {
	claude := &scriptedClaude{runningSandbox: runningSandbox{machine: m, name: "line"}, requests: shared.requests}
	claude.start("cd shop && exec sandstile run --unattended --name line claude -- --worktree feat hi")
	claude.runCommands("echo one line >>gone.txt")
	claude.endTurn()
	claude.assertExit(0, "the branch worktree-feat (1 file)")
	m.run("sandstile diff line", "The work tree has no changes.", "--from worktree-feat")
	m.run("sandstile diff line --from worktree-feat | git apply --numstat | sed 's/^/<&/' | tr -d '\n'; echo '>'", "<1\t0\tgone.txt>")

	claude.start("exec sandstile resume --unattended line -- again")
	claude.runCommands("git commit -qam 'One line'")
	claude.endTurn()
	claude.assertExit(0, "the branch worktree-feat (1 file, 1 commit)")
	m.run("sandstile discard line")
}

// A scriptedClaude is a sandbox with Claude Code in which the test plays the model, and so decides
// which commands Claude Code runs.
type scriptedClaude struct {
	runningSandbox
	provider *fakeProvider
	requests chan chan string // for each model request, the channel for its reply
	reply    chan string      // the channel of the waiting request: a command, or "" to end the turn
	gitState string           // the last output of gitStateScript
}

// serveModel is the handler of the model's API. It holds each request that offers the Bash tool
// until the test sends a reply, and leaves all other requests to the provider.
func (claude *scriptedClaude) serveModel(w http.ResponseWriter, r *http.Request) {
	body := claude.provider.readBody(r)
	r.Header.Del("Content-Encoding")
	r.Body = io.NopCloser(strings.NewReader(body))
	var command string
	if path.Base(r.URL.Path) == "messages" && strings.Contains(body, `"name":"Bash"`) {
		reply := make(chan string, 1)
		select {
		case claude.requests <- reply:
		case <-r.Context().Done():
		}
		select {
		case command = <-reply:
		case <-r.Context().Done():
			return
		}
	}
	if command == "" {
		claude.provider.serve(w, r)
		return
	}
	events := anthropicToolCallEvents([]toolCall{{name: "Bash", input: `{"command":` + jsonString(command) + `}`}})
	unique := rand.Text() // IDs must not repeat within a conversation.
	for i := range events {
		events[i] = strings.NewReplacer(callID, unique, "msg_calls", "msg_"+unique).Replace(events[i])
	}
	streamEvents(w, events, "")
}

// start runs a script that starts the sandbox, and returns once Claude Code waits for the model.
func (claude *scriptedClaude) start(script string) {
	claude.t.Helper()
	claude.cmd, claude.out = claude.command(script), new(strings.Builder)
	claude.cmd.Stdout, claude.cmd.Stderr = claude.out, claude.out
	claude.cmd.WaitDelay = time.Second // If run is killed, the engine's command keeps the pipes open.
	assert.NoError(claude.t, claude.cmd.Start())
	claude.waitForRequest()
}

func (claude *scriptedClaude) waitForRequest() {
	claude.t.Helper()
	select {
	case claude.reply = <-claude.requests:
	case <-time.After(slowTimeout):
		_ = claude.cmd.Process.Kill()
		_ = claude.cmd.Wait()
		claude.t.Fatalf("Claude Code has asked nothing:\n%s", claude.out)
	}
}

// runCommands has Claude Code run each command, and then saves the repository's state.
func (claude *scriptedClaude) runCommands(commands ...string) {
	claude.t.Helper()
	for _, command := range commands {
		claude.reply <- command
		claude.waitForRequest()
	}
	claude.gitState = claude.run(claude.inContainer(gitStateScript))
}

// endTurn lets the model answer without a tool call, after which Claude Code exits.
func (claude *scriptedClaude) endTurn() { claude.reply <- "" }

// resume resumes the session, and checks that the repository has the saved state.
func (claude *scriptedClaude) resume(flags string) {
	claude.t.Helper()
	claude.start("exec sandstile resume --unattended " + flags + " day -- 'go on'")
	if diff := cmp.Diff(claude.gitState, claude.run(claude.inContainer(gitStateScript))); diff != "" {
		claude.t.Fatalf("the work after a resume (-before +after):\n%s", diff)
	}
}
