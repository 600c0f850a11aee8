package filter_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestAnEmptyAllowlistAllowsNothingAndLooksNothingUp(t *testing.T) {
	r := newRig(t)
	s := r.sandbox("!denied.other.test")
	for _, line := range []string{"CONNECT secret.other.test:443", "GET http://secret.other.test/", "GET https://secret.other.test/"} {
		s.ask(line).wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "`sandstile allow secret.other.test --session box1`")
	}
	s.ask("CONNECT denied.other.test:443").wantRefusal(t, http.StatusForbidden, filter.Denied, "denied by the rule denied.other.test")

	r.WantSilence()
	for _, record := range r.wantRecords(filter.NotAllowed, filter.NotAllowed, filter.NotAllowed, filter.Denied) {
		if record.Outcome != filter.Blocked || record.Status != http.StatusForbidden {
			t.Errorf("got %+v, want it blocked with 403", record)
		}
	}
	if pending := s.Rules.Pending(); len(pending) != 1 || pending[0].Count != 3 {
		t.Errorf("pending: %+v, want one entry that counts three requests", pending)
	}
}

func TestAClientThatHidesARefusedConnectsBodyStillShowsWhy(t *testing.T) {
	err := newRig(t).sandbox().get("https://new.test/").err
	testnet.WantError(t, err, "Forbidden", "sandstile allow new.test --session box1")
}

func TestNoSpellingGetsPastADeny(t *testing.T) {
	r := newRig(t)
	s := r.sandbox("*.example.com", "!bad.example.com")
	for _, host := range []string{"BAD.example.com", "bad.example.com."} {
		s.ask("CONNECT "+host+":443").wantRefusal(t, http.StatusForbidden, filter.Denied)
		s.ask("GET http://"+host+"/").wantRefusal(t, http.StatusForbidden, filter.Denied)
	}
	s.ask("CONNECT [bad.example.com]:443").wantRefusal(t, http.StatusBadRequest, filter.Malformed)
	s.ask("GET http://[bad.example.com]/").wantRefusal(t, http.StatusBadRequest, filter.Malformed)
	r.WantSilence()
}

func TestMalformedRequestsAreRecordedAndGoNowhere(t *testing.T) {
	r := newRig(t)
	s := r.sandbox("*.example.com", "k.example")
	lines := []string{
		"CONNECT a.example.com", "CONNECT a.example.com:443/x", "CONNECT /a.example.com:443", "CONNECT me:hunter2@a.example.com:443",
		"GET http://me:hunter2@a.example.com/", "GET ftp://a.example.com/", "GET /", "OPTIONS *", "GET a.example.com:80", "GET http://a.example.com/%zz",
	}
	for _, host := range []string{
		"other.test\x00.example.com", "other.test%00.example.com", "other.test\r.example.com", "other.test\n.example.com",
		"\u212a.example", "%E2%84%AA.example",
	} {
		lines = append(lines, "CONNECT "+host+":443", "GET http://"+host+"/")
	}
	for _, line := range lines {
		t.Logf("%q", line)
		s.ask(line).wantRefusal(t, http.StatusBadRequest, filter.Malformed)
	}

	r.WantSilence()
	s.wantNothingPending()
	for _, record := range r.wantRecords(repeat(filter.Malformed, len(lines))...) {
		if strings.Contains(record.Host+record.Path+record.Detail, "hunter2") {
			t.Errorf("a URL's password was recorded: %+v", record)
		}
	}
}

func TestARuleCoversNoLookAlike(t *testing.T) {
	r := newRig(t)
	s := r.sandbox("example.com")
	var asked []string
	for _, authority := range []string{"notexample.com:443", "example.com.other.test:443", "example.com:9999"} {
		s.ask("CONNECT "+authority).wantRefusal(t, http.StatusForbidden, filter.NotAllowed)
	}
	for _, entry := range s.Rules.Pending() {
		asked = append(asked, entry.Rule.String())
	}
	if want := []string{"notexample.com", "example.com.other.test", "example.com:9999"}; !slices.Equal(asked, want) {
		t.Errorf("pending: %q, want %q", asked, want)
	}
	r.WantSilence()
}

func TestOneDecisionReleasesEveryHeldRequest(t *testing.T) {
	const count = 50
	r := newRig(t)
	r.HTTP("new.example.com", testnet.Says("hello"))
	r.HTTPS("new.example.com", testnet.Says("hello"))
	s, other := r.open(time.Hour, nil), r.sandbox()

	answers := make(chan answer, count)
	for i := range count {
		go func() { answers <- s.get([]string{"http", "https"}[i%2] + "://new.example.com/") }()
	}
	testnet.Eventually(t, "all to be held by one entry", func() bool {
		pending := s.Rules.Pending()
		return len(pending) == 1 && pending[0].Count == count
	})
	r.WantSilence()
	for _, record := range r.all() {
		if record.Outcome != filter.Pending || !record.Open {
			t.Errorf("a held request is recorded as %+v", record)
		}
	}

	s.add("new.example.com")
	for range count {
		testnet.Receive(t, "an answer", answers).want(t, http.StatusOK, "hello")
	}
	r.wantRecords(repeat("", count)...)
	s.wantNothingPending()
	other.ask("CONNECT new.example.com:443").wantRefusal(t, http.StatusForbidden, filter.NotAllowed)
}

