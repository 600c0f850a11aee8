//go:build e2e

package e2e

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

var (
	axeFile          = flag.String("axe", "", "the path of axe.min.js")
	screenshotFolder = flag.String("screenshots", "", "a folder to save screenshots of the page in")
)

// A browserTab is a tab of a headless Chromium, which gets real mouse and key events.
type browserTab struct {
	*machine
	ctx context.Context //nolint:containedctx // chromedp identifies a tab by its context
}

// openBrowser starts Chromium with a new profile, and returns an empty tab.
func (m *machine) openBrowser() *browserTab {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath("chromium"),
		chromedp.NoSandbox, // Chromium's own sandbox does not run as root.
		chromedp.NoInheritEnv,
		chromedp.Env("HOME="+m.t.TempDir(), "PATH="+os.Getenv("PATH")),
		chromedp.Flag("hide-scrollbars", false), // Scroll bars take up room on a desktop.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		// These settings tell the page that there is a mouse.
		chromedp.Flag("blink-settings", "primaryHoverType=2,availableHoverTypes=2,primaryPointerType=4,availablePointerTypes=4"))
	ctx, stop := chromedp.NewExecAllocator(context.WithoutCancel(m.t.Context()), options...)
	m.t.Cleanup(stop)
	return (&browserTab{m, ctx}).newTab()
}

// newTab opens another tab in the same browser. An uncaught exception in it fails the test, and
// so does a violation of the page's Content Security Policy.
func (tab *browserTab) newTab() *browserTab {
	ctx, stop := chromedp.NewContext(tab.ctx, chromedp.WithNewWindow(false))
	opened := &browserTab{tab.machine, ctx}
	messages, done := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(done)
		for message, err := range messages {
			if err != nil {
				continue
			}
			violatesPolicy := strings.Contains(message.Text, "Policy") && !strings.Contains(message.Text, "frame-ancestors")
			if message.IsException() || violatesPolicy {
				tab.t.Errorf("the console has: %s", message.Text)
			}
		}
	}()
	tab.t.Cleanup(func() {
		_ = chromedp.Cancel(ctx)
		stop()
		<-done
	})
	opened.do(chromedp.EmulateViewport(1360, 760))
	return opened
}

// forSubtest returns a handle on the same tab that reports failures to t.
func (tab *browserTab) forSubtest(t testing.TB) *browserTab {
	return &browserTab{tab.machine.forSubtest(t), tab.ctx}
}

func (tab *browserTab) bringToFront() {
	tab.t.Helper()
	assert.Must(chromedp.Call(tab.ctx, page.BringToFront, cdp.Empty{}))(tab.t)
}

// do runs chromedp's actions in the tab.
func (tab *browserTab) do(steps ...chromedp.Action[chromedp.Void]) {
	tab.t.Helper()
	assert.NoError(tab.t, chromedp.Do(tab.ctx, steps...))
}

// setColorScheme emulates a system whose theme is "light" or "dark".
func (tab *browserTab) setColorScheme(scheme string) {
	assert.Must(chromedp.Call(tab.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	}))(tab.t)
}

// evaluate runs JavaScript in the tab and returns its value. It waits for a promise to resolve.
func evaluate[T any](tab *browserTab, script string) T {
	tab.t.Helper()
	return assert.Must(chromedp.Run(tab.ctx, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise)))(tab.t)
}

// visibleElementsJS returns a JavaScript expression for the visible elements that match a CSS
// selector.
func visibleElementsJS(selector string) string {
	return `[...document.querySelectorAll(` + jsonString(selector) + `)].filter(e => e.checkVisibility({visibilityProperty: true}))`
}

// texts returns the text of each visible element that matches, with its white space collapsed.
func (tab *browserTab) texts(selector string) []string {
	tab.t.Helper()
	return assert.Must(tab.readTexts(selector))(tab.t)
}

func (tab *browserTab) readTexts(selector string) ([]string, error) {
	return chromedp.Run(tab.ctx, chromedp.Evaluate[[]string](visibleElementsJS(selector)+`.map(e => e.innerText.replace(/\s+/g, ' ').trim())`))
}

// waitUntil polls the texts of the matching elements until done accepts them. It retries after an
// error, because the page may reload while it is being read.
func (tab *browserTab) waitUntil(selector string, description string, done func(texts []string) bool) {
	tab.t.Helper()
	for deadline := time.Now().Add(assert.Timeout); ; time.Sleep(20 * time.Millisecond) {
		texts, err := tab.readTexts(selector)
		if err == nil && done(texts) {
			return
		}
		if time.Now().After(deadline) {
			tab.screenshot("failure")
			tab.t.Fatalf("%s shows %q, %v, want %s", selector, texts, err, description)
		}
	}
}

