//go:build e2e

package e2e

import (
	"strings"
	"time"

	"github.com/chromedp/chromedp"
)

// clickDelay is a little longer than the time for which the page ignores clicks on a button that
// has just appeared.
const clickDelay = 600 * time.Millisecond

// lastCardButtons selects the buttons of the last pending entry, once they accept clicks.
const lastCardButtons = ".card:last-child[data-state=ready] button"

// openPage starts a browser, and signs in to the web UI.
func (m *machine) openPage() *browserTab {
	m.t.Helper()
	tab := m.openBrowser()
	tab.signIn(m.signInLink())
	return tab
}

// signInLink returns a new link to the web UI, which can be used once.
func (m *machine) signInLink() string { return strings.TrimSpace(m.run("sandstile ui --no-open")) }

// signIn follows a sign-in link, and waits until the page is connected.
func (tab *browserTab) signIn(link string) {
	tab.t.Helper()
	tab.do(chromedp.Navigate(link))
	tab.waitFor("#connection", "Live")
}

// selectSession selects a session by typing its name into the list.
func (tab *browserTab) selectSession(session string) {
	tab.t.Helper()
	tab.do(chromedp.Focus(chromedp.CSS("#session")), chromedp.KeyEvent(session), chromedp.Blur(chromedp.CSS("#session")))
}

// hover rests the mouse on an element for clickDelay, as a person does before a click. It returns
// the element's position after that time.
func (tab *browserTab) hover(selector string, phrases ...string) point {
	tab.t.Helper()
	tab.moveMouse(tab.find(selector, phrases...))
	time.Sleep(clickDelay)
	p := tab.find(selector, phrases...)
	tab.moveMouse(p)
	return p
}

// hoverAndClick clicks a button that the page protects against hasty clicks.
func (tab *browserTab) hoverAndClick(selector string, phrases ...string) {
	tab.t.Helper()
	tab.clickAt(tab.hover(selector, phrases...))
}

// moveMouseAway moves the mouse off the page's lists, which do not change while it rests on them.
func (tab *browserTab) moveMouseAway() {
	tab.t.Helper()
	tab.moveMouse(point{900, 20})
}
