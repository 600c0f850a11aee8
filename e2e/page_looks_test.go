//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// workADay gives the session fix-login every outcome, and leaves three entries pending.
func (m *machine) workADay() {
	var turns atomic.Int64
	m.host("api.anthropic.com", func(w http.ResponseWriter, _ *http.Request) {
		turn := turns.Add(1)
		time.Sleep(time.Duration(60+turn%4*10) * time.Millisecond)
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"type":"message","content":[{"type":"text","text":"%s"}],"usage":{"input_tokens":%d,"output_tokens":%d}}`,
			strings.Repeat("word ", int(900+turn%5*170)), 2_400+turn*130, 900+turn%5*170)
	})
	for name, size := range map[string]int{"registry.example.org": 310_000, "docs.example.com": 48_000} {
		m.host(name, func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(time.Duration(size%70+len(r.URL.Path)) * 2 * time.Millisecond)
			_, _ = w.Write(make([]byte, size/16*len(r.URL.Path)))
		})
	}
	m.run(`sandstile session new docs-site --hold 45s && sandstile session new fix-login --inspect &&
		for host in registry.example.org docs.example.com old.example.com; do sandstile allow $host --always; done &&
		sandstile deny telemetry.example.net --always`)
	m.run(in("fix-login", `get() { curl -so /dev/null "$@"; true; }
		ask() { get -d '{}' -H "x-api-key: $ANTHROPIC_API_KEY" https://api.anthropic.com/v1/messages; }
		for round in $(seq `+rounds()+`); do ask; get "https://registry.example.org/part-[1-$((round * round % 7 + 1))]"; [ $((round % 4)) = 0 ] && get https://telemetry.example.net/; sleep 0.$((round % 3 * 4)); done
		ask; get https://docs.example.com/guides/sessions; get https://old.example.com/; ask
		for name in cookie express-session jsonwebtoken; do get https://registry.example.org/$name/-/$name.tgz; done
		get https://telemetry.example.net/v2/events; ask; get http://10.0.0.7/admin
		get -d '{}' -H 'x-api-key: another' https://api.anthropic.com/v1/messages; ask`))
	m.hold("fix-login", "https://auth.example.com/")
	m.hold("fix-login", "https://registry.exampel.org/")
	m.hold("docs-site", "https://some-theme.github.io/")
}

// rounds is enough to fill the chart, if anyone is going to look at it.
func rounds() string {
	if *screenshots != "" {
		return "80"
	}
	return "1"
}

func (b *tab) prefer(scheme string) {
	assert.Must(chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	}))(b.t)
}

func TestEveryViewPassesAxeInBothThemesAndOnAPhone(t *testing.T) {
	m := newMachine(t)
	b := m.openBrowser()
	b.do(chromedp.Navigate("http://127.0.0.1:3129/"))
	b.waitFor("#gate", "sandstile ui")
	b.audit("gate")
	b.signIn(m.link())
	b.waitFor("#list-empty", "No requests yet", `sandstile env default`)
	b.waitFor("#pending-empty", "Nothing is waiting")
	b.audit("empty")

	m.workADay()
	b.waitFor("#session", "fix-login")
	b.choose("fix-login")
	b.waitForExactly(".card[data-state=ready] .mark", "", "Look-alike", "Shared suffix")
	time.Sleep(settling)
	backgrounds := map[string]bool{}
	for _, look := range []string{"light", "dark", "light-phone"} {
		scheme, phone := strings.CutSuffix(look, "-phone")
		b.prefer(scheme)
		if phone {
			b.do(chromedp.EmulateViewport(375, 740, chromedp.EmulateMobile, chromedp.EmulateTouch))
			b.click("#tabs button", "Pending")
			time.Sleep(2 * settling)
			b.audit(look + "-pending")
		}
		backgrounds[evaluate[string](b, "getComputedStyle(document.body).backgroundColor")] = true
		for _, view := range []string{"Hosts", "Rules", "Network"} {
			b.click("#tabs button", view)
			b.waitFor("tbody th, .host", "example.")
			time.Sleep(settling)
			b.audit(look + "-" + strings.ToLower(view))
		}
		b.click("#rows .time")
		b.waitFor("#detail", "held until you decide")
		b.audit(look + "-detail")
		b.press(kb.Escape)
		b.click("#stop-all")
		b.audit(look + "-question")
		b.press(kb.Escape)
	}
	if len(backgrounds) != 2 {
		t.Errorf("the backgrounds are %v, want one for each theme", backgrounds)
	}
}

