//go:build e2e

package e2e

import (
	"database/sql"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestALinkLetsOneTabInOnce(t *testing.T) {
	m := newMachine(t)
	link, b := m.link(), m.openBrowser()
	b.signIn(link)
	b.do(chromedp.Reload())
	b.waitFor("#connection", "Live")
	if kept := evaluate[string](b, "location.hash + document.cookie + Object.keys(localStorage)"); kept != "" {
		t.Errorf("kept outside the tab's storage: %s", kept)
	}
	if outside := evaluate[[]string](b, `performance.getEntriesByType('resource').map(r => r.name).filter(url => !url.startsWith(origin + '/'))`); len(outside) > 0 {
		t.Errorf("loaded %q", outside)
	}

	old := m.run(`curl -sSf -X POST -H "Authorization: Bearer $(cat .local/state/sandstile/admin-token)" '127.0.0.1:3129/v1/page/codes?seconds=1' | cut -d'"' -f4`)
	time.Sleep(time.Second)
	for _, link := range []string{link, "http://127.0.0.1:3129/#code=" + strings.TrimSpace(old)} {
		second := b.newTab()
		second.do(chromedp.Navigate(link))
		second.waitFor("#gate", "used already, or is more than 10 minutes old")
		second.waitForExactly("#app")
	}

	b.toFront()
	m.run("echo made-up-other-admin-token >" + stateFolder + "/admin-token && sandstile reload")
	b.waitFor("#gate", "the admin token has changed")
	evaluate[string](b, "location.href = '"+m.link()+"'") // as when it is pasted into that tab
	b.waitFor("#connection", "Live")
}

func TestTheFileThatUIGivesABrowserSignsItIn(t *testing.T) {
	m := newMachine(t)
	m.write("browser", `echo "$1" >opened`)
	m.run("BROWSER='sh browser' sandstile ui")
	m.eventually("cat opened", "file:///")
	m.openBrowser().signIn(strings.TrimSpace(m.run("cat opened")))
}

func TestThePageSaysWhenAChangeIsNotStored(t *testing.T) {
	m := newMachine(t)
	b := m.openPage()
	db := assert.Must(sql.Open("sqlite", m.stateFile("sandstile.db")))(t)
	defer db.Close()
	assert.Must(db.ExecContext(t.Context(), "CREATE TRIGGER failing BEFORE INSERT ON sessions BEGIN SELECT RAISE(FAIL, 'made-up failure'); END"))(t)
	b.click("#end-session")
	b.click("#question-yes")
	b.waitFor("#toast", "Ended the session default. This is in force, but it is not stored yet", "made-up failure")
	assert.Must(db.ExecContext(t.Context(), "DROP TRIGGER failing"))(t)
}

func TestAnotherSiteCannotFrameThePage(t *testing.T) {
	m := newMachine(t)
	link := m.link()
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `<!doctype html><iframe src="`+link+`"></iframe>`)
	}))
	defer site.Close()
	b := m.openBrowser()
	b.do(chromedp.Navigate(site.URL), chromedp.Sleep(time.Second))
	b.signIn(link) // which a frame that ran would have used up
}

func TestForgottenTabsLeaveConnectionsForADecision(t *testing.T) {
	m := newMachine(t)
	m.host("new.example.com", testnet.Says("hello"))
	first := m.openPage()
	last := first
	for range 7 {
		last = first.newTab()
		last.toFront()
		last.signIn(m.link())
	}
	curl := m.hold("default", "https://new.example.com/")
	last.waitForTitle("(1) Sandstile")
	first.toFront()
	first.clickAt(first.aim(lastCard, "Always allow"))
	curl.want("hello")
}
