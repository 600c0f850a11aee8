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

// downloadExport clicks the export button of a format, and returns the content of the file that
// the browser saves under name.
func (tab *browserTab) downloadExport(format, name string) string {
	tab.t.Helper()
	folder := tab.t.TempDir()
	assert.Must(chromedp.CallBrowser(tab.ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: folder}))(tab.t)
	tab.click("#exports button", format)
	var content []byte
	assert.Eventually(tab.t, "the download of "+name, func() bool {
		content, _ = os.ReadFile(filepath.Join(folder, name))
		return len(content) > 0
	})
	return string(content)
}

func TestNetworkListShowsFiltersAndExplainsRequests(t *testing.T) {
	m := newMachine(t)
	m.serveHTTPS("api.anthropic.com", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	})
	m.run("sandstile session new work --hold 0s")
	tab := m.openPage()
	m.run(inSession("default", "curl -s http://10.9.9.9/of-another-session"))
	m.run(inSession("work", `curl -s -d '{   }' -H "x-api-key: $ANTHROPIC_API_KEY" https://api.anthropic.com/v1/messages/count_tokens &&
		curl -s http://a.example.com/1 http://a.example.com/2 http://10.0.0.1/`))

	tab.waitForExactly("#rows .outcome", "refused", "blocked", "blocked", "allowed")
	tab.waitFor("#rows .row:has(.key:not([hidden]))", "allowed POST api.anthropic.com /v1/messages/count_tokens 200 10 B")
	if row := tab.texts("#rows .row")[3]; !regexp.MustCompile(`^\d\d:\d\d:\d\d .* \d+ ms`).MatchString(row) {
		t.Errorf("got %q, want a time and a duration", row)
	}
	tab.waitForExactly("#rows .why", "Reserved address", "Allow for this session Always allow", "Allow for this session Always allow", "Credential claude")
	tab.waitForExactly(".chip", "pending 0", "allowed 1", "blocked 2", "refused 1", "failed 0")
	assert.Eventually(t, "the chart", func() bool {
		return evaluate[string](tab, `[...document.querySelectorAll('#chart path:not([d=""])')].map(p => p.dataset.outcome).sort().join()`) == "allowed,blocked,refused"
	})

	tab.click("#rows .host", "10.0.0.1")
	tab.waitFor("#detail", "always refused, and no rule opens them", "reserved_address")
	tab.waitForExactly("#detail button", "Close")
	tab.click("#detail-close")

	tab.click(".chip", "blocked")
	tab.waitForExactly("#rows .path", "/2", "/1")
	tab.press("/COM/1")
	tab.waitFor("#totals", "1 of 4 requests")
	tab.press("x")
	tab.click("#list-empty button", "Show all")

	tab.click("#tabs button", "Hosts")
	tab.waitFor("#host-rows tr:first-child", "a.example.com 2 2 0 B 0 B")
	tab.waitFor("#host-rows tr", "api.anthropic.com 1 1 5 B 5 B")
	tab.click("#host-rows button", "api.anthropic.com")
	tab.waitForExactly("#rows .path", "/v1/messages/count_tokens")
	if got, want := tab.downloadExport("JSON", "sandstile-work.jsonl"), m.run("sandstile log work --json --host api.anthropic.com"); got != want {
		t.Errorf("exported %s, want %s", got, want)
	}
}

func TestAllowFromRowConfirmsDenyRuleOrLookAlike(t *testing.T) {
	m := newMachine(t)
	m.run("sandstile session new work --hold 0s --allow example.com && sandstile deny '*.example.net' --always")
	tab := m.openPage()
	allow := func(host, button string) {
		t.Helper()
		tab.moveMouseAway()
		m.run(inSession("work", "curl -s http://"+host+"/"))
		tab.waitFor("#rows .row:first-child", "blocked", host)
		tab.hoverAndClick("#rows .row:first-child button", button)
	}

	allow("plain.example.org:8080", "Allow for this session")
	m.eventually("sandstile rules --json", `"rule":"READ plain.example.org:8080","action":"allow","scope":"session"`)

	allow("exanple.com", "Always allow")
	tab.waitFor("dialog", "Looks like example.com", "allow READ exanple.com in every session")
	tab.click("dialog button", "Cancel")

	allow("ads.example.net", "Always allow")
	tab.waitFor("dialog", "removes the rule: deny *.example.net in every session")
	tab.click("dialog button", "Allow it")
	m.eventually("sandstile explain http://ads.example.net/ --session work --json", `"outcome":"allowed"`)
	tab.click("#undo")
	tab.waitFor("#toast", "undone")
	m.run("sandstile rules --json | cut -d'\"' -f8,12 | xargs -d'\n' echo", `example.com"allow READ plain.example.org:8080"allow *.example.net"deny`+"\n")
}

func TestRowOfEndedSessionCanBeAllowedAlways(t *testing.T) {
	m := newMachine(t)
	m.run("sandstile session new work --hold 0s")
	tab := m.openPage()
	m.run(inSession("work", "curl -s http://missed.example.com/ && sandstile session end work"))
	tab.waitForExactly("#rows button:enabled", "Always allow")
	tab.hoverAndClick("#rows button:enabled")
	tab.waitFor("dialog", "not checked for cautions", "allow READ missed.example.com in every session")
	tab.click("dialog button", "Allow it")
	m.eventually("sandstile rules --json", `"rule":"READ missed.example.com","action":"allow","scope":"always"`)
}

