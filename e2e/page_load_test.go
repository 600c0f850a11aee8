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

// A requester makes numbered requests in the default session, to 50 hosts that it denies.
type requester struct {
	t      testing.TB
	client *http.Client
	sent   atomic.Int64
}

func (m *machine) newRequester() *requester {
	m.run("sandstile deny '*.example.net' --always")
	proxy := assert.Must(url.Parse(m.run(in("default", `printf %s "$HTTP_PROXY"`))))(m.t)
	return &requester{t: m.t, client: &http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(proxy)}}}
}

func (r *requester) send(count int) {
	for range count {
		n := r.sent.Add(1)
		request, _ := http.NewRequestWithContext(r.t.Context(), http.MethodGet, fmt.Sprintf("http://host%d.example.net/%d", n%50, n), nil)
		reply, err := r.client.Do(request)
		if err != nil {
			r.t.Error(err)
			return
		}
		_, _ = io.Copy(io.Discard, reply.Body)
		_ = reply.Body.Close()
	}
}

// wantAll checks the count and both ends of the list. A gap or a duplicate would change the count.
func (b *tab) wantAll(r *requester) {
	b.t.Helper()
	n := r.sent.Load()
	b.waitFor("#totals", evaluate[string](b, fmt.Sprintf("(%d).toLocaleString('en')", n))+" requests · 50 hosts · 0 B sent")
	b.waitForExactly("#rows .row:nth-child(-n+2) .path", fmt.Sprint("/", n), fmt.Sprint("/", n-1))
	b.press("n" + kb.End)
	b.waitForExactly("#rows .row:nth-last-child(-n+2) .path", "/2", "/1")
	b.press(kb.Escape)
}

func TestThePageReconnectsWithNoGapOrDuplicate(t *testing.T) {
	m := newMachine(t)
	requests := m.newRequester()
	var down atomic.Bool
	var listings atomic.Int64
	admin := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "127.0.0.1:3129"})
	admin.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	between := httptest.NewServer(http.StripPrefix("/a/prefix", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			panic(http.ErrAbortHandler)
		}
		if strings.HasSuffix(r.URL.Path, "/requests") {
			listings.Add(1)
		}
		admin.ServeHTTP(w, r)
	})))
	t.Cleanup(between.Close)

	requests.send(2500)
	b := m.openBrowser()
	var meanwhile sync.WaitGroup
	meanwhile.Go(func() { requests.send(5000) })
	b.signIn(strings.Replace(m.link(), "http://127.0.0.1:3129", between.URL+"/a/prefix", 1))
	meanwhile.Wait()
	b.wantAll(requests)

	for _, outage := range []struct {
		name    string
		during  func()
		resumes bool
	}{
		{"short", func() { requests.send(300) }, true},
		{"longer than the server remembers", func() { requests.send(17_000) }, false},
		{"with a restart", func() { requests.send(10); m.restart(); requests.send(10) }, false},
	} {
		before := listings.Load()
		down.Store(true)
		between.CloseClientConnections()
		b.waitFor("#connection", "Reconnecting")
		outage.during()
		m.eventually("sandstile log --host host"+fmt.Sprint(requests.sent.Load()%50)+".example.net", fmt.Sprint("/", requests.sent.Load()))
		down.Store(false)
		b.wantAll(requests)
		if resumed := listings.Load() == before; resumed != outage.resumes {
			t.Errorf("after an outage %s, resumed is %t", outage.name, resumed)
		}
	}
}

// BenchmarkPage has 100,000 records on the page, and 500 more come each second.
// It reports the times between frames over ten seconds of each way to use it.
func BenchmarkPage(b *testing.B) {
	m := newMachine(b)
	requests := m.newRequester()
	requests.send(100_000)
	page := m.openBrowser()
	opened := time.Now()
	page.signIn(m.link())
	page.waitFor("#rows .row")
	first := time.Since(opened)
	page.waitUntil("#totals", "all of them", func(texts []string) bool { return strings.HasPrefix(texts[0], "100,000 requests") })
	b.Logf("first rows after %v, all after %v", first, time.Since(opened))

	for _, use := range []struct {
		name string
		step func(i int)
	}{
		{"watching", func(int) {}},
		{"scrolling", func(int) {
			page.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseWheel, 800, 400, func(p *input.DispatchMouseEventParams) { p.DeltaX, p.DeltaY = 1, 400 }))
		}},
		{"filtering", func(i int) {
			if i%10 == 0 {
				page.do(chromedp.Focus(chromedp.CSS("#filter")), chromedp.KeyEvent([]string{"1", "2", kb.Backspace, kb.Backspace}[i/10%4]))
			}
		}},
	} {
		b.Run(use.name, func(b *testing.B) {
			for b.Loop() {
				evaluate[bool](page, `window.drawn = []; (function tick(times) { requestAnimationFrame(t => times === drawn && times.push(t) && tick(times)) })(drawn), true`)
				var sending sync.WaitGroup
				start, before := time.Now(), requests.sent.Load()
				sending.Go(func() {
					for i := range 1000 {
						time.Sleep(time.Until(start.Add(time.Duration(i) * 10 * time.Millisecond)))
						requests.send(5)
					}
				})
				for i := 0; time.Since(start) < 10*time.Second; i++ {
					use.step(i)
					time.Sleep(50 * time.Millisecond)
				}
				sending.Wait()
				b.ReportMetric(float64(requests.sent.Load()-before)/time.Since(start).Seconds(), "records/s")
				gaps := evaluate[[]float64](page, `drawn.slice(1).map((t, i) => t - drawn[i])`)
				slices.Sort(gaps)
				b.ReportMetric(float64(len(gaps))/time.Since(start).Seconds(), "frames/s")
				b.ReportMetric(gaps[len(gaps)*99/100], "p99-ms")
				b.ReportMetric(gaps[len(gaps)-1], "longest-ms")
			}
		})
	}
}
