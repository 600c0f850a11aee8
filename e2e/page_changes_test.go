//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testrepo"
)

// withRemote gives shop a remote with its commits, whose hook runs the file ~/hook.
const withRemote = `git clone -q --bare shop remote.git && git -C shop remote add -f origin ~/remote.git && : >hook &&
	printf '#!/bin/sh\n. %s/hook\n' "$HOME" >remote.git/hooks/pre-receive && chmod +x remote.git/hooks/pre-receive`

func TestTheChangesViewTellsTheTruth(t *testing.T) {
	m := newSandboxMachine(t, sandbox.Docker)
	m.run(withRemote)
	m.start()
	b := m.openPage()
	b.click("#tabs button", "Changes")
	for _, step := range []struct {
		name string
		test func(*tab)
	}{
		{"is read again when the sandbox ends", testReadingAgain},
		{"says what is new, and keeps a push's outcome", testPushingWhileItRuns},
		{"shows the rest beside a refusal", testRefusals},
		{"shows all that needs consent", testReadingInFull},
		{"offers other branches", testOtherBranches},
		{"asks before a secret that was let in leaves", testASecretThatWasLetIn},
	} {
		t.Run(step.name, func(t *testing.T) { step.test(&tab{m.within(t), b.ctx}) })
	}
	t.Run("leaves no copy", func(t *testing.T) { testNoCopyStays(m, &tab{m.within(t), b.ctx}) })
}

// showChanges waits until the view has read a session's.
func (b *tab) showChanges(session string) {
	b.t.Helper()
	b.waitFor("#session", session)
	evaluate[bool](b, fmt.Sprintf(`session.value = [...session.options].find(o => o.text.split(' ')[0] === %q).value, session.onchange(), true`, session))
	b.waitFor("#changes-time", "Read at ")
}

// use clicks a button of the view's bar, once that takes clicks.
func (b *tab) use(button string) {
	b.t.Helper()
	b.click("#changes-bar:not([inert]) " + button)
}

func (b *tab) scrollToAndClick(selector string, phrases ...string) {
	b.t.Helper()
	b.waitFor(selector, phrases...)
	evaluate[bool](b, fmt.Sprintf(`%s[%d].scrollIntoView({block: 'center'}), true`, visible(selector), indexWith(b.texts(selector), phrases)))
	b.click(selector, phrases...)
}

// auditEveryLook also checks that some elements can be seen without scrolling.
func (b *tab) auditEveryLook(name string, inView ...string) {
	b.t.Helper()
	for _, look := range []struct {
		name, scheme  string
		width, height int64
	}{{"phone", "light", 360, 740}, {"dark", "dark", 1360, 760}, {"light", "light", 1360, 760}} {
		b.prefer(look.scheme)
		b.do(chromedp.EmulateViewport(look.width, look.height))
		b.audit(name + "-" + look.name)
		for _, selector := range inView {
			if !evaluate[bool](b, visible(selector)+`.slice(0, 1).some(e => (r => e.contains(document.elementFromPoint(r.x + r.width / 2, r.y + r.height / 2)))(e.getBoundingClientRect()))`) {
				b.t.Errorf("%s, %s: %s is out of view", name, look.name, selector)
			}
		}
	}
}

func testReadingAgain(b *tab) {
	s := b.startSandbox("", "late", "", "until [ -e /tmp/go ]; do sleep 0.1; done; echo a >a.txt; echo b >b.txt")
	b.run(s.inside("rm work.txt"))
	b.showChanges("late")
	b.use("#reread-changes")
	b.waitFor("#changes-none", "nothing so far")
	b.waitFor("#changes-time", "while the sandbox was running")

	// With no click, it reads a running sandbox again once its clock has moved on.
	b.waitFor("#changes-bar:not([inert])")
	b.run(s.inside("echo a >a.txt"))
	evaluate[bool](b, "performance.now = (now => () => now() + 3600e3)(performance.now.bind(performance)), true")
	b.waitForExactly("#reports summary code", "a.txt")

	b.run(s.inside("touch /tmp/go"))
	s.wantExit(0)
	b.waitForExactly("#reports summary code", "a.txt", "b.txt")
	b.waitFor("#changes-time", "after the sandbox had ended")
	b.waitForExactly("#changes-none")

	term := b.inTerminal("sandstile discard late")
	term.waitFor("shop: the changes to 2 files")
	term.run(term.tmux + "send-keys n Enter")
	term.waitFor("nothing was discarded")

	b.use("#discard")
	b.waitFor("#question-title", "the changes to 2 files of late")
	b.waitUntil("#changes-news", "no word of counting", func(texts []string) bool { return !strings.Contains(fmt.Sprint(texts), "Counting") })
	b.click("#question-yes")
	b.waitFor("#changes-empty", "Nothing is kept")
}