func TestAHoldEndsWithAnAnswerThatSaysWhy(t *testing.T) {
	for phrase, end := range map[string]func(*sandbox){
		"is denied by the rule": func(s *sandbox) { s.add("!new.example.com") },
		"dismissed":             func(s *sandbox) { s.Rules.Dismiss(s.Rules.Pending()[0].ID) },
		"the session has ended": func(s *sandbox) { s.Rules.End() },
		"the proxy is stopping": func(s *sandbox) { go func() { _ = s.rig.filter.Shutdown(s.rig.t.Context()) }() },
	} {
		t.Run(phrase, func(t *testing.T) {
			r := newRig(t)
			s := r.open(time.Hour, nil)
			w := s.dial().send(s.head("CONNECT new.example.com:443"))
			testnet.Eventually(t, "the entry", func() bool { return len(s.Rules.Pending()) == 1 })
			end(s)
			w.answerTo(http.MethodConnect).want(t, http.StatusForbidden, phrase)
			r.WantSilence()
		})
	}
}

func TestAClientThatLeavesIsNoLongerHeld(t *testing.T) {
	r := newRig(t)
	s := r.open(time.Hour, nil)
	w := s.dial().send(s.head("CONNECT new.example.com:443"))
	testnet.Eventually(t, "the entry", func() bool { return len(s.Rules.Pending()) == 1 })
	testnet.Check(t, w.Close())
	r.wantRecords(filter.NotAllowed)
	s.add("new.example.com")
	r.WantSilence()
}

func TestARecordHasEveryField(t *testing.T) {
	r := newRig(t)
	r.HTTP("example.com", func(w http.ResponseWriter, req *http.Request) {
		if open := r.all(); len(open) != 1 || !open[0].Open || open[0].Outcome != filter.Allowed {
			t.Errorf("when the request arrives the list is %+v, want its open record", open)
		}
		_ = req.ParseForm()
		http.Error(w, "teapot", http.StatusTeapot)
	})
	s := r.sandbox("*")
	read(s.client(true).Do(s.request(http.MethodPost, "http://EXAMPLE.com/a%2Fb?token=secret", strings.NewReader("a=bcd"),
		"Content-Type: application/x-www-form-urlencoded"))).want(t, http.StatusTeapot)

	got := r.complete(1)[0]
	want := filter.Record{
		ID: 1, Session: "s_box1", Kind: filter.KindHTTP, Method: "POST", Host: "example.com", Port: 80, Path: "/a%2Fb",
		Address: netip.AddrPortFrom(r.Addr("example.com"), 80), Outcome: filter.Allowed, Rule: "*", Status: 418, BytesSent: 5, BytesReceived: 7,
	}
	if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(want, "Time", "Duration"), cmpopts.EquateComparable(want.Address)); diff != "" || got.Time.IsZero() {
		t.Errorf("record (-want +got):\n%s", diff)
	}
}

func TestNothingLeavesUnlessItIsRecorded(t *testing.T) {
	r := newRig(t)
	s := r.sandboxWith(r.claude, "example.com")
	r.recordErr = errors.New("the disk is full")
	for _, a := range []answer{
		s.ask("CONNECT example.com:443"), s.ask("GET http://example.com/"), s.ask("GET http://unknown.test/"),
		s.do(http.MethodPost, messages, "X-Api-Key: "+s.standIn()),
	} {
		a.wantRefusal(t, http.StatusServiceUnavailable, filter.Limit, "the disk is full")
	}
	r.WantSilence()
}

func TestASandboxsTextStaysText(t *testing.T) {
	r := newRig(t)
	s := r.sandbox()
	for _, line := range []string{
		"GET http://<script>.test/", "CONNECT =cmd|x:443", "CONNECT \x1b[2J.test:443", "GET http://a.test/\x1b]0;x\a",
		"GET http://a.test/\u009b2J\u202e", "GET http://a.test/a\rb", "-1+`id` http://a.test/", "GET http://a.test/" + strings.Repeat("x", 50_000),
	} {
		if a := s.ask(line); a.Header.Get("X-Content-Type-Options") != "nosniff" || strings.Contains(a.body, "<script>") {
			t.Errorf("%q is answered with %v %q", line, a.Header, a.body)
		}
	}
	for _, record := range r.complete(8) {
		words, all := record.Method+record.Host, record.Method+record.Host+record.Path+record.Detail
		if strings.ContainsAny(words, "<>=+|`") || words[0] == '-' || len(all) > 2000 || strings.ContainsFunc(all, func(r rune) bool { return r < ' ' || r > '~' }) {
			t.Errorf("not inert: %+.300q", all)
		}
	}
}

