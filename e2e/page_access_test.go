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

func TestSignInLinkWorksOnceForOneTab(t *testing.T) {
	m := newMachine(t)
	link := m.signInLink()
	tab := m.openBrowser()
	tab.signIn(link)
	tab.do(chromedp.Reload())
	tab.waitFor("#connection", "Live")
	if stored := evaluate[string](tab, "location.hash + document.cookie + Object.keys(localStorage)"); stored != "" {
		t.Errorf("kept outside the tab's storage: %s", stored)
	}
	if outside := evaluate[[]string](tab, `performance.getEntriesByType('resource').map(r => r.name).filter(url => !url.startsWith(origin + '/'))`); len(outside) > 0 {
		t.Errorf("loaded %q", outside)
	}

	expiredCode := m.run(`curl -sSf -X POST -H "Authorization: Bearer $(cat .local/state/sandstile/admin-token)" '127.0.0.1:3129/v1/page/codes?seconds=1' | cut -d'"' -f4`)
	time.Sleep(time.Second)
	for _, link := range []string{link, "http://127.0.0.1:3129/#code=" + strings.TrimSpace(expiredCode)} {
		second := tab.newTab()
		second.do(chromedp.Navigate(link))
		second.waitFor("#gate", "used already, or is more than 10 minutes old")
		second.waitForExactly("#app")
	}

	tab.bringToFront()
	m.run("echo made-up-other-admin-token >" + stateFolder + "/admin-token && sandstile reload")
	tab.waitFor("#gate", "the admin token has changed")
	evaluate[string](tab, "location.href = '"+m.signInLink()+"'") // This is like pasting a link into the tab.
	tab.waitFor("#connection", "Live")
}

func TestUICommandOpensFileThatSignsIn(t *testing.T) {
	m := newMachine(t)
	m.writeFile("browser", `echo "$1" >opened`)
	m.run("BROWSER='sh browser' sandstile ui")
	m.eventually("cat opened", "file:///")
	m.openBrowser().signIn(strings.TrimSpace(m.run("cat opened")))
}

func TestPageWarnsWhenChangeIsNotStored(t *testing.T) {
	m := newMachine(t)
	tab := m.openPage()
	db := assert.Must(sql.Open("sqlite", m.stateFile("sandstile.db")))(t)
	defer db.Close()
	assert.Must(db.ExecContext(t.Context(), "CREATE TRIGGER failing BEFORE INSERT ON sessions BEGIN SELECT RAISE(FAIL, 'made-up failure'); END"))(t)
	tab.click("#end-session")
	tab.click("#question-yes")
	tab.waitFor("#toast", "Ended the session default. This is in force, but it is not stored yet", "made-up failure")
	assert.Must(db.ExecContext(t.Context(), "DROP TRIGGER failing"))(t)
}

func TestOtherSiteCannotFramePage(t *testing.T) {
	m := newMachine(t)
	link := m.signInLink()
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `<!doctype html><iframe src="`+link+`"></iframe>`)
	}))
	defer site.Close()
	tab := m.openBrowser()
	tab.do(chromedp.Navigate(site.URL), chromedp.Sleep(time.Second))
	tab.signIn(link) // If the frame had run the page, it would have used up the link.
}

// A browser opens only six connections to one host, which the event streams of hidden tabs must
// not use up.
func TestManyOpenTabsDoNotBlockDecision(t *testing.T) {
	m := newMachine(t)
	m.serveHTTPS("new.example.com", testnet.TextHandler("hello"))
	first := m.openPage()
	last := first
	for range 7 {
		last = first.newTab()
		last.bringToFront()
		last.signIn(m.signInLink())
	}
	curl := m.startHeldCurl("default", "https://new.example.com/")
	last.waitForTitle("(1) Sandstile")
	first.bringToFront()
	first.hoverAndClick(lastCardButtons, "Always allow")
	curl.assertOutput("hello")
}
