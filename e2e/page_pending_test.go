//go:build e2e

package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"

	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestHeldRequestFinishesWithinSecondOfClick(t *testing.T) {
	m := newMachine(t)
	m.serveHTTPS("new.example.com", testnet.TextHandler("hello"))
	m.run("sandstile session new work --hold 1h")
	tab := m.openPage()
	curl := m.startHeldCurl("work", "https://new.example.com/")
	tab.waitFor(".card", "new.example.com", "work", "1 request", "60 min left", "Asked GET /", "Allow READ new.example.com", "Deny new.example.com")
	tab.waitForExactly(".choices button", "Allow for this session", "Always allow", "Deny")
	tab.waitForTitle("(1) Sandstile")

	button := tab.hover(lastCardButtons, "Allow for this session")
	clicked := time.Now()
	tab.clickAt(button)
	curl.assertOutput("hello")
	took := time.Since(clicked)
	t.Logf("curl ended %v after the click", took)
	if took > time.Second {
		t.Fail()
	}
	m.run("sandstile rules --json", `"rule":"READ new.example.com","action":"allow","scope":"session"`)
	tab.waitForTitle("Sandstile")
}

func TestDecisionButtonsCreateShownRuleAndCanBeUndone(t *testing.T) {
	m := newMachine(t)
	m.run("sandstile session new work --hold 0s --allow 'GET api.example.com/v1/*'")
	tab := m.openPage()
	m.run(inSession("work", "curl -s -d x http://api.example.com/upload"))
	tab.waitFor(".card", "not held", "Allow POST api.example.com/upload", "Deny api.example.com")

	for _, choice := range []struct{ button, rule string }{
		{"Deny", `"rule":"api.example.com","action":"deny","scope":"session"`},
		{"Always allow", `"rule":"POST api.example.com/upload","action":"allow","scope":"always"`},
		{"Allow for this session", `"rule":"POST api.example.com/upload","action":"allow","scope":"session"`},
	} {
		tab.hoverAndClick(lastCardButtons, choice.button)
		m.eventually("sandstile rules --json", choice.rule)
		tab.moveMouseAway()
		tab.click(".card.small button", "Undo")
		m.eventually("sandstile rules --json | wc -l", "1")
	}

	m.run(inSession("work", "curl -s -d x http://api.example.com/upload"))
	tab.waitForExactly(".card[data-state=ready] h3", "api.example.com")
	m.run("sandstile pending dismiss 'POST api.example.com/upload' --session work")
	m.run(inSession("work", "! curl -s https://git.example.com:8444/"))
	tab.waitFor(".card", "Rule git.example.com:8444")
	tab.hoverAndClick(lastCardButtons, "Dismiss")
	m.eventually("sandstile pending 2>&1", "Nothing is pending")
}

func TestPendingEntriesDoNotMoveUnderMouse(t *testing.T) {
	m := newMachine(t)
	m.run("sandstile session new work --hold 0s")
	tab := m.openPage()
	m.run(inSession("work", "curl -s http://above.example.com/ http://exampel.org/"))
	tab.waitFor(".card:last-child", "exampel.org")
	target := tab.hover(lastCardButtons, "Deny")

	// A new entry arrives, the first one is decided, and the one under the mouse becomes a look-alike.
	m.run(inSession("work", "curl -s http://a-new-one.example.com/"))
	m.run("sandstile allow above.example.com --always && sandstile allow example.org --always")
	tab.waitFor(".card", "exampel.org", "Look-alike")
	tab.waitFor(".card:last-child", "a-new-one.example.com")
	time.Sleep(3 * time.Second) // After this time, the page regards the mouse as resting.
	tab.clickAt(target)
	m.eventually("sandstile rules --json", `"rule":"exampel.org","action":"deny"`)

	tab.moveMouseAway()
	tab.waitForExactly(".card h3", "exampel.org", "a-new-one.example.com")
}

func TestButtonsDoNotMoveWhenPendingColumnOverflows(t *testing.T) {
	m := newMachine(t)
	m.run("sandstile session new work --hold 0s")
	m.run(inSession("work", "curl -s http://aimed.example.com/"))
	tab := m.openPage()
	before := tab.find(".choices button", "Deny")
	m.run(inSession("work", "curl -s 'http://host[1-9].example.com/'"))
	tab.waitFor("#pending-below", "more below")
	if after, first := tab.find(".choices button", "Deny"), tab.find(".choices button"); after != before || after.Y != first.Y {
		t.Errorf("Deny went from %v to %v, and the first button is at %v", before, after, first)
	}
}

func TestClickOnNewlyShownButtonIsIgnored(t *testing.T) {
	m := newMachine(t)
	tab := m.openPage()
	evaluate[bool](tab, `new MutationObserver(() => document.querySelector('.choices button')?.click()).observe(cards, {childList: true}), true`)
	m.startHeldCurl("default", "https://sudden.example.com/")
	tab.waitFor(".card[data-state=ready]", "sudden.example.com")
	m.run("sandstile pending", "sudden.example.com")
}

func TestSuspiciousHostNamesAreMarked(t *testing.T) {
	m := newMachine(t)
	m.run("sandstile session new work --hold 0s --allow example.com")
	m.run(inSession("work", "curl -s http://exanple.com/ http://xn--pple-43d.com/ http://anyone.github.io/ http://plain.example.org/"))
	tab := m.openPage()
	tab.waitForExactly(".mark", "Look-alike", "Punycode", "Shared suffix", "")
	tab.waitFor(".card", "exanple.com", "Looks like example.com")
	tab.waitFor(".card", "xn--pple-43d.com", "\u0430pple.com")
	tab.waitForTitle("(4) Sandstile")
}

func TestNotificationsNeedOptIn(t *testing.T) {
	m := newMachine(t)
	m.run("sandstile session new work --hold 0s")
	tab := m.openPage()
	assert.Must(chromedp.CallBrowser(tab.ctx, browser.SetPermission, browser.SetPermissionParams{
		Permission: &browser.PermissionDescriptor{Name: "notifications"}, Setting: browser.PermissionSettingGranted,
	}))(t)
	evaluate[bool](tab, `window.told = []; window.Notification = class extends Notification {
		constructor(title, options) { super(title, options); told.push(title + ': ' + options.body) } }, true`)
	other := tab.newTab()

	other.bringToFront()
	m.run(inSession("work", "curl -s http://unasked.example.com/"))
	tab.waitForTitle("(1) Sandstile")
	tab.bringToFront()
	tab.click("#notify")
	tab.waitFor("#notify[aria-pressed=true]")
	other.bringToFront()
	m.run(inSession("work", "curl -s http://asked.example.com/"))
	tab.waitForTitle("(2) Sandstile")
	if shown := strings.Join(evaluate[[]string](tab, "told"), "; "); shown != "work is waiting for you: READ asked.example.com" {
		t.Errorf("the notifications are %q", shown)
	}
}