// waitFor waits until one of the matching elements shows every phrase.
func (tab *browserTab) waitFor(selector string, phrases ...string) {
	tab.t.Helper()
	tab.waitUntil(selector, fmt.Sprintf("one with %q", phrases), func(texts []string) bool { return indexContaining(texts, phrases) >= 0 })
}

// waitForExactly waits until the matching elements show exactly the wanted texts, in order. With
// no texts, it waits until no such element is visible.
func (tab *browserTab) waitForExactly(selector string, wanted ...string) {
	tab.t.Helper()
	tab.waitUntil(selector, fmt.Sprintf("%q", wanted), func(texts []string) bool { return slices.Equal(texts, wanted) })
}

func (tab *browserTab) waitForTitle(title string) {
	tab.t.Helper()
	assert.Eventually(tab.t, "the title "+title, func() bool { return evaluate[string](tab, "document.title") == title })
}

// indexContaining returns the index of the first text that contains every phrase, or -1.
func indexContaining(texts, phrases []string) int {
	return slices.IndexFunc(texts, func(text string) bool { return containsAll(text, phrases) })
}

// A point is a position in the viewport, in CSS pixels.
type point struct{ X, Y float64 }

// find waits for a matching element that shows every phrase, and returns its centre.
func (tab *browserTab) find(selector string, phrases ...string) point {
	tab.t.Helper()
	tab.waitFor(selector, phrases...)
	return evaluate[point](tab, fmt.Sprintf(`(r => ({X: r.x + r.width / 2, Y: r.y + r.height / 2}))(%s[%d].getBoundingClientRect())`,
		visibleElementsJS(selector), indexContaining(tab.texts(selector), phrases)))
}

func (tab *browserTab) moveMouse(p point) {
	tab.t.Helper()
	tab.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, p.X, p.Y))
}

func (tab *browserTab) clickAt(p point) {
	tab.t.Helper()
	tab.do(chromedp.MouseClickXY(p.X, p.Y))
}

// click clicks the element that find returns.
func (tab *browserTab) click(selector string, phrases ...string) {
	tab.t.Helper()
	p := tab.find(selector, phrases...)
	tab.moveMouse(p)
	tab.clickAt(p)
}

func (tab *browserTab) scrollToAndClick(selector string, phrases ...string) {
	tab.t.Helper()
	tab.waitFor(selector, phrases...)
	evaluate[bool](tab, fmt.Sprintf(`%s[%d].scrollIntoView({block: 'center'}), true`, visibleElementsJS(selector), indexContaining(tab.texts(selector), phrases)))
	tab.click(selector, phrases...)
}

// press types each character as a key-down and a key-up event, as a keyboard does, so that the
// page can cancel the input.
func (tab *browserTab) press(keys string) {
	tab.t.Helper()
	for _, key := range keys {
		events := kb.Encode(key)
		down, up := events[0], events[len(events)-1]
		down.Text = events[len(events)-2].Text
		assert.Must(chromedp.Call(tab.ctx, input.DispatchKeyEvent, *down))(tab.t)
		assert.Must(chromedp.Call(tab.ctx, input.DispatchKeyEvent, *up))(tab.t)
	}
}

// screenshot saves NAME.png if the flag -screenshots is given.
func (tab *browserTab) screenshot(name string) {
	tab.t.Helper()
	if *screenshotFolder != "" {
		png := assert.Must(chromedp.Run(tab.ctx, chromedp.CaptureScreenshot()))(tab.t)
		assert.NoError(tab.t, os.WriteFile(filepath.Join(*screenshotFolder, name+".png"), png, 0o600))
	}
}

// assertAccessible takes a screenshot, and fails the test if axe-core finds a problem or if the
// page is wider than the screen.
func (tab *browserTab) assertAccessible(name string) {
	tab.t.Helper()
	tab.screenshot(name)
	if !evaluate[bool](tab, "'axe' in window") {
		evaluate[bool](tab, string(assert.Must(os.ReadFile(*axeFile))(tab.t))+";true")
	}
	for _, finding := range evaluate[[]string](tab, `axe.run({preload: false}).then(r => r.violations.flatMap(v => v.nodes.map(n => [v.impact, v.id, n.target, n.failureSummary].join(' '))))`) {
		tab.t.Errorf("%s: %s", name, finding)
	}
	if evaluate[bool](tab, "document.documentElement.scrollWidth > document.documentElement.clientWidth") {
		tab.t.Errorf("%s is wider than the screen", name)
	}
}
