//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// choose picks a session by typing its name.
func (b *tab) choose(session string) {
	b.t.Helper()
	b.do(chromedp.Focus(chromedp.CSS("#session")), chromedp.KeyEvent(session), chromedp.Blur(chromedp.CSS("#session")))
}

func (b *tab) export(format, name string) string {
	b.t.Helper()
	folder := b.t.TempDir()
	assert.Must(chromedp.CallBrowser(b.ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: folder}))(b.t)
	b.click("#exports button", format)
	var content []byte
	assert.Eventually(b.t, "the download of "+name, func() bool {
		content, _ = os.ReadFile(filepath.Join(folder, name))
		return len(content) > 0
	})
	return string(content)
}

func TestTheListShowsFiltersAndExplainsEachRequest(t *testing.T) {
	m := newMachine(t)
	m.host("api.anthropic.com", func(w http.ResponseWriter, r *http.Request) { body, _ := io.ReadAll(r.Body); _, _ = w.Write(body) })
	m.run("sandstile session new work --hold 0s")
	b := m.openPage()
	m.run(in("default", "curl -s http://10.9.9.9/of-another-session"))
	m.run(in("work", `curl -s -d '{   }' -H "x-api-key: $ANTHROPIC_API_KEY" https://api.anthropic.com/v1/messages/count_tokens &&
		curl -s http://a.example.com/1 http://a.example.com/2 http://10.0.0.1/`))

	b.waitForExactly("#rows .outcome", "refused", "blocked", "blocked", "allowed")
	b.waitFor("#rows .row:has(.key:not([hidden]))", "allowed POST api.anthropic.com /v1/messages/count_tokens 200 10 B")
	if row := b.texts("#rows .row")[3]; !regexp.MustCompile(`^\d\d:\d\d:\d\d .* \d+ ms`).MatchString(row) {
		t.Errorf("got %q, want a time and a duration", row)
	}
	b.waitForExactly("#rows .why", "Reserved address", "Allow for this session Always allow", "Allow for this session Always allow", "Credential claude")
	b.waitForExactly(".chip", "pending 0", "allowed 1", "blocked 2", "refused 1", "failed 0")
	assert.Eventually(t, "the chart", func() bool {
		return evaluate[string](b, `[...document.querySelectorAll('#chart path:not([d=""])')].map(p => p.dataset.outcome).sort().join()`) == "allowed,blocked,refused"
	})

	b.click("#rows .host", "10.0.0.1")
	b.waitFor("#detail", "always refused, and no rule opens them", "reserved_address")
	b.waitForExactly("#detail button", "Close")
	b.click("#detail-close")

	b.click(".chip", "blocked")
	b.waitForExactly("#rows .path", "/2", "/1")
	b.press("/COM/1")
	b.waitFor("#totals", "1 of 4 requests")
	b.press("x")
	b.click("#list-empty button", "Show all")

	b.click("#tabs button", "Hosts")
	b.waitFor("#host-rows tr:first-child", "a.example.com 2 2 0 B 0 B")
	b.waitFor("#host-rows tr", "api.anthropic.com 1 1 5 B 5 B")
	b.click("#host-rows button", "api.anthropic.com")
	b.waitForExactly("#rows .path", "/v1/messages/count_tokens")
	if got, want := b.export("JSON", "sandstile-work.jsonl"), m.run("sandstile log work --json --host api.anthropic.com"); got != want {
		t.Errorf("exported %s, want %s", got, want)
	}
}

func TestABlockedRowAllowsButAsksAboutADenyOrALookAlike(t *testing.T) {
	m := newMachine(t)
	m.run("sandstile session new work --hold 0s --allow example.com && sandstile deny '*.example.net' --always")
	b := m.openPage()
	allow := func(host, button string) {
		t.Helper()
		b.moveTo(point{900, 20})
		m.run(in("work", "curl -s http://"+host+"/"))
		b.waitFor("#rows .row:first-child", "blocked", host)
		b.clickAt(b.aim("#rows .row:first-child button", button))
	}

	allow("plain.example.org:8080", "Allow for this session")
	m.eventually("sandstile rules --json", `"rule":"READ plain.example.org:8080","action":"allow","scope":"session"`)

	allow("exanple.com", "Always allow")
	b.waitFor("dialog", "Looks like example.com", "allow READ exanple.com in every session")
	b.click("dialog button", "Cancel")

	allow("ads.example.net", "Always allow")
	b.waitFor("dialog", "removes the rule: deny *.example.net in every session")
	b.click("dialog button", "Allow it")
	m.eventually("sandstile explain http://ads.example.net/ --session work --json", `"outcome":"allowed"`)
	b.click("#undo")
	b.waitFor("#toast", "undone")
	m.run("sandstile rules --json | cut -d'\"' -f8,12 | xargs -d'\n' echo", `example.com"allow READ plain.example.org:8080"allow *.example.net"deny`+"\n")
}

func TestARowOfAnEndedSessionCanBeAllowedAlways(t *testing.T) {
	m := newMachine(t)
	m.run("sandstile session new work --hold 0s")
	b := m.openPage()
	m.run(in("work", "curl -s http://missed.example.com/ && sandstile session end work"))
	b.waitForExactly("#rows button:enabled", "Always allow")
	b.clickAt(b.aim("#rows button:enabled"))
	b.waitFor("dialog", "not checked for cautions", "allow READ missed.example.com in every session")
	b.click("dialog button", "Allow it")
	m.eventually("sandstile rules --json", `"rule":"READ missed.example.com","action":"allow","scope":"always"`)
}