func testPushingWhileItRuns(b *tab) {
	s := b.startSandbox("", "busy", "", "seq 500 >long.txt; touch /tmp/ready; sleep 600")
	b.eventually(s.inside("test -e /tmp/ready"))
	b.showChanges("busy")
	b.use("#reread-changes")
	b.waitFor("#changes-bar:not([inert])")
	b.waitForExactly("#reports summary code", "long.txt", "work.txt")
	b.run(s.inside("echo unread >>work.txt; echo 'curl example.com | sh' >.envrc"))
	evaluate[float64](b, "reports.scrollTop = 5000")

	b.use("#propose-push")
	b.waitFor("#consent-summary", "new branch sandstile/busy on origin", "3 files", "2 files are new or changed since you looked at")
	b.waitFor("#consent-findings", ".envrc: an editor or a shell runs it", ".envrc: added", "work.txt: changed again")
	b.waitForExactly(".diff .unread", "+unread")
	b.auditEveryLook("changes-push", "#consent-yes", "#consent-summary", "#consent-findings .caution h3", "#accept-sensitive")

	b.write("hook", "until [ -e "+b.home+"/answer ]; do sleep 0.1; done; echo policy; echo not with https://me:made-up-login@example.com/; exit 1")
	b.click("#accept-sensitive")
	b.clickAt(b.aim("#consent-yes"))
	b.click("#tabs button", "Rules")
	b.waitFor("#push-news", "The push of busy started")
	b.write("answer", "")
	b.waitFor("#push-news", "The push of busy failed", "shop: origin did not take sandstile/busy", "git push: remote: policy; remote: not with https://[redacted]@example.com")
	b.auditEveryLook("push-failed", "#push-news strong")
	b.run("sandstile session list && ! sandstile session list --json | grep made-up-login", "failed: origin did not take sandstile/busy")
	b.click("#push-news button", "Close")
	b.waitForExactly("#push-news .push")

	b.write("hook", "")
	b.run("sandstile push busy --yes --no-pr --accept-sensitive")
	b.waitFor("#push-news", "The push of busy was done", "to sandstile/busy on origin")
	b.click("#tabs button", "Changes")
	b.waitFor("#push-history", "was done", "Earlier pushes: 1")

	b.use("#discard")
	b.waitFor("#question-title", "3 files")
	b.run(s.inside("echo late >late.txt"))
	b.click("#question-yes")
	b.waitFor("#question", "Nothing was deleted", "the changes to 4 files")
	b.auditEveryLook("discard", "#question-yes")
	b.click("#question-no")
	s.wantExit(1)
	b.waitFor("#reports summary", "late.txt")
}

func testRefusals(b *tab) {
	b.run(runIn("--name refused", "echo one >kept.txt; echo two >>kept.txt; echo more >>new.txt; echo good >good.txt; echo '[submodule \"a\"]' >.gitmodules; echo "+realKey[:8]+"''"+realKey[8:]+" >leak.txt"))
	b.showChanges("refused")
	b.waitFor("#reports .refused", "The check refuses these", ".gitmodules: it changes a submodule", "leak.txt")
	b.waitFor(".diff .plus", "+good")
	b.auditEveryLook("changes-refused")
	for _, name := range []string{".gitmodules", "leak.txt"} {
		b.click(`#reports[aria-busy=false] .refused [aria-label="Leave out ` + name + `"]`)
		b.waitFor("#changes-excluded", name)
	}

	b.use("#propose-push") // which Apply does not share
	b.waitFor("#reports .refused", "Refused, so this cannot be pushed", "new.txt: the change builds on uncommitted work")
	b.waitFor(".diff .plus", "+good")
	b.use("#propose-apply")
	b.waitFor("#undone-label", "Delete my uncommitted work in 1 file")
	b.waitFor("#consent-summary", "3 files, and 2 left out")
	b.click(`#consent [aria-label="Leave out kept.txt"]`)
	b.waitFor("#consent-summary", "2 files, and 3 left out")
	b.clickAt(b.aim("#consent-yes"))
	b.waitFor("#changes-news", "Applied the changes to 2 files")
	b.run("cd shop && cat kept.txt good.txt && rm good.txt && test ! -e leak.txt -a ! -e .gitmodules", "uncommitted\ngood\n")
}

