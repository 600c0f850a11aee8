//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// generateSampleTraffic gives the session fix-login requests with every outcome, and leaves three
// entries pending.
func (m *machine) generateSampleTraffic() {
	var turns atomic.Int64
	m.serveHTTPS("api.anthropic.com", func(w http.ResponseWriter, _ *http.Request) {
		turn := turns.Add(1)
		time.Sleep(time.Duration(60+turn%4*10) * time.Millisecond)
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"type":"message","content":[{"type":"text","text":"%s"}],"usage":{"input_tokens":%d,"output_tokens":%d}}`,
			strings.Repeat("word ", int(900+turn%5*170)), 2_400+turn*130, 900+turn%5*170)
	})
	for name, size := range map[string]int{"registry.example.org": 310_000, "docs.example.com": 48_000} {
		m.serveHTTPS(name, func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(time.Duration(size%70+len(r.URL.Path)) * 2 * time.Millisecond)
			_, _ = w.Write(make([]byte, size/16*len(r.URL.Path)))
		})
	}
	m.run(`sandstile session new docs-site --hold 45s && sandstile session new fix-login --inspect &&
		for host in registry.example.org docs.example.com old.example.com; do sandstile allow $host --always; done &&
		sandstile deny telemetry.example.net --always`)
	m.run(inSession("fix-login", `get() { curl -so /dev/null "$@"; true; }
		ask() { get -d '{}' -H "x-api-key: $ANTHROPIC_API_KEY" https://api.anthropic.com/v1/messages; }
		for round in $(seq `+sampleRounds()+`); do ask; get "https://registry.example.org/part-[1-$((round * round % 7 + 1))]"; [ $((round % 4)) = 0 ] && get https://telemetry.example.net/; sleep 0.$((round % 3 * 4)); done
		ask; get https://docs.example.com/guides/sessions; get https://old.example.com/; ask
		for name in cookie express-session jsonwebtoken; do get https://registry.example.org/$name/-/$name.tgz; done
		get https://telemetry.example.net/v2/events; ask; get http://10.0.0.7/admin
		get -d '{}' -H 'x-api-key: another' https://api.anthropic.com/v1/messages; ask`))
	m.startHeldCurl("fix-login", "https://auth.example.com/")
	m.startHeldCurl("fix-login", "https://registry.exampel.org/")
	m.startHeldCurl("docs-site", "https://some-theme.github.io/")
}

// sampleRounds returns how often the sample traffic repeats. Only screenshots need a full chart.
func sampleRounds() string {
	if *screenshotFolder != "" {
		return "80"
	}
	return "1"
}

func TestEveryViewPassesAxeInBothThemesAndOnPhone(t *testing.T) {
	m := newMachine(t)
	tab := m.openBrowser()
	tab.do(chromedp.Navigate("http://127.0.0.1:3129/"))
	tab.waitFor("#gate", "sandstile ui")
	tab.assertAccessible("gate")
	tab.signIn(m.signInLink())
	tab.waitFor("#list-empty", "No requests yet", `sandstile env default`)
	tab.waitFor("#pending-empty", "Nothing is waiting")
	tab.assertAccessible("empty")

	m.generateSampleTraffic()
	tab.waitFor("#session", "fix-login")
	tab.selectSession("fix-login")
	tab.waitForExactly(".card[data-state=ready] .mark", "", "Look-alike", "Shared suffix")
	time.Sleep(clickDelay)
	backgrounds := map[string]bool{}
	for _, variant := range []string{"light", "dark", "light-phone"} {
		scheme, phone := strings.CutSuffix(variant, "-phone")
		tab.setColorScheme(scheme)
		if phone {
			tab.do(chromedp.EmulateViewport(375, 740, chromedp.EmulateMobile, chromedp.EmulateTouch))
			tab.click("#tabs button", "Pending")
			time.Sleep(2 * clickDelay)
			tab.assertAccessible(variant + "-pending")
		}
		backgrounds[evaluate[string](tab, "getComputedStyle(document.body).backgroundColor")] = true
		for _, view := range []string{"Hosts", "Rules", "Network"} {
			tab.click("#tabs button", view)
			tab.waitFor("tbody th, .host", "example.")
			time.Sleep(clickDelay)
			tab.assertAccessible(variant + "-" + strings.ToLower(view))
		}
		tab.click("#rows .time")
		tab.waitFor("#detail", "held until you decide")
		tab.assertAccessible(variant + "-detail")
		tab.press(kb.Escape)
		tab.click("#stop-all")
		tab.assertAccessible(variant + "-question")
		tab.press(kb.Escape)
	}
	if len(backgrounds) != 2 {
		t.Errorf("the backgrounds are %v, want one for each theme", backgrounds)
	}
}

func TestControlsFitAtEveryWidth(t *testing.T) {
	m := newMachine(t)
	tab := m.openPage()
	m.run(inSession("default", "curl -s http://10.0.0.1/"))
	tab.waitFor("#rows .row")
	for width, rowHeight := range map[int64]int{375: 72, 800: 72, 1024: 48, 1280: 28} {
		tab.do(chromedp.EmulateViewport(width, 760))
		evaluate[bool](tab, `document.querySelector('#tabs [data-view=network]').click(), true`)
		got := evaluate[string](tab, `[session.offsetWidth > 150, outcomes.scrollWidth <= outcomes.clientWidth, rows.firstChild.offsetHeight].join()`)
		if want := fmt.Sprint("true,true,", rowHeight); got != want {
			t.Errorf("at width %d: got %s for (session fits, outcomes fit, row height), want %s", width, got, want)
		}
	}
}

func TestPageWorksFromKeyboard(t *testing.T) {
	m := newMachine(t)
	m.serveHTTPS("second.example.com", testnet.TextHandler("hello"))
	m.run("sandstile session new quick --hold 0s && sandstile session new slow --hold 1h")
	m.run(inSession("quick", "curl -s http://blocked.example.com/ http://10.0.0.1/ && sandstile pending dismiss blocked.example.com --session quick"))
	m.startHeldCurl("slow", "https://first.example.com/")
	second := m.startHeldCurl("slow", "https://second.example.com/")
	tab := m.openPage()
	tab.selectSession("quick")

	tab.waitForExactly(".card[data-state=ready] h3", "first.example.com", "second.example.com")
	tab.press("p" + kb.ArrowDown)
	time.Sleep(clickDelay)
	tab.press("s")
	second.assertOutput("hello")
	tab.waitFor(".card", "Allowed for this session", "Undo")
	tab.press("u")
	tab.waitFor("#toast", "Removed the rule: allow READ second.example.com in the session slow")
	tab.press(kb.ArrowUp + kb.Tab + kb.Tab + kb.Tab + kb.Tab)
	tab.waitForExactly(":focus", "Deny")
	tab.waitFor(".card[data-state=ready]", "first.example.com")
	tab.press(kb.Enter)
	m.eventually("sandstile rules", "first.example.com")

	tab.press("n" + kb.ArrowDown + kb.Enter)
	tab.waitFor("#detail", "10.0.0.1", "always refused")
	tab.press(kb.ArrowDown)
	tab.waitFor("#detail", "blocked.example.com", "No rule allowed it")
	time.Sleep(clickDelay)
	tab.press("a")
	tab.waitFor("#toast", "allow READ blocked.example.com in every session")
	tab.press(kb.Escape)
	tab.waitForExactly("#detail")
	tab.press("/-blocked")
	tab.waitForExactly("#rows .host", "10.0.0.1")
}

func TestDecisionKeyIsIgnoredInsideWordOrOutOfView(t *testing.T) {
	m := newMachine(t)
	m.run("sandstile session new work --hold 0s")
	m.run(inSession("work", "curl -s 'http://host[1-40].example.com/'"))
	tab := m.openPage()
	tab.waitFor("#totals", "40 requests")
	assertIgnored := func(keys, reason string) {
		t.Helper()
		time.Sleep(clickDelay)
		tab.press(keys)
		tab.waitFor("#toast", reason)
		tab.click("#toast button", "Close")
	}
	assertIgnored("pastebin", "right after another")
	assertIgnored("ninja", "right after another")
	for key, view := range map[string]string{"p": "pending-scroller", "n": "grid"} {
		tab.press(key)
		evaluate[float64](tab, "document.getElementById('"+view+"').scrollTop = 200")
		assertIgnored("a", "out of view")
	}
	m.run("sandstile rules 2>&1", "There are no rules")
}