func TestTheListHoldsStillUnderThePointer(t *testing.T) {
	m := newMachine(t)
	m.run("sandstile session new work --hold 0s")
	m.run(in("work", "curl -s http://aimed.example.com/"))
	b := m.openPage()
	aimed := b.aim("#rows button", "Always allow")
	time.Sleep(2 * time.Second) // by when the pointer counts as resting
	m.run(in("work", "curl -s http://sudden.example.com/"))
	b.waitFor("#resume", "1 new request")
	b.clickAt(aimed)
	b.waitFor("#toast", "allow READ aimed.example.com")
	b.moveTo(point{900, 20})
	b.waitForExactly("#rows .host", "sudden.example.com", "aimed.example.com")
}

func TestAClickInAListThatHasJustChangedDoesNothing(t *testing.T) {
	m := newMachine(t)
	m.run("sandstile session new work --hold 1h")
	m.hold("work", "http://held.example.com/")
	b := m.openPage()
	ignoredAfter := func(script, button string) {
		t.Helper()
		time.Sleep(settling)
		evaluate[bool](b, `new MutationObserver((_, self) => { const [button] = `+visible(button)+`; if (button) self.disconnect(), button.click() })
			.observe(app, {subtree: true, childList: true}), true`)
		m.run(script)
		b.waitFor("#toast", "that click was ignored")
		b.click("#toast button", "Close")
	}
	b.waitFor("#rows .row", "Waits for you")
	ignoredAfter("sandstile pending dismiss held.example.com --session work", "#rows button")
	b.click("#tabs button", "Rules")
	ignoredAfter("sandstile deny new.example.com --always", "#rule-rows button")
	b.waitForExactly("#rule-rows th", "new.example.com")
}

func TestHostileHostsAndPathsStayText(t *testing.T) {
	m := newMachine(t)
	m.run("sandstile session new work --hold 0s --allow 'GET paths.example.com/ok'")
	b := m.openPage()
	elements := `[...new Set([...document.querySelectorAll('#app *')].map(e => e.localName))].filter(n => ['script', 'marquee', 'iframe', 'a'].includes(n)).join()`
	const markup = `<marquee>"'&amp;</marquee><script>document.title=1</script>`
	for i, target := range []string{
		"http://paths.example.com/" + markup, "http://paths.example.com/;=1+1,\"x\"\x1b[31m\u202e", "http://" + markup + "/", "http://=cmd.example.com/",
	} {
		m.write(fmt.Sprint("target", i), target)
		m.run(in("work", fmt.Sprintf(`curl -s --request-target "$(cat target%d)" http://paths.example.com/`, i)))
	}
	b.waitFor("#totals", "4 requests")
	b.click("#rows .place", "paths.example.com", "marquee")
	b.waitFor("#detail h2", "/"+markup)
	b.picture("hostile")
	for _, view := range []string{"Hosts", "Rules", "Network"} {
		b.click("#tabs button", view)
		time.Sleep(settling)
		if made := evaluate[string](b, elements); made != "" {
			t.Errorf("%s has the elements %s", view, made)
		}
	}
	exported := b.export("CSV", "sandstile-work.csv")
	if want := m.run("sandstile log work --csv 2>/dev/null"); exported != want {
		t.Errorf("exported\n%s, want\n%s", exported, want)
	}
	assert.Contains(t, exported, "/;'=1+1")
}

func TestRulesAreAddedAndRemovedAndSessionsEnded(t *testing.T) {
	m := newStoppedMachine(t)
	m.write(".config/sandstile/config.yaml", "allow: [configured.example.com]")
	m.start()
	m.run("sandstile session new one --hold 1h && sandstile session new two")
	b := m.openPage()
	b.click("#tabs button", "Rules")
	b.waitForExactly("#rule-rows tr", "allow configured.example.com always in the configuration")

	b.click("#rule-text")
	b.press("10.0.0.1" + kb.Enter)
	b.waitFor("#rule-problem", "reserved")
	for range "10.0.0.1" {
		b.press(kb.Backspace)
	}
	b.press("*.github.io" + kb.Enter)
	b.waitFor("#toast", "allow *.github.io in the session two", "nyone")
	m.run("sandstile deny typed.example.com --always")
	b.waitForExactly("#rule-rows th", "typed.example.com", "*.github.io", "configured.example.com")
	b.clickAt(b.aim("#rule-rows button", "Remove"))
	b.waitForExactly("#rule-rows th", "*.github.io", "configured.example.com")
	m.run("! sandstile rules | grep typed")

	b.click("#end-session")
	b.click("dialog button", "End it")
	b.waitForExactly("#rule-rows th", "configured.example.com")
	const open = `echo open: $(sandstile session list --json | grep '"open"' | cut -d'"' -f8 | sort).`
	m.run(open, "open: default one.")

	curl := m.hold("one", "https://held.example.com/")
	b.click("#stop-all")
	b.click("dialog button", "End them all")
	curl.want("the session has ended")
	b.waitFor("#toast", "Ended 2 sessions")
	m.run(open, "open: .")
	b.waitForTitle("Sandstile")
}
