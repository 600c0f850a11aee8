package filter_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func saysRequest(w http.ResponseWriter, r *http.Request) {
	fmt.Fprintf(w, "got %s %s upgrade=%q", r.Method, r.RequestURI, r.Header.Get("Upgrade"))
}

func TestAHostWithPathRulesLetsOnlyThoseRequestsThrough(t *testing.T) {
	for _, base := range []string{"http://example.com", "https://example.com"} {
		r := newRig(t)
		r.HTTP("example.com", saysRequest)
		r.HTTPS("example.com", saysRequest)
		s := r.sandbox("GET example.com/pub/*")

		s.get(base+"/pub/x?q=1").want(t, http.StatusOK, "got GET /pub/x?q=1")
		s.do(http.MethodPost, base+"/pub/x").wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "sandstile allow 'POST example.com/pub/x' --session")
		for _, path := range []string{"/pub/../admin", "/pub/%2e%2e/admin", "/pub/..%5cadmin"} {
			s.get(base+path).wantRefusal(t, http.StatusBadRequest, filter.Malformed, "dot segment")
		}
		s.do(http.MethodGet, base+"/pub/x", "X-HTTP-Method-Override: DELETE").wantRefusal(t, http.StatusBadRequest, filter.Malformed)
		records := r.wantRecords(append([]filter.Reason{"", filter.NotAllowed}, repeat(filter.Malformed, 4)...)...)
		if records[0].Rule != "GET example.com/pub/*" || records[1].NeededRule != "POST example.com/pub/x" || len(s.Rules.Pending()) != 1 {
			t.Errorf("recorded %+v, with %+v pending", records[:2], s.Rules.Pending())
		}

		s.ask("GET "+base+"/pub/x", "Connection: Upgrade", "Upgrade: websocket").wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "'WEBSOCKET example.com/pub/x'")
		s.ask("GET "+base+"/pub/x", "Connection: Upgrade", "Upgrade: other").want(t, http.StatusOK, `upgrade=""`)
		s.add("WEBSOCKET example.com/pub/x")
		s.ask("GET "+base+"/pub/x", "Connection: Upgrade", "Upgrade: websocket").want(t, http.StatusOK, `upgrade="websocket"`)
	}
}

func TestAHeldPathFinishesAfterItsDecision(t *testing.T) {
	r := newRig(t)
	r.HTTPS("example.com", saysRequest)
	s := r.open(testnet.Patience, nil)
	answered := make(chan answer)
	go func() { answered <- s.do(http.MethodPut, "https://example.com/x") }()
	for _, step := range [][2]string{{"example.com", "GET example.com/*"}, {"PUT example.com/x", "PUT example.com/x"}} {
		testnet.Eventually(t, "an entry for "+step[0], func() bool {
			pending := s.Rules.Pending()
			return len(pending) == 1 && pending[0].Rule.String() == step[0]
		})
		r.WantSilence()
		s.add(step[1])
	}
	testnet.Receive(t, "the answer", answered).want(t, http.StatusOK, "got PUT /x")
	r.wantRecords("", "")
}

func TestOnAnotherPortPathRulesCoverTLSAndCleartextButNoTunnel(t *testing.T) {
	r := newRig(t)
	r.TCP("example.com", 8080, func(conn *net.TCPConn) { _, _ = io.WriteString(conn, "HTTP/1.0 200 OK\r\n\r\nplain") })
	config := &tls.Config{Certificates: []tls.Certificate{r.CA.Issue("example.com")}}
	r.TCP("example.com", 8443, func(raw *net.TCPConn) {
		conn := tls.Server(raw, config)
		_, _ = conn.Read(make([]byte, 1024))
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nsecure")
	})
	s := r.sandbox("GET example.com:*/pub/*")

	s.connect("example.com:22").send("SSH-2.0-client\r\n\r\n").answer().wantRefusal(t, http.StatusBadRequest, filter.Malformed)
	s.connect("example.com:8080").send("GET /x HTTP/1.1\r\nHost: example.com:8080\r\n\r\n").answer().wantRefusal(t, http.StatusForbidden, filter.NotAllowed)
	s.get("https://example.com:8443/x").wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "'GET example.com:8443/x'")
	r.WantSilence()
	s.get("https://example.com:8443/pub/x").want(t, http.StatusOK, "secure")
}

func TestATunnelDoesNotSurviveOnPathRules(t *testing.T) {
	r := newRig(t)
	r.TCP("example.com", 22, echo)
	s := r.sandbox("example.com:22", "GET example.com:22/*")
	w := s.connect("example.com:22").send("opaque")
	w.wantText("opaque")
	s.Rules.Remove(allowlist.Allow, testnet.Must(allowlist.ParseRule("example.com:22"))(t))
	_ = w.wantClosed()
	r.wantRecords(filter.Cut)
}

// inspected opens a session with inspect on.
func (r *rig) inspected(rules ...string) *sandbox {
	s := r.sandbox(rules...)
	r.mu.Lock()
	defer r.mu.Unlock()
	s.Inspect = true
	r.sessions[s.password] = s.Session
	return s
}

func TestInspectRecordsEachRequestAndStopsFronting(t *testing.T) {
	r := newRig(t)
	r.HTTPS("example.com", func(w http.ResponseWriter, req *http.Request) {
		w.WriteHeader(http.StatusTeapot)
		fmt.Fprint(w, req.Header.Get("Authorization"), req.Header.Get("Cookie"), req.RequestURI)
	})
	r.HTTPS("93.184.217.9", testnet.Says("a literal"))
	r.TCP("example.com", 22, func(conn *net.TCPConn) { _, _ = io.WriteString(conn, "SSH-2.0") })
	s := r.inspected("example.com:*", "other.test", "93.184.217.9")

	s.do(http.MethodPut, "https://example.com/a/../b?q=1", "Authorization: theirs", "Cookie: a=b").want(t, http.StatusTeapot, "theirsa=b/a/../b?q=1")
	s.do(http.MethodGet, "https://example.com/", "Host: other.test").wantRefusal(t, http.StatusForbidden, filter.NameMismatch)
	s.get("https://93.184.217.9/").want(t, http.StatusOK, "a literal")
	got := r.wantRecords("", filter.NameMismatch, "")[0]
	if got.Kind != filter.KindIntercepted || got.Method != http.MethodPut || got.Path != "/a/../b" || got.Status != http.StatusTeapot || got.Rule != "example.com:*" {
		t.Errorf("recorded %+v", got)
	}
	s.connect("example.com:22").wantText("SSH-2.0")
}
