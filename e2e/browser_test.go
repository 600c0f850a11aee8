//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

var (
	axeFile     = flag.String("axe", "", "the path of axe.min.js")
	screenshots = flag.String("screenshots", "", "a folder to save pictures of the page in")
)

// settling is a little longer than the page ignores a button that has just come.
const settling = 600 * time.Millisecond

// A tab is one of Chromium's, used with real mouse and key events.
type tab struct {
	*machine
	ctx context.Context //nolint:containedctx // which is chromedp's handle on a tab
}

// openPage opens a new link in a new browser.
func (m *machine) openPage() *tab {
	m.t.Helper()
	b := m.openBrowser()
	b.signIn(m.link())
	return b
}

func (m *machine) link() string { return strings.TrimSpace(m.run("sandstile ui --no-open")) }

func (m *machine) openBrowser() *tab {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath("chromium"), chromedp.NoSandbox, // it runs as root
		chromedp.NoInheritEnv, chromedp.Env("HOME="+m.t.TempDir(), "PATH="+os.Getenv("PATH")),
		chromedp.Flag("hide-scrollbars", false), // which take room on a desktop
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("blink-settings", "primaryHoverType=2,availableHoverTypes=2,primaryPointerType=4,availablePointerTypes=4")) // a mouse
	ctx, stop := chromedp.NewExecAllocator(context.WithoutCancel(m.t.Context()), options...)
	m.t.Cleanup(stop)
	return (&tab{m, ctx}).newTab()
}

// newTab fails the test on an uncaught error, and on all that the page's policy forbids.
func (b *tab) newTab() *tab {
	ctx, stop := chromedp.NewContext(b.ctx, chromedp.WithNewWindow(false))
	next := &tab{b.machine, ctx}
	messages, done := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(done)
		for message, err := range messages {
			if text := message.Text; err == nil && (message.IsException() || strings.Contains(text, "Policy") && !strings.Contains(text, "frame-ancestors")) {
				b.t.Errorf("the console has: %s", text)
			}
		}
	}()
	b.t.Cleanup(func() {
		_ = chromedp.Cancel(ctx)
		stop()
		<-done
	})
	next.do(chromedp.EmulateViewport(1360, 760))
	return next
}

func (b *tab) signIn(link string) {
	b.t.Helper()
	b.do(chromedp.Navigate(link))
	b.waitFor("#connection", "Live")
}

func (b *tab) toFront() {
	b.t.Helper()
	assert.Must(chromedp.Call(b.ctx, page.BringToFront, cdp.Empty{}))(b.t)
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	assert.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

// evaluate returns the value of a script, or of the promise that it gives.
func evaluate[T any](b *tab, script string) T {
	b.t.Helper()
	return assert.Must(chromedp.Run(b.ctx, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise)))(b.t)
}

// visible is a script for the visible elements that match a selector.
func visible(selector string) string {
	quoted, _ := json.Marshal(selector)
	return `[...document.querySelectorAll(` + string(quoted) + `)].filter(e => e.checkVisibility({visibilityProperty: true}))`
}

// texts returns what each element shows, with its parts set off by single spaces.
func (b *tab) texts(selector string) []string {
	b.t.Helper()
	return assert.Must(b.readTexts(selector))(b.t)
}

func (b *tab) readTexts(selector string) ([]string, error) {
	return chromedp.Run(b.ctx, chromedp.Evaluate[[]string](visible(selector)+`.map(e => e.innerText.replace(/\s+/g, ' ').trim())`))
}

// waitUntil also waits out a page that reloads while it is being read.
func (b *tab) waitUntil(selector string, wanted string, good func(texts []string) bool) {
	b.t.Helper()
	for deadline := time.Now().Add(assert.Timeout); ; time.Sleep(20 * time.Millisecond) {
		texts, err := b.readTexts(selector)
		if err == nil && good(texts) {
			return
		}
		if time.Now().After(deadline) {
			b.picture("failure")
			b.t.Fatalf("%s shows %q, %v, want %s", selector, texts, err, wanted)
		}
	}
}