func TestNoControlIsSqueezedOutAtAnyWidth(t *testing.T) {
	m := newMachine(t)
	b := m.openPage()
	m.run(in("default", "curl -s http://10.0.0.1/"))
	b.waitFor("#rows .row")
	for width, rowHeight := range map[int64]int{375: 72, 800: 72, 1024: 48, 1280: 28} {
		b.do(chromedp.EmulateViewport(width, 760))
		evaluate[bool](b, `document.querySelector('#tabs [data-view=network]').click(), true`)
		got := evaluate[string](b, `[session.offsetWidth > 150, outcomes.scrollWidth <= outcomes.clientWidth, rows.firstChild.offsetHeight].join()`)
		if want := fmt.Sprint("true,true,", rowHeight); got != want {
			t.Errorf("at %d, whether the session and the outcomes fit, and a row's height, are %s, want %s", width, got, want)
		}
	}
}

func TestAllOfItWorksFromTheKeyboard(t *testing.T) {
	m := newMachine(t)
	m.host("second.example.com", testnet.Says("hello"))
	m.run("sandstile session new quick --hold 0s && sandstile session new slow --hold 1h")
	m.run(in("quick", "curl -s http://blocked.example.com/ http://10.0.0.1/ && sandstile pending dismiss blocked.example.com --session quick"))
	m.hold("slow", "https://first.example.com/")
	second := m.hold("slow", "https://second.example.com/")
	b := m.openPage()
	b.choose("quick")

	b.waitForExactly(".card[data-state=ready] h3", "first.example.com", "second.example.com")
	b.press("p" + kb.ArrowDown)
	time.Sleep(settling)
	b.press("s")
	second.want("hello")
	b.waitFor(".card", "Allowed for this session", "Undo")
	b.press("u")
	b.waitFor("#toast", "Removed the rule: allow READ second.example.com in the session slow")
	b.press(kb.ArrowUp + kb.Tab + kb.Tab + kb.Tab + kb.Tab)
	b.waitForExactly(":focus", "Deny")
	b.waitFor(".card[data-state=ready]", "first.example.com")
	b.press(kb.Enter)
	m.eventually("sandstile rules", "first.example.com")

	b.press("n" + kb.ArrowDown + kb.Enter)
	b.waitFor("#detail", "10.0.0.1", "always refused")
	b.press(kb.ArrowDown)
	b.waitFor("#detail", "blocked.example.com", "No rule allowed it")
	time.Sleep(settling)
	b.press("a")
	b.waitFor("#toast", "allow READ blocked.example.com in every session")
	b.press(kb.Escape)
	b.waitForExactly("#detail")
	b.press("/-blocked")
	b.waitForExactly("#rows .host", "10.0.0.1")
}

func TestAKeyDecidesNothingInAWordOrOutOfView(t *testing.T) {
	m := newMachine(t)
	m.run("sandstile session new work --hold 0s")
	m.run(in("work", "curl -s 'http://host[1-40].example.com/'"))
	b := m.openPage()
	b.waitFor("#totals", "40 requests")
	ignored := func(keys, why string) {
		t.Helper()
		time.Sleep(settling)
		b.press(keys)
		b.waitFor("#toast", why)
		b.click("#toast button", "Close")
	}
	ignored("pastebin", "right after another")
	ignored("ninja", "right after another")
	for key, view := range map[string]string{"p": "pending-scroller", "n": "grid"} {
		b.press(key)
		evaluate[float64](b, "document.getElementById('"+view+"').scrollTop = 200")
		ignored("a", "out of view")
	}
	m.run("sandstile rules 2>&1", "There are no rules")
}
