package filter_test

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// helloFor returns the first bytes that a TLS client sends.
func helloFor(t testing.TB, serverName string) string {
	client, server := net.Pipe()
	defer server.Close()
	go func() {
		_ = tls.Client(client, &tls.Config{ServerName: serverName, InsecureSkipVerify: true}).HandshakeContext(t.Context())
	}()
	hello := make([]byte, 16<<10)
	return string(hello[:testnet.Must(server.Read(hello))(t)])
}

func TestPort443NeedsAHelloForTheSameName(t *testing.T) {
	for name, c := range map[string]struct{ host, first string }{
		"another name":        {"allowed.example.com", helloFor(t, "other.test")},
		"no name":             {"allowed.example.com", helloFor(t, "")},
		"no TLS":              {"allowed.example.com", "GET / HTTP/1.1\r\nHost: other.test\r\n\r\n"},
		"a name at a literal": {"93.184.216.34", helloFor(t, "other.test")},
		"intercepted":         {anthropic, helloFor(t, "other.test")},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			forwarded := make(chan []byte, 1)
			r.TCP(c.host, 443, func(conn *net.TCPConn) {
				all, _ := io.ReadAll(conn)
				forwarded <- all
			})
			_ = r.sandboxWith(r.claude, c.host).connect(c.host + ":443").send(c.first).wantClosed()
			r.wantRecords(filter.NameMismatch)
			if len(r.Dials()) > 0 {
				if got := testnet.Receive(t, "the origin", forwarded); len(got) > 0 {
					t.Errorf("forwarded %q", got)
				}
			}
		})
	}
}

func TestAHelloIsForwardedUnchangedHoweverItArrives(t *testing.T) {
	hello := helloFor(t, "EXAMPLE.com")
	var fragmented bytes.Buffer // one TLS record for each byte
	for _, b := range []byte(hello[5:]) {
		fragmented.WriteString(hello[:3] + "\x00\x01" + string([]byte{b}))
	}
	r := newRig(t)
	r.TCP("example.com", 443, echo)
	s := r.sandbox("example.com")

	s.connect("example.com:443").send(fragmented.String()).wantText(fragmented.String())
	early := s.dial().send(s.head("CONNECT example.com:443") + hello + "more")
	early.answerTo(http.MethodConnect).want(t, http.StatusOK)
	early.wantText(hello + "more")
}

func TestAHelloHasASizeLimit(t *testing.T) {
	r := newRig(t)
	r.TCP("example.com", 443, echo)
	w := r.sandbox("example.com").connect("example.com:443").send("\x16\x03\x01\x00\x04\x01\x00\xff\x00")
	_, _ = w.Write(bytes.Repeat([]byte("\x16\x03\x01\x00\x01\x00"), 20_000))
	_ = w.wantClosed()
	r.wantRecords(filter.Limit)
}

func TestATunnelShowsTheOriginsOwnCertificate(t *testing.T) {
	r := newRig(t)
	r.HTTPS("example.com", testnet.Says("hello"))
	a := r.sandbox("example.com").get("https://example.com/secret").want(t, http.StatusOK, "hello")
	if issuer := a.TLS.PeerCertificates[0].Issuer.CommonName; issuer != "Test root" || a.ProtoMajor != 2 {
		t.Errorf("got %s with a certificate from %q", a.Proto, issuer)
	}
	if got := r.wantRecords("")[0]; got.Kind != filter.KindTunnel || got.Method != "CONNECT" || got.Path != "" || got.BytesSent == 0 || got.BytesReceived == 0 {
		t.Errorf("recorded %+v", got)
	}
}

func TestOtherPortsAreOpaque(t *testing.T) {
	r := newRig(t)
	r.TCP("example.com", 22, func(conn *net.TCPConn) {
		_, _ = io.WriteString(conn, "SSH-2.0\r\n")
		all, _ := io.ReadAll(conn)
		_, _ = conn.Write(bytes.ToUpper(all))
	})
	w := r.sandbox("example.com:22").connect("example.com:22")
	w.wantText("SSH-2.0\r\n") // the server speaks first
	testnet.Check(t, w.send("goodbye").Conn.(*net.TCPConn).CloseWrite())
	w.wantText("GOODBYE") // and answers after a half-close
	testnet.Check(t, w.wantClosed())
	if got := r.wantRecords("")[0]; got.BytesSent != 7 || got.BytesReceived != 16 {
		t.Errorf("recorded %+v", got)
	}
}