func TestAPasswordIsAskedForOnAConnectionThatStaysOpen(t *testing.T) {
	r := newRig(t)
	r.TCP("example.com", 7, echo)
	s, ended := r.sandbox("example.com:7"), r.sandbox("example.com:7")
	ended.Rules.End()

	w := s.dial()
	for _, head := range []string{
		"CONNECT example.com:7 HTTP/1.1\r\n\r\n",
		"POST http://example.com:7/ HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\nProxy-Authorization: Basic !!\r\n\r\nhi",
		ended.head("CONNECT example.com:7"),
	} {
		a := w.send(head).answer().want(t, http.StatusProxyAuthRequired, "sandstile env")
		testnet.WantText(t, a.Header.Get("Proxy-Authenticate")+a.Header.Get("Proxy-Status"), "Basic realm=", "sandstile; error=")
	}
	r.WantSilence()
	w.send(s.head("CONNECT example.com:7")).answerTo(http.MethodConnect).want(t, http.StatusOK)
	w.send("ping").wantText("ping")
}

func TestLimits(t *testing.T) {
	t.Run("connections", func(t *testing.T) {
		r := newRig(t, func(_ *rig, c *filter.Config) { c.Limits.Connections = 2 })
		r.TCP("example.com", 7, echo)
		s := r.sandbox("example.com:7")
		first, _ := s.connect("example.com:7"), s.connect("example.com:7")
		s.ask("CONNECT example.com:7").wantRefusal(t, http.StatusServiceUnavailable, filter.Limit, "limit of 2 open connections")
		r.sandbox("example.com:7").connect("example.com:7")

		refused := r.sandbox()
		for _, status := range []int{http.StatusForbidden, http.StatusForbidden, http.StatusServiceUnavailable} {
			refused.ask("GET http://localhost/").want(t, status) // on a connection that stays open
		}

		testnet.Check(t, first.Close())
		testnet.Eventually(t, "room", func() bool { return s.ask("CONNECT example.com:7").StatusCode == http.StatusOK })
	})
	t.Run("pending", func(t *testing.T) {
		s := newRig(t).sandbox()
		for i := range allowlist.DefaultMaxPending {
			s.get("http://"+strings.Repeat("a.", i)+"test/").want(t, http.StatusForbidden)
		}
		s.get("http://one-more.test/").wantRefusal(t, http.StatusServiceUnavailable, filter.Limit, "too many requests")
		if got := len(s.Rules.Pending()); got != allowlist.DefaultMaxPending {
			t.Errorf("%d entries are pending", got)
		}
	})
	t.Run("head", func(t *testing.T) {
		r := newRig(t)
		r.HTTP("example.com", testnet.Says("hello"))
		s := r.sandbox("example.com")
		padded := func(kib int) answer {
			head := strings.TrimSuffix(s.head("GET http://example.com/"), "\r\n")
			return s.dial().send(head + "X-Pad: " + strings.Repeat("x", kib<<10) + "\r\n\r\n").answer()
		}
		padded(63).want(t, http.StatusOK)
		padded(65).wantRefusal(t, http.StatusRequestHeaderFieldsTooLarge, filter.Limit)
		padded(200).wantRefusal(t, http.StatusRequestHeaderFieldsTooLarge, filter.Limit)
		r.wantRecords("", filter.Limit, filter.Limit)
	})
	t.Run("idle", func(t *testing.T) {
		r := newRig(t, func(_ *rig, c *filter.Config) { c.Limits.Idle = 500 * time.Millisecond })
		r.TCP("example.com", 7, echo)
		r.HTTP("example.com", func(_ http.ResponseWriter, req *http.Request) { <-req.Context().Done() })
		s := r.sandbox("example.com:*")
		tunnel := s.connect("example.com:7")
		s.get("http://example.com/").wantRefusal(t, http.StatusBadGateway, filter.Cut, "silent for too long")
		testnet.WantError(t, tunnel.wantClosed())
		r.wantRecords(filter.Cut, filter.Cut)
	})
}