// waitFor waits for an element that shows all of the phrases.
func (b *tab) waitFor(selector string, phrases ...string) {
	b.t.Helper()
	b.waitUntil(selector, fmt.Sprintf("one with %q", phrases), func(texts []string) bool { return indexWith(texts, phrases) >= 0 })
}

// waitForExactly waits until the elements show these texts and no others.
func (b *tab) waitForExactly(selector string, wanted ...string) {
	b.t.Helper()
	b.waitUntil(selector, fmt.Sprintf("%q", wanted), func(texts []string) bool { return slices.Equal(texts, wanted) })
}

func indexWith(texts, phrases []string) int {
	return slices.IndexFunc(texts, func(text string) bool {
		return !slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(text, phrase) })
	})
}

type point struct{ X, Y float64 }

// find returns the middle of the first element that shows the phrases.
func (b *tab) find(selector string, phrases ...string) point {
	b.t.Helper()
	b.waitFor(selector, phrases...)
	return evaluate[point](b, fmt.Sprintf(`(r => ({X: r.x + r.width / 2, Y: r.y + r.height / 2}))(%s[%d].getBoundingClientRect())`,
		visible(selector), indexWith(b.texts(selector), phrases)))
}

func (b *tab) moveTo(p point) {
	b.t.Helper()
	b.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, p.X, p.Y))
}

func (b *tab) clickAt(p point) {
	b.t.Helper()
	b.do(chromedp.MouseClickXY(p.X, p.Y))
}

// aim rests the pointer on an element, as a person does before a click.
func (b *tab) aim(selector string, phrases ...string) point {
	b.t.Helper()
	b.moveTo(b.find(selector, phrases...))
	time.Sleep(settling)
	p := b.find(selector, phrases...)
	b.moveTo(p)
	return p
}

func (b *tab) click(selector string, phrases ...string) {
	b.t.Helper()
	p := b.find(selector, phrases...)
	b.moveTo(p)
	b.clickAt(p)
}

// press sends each character with its key, as a keyboard does, so that the page can prevent it.
func (b *tab) press(keys string) {
	b.t.Helper()
	for _, key := range keys {
		events := kb.Encode(key)
		down, up := events[0], events[len(events)-1]
		down.Text = events[len(events)-2].Text
		assert.Must(chromedp.Call(b.ctx, input.DispatchKeyEvent, *down))(b.t)
		assert.Must(chromedp.Call(b.ctx, input.DispatchKeyEvent, *up))(b.t)
	}
}

func (b *tab) waitForTitle(title string) {
	b.t.Helper()
	assert.Eventually(b.t, "the title "+title, func() bool { return evaluate[string](b, "document.title") == title })
}

func (b *tab) picture(name string) {
	b.t.Helper()
	if *screenshots != "" {
		png := assert.Must(chromedp.Run(b.ctx, chromedp.CaptureScreenshot()))(b.t)
		assert.NoError(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), png, 0o600))
	}
}

// audit fails the test on any finding of axe-core.
func (b *tab) audit(name string) {
	b.t.Helper()
	b.picture(name)
	if !evaluate[bool](b, "'axe' in window") {
		evaluate[bool](b, string(assert.Must(os.ReadFile(*axeFile))(b.t))+";true")
	}
	for _, finding := range evaluate[[]string](b, `axe.run({preload: false}).then(r => r.violations.flatMap(v => v.nodes.map(n => [v.impact, v.id, n.target, n.failureSummary].join(' '))))`) {
		b.t.Errorf("%s: %s", name, finding)
	}
	if evaluate[bool](b, "document.documentElement.scrollWidth > document.documentElement.clientWidth") {
		b.t.Errorf("%s is wider than the screen", name)
	}
}