func TestATunnelPassesAResetOn(t *testing.T) {
	r := newRig(t)
	ended := make(chan error, 1)
	r.TCP("example.com", 1, func(conn *net.TCPConn) {
		_, _ = conn.Read(make([]byte, 1))
		_ = conn.SetLinger(0)
	})
	r.TCP("example.com", 2, func(conn *net.TCPConn) {
		_, err := io.ReadAll(conn)
		ended <- err
	})
	s := r.sandbox("example.com:*")
	testnet.WantError(t, s.connect("example.com:1").send("x").wantClosed())

	rude := s.connect("example.com:2")
	testnet.Check(t, rude.Conn.(*net.TCPConn).SetLinger(0))
	testnet.Check(t, rude.Close())
	testnet.WantError(t, testnet.Receive(t, "the origin", ended))
	r.wantRecords(filter.Cut, "")
}

func TestEveryRequestInsideAConnectToPort80IsChecked(t *testing.T) {
	for name, open := range map[string]func(*rig, ...string) *sandbox{"ordinary": (*rig).sandbox, "inspected": (*rig).inspected} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.HTTP("example.com", testnet.Says("hello"))
			r.HTTP("other.test", unreached(t))
			w := open(r, "example.com", "other.test").connect("example.com:80")

			w.send("GET /a HTTP/1.1\r\nHost: example.com\r\n\r\n").answer().want(t, http.StatusOK, "hello")
			for _, head := range []string{
				"GET / HTTP/1.1\r\nHost: other.test", "GET http://other.test/ HTTP/1.1\r\nHost: example.com", "GET https://example.com:80/ HTTP/1.1\r\nHost: example.com",
			} {
				w.send(head+"\r\n\r\n").answer().wantRefusal(t, http.StatusForbidden, filter.NameMismatch)
			}
			w.send("CONNECT example.com:80 HTTP/1.1\r\n\r\n").answer().wantRefusal(t, http.StatusBadRequest, filter.Malformed)
			w.send("SSH-2.0-client\r\n\r\n").answer().wantRefusal(t, http.StatusBadRequest, filter.Malformed)
			r.wantRecords("", "", filter.NameMismatch, filter.NameMismatch, filter.NameMismatch, filter.Malformed, filter.Malformed)
		})
	}
}

func TestCleartextToPort443IsRefused(t *testing.T) {
	r := newRig(t)
	r.sandbox("example.com").ask("GET http://example.com:443/").wantRefusal(t, http.StatusForbidden, filter.NameMismatch)
	r.WantSilence()
}

func TestAResetDuringAnUploadIsNoCleanEnd(t *testing.T) {
	const rounds = 300 // which direction meets the reset is a race
	r := newRig(t)
	r.TCP("example.com", 1, func(conn *net.TCPConn) {
		_, _ = io.CopyN(io.Discard, conn, 100_000)
		_ = conn.SetLinger(0)
	})
	s := r.sandbox("example.com:1")
	for range rounds {
		w := s.connect("example.com:1")
		for err := error(nil); err == nil; {
			_, err = w.Write(make([]byte, 32<<10))
		}
		testnet.Check(t, w.Close())
	}
	r.wantRecords(repeat(filter.Cut, rounds)...)
}

func TestAServerThatSpeaksFirstIsHeardWhateverTheSession(t *testing.T) {
	r := newRig(t)
	r.TCP("example.com", 22, func(conn *net.TCPConn) {
		_, _ = io.WriteString(conn, "SSH-2.0\r\n")
		echo(conn)
	})
	for _, s := range []*sandbox{r.sandbox("example.com:22"), r.sandboxWith(r.search, "example.com:22"), r.inspected("example.com:22")} {
		s.connect("example.com:22").wantText("SSH-2.0\r\n")
	}
}

func TestAfterA407TheSameSocketCarriesTheRequest(t *testing.T) {
	onPaths(t, allH1, func(t *testing.T, serve serveFunc) {
		p := serve(testnet.Says("hello\n"))
		line := "CONNECT " + p.host + ":443"
		if p.carriage == plain {
			line = "GET " + p.base
		}
		w := p.dial().send(line + " HTTP/1.1\r\nHost: " + p.host + "\r\n\r\n")
		w.answer().want(t, http.StatusProxyAuthRequired)
		if p.carriage != plain {
			w.send(p.sandbox.head(line)).answerTo(http.MethodConnect).want(t, http.StatusOK)
			w = testnet.Must(w.secure(p.tlsConfig(p.host)))(t)
		}
		w.send(p.head(http.MethodGet, "/")).answer().want(t, http.StatusOK, "hello")
	})
}