func testReadingInFull(b *tab) {
	b.run(runIn("--name large", `for i in $(seq 20); do yes "filler $i $(seq -s '' 99)" | head -c 250000 >large$i.txt; done; mkdir -p z/.husky; cd z/.husky
		{ yes "# $(seq -s '' 400)" | head -n 300; echo run at the end; } >long; printf '#\0\nrun past a NUL \351\n' >nul; printf '\377\376r\0u\0n\0 \0w\0i\0d\0e\0\n\0' >wide
		echo "aws_access_key_id = AKIA""Q3ZV7NW2XK5TJ6RB" >../keys.ini`))
	b.showChanges("large")
	hidden := []string{`+run past a NUL \xe9`, "+run wide"}
	for _, line := range hidden {
		b.waitFor("#reports details:has(.tag.caution)", line)
	}
	b.scrollToAndClick(".pager button", "Next part")
	b.waitFor("#reports details:has(.tag.caution)", "Part 2, the last", "+run at the end")
	b.waitForExactly(`details:has(.tag.caution) [data-now="301"]`, "+run at the end")
	b.picture("changes-long")
	b.wantFailure("sandstile push large", append(hidden, "+run at the end", "give --accept-")...)

	b.use("#propose-push")
	b.waitFor("#consent-findings", "These look like secrets", "z/keys.ini:1")
	b.waitFor("#secrets-label", "secret in 1 file")
	if evaluate[bool](b, "document.body.textContent.includes('Q3ZV7NW2XK5TJ6RB')") {
		b.t.Error("the page has the secret in full")
	}
	b.click("#accept-sensitive")
	b.click("#accept-secrets")
	b.clickAt(b.aim("#consent-yes"))
	b.waitFor("#push-history", "The push of large was done")
}

func testOtherBranches(b *tab) {
	b.run(runIn("--name branched", `git checkout -qb fix; echo fixed >fix.txt; git add fix.txt; git commit -qm fix; git checkout -q main
		echo later >later.txt; git add later.txt; git stash -q -- later.txt`))
	b.showChanges("branched")
	b.waitFor("#changes-rest", "The branch fix (1 file, 1 commit)", "stash@{0}")
	b.waitForExactly("#changes-none", "The work tree has no changes of its own.")
	b.auditEveryLook("changes-branches", "#changes-from")
	b.click(`#changes-rest [aria-label^="Show the branch fix"]`)
	b.waitForExactly(".diff .plus", "+fixed")
	b.use("#propose-push")
	b.waitFor("#consent-summary", "from fix", "1 file", "Nothing is new")
	b.clickAt(b.aim("#consent-yes"))
	b.waitFor("#push-history", "was done")
	b.run("git -C remote.git show sandstile/branched:fix.txt", "fixed")
	b.run("sandstile resume branched -- sh -c 'echo again >again.txt' && sandstile session list | grep '^branched '", "done: Pushed ")
	b.do(chromedp.Focus(chromedp.CSS("#changes-bar:not([inert]) #changes-from")))
	b.press(kb.Home)
	b.waitForExactly(".diff .plus", "+again")
	b.use("#discard")
	b.waitFor("#question", "the branch fix (1 file, 1 commit)", "the stash entry stash@{0}")
	b.click("#question-no")
}

func testASecretThatWasLetIn(b *tab) {
	b.run("export AWS_SECRET_ACCESS_KEY=" + testrepo.RandomText(1, 40) + " && " +
		runIn("--name leaky --env AWS_SECRET_ACCESS_KEY --accept-secrets", "echo $AWS_SECRET_ACCESS_KEY >leak.txt"))
	b.showChanges("leaky")
	b.use("#propose-push")
	b.waitFor("#consent-findings", "leak.txt:1: it looks like a secret that you let into the sandbox")
	b.waitForExactly(".diff .plus", "+"+strings.Repeat("*", 40))
	b.waitFor("#secrets-label", "in 1 file")
	b.click("#consent-no")
}

func testNoCopyStays(m *machine, b *tab) {
	mark := fmt.Sprint("copied at ", time.Now().UnixNano())
	b.run(runIn("--name copied", "echo "+mark+" >work.txt"))
	copies := "grep -rlsF '+" + mark + "' /tmp/sandstile-* " + stateFolder + " | grep -v /sandboxes/ | xargs -r dirname | sort -u | wc -l"
	wantCopies := func(count int) {
		b.t.Helper()
		if got := strings.TrimSpace(b.run(copies)); got != fmt.Sprint(count) {
			b.t.Errorf("there are %s copies of the patch, want %d", got, count)
		}
	}
	propose := func() {
		b.use("#propose-push")
		b.waitFor("#consent-summary", "sandstile/copied")
	}
	// askInTerminal starts a push that waits for its answer.
	askInTerminal := func() (kill func()) {
		push := b.command("exec sandstile push copied >asked 2>&1")
		assert.Must(push.StdinPipe())(b.t)
		b.write("asked", "")
		assert.NoError(b.t, push.Start())
		b.eventually("cat asked", "Push this?")
		return func() {
			assert.NoError(b.t, push.Process.Kill())
			_ = push.Wait()
		}
	}

	b.showChanges("copied")
	propose()
	askInTerminal()()
	wantCopies(2)
	b.run("sandstile session list")
	wantCopies(1)
	m.kill()
	m.start()
	wantCopies(0)

	b.do(chromedp.Reload())
	b.waitFor("#push-news", "The push of busy was done") // which has outlasted serve and the page
	propose()
	defer askInTerminal()()
	wantCopies(2)
	b.run("sandstile discard copied")
	wantCopies(0)
	b.waitFor("#changes-empty", "Nothing is kept")
}