func TestAStalledConnectionThatNoLimitCoversIsClosed(t *testing.T) {
	t.Parallel() // it waits out the time limit of a head
	r := newRig(t)
	r.TCP("example.com", 80, func(conn *net.TCPConn) {
		_, _ = conn.Read(make([]byte, 4096))
		_, _ = conn.Write([]byte("HTTP/1.1 413 No\r\nContent-Length: 0\r\n\r\n"))
	})
	r.TCP("example.com", 7, echo)
	s := r.sandbox("example.com:*")
	late := s.dial().send("CONNECT example.com:7 HTTP/1.1\r\n\r\n")
	late.answer().want(t, http.StatusProxyAuthRequired)
	late.send(s.head("CONNECT example.com:7")).answerTo(http.MethodConnect).want(t, http.StatusOK)
	anonymous := s.dial().send("CONNECT example.com:7 HTTP/1.1\r\n\r\n")
	anonymous.answer().want(t, http.StatusProxyAuthRequired)
	answeredEarly := s.dial().send(s.head("POST http://example.com/", "Content-Length: 100") + "half")
	answeredEarly.answer().want(t, http.StatusRequestEntityTooLarge)

	_, _ = anonymous.wantClosed(), answeredEarly.wantClosed()
	late.send("ping").wantText("ping")
}

func TestWhatIsNoLongerAllowedIsCut(t *testing.T) {
	everyPort := testnet.Must(allowlist.ParseRule("example.com:*"))(t)
	for name, revoke := range map[string]func(*sandbox){
		"rule removed":  func(s *sandbox) { s.Rules.Remove(allowlist.Allow, everyPort) },
		"deny added":    func(s *sandbox) { s.rig.list.Add(allowlist.Deny, everyPort) },
		"session ended": func(s *sandbox) { s.Rules.End() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.TCP("example.com", 7, echo)
			r.TCP("other.test", 7, echo)
			r.HTTP("example.com", func(w http.ResponseWriter, _ *http.Request) { // more than a client that never reads can be sent
				for err := error(nil); err == nil; {
					_, err = w.Write(make([]byte, 1<<20))
				}
			})
			s := r.sandbox("example.com:*")
			tunnel, idle := s.connect("example.com:7"), s.connect("example.com:80")
			s.dial().send(s.head("GET http://example.com/")).wantText("HTTP/1.1 200 OK")
			bystander := r.sandbox("other.test:7").connect("other.test:7")

			revoke(s)
			testnet.WantError(t, tunnel.wantClosed())
			_ = idle.wantClosed()
			bystander.send("still here").wantText("still here")
			testnet.Check(t, bystander.Close())
			r.wantRecords(filter.Cut, "", filter.Cut, "")
		})
	}
}

func TestShutdownLetsRequestsFinishUntilItsDeadline(t *testing.T) {
	r := newRig(t)
	r.TCP("example.com", 7, echo)
	proceed := make(chan struct{})
	r.HTTP("example.com", func(w http.ResponseWriter, req *http.Request) {
		_, _ = w.Write([]byte("first "))
		_ = http.NewResponseController(w).Flush()
		if req.URL.Path == "/download" {
			<-proceed
		}
		_, _ = w.Write([]byte("second"))
	})
	s := r.sandbox("example.com:*")
	idle := s.dial().send(s.head("GET http://example.com/"))
	idle.answer().want(t, http.StatusOK)
	download := testnet.Must(s.client(true).Do(s.request(http.MethodGet, "http://example.com/download", nil)))(t)
	endless := s.connect("example.com:7")

	ctx, deadline := context.WithCancel(t.Context())
	stopped := make(chan error, 1)
	go func() { stopped <- r.filter.Shutdown(ctx) }()
	testnet.Check(t, idle.wantClosed())
	testnet.Check(t, testnet.Receive(t, "Serve", r.served))
	if conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", r.address); err == nil {
		t.Errorf("a new connection was accepted (closing it: %v)", conn.Close())
	}
	close(proceed)
	read(download, nil).want(t, http.StatusOK, "first second")
	endless.send("ping").wantText("ping")

	deadline()
	testnet.WantError(t, testnet.Receive(t, "Shutdown", stopped), "canceled")
	testnet.WantError(t, endless.wantClosed())
	r.wantRecords("", "", filter.Cut)
}

// A slowListener takes a second to give its port back. Like a socket, it fails a second Close at once.
type slowListener struct {
	net.Listener
	closing, closed atomic.Bool
}

func (l *slowListener) Close() error {
	if l.closing.Swap(true) {
		return net.ErrClosed
	}
	defer l.closed.Store(true)
	defer time.Sleep(time.Second)
	return l.Listener.Close()
}

func TestServeReturnsOnlyOnceItsListenerIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, inMemory)
		listener := &slowListener{Listener: r.Listen()}
		time.AfterFunc(time.Second, func() { _ = r.filter.Shutdown(t.Context()) })
		if testnet.Check(t, r.filter.Serve(listener)); !listener.closed.Load() {
			t.Error("the listener is still open")
		}
	})
}