func TestNetworkListDoesNotMoveUnderMouse(t *testing.T) {
	m := newMachine(t)
	m.run("sandstile session new work --hold 0s")
	m.run(inSession("work", "curl -s http://aimed.example.com/"))
	tab := m.openPage()
	target := tab.hover("#rows button", "Always allow")
	time.Sleep(2 * time.Second) // After this time, the page regards the mouse as resting.
	m.run(inSession("work", "curl -s http://sudden.example.com/"))
	tab.waitFor("#resume", "1 new request")
	tab.clickAt(target)
	tab.waitFor("#toast", "allow READ aimed.example.com")
	tab.moveMouseAway()
	tab.waitForExactly("#rows .host", "sudden.example.com", "aimed.example.com")
}

func TestClickInJustChangedListIsIgnored(t *testing.T) {
	m := newMachine(t)
	m.run("sandstile session new work --hold 1h")
	m.startHeldCurl("work", "http://held.example.com/")
	tab := m.openPage()
	// The observer clicks the button at the moment when the script's change makes it appear.
	assertClickIgnoredAfter := func(script, button string) {
		t.Helper()
		time.Sleep(clickDelay)
		evaluate[bool](tab, `new MutationObserver((_, self) => { const [button] = `+visibleElementsJS(button)+`; if (button) self.disconnect(), button.click() })
			.observe(app, {subtree: true, childList: true}), true`)
		m.run(script)
		tab.waitFor("#toast", "that click was ignored")
		tab.click("#toast button", "Close")
	}
	tab.waitFor("#rows .row", "Waits for you")
	assertClickIgnoredAfter("sandstile pending dismiss held.example.com --session work", "#rows button")
	tab.click("#tabs button", "Rules")
	assertClickIgnoredAfter("sandstile deny new.example.com --always", "#rule-rows button")
	tab.waitForExactly("#rule-rows th", "new.example.com")
}

func TestMarkupInHostsAndPathsIsShownAsText(t *testing.T) {
	m := newMachine(t)
	m.run("sandstile session new work --hold 0s --allow 'GET paths.example.com/ok'")
	tab := m.openPage()
	elements := `[...new Set([...document.querySelectorAll('#app *')].map(e => e.localName))].filter(n => ['script', 'marquee', 'iframe', 'a'].includes(n)).join()`
	const markup = `<marquee>"'&amp;</marquee><script>document.title=1</script>`
	for i, target := range []string{
		"http://paths.example.com/" + markup, "http://paths.example.com/;=1+1,\"x\"\x1b[31m\u202e", "http://" + markup + "/", "http://=cmd.example.com/",
	} {
		m.writeFile(fmt.Sprint("target", i), target)
		m.run(inSession("work", fmt.Sprintf(`curl -s --request-target "$(cat target%d)" http://paths.example.com/`, i)))
	}
	tab.waitFor("#totals", "4 requests")
	tab.click("#rows .place", "paths.example.com", "marquee")
	tab.waitFor("#detail h2", "/"+markup)
	tab.screenshot("hostile")
	for _, view := range []string{"Hosts", "Rules", "Network"} {
		tab.click("#tabs button", view)
		time.Sleep(clickDelay)
		if found := evaluate[string](tab, elements); found != "" {
			t.Errorf("%s has the elements %s", view, found)
		}
	}
	exported := tab.downloadExport("CSV", "sandstile-work.csv")
	if want := m.run("sandstile log work --csv 2>/dev/null"); exported != want {
		t.Errorf("exported\n%s, want\n%s", exported, want)
	}
	assert.Contains(t, exported, "/;'=1+1")
}

func TestPageAddsAndRemovesRulesAndEndsSessions(t *testing.T) {
	m := newMachineWithConfig(t, "allow: [configured.example.com]")
	m.run("sandstile session new one --hold 1h && sandstile session new two")
	tab := m.openPage()
	tab.click("#tabs button", "Rules")
	tab.waitForExactly("#rule-rows tr", "allow configured.example.com always in the configuration")

	tab.click("#rule-text")
	tab.press("10.0.0.1" + kb.Enter)
	tab.waitFor("#rule-problem", "reserved")
	for range "10.0.0.1" {
		tab.press(kb.Backspace)
	}
	tab.press("*.github.io" + kb.Enter)
	tab.waitFor("#toast", "allow *.github.io in the session two", "nyone")
	m.run("sandstile deny typed.example.com --always")
	tab.waitForExactly("#rule-rows th", "typed.example.com", "*.github.io", "configured.example.com")
	tab.hoverAndClick("#rule-rows button", "Remove")
	tab.waitForExactly("#rule-rows th", "*.github.io", "configured.example.com")
	m.run("! sandstile rules | grep typed")

	tab.click("#end-session")
	tab.click("dialog button", "End it")
	tab.waitForExactly("#rule-rows th", "configured.example.com")
	const listOpenSessions = `echo open: $(sandstile session list --json | grep '"open"' | cut -d'"' -f8 | sort).`
	m.run(listOpenSessions, "open: default one.")

	curl := m.startHeldCurl("one", "https://held.example.com/")
	tab.click("#stop-all")
	tab.click("dialog button", "End them all")
	curl.assertOutput("the session has ended")
	tab.waitFor("#toast", "Ended 2 sessions")
	m.run(listOpenSessions, "open: .")
	tab.waitForTitle("Sandstile")
}
