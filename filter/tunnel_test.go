package filter_test

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestPort443NeedsClientHelloForSameHost(t *testing.T) {
	for name, c := range map[string]struct{ host, first string }{
		"another name":             {"allowed.example.com", clientHelloFor(t, "other.test")},
		"no name":                  {"allowed.example.com", clientHelloFor(t, "")},
		"no TLS":                   {"allowed.example.com", "GET / HTTP/1.1\r\nHost: other.test\r\n\r\n"},
		"a name for an IP address": {"93.184.216.34", clientHelloFor(t, "other.test")},
		"intercepted":              {anthropicHost, clientHelloFor(t, "other.test")},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			forwarded := make(chan []byte, 1)
			f.TCP(c.host, 443, func(conn *net.TCPConn) {
				all, _ := io.ReadAll(conn)
				forwarded <- all
			})
			_ = f.newCredentialSandbox(f.claude, c.host).connect(c.host + ":443").send(c.first).wantClosed()
			f.wantRecords(filter.NameMismatch)
			if len(f.Dials()) > 0 {
				if got := assert.Receive(t, "the origin", forwarded); len(got) > 0 {
					t.Errorf("forwarded %q", got)
				}
			}
		})
	}
}

func TestFragmentedOrEarlyClientHelloIsForwardedUnchanged(t *testing.T) {
	hello := clientHelloFor(t, "EXAMPLE.com")
	var fragmented bytes.Buffer // The ClientHello is split into one TLS record for each byte.
	for _, b := range []byte(hello[5:]) {
		fragmented.WriteString(hello[:3] + "\x00\x01" + string([]byte{b}))
	}
	f := newFixture(t)
	f.TCP("example.com", 443, echo)
	s := f.newSandbox("example.com")

	s.connect("example.com:443").send(fragmented.String()).wantBytes(fragmented.String())
	early := s.dial().send(s.formatRequest("CONNECT example.com:443") + hello + "more")
	early.responseTo(http.MethodConnect).wantStatus(t, http.StatusOK)
	early.wantBytes(hello + "more")
}

func TestClientHelloHasSizeLimit(t *testing.T) {
	f := newFixture(t)
	f.TCP("example.com", 443, echo)
	// The first TLS record announces a ClientHello of nearly 64 KiB, and each further one adds a byte.
	conn := f.newSandbox("example.com").connect("example.com:443").send("\x16\x03\x01\x00\x04\x01\x00\xff\x00")
	_, _ = conn.Write(bytes.Repeat([]byte("\x16\x03\x01\x00\x01\x00"), 20_000))
	_ = conn.wantClosed()
	f.wantRecords(filter.Limit)
}

func TestCleartextToPort443IsRefused(t *testing.T) {
	f := newFixture(t)
	f.newSandbox("example.com").doRaw("GET http://example.com:443/").wantRefusal(t, http.StatusForbidden, filter.NameMismatch)
	f.AssertNoTraffic()
}

func TestTunnelShowsOriginCertificate(t *testing.T) {
	f := newFixture(t)
	f.HTTPS("example.com", testnet.TextHandler("hello"))
	res := f.newSandbox("example.com").get("https://example.com/secret").wantStatus(t, http.StatusOK, "hello")
	if issuer := res.TLS.PeerCertificates[0].Issuer.CommonName; issuer != "Test root" || res.ProtoMajor != 2 {
		t.Errorf("got %s with a certificate from %q", res.Proto, issuer)
	}
	got := f.wantRecords(allowed)[0]
	if got.Kind != filter.KindTunnel || got.Method != "CONNECT" || got.Path != "" || got.BytesSent == 0 || got.BytesReceived == 0 {
		t.Errorf("recorded %+v", got)
	}
}

func TestTunnelOnOtherPortRelaysBytesAndHalfClose(t *testing.T) {
	f := newFixture(t)
	f.TCP("example.com", 22, func(conn *net.TCPConn) {
		_, _ = io.WriteString(conn, "SSH-2.0\r\n")
		all, _ := io.ReadAll(conn)
		_, _ = conn.Write(bytes.ToUpper(all))
	})
	conn := f.newSandbox("example.com:22").connect("example.com:22")
	conn.wantBytes("SSH-2.0\r\n") // The server sends first.
	assert.NoError(t, conn.send("goodbye").Conn.(*net.TCPConn).CloseWrite())
	conn.wantBytes("GOODBYE") // It still responds after a half-close.
	assert.NoError(t, conn.wantClosed())
	if got := f.wantRecords(allowed)[0]; got.BytesSent != 7 || got.BytesReceived != 16 {
		t.Errorf("recorded %+v", got)
	}
}

