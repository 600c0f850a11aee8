package filter_test

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestInspectRecordsEachRequestAndStopsFronting(t *testing.T) {
	f := newFixture(t)
	f.HTTPS("example.com", func(w http.ResponseWriter, req *http.Request) {
		w.WriteHeader(http.StatusTeapot)
		fmt.Fprint(w, req.Header.Get("Authorization"), req.Header.Get("Cookie"), req.RequestURI)
	})
	f.HTTPS("93.184.217.9", testnet.TextHandler("a literal"))
	f.TCP("example.com", 22, func(conn *net.TCPConn) { _, _ = io.WriteString(conn, "SSH-2.0") })
	s := f.newInspectingSandbox("example.com:*", "other.test", "93.184.217.9")

	s.do(http.MethodPut, "https://example.com/a/../b?q=1", "Authorization: theirs", "Cookie: a=b").
		wantStatus(t, http.StatusTeapot, "theirsa=b/a/../b?q=1")
	s.do(http.MethodGet, "https://example.com/", "Host: other.test").wantRefusal(t, http.StatusForbidden, filter.NameMismatch)
	s.get("https://93.184.217.9/").wantStatus(t, http.StatusOK, "a literal")
	got := f.wantRecords(allowed, filter.NameMismatch, allowed)[0]
	if got.Kind != filter.KindIntercepted || got.Method != http.MethodPut || got.Path != "/a/../b" ||
		got.Status != http.StatusTeapot || got.Rule != "example.com:*" {
		t.Errorf("recorded %+v", got)
	}
	s.connect("example.com:22").wantBytes("SSH-2.0")
}

func TestInspectHoldsUnknownHostInsideTLSWithoutLookup(t *testing.T) {
	for _, http1Only := range []bool{false, true} {
		f := newFixture(t)
		f.HTTPS("example.com", describeRequest)
		s := f.newInspectingSandbox()
		s.Rules.SetLimits(time.Hour, 0)
		done := make(chan response)
		send := func(method string) {
			go func() {
				done <- readResponse(s.newClientFor(http1Only).Do(s.newRequest(method, "https://example.com/a?secret", nil)))
			}()
		}

		send(http.MethodGet)
		s.wantPending("READ example.com: GET /a")
		f.AssertNoTraffic()
		s.addRules("READ example.com")
		assert.Receive(t, "the read", done).wantStatus(t, http.StatusOK, "got GET /a?secret")

		send(http.MethodPut)
		s.wantPending("example.com: PUT /a")
		s.Rules.Dismiss(s.Rules.Pending()[0].ID)
		assert.Receive(t, "the write", done).
			wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "Writing to example.com:443", "sandstile allow example.com --session")
		records := f.wantRecords(allowed, filter.NotAllowed)
		if !records[0].Read || records[0].NeededRule != "READ example.com" || records[1].Read {
			t.Errorf("recorded %+v", records)
		}
	}
}

func TestInspectRefusesAndRecordsEachRequestInsideTLS(t *testing.T) {
	f := newFixture(t)
	s := f.newInspectingSandbox("!denied.test")
	conn := s.connectTLS("denied.test")
	for _, path := range []string{"/a", "/b"} {
		conn.send("GET "+path+" HTTP/1.1\r\nHost: denied.test\r\n\r\n").response().wantRefusal(t, http.StatusForbidden, filter.Denied)
	}
	s.get("https://new.test/c").wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "sandstile allow 'READ new.test' --session")
	s.connect("new.test:80").send("GET /d HTTP/1.1\r\nHost: new.test\r\n\r\n").response().
		wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "'READ new.test'")
	s.get("https://ab.chatgpt.com/").wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "nobody is asked")
	records := f.wantRecords(filter.Denied, filter.Denied, filter.NotAllowed, filter.NotAllowed, filter.NotAllowed)
	for i, path := range []string{"/a", "/b", "/c", "/d"} {
		if records[i].Path != path {
			t.Errorf("recorded %+v, want the path %s", records[i], path)
		}
	}
	s.wantPending("READ new.test: GET /c")
	f.AssertNoTraffic()
}

func TestInspectRecordsUnusedConnectToBlockedHost(t *testing.T) {
	for authority, want := range map[string]filter.Reason{
		"new.test:443":    filter.NotAllowed,
		"new.test:80":     filter.NotAllowed,
		"denied.test:443": filter.Denied,
	} {
		f := newFixture(t)
		s := f.newInspectingSandbox("!denied.test")
		assert.NoError(t, s.connect(authority).Close())
		f.wantRecords(want)
		s.wantNothingPending()
		f.AssertNoTraffic()
	}
}

