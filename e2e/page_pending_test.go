//go:build e2e

package e2e

import (
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"

	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// A heldCurl is one that waits for a decision.
type heldCurl struct {
	t      testing.TB
	output chan string
}

func (m *machine) hold(session, address string) heldCurl {
	m.t.Helper()
	held := m.background(in(session, "exec curl -sS "+address))
	m.eventually("sandstile pending", assert.Must(url.Parse(address))(m.t).Hostname())
	return held
}

func (m *machine) background(script string) heldCurl {
	held, done := heldCurl{m.t, make(chan string, 1)}, make(chan struct{})
	curl := m.command(script)
	go func() {
		defer close(done)
		out, _ := curl.CombinedOutput()
		held.output <- string(out)
	}()
	m.t.Cleanup(func() { <-done })
	return held
}

func (c heldCurl) want(phrase string) {
	c.t.Helper()
	assert.Contains(c.t, assert.Receive(c.t, "curl to end", c.output), phrase)
}

const lastCard = ".card:last-child[data-state=ready] button"

func TestAHeldCurlFinishesWithinASecondOfTheClick(t *testing.T) {
	m := newMachine(t)
	m.host("new.example.com", testnet.Says("hello"))
	m.run("sandstile session new work --hold 1h")
	b := m.openPage()
	curl := m.hold("work", "https://new.example.com/")
	b.waitFor(".card", "new.example.com", "work", "1 request", "60 min left", "Asked GET /", "Allow READ new.example.com", "Deny new.example.com")
	b.waitForExactly(".choices button", "Allow for this session", "Always allow", "Deny")
	b.waitForTitle("(1) Sandstile")

	button := b.aim(lastCard, "Allow for this session")
	clicked := time.Now()
	b.clickAt(button)
	curl.want("hello")
	took := time.Since(clicked)
	if t.Logf("curl ended %v after the click", took); took > time.Second {
		t.Fail()
	}
	m.run("sandstile rules --json", `"rule":"READ new.example.com","action":"allow","scope":"session"`)
	b.waitForTitle("Sandstile")
}

func TestEachButtonMakesTheRuleThatItShowsAndCanBeUndone(t *testing.T) {
	m := newMachine(t)
	m.run("sandstile session new work --hold 0s --allow 'GET api.example.com/v1/*'")
	b := m.openPage()
	m.run(in("work", "curl -s -d x http://api.example.com/upload"))
	b.waitFor(".card", "not held", "Allow POST api.example.com/upload", "Deny api.example.com")

	for _, choice := range [][2]string{
		{"Deny", `"rule":"api.example.com","action":"deny","scope":"session"`},
		{"Always allow", `"rule":"POST api.example.com/upload","action":"allow","scope":"always"`},
		{"Allow for this session", `"rule":"POST api.example.com/upload","action":"allow","scope":"session"`},
	} {
		b.clickAt(b.aim(lastCard, choice[0]))
		m.eventually("sandstile rules --json", choice[1])
		b.moveTo(point{900, 20})
		b.click(".card.small button", "Undo")
		m.eventually("sandstile rules --json | wc -l", "1")
	}

	m.run(in("work", "curl -s -d x http://api.example.com/upload"))
	b.waitForExactly(".card[data-state=ready] h3", "api.example.com")
	m.run("sandstile pending dismiss 'POST api.example.com/upload' --session work")
	m.run(in("work", "! curl -s https://git.example.com:8444/"))
	b.waitFor(".card", "Rule git.example.com:8444")
	b.clickAt(b.aim(lastCard, "Dismiss"))
	m.eventually("sandstile pending 2>&1", "Nothing is pending")
}

func TestNothingMovesUnderThePointer(t *testing.T) {
	m := newMachine(t)
	m.run("sandstile session new work --hold 0s")
	b := m.openPage()
	m.run(in("work", "curl -s http://above.example.com/ http://exampel.org/"))
	b.waitFor(".card:last-child", "exampel.org")
	aimed := b.aim(lastCard, "Deny")

	// An entry comes, the one above goes, and the one aimed at turns out to be a look-alike.
	m.run(in("work", "curl -s http://a-new-one.example.com/"))
	m.run("sandstile allow above.example.com --always && sandstile allow example.org --always")
	b.waitFor(".card", "exampel.org", "Look-alike")
	b.waitFor(".card:last-child", "a-new-one.example.com")
	time.Sleep(3 * time.Second) // by when the pointer counts as resting
	b.clickAt(aimed)
	m.eventually("sandstile rules --json", `"rule":"exampel.org","action":"deny"`)

	b.moveTo(point{900, 20})
	b.waitForExactly(".card h3", "exampel.org", "a-new-one.example.com")
}

func TestAColumnThatFillsUpMovesNoButton(t *testing.T) {
	m := newMachine(t)
	m.run("sandstile session new work --hold 0s")
	m.run(in("work", "curl -s http://aimed.example.com/"))
	b := m.openPage()
	aimed := b.find(".choices button", "Deny")
	m.run(in("work", "curl -s 'http://host[1-9].example.com/'"))
	b.waitFor("#pending-below", "more below")
	if now, first := b.find(".choices button", "Deny"), b.find(".choices button"); now != aimed || now.Y != first.Y {
		t.Errorf("Deny went from %v to %v, and the first button is at %v", aimed, now, first)
	}
}

func TestAClickOnAButtonThatHasJustComeDecidesNothing(t *testing.T) {
	m := newMachine(t)
	b := m.openPage()
	evaluate[bool](b, `new MutationObserver(() => document.querySelector('.choices button')?.click()).observe(cards, {childList: true}), true`)
	m.hold("default", "https://sudden.example.com/")
	b.waitFor(".card[data-state=ready]", "sudden.example.com")
	m.run("sandstile pending", "sudden.example.com")
}

func TestNamesThatDeserveASecondLookAreMarked(t *testing.T) {
	m := newMachine(t)
	m.run("sandstile session new work --hold 0s --allow example.com")
	m.run(in("work", "curl -s http://exanple.com/ http://xn--pple-43d.com/ http://anyone.github.io/ http://plain.example.org/"))
	b := m.openPage()
	b.waitForExactly(".mark", "Look-alike", "Punycode", "Shared suffix", "")
	b.waitFor(".card", "exanple.com", "Looks like example.com")
	b.waitFor(".card", "xn--pple-43d.com", "\u0430pple.com")
	b.waitForTitle("(4) Sandstile")
}

func TestNotificationsComeOnlyAfterOptingIn(t *testing.T) {
	m := newMachine(t)
	m.run("sandstile session new work --hold 0s")
	b := m.openPage()
	assert.Must(chromedp.CallBrowser(b.ctx, browser.SetPermission, browser.SetPermissionParams{
		Permission: &browser.PermissionDescriptor{Name: "notifications"}, Setting: browser.PermissionSettingGranted,
	}))(t)
	evaluate[bool](b, `window.told = []; window.Notification = class extends Notification {
		constructor(title, options) { super(title, options); told.push(title + ': ' + options.body) } }, true`)
	other := b.newTab()

	other.toFront()
	m.run(in("work", "curl -s http://unasked.example.com/"))
	b.waitForTitle("(1) Sandstile")
	b.toFront()
	b.click("#notify")
	b.waitFor("#notify[aria-pressed=true]")
	other.toFront()
	m.run(in("work", "curl -s http://asked.example.com/"))
	b.waitForTitle("(2) Sandstile")
	if told := strings.Join(evaluate[[]string](b, "told"), "; "); told != "work is waiting for you: READ asked.example.com" {
		t.Errorf("the notifications are %q", told)
	}
}