func TestTunnelWorksWhenServerSendsFirst(t *testing.T) {
	f := newFixture(t)
	f.TCP("example.com", 22, func(conn *net.TCPConn) {
		_, _ = io.WriteString(conn, "SSH-2.0\r\n")
		echo(conn)
	})
	for _, s := range []*sandbox{
		f.newSandbox("example.com:22"),
		f.newCredentialSandbox(f.search, "example.com:22"),
		f.newInspectingSandbox("example.com:22"),
	} {
		s.connect("example.com:22").wantBytes("SSH-2.0\r\n")
	}
}

func TestTunnelPassesResetInBothDirections(t *testing.T) {
	f := newFixture(t)
	ended := make(chan error, 1)
	f.TCP("example.com", 1, func(conn *net.TCPConn) {
		_, _ = conn.Read(make([]byte, 1))
		_ = conn.SetLinger(0)
	})
	f.TCP("example.com", 2, func(conn *net.TCPConn) {
		_, err := io.ReadAll(conn)
		ended <- err
	})
	s := f.newSandbox("example.com:*")
	assert.ErrorContains(t, s.connect("example.com:1").send("x").wantClosed())

	resetting := s.connect("example.com:2")
	assert.NoError(t, resetting.Conn.(*net.TCPConn).SetLinger(0))
	assert.NoError(t, resetting.Close())
	assert.ErrorContains(t, assert.Receive(t, "the origin", ended))
	f.wantRecords(filter.Cut, allowed)
}

// Without TLS or HTTP framing, only a reset can tell the client that the data is incomplete.
func TestACutOfAnOpaqueTunnelIsAReset(t *testing.T) {
	f := newFixture(t)
	f.TCP("example.com", 22, func(conn *net.TCPConn) {
		_, _ = conn.Read(make([]byte, 1))
		_ = conn.SetLinger(0)
	})
	assert.ErrorContains(t, f.newSandbox("example.com:22").connect("example.com:22").send("x").wantClosed())
	f.wantRecords(filter.Cut)
}

func TestTunnelResetDuringUploadIsRecordedAsCut(t *testing.T) {
	const rounds = 300 // It is a race which direction sees the reset first.
	f := newFixture(t)
	f.TCP("example.com", 1, func(conn *net.TCPConn) {
		_, _ = io.CopyN(io.Discard, conn, 100_000)
		_ = conn.SetLinger(0)
	})
	s := f.newSandbox("example.com:1")
	for range rounds {
		conn := s.connect("example.com:1")
		var err error
		for err == nil {
			_, err = conn.Write(make([]byte, 32<<10))
		}
		assert.NoError(t, conn.Close())
	}
	f.wantRecords(repeatReason(filter.Cut, rounds)...)
}

func TestEveryRequestInsideConnectToPort80IsChecked(t *testing.T) {
	for name, open := range sandboxKinds {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.HTTP("example.com", testnet.TextHandler("hello"))
			f.HTTP("other.test", failIfReached(t))
			conn := open(f, "example.com", "other.test").connect("example.com:80")

			conn.send("GET /a HTTP/1.1\r\nHost: example.com\r\n\r\n").response().wantStatus(t, http.StatusOK, "hello")
			for _, request := range []string{
				"GET / HTTP/1.1\r\nHost: other.test",
				"GET http://other.test/ HTTP/1.1\r\nHost: example.com",
				"GET https://example.com:80/ HTTP/1.1\r\nHost: example.com",
			} {
				conn.send(request+"\r\n\r\n").response().wantRefusal(t, http.StatusForbidden, filter.NameMismatch)
			}
			conn.send("CONNECT example.com:80 HTTP/1.1\r\n\r\n").response().wantRefusal(t, http.StatusBadRequest, filter.Malformed)
			conn.send("SSH-2.0-client\r\n\r\n").response().wantRefusal(t, http.StatusBadRequest, filter.Malformed)
			f.wantRecords(allowed, allowed, filter.NameMismatch, filter.NameMismatch, filter.NameMismatch,
				filter.Malformed, filter.Malformed)
		})
	}
}