func TestInspectTreatsNameWithTrailingDotAsSameHost(t *testing.T) {
	f := newFixture(t)
	f.HTTPS("example.com", func(w http.ResponseWriter, req *http.Request) { _, _ = io.WriteString(w, req.Host+"!") })
	f.newInspectingSandbox("example.com").get("https://example.com./").wantStatus(t, http.StatusOK, "example.com!")
}

// serveOnPort serves HTTP/1.0 on a port of example.com, over TLS unless config is nil. Each
// response names the request's Host header.
func (f *fixture) serveOnPort(port uint16, config *tls.Config) {
	f.TCP("example.com", port, func(raw *net.TCPConn) {
		var conn net.Conn = raw
		if config != nil {
			conn = tls.Server(raw, config)
		}

		if req, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
			_, _ = io.WriteString(conn, "HTTP/1.0 200 OK\r\n\r\nserved "+req.Host)
		}
	})
}

func TestInspectCoversTLSAndHTTPOnOtherPorts(t *testing.T) {
	f := newFixture(t)
	f.serveOnPort(8080, nil)
	f.serveOnPort(8443, &tls.Config{Certificates: []tls.Certificate{f.CA.Issue("example.com")}})
	s := f.newInspectingSandbox("example.com:*", "!denied.test")

	s.get("https://example.com:8443/a").wantStatus(t, http.StatusOK, "served example.com:8443")
	s.do(http.MethodGet, "https://example.com:8443/b", "Host: denied.test").wantRefusal(t, http.StatusForbidden, filter.NameMismatch)
	s.connect("example.com:8080").send("GET /c HTTP/1.1\r\nHost: example.com:8080\r\n\r\n").response().
		wantStatus(t, http.StatusOK, "served example.com:8080")
	split := s.connect("example.com:8080").send("GET /d")
	time.Sleep(10 * time.Millisecond) // The filter has usually read the first part by then.
	split.send(" HTTP/1.1\r\nHost: denied.test\r\n\r\n").response().wantRefusal(t, http.StatusForbidden, filter.NameMismatch)

	var seen []string
	for _, record := range f.waitForRecords(8) {
		if record.Method != http.MethodConnect {
			seen = append(seen, record.Path+" "+string(record.Outcome))
		}
	}
	if want := []string{"/a allowed", "/b refused", "/c allowed", "/d refused"}; !slices.Equal(seen, want) {
		t.Errorf("recorded %q, want %q", seen, want)
	}
}

func TestInspectHoldsUnknownHostOnPort8443InsideTLS(t *testing.T) {
	f := newFixture(t)
	f.serveOnPort(8443, &tls.Config{Certificates: []tls.Certificate{f.CA.Issue("example.com")}})
	s := f.newInspectingSandbox("!denied.test")
	s.get("https://denied.test:8443/").wantRefusal(t, http.StatusForbidden, filter.Denied)
	assert.NoError(t, s.connect("ssh.test:8443").send("SSH-2.0-client\r\n").wantClosed())
	s.wantPending("ssh.test:8443:")

	s.Rules.SetLimits(time.Hour, 0)
	done := make(chan response)
	go func() { done <- s.get("https://example.com:8443/a") }()
	s.wantPending("ssh.test:8443:", "READ example.com:8443: GET /a")
	f.AssertNoTraffic()
	s.addRules("READ example.com:8443")
	assert.Receive(t, "the read", done).wantStatus(t, http.StatusOK, "served example.com:8443")
	f.wantRecords(filter.Denied, filter.NotAllowed, allowed)
}

func TestInspectRelaysOtherProtocolsUnchanged(t *testing.T) {
	const second = "GET / HTTP/1.1\r\n\r\n" // Only the first bytes decide whether a connection is HTTP.
	for _, first := range []string{"ping", "SSH-2.0-client\r\n", "\x00\x01", "\x16"} {
		f := newFixture(t)
		f.TCP("example.com", 7, echo)
		conn := f.newInspectingSandbox("example.com:7").connect("example.com:7")
		for _, text := range []string{first, second} {
			conn.send(text).wantBytes(text)
		}
		conn.halfClose()
		assert.NoError(t, conn.wantClosed())
		size := int64(len(first) + len(second))
		if got := f.wantRecords(allowed)[0]; got.BytesSent != size || got.BytesReceived != size {
			t.Errorf("recorded %+v, want %d bytes each way", got, size)
		}
	}
}
