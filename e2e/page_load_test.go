//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// A requestGenerator sends numbered requests in the default session, to 50 denied hosts.
type requestGenerator struct {
	t      testing.TB
	client *http.Client
	sent   atomic.Int64
}

func (m *machine) newRequestGenerator() *requestGenerator {
	m.run("sandstile deny '*.example.net' --always")
	proxy := assert.Must(url.Parse(m.sessionVariable("default", "HTTP_PROXY")))(m.t)
	return &requestGenerator{t: m.t, client: &http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(proxy)}}}
}

func (g *requestGenerator) send(count int) {
	for range count {
		n := g.sent.Add(1)
		request, _ := http.NewRequestWithContext(g.t.Context(), http.MethodGet, fmt.Sprintf("http://host%d.example.net/%d", n%50, n), nil)
		reply, err := g.client.Do(request)
		if err != nil {
			g.t.Error(err)
			return
		}
		_, _ = io.Copy(io.Discard, reply.Body)
		_ = reply.Body.Close()
	}
}

// assertListsAll checks the total and both ends of the Network list. A gap or a duplicate would
// change the total.
func (tab *browserTab) assertListsAll(g *requestGenerator) {
	tab.t.Helper()
	n := g.sent.Load()
	tab.waitFor("#totals", evaluate[string](tab, fmt.Sprintf("(%d).toLocaleString('en')", n))+" requests · 50 hosts · 0 B sent")
	tab.waitForExactly("#rows .row:nth-child(-n+2) .path", fmt.Sprint("/", n), fmt.Sprint("/", n-1))
	tab.press("n" + kb.End)
	tab.waitForExactly("#rows .row:nth-last-child(-n+2) .path", "/2", "/1")
	tab.press(kb.Escape)
}

func TestPageReconnectsWithoutGapOrDuplicate(t *testing.T) {
	m := newMachine(t)
	requests := m.newRequestGenerator()
	var down atomic.Bool
	var listings atomic.Int64
	admin := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "127.0.0.1:3129"})
	admin.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	// The page reaches serve through this gateway, which can fail, and counts full reloads of the list.
	gateway := httptest.NewServer(http.StripPrefix("/a/prefix", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			panic(http.ErrAbortHandler)
		}
		if strings.HasSuffix(r.URL.Path, "/requests") {
			listings.Add(1)
		}
		admin.ServeHTTP(w, r)
	})))
	t.Cleanup(gateway.Close)

	requests.send(2500)
	tab := m.openBrowser()
	var sending sync.WaitGroup
	sending.Go(func() { requests.send(5000) })
	tab.signIn(strings.Replace(m.signInLink(), "http://127.0.0.1:3129", gateway.URL+"/a/prefix", 1))
	sending.Wait()
	tab.assertListsAll(requests)

	for _, outage := range []struct {
		name    string
		during  func()
		resumes bool
	}{
		{"short", func() { requests.send(300) }, true},
		{"longer than the server remembers", func() { requests.send(17_000) }, false},
		{"with a restart", func() {
			requests.send(10)
			m.restartServe()
			requests.send(10)
		}, false},
	} {
		before := listings.Load()
		down.Store(true)
		gateway.CloseClientConnections()
		tab.waitFor("#connection", "Reconnecting")
		outage.during()
		m.eventually("sandstile log --host host"+fmt.Sprint(requests.sent.Load()%50)+".example.net", fmt.Sprint("/", requests.sent.Load()))
		down.Store(false)
		tab.assertListsAll(requests)
		if resumed := listings.Load() == before; resumed != outage.resumes {
			t.Errorf("after an outage %s, resumed is %t", outage.name, resumed)
		}
	}
}

// BenchmarkPage measures the time between the page's frames while it has 100,000 records, and 500
// more arrive each second. Each kind of user activity lasts ten seconds.
func BenchmarkPage(b *testing.B) {
	m := newMachine(b)
	requests := m.newRequestGenerator()
	requests.send(100_000)
	tab := m.openBrowser()
	opened := time.Now()
	tab.signIn(m.signInLink())
	tab.waitFor("#rows .row")
	first := time.Since(opened)
	tab.waitUntil("#totals", "all of them", func(texts []string) bool { return strings.HasPrefix(texts[0], "100,000 requests") })
	b.Logf("first rows after %v, all after %v", first, time.Since(opened))

	for _, activity := range []struct {
		name string
		step func(i int)
	}{
		{"watching", func(int) {}},
		{"scrolling", func(int) {
			tab.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseWheel, 800, 400, func(p *input.DispatchMouseEventParams) { p.DeltaX, p.DeltaY = 1, 400 }))
		}},
		{"filtering", func(i int) {
			if i%10 == 0 {
				tab.do(chromedp.Focus(chromedp.CSS("#filter")), chromedp.KeyEvent([]string{"1", "2", kb.Backspace, kb.Backspace}[i/10%4]))
			}
		}},
	} {
		b.Run(activity.name, func(b *testing.B) {
			for b.Loop() {
				evaluate[bool](tab, `window.drawn = []; (function tick(times) { requestAnimationFrame(t => times === drawn && times.push(t) && tick(times)) })(drawn), true`)
				var sending sync.WaitGroup
				start, before := time.Now(), requests.sent.Load()
				sending.Go(func() {
					for i := range 1000 {
						time.Sleep(time.Until(start.Add(time.Duration(i) * 10 * time.Millisecond)))
						requests.send(5)
					}
				})
				for i := 0; time.Since(start) < 10*time.Second; i++ {
					activity.step(i)
					time.Sleep(50 * time.Millisecond)
				}
				sending.Wait()
				b.ReportMetric(float64(requests.sent.Load()-before)/time.Since(start).Seconds(), "records/s")
				gaps := evaluate[[]float64](tab, `drawn.slice(1).map((t, i) => t - drawn[i])`)
				slices.Sort(gaps)
				b.ReportMetric(float64(len(gaps))/time.Since(start).Seconds(), "frames/s")
				b.ReportMetric(gaps[len(gaps)*99/100], "p99-ms")
				b.ReportMetric(gaps[len(gaps)-1], "longest-ms")
			}
		})
	}
}
