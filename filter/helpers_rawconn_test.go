package filter_test

import (
	"bufio"
	"crypto/tls"
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// A rawConn is a connection to the filter on which a test writes the bytes itself. It is for
// requests that a real client would not send, and for checking how a connection ends.
type rawConn struct {
	net.Conn
	reader *bufio.Reader
	t      *testing.T
}

// dial connects to the filter. The connection is closed when the test ends.
func (s *sandbox) dial() *rawConn {
	t := s.fixture.t
	conn := assert.Must(s.fixture.DialListener(t.Context(), "tcp", s.fixture.address))(t)
	t.Cleanup(func() { _ = conn.Close() })
	assert.NoError(t, conn.SetDeadline(time.Now().Add(assert.Timeout)))
	return &rawConn{conn, bufio.NewReader(conn), t}
}

// formatRequest returns the request line and the headers of a request to the proxy, with the
// session's password. line has the method and the target, as in "CONNECT example.com:443".
func (s *sandbox) formatRequest(line string, headers ...string) string {
	authorization := "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte("any:"+s.password))
	headers = append(headers, "Host: ignored.test", authorization)
	return line + " HTTP/1.1\r\n" + strings.Join(headers, "\r\n") + "\r\n\r\n"
}

// doRaw sends the result of formatRequest on a new connection, which stays open until the test ends.
func (s *sandbox) doRaw(line string, headers ...string) response {
	method, _, _ := strings.Cut(line, " ")
	return s.dial().send(s.formatRequest(line, headers...)).responseTo(method)
}

// doRawAndClose is like doRaw, but closes the connection after the response.
func (s *sandbox) doRawAndClose(line string) response {
	method, _, _ := strings.Cut(line, " ")
	conn := s.dial()
	defer conn.Close()
	return conn.send(s.formatRequest(line)).responseTo(method)
}

// connect returns a connection on which the filter has accepted a CONNECT.
func (s *sandbox) connect(authority string) *rawConn {
	s.fixture.t.Helper()
	conn := s.dial().send(s.formatRequest("CONNECT " + authority))
	conn.responseTo(http.MethodConnect).wantStatus(s.fixture.t, http.StatusOK)
	return conn
}

// connectTLS returns a TLS connection for HTTP/1.1, inside a CONNECT to port 443 of host.
func (s *sandbox) connectTLS(host string) *rawConn {
	s.fixture.t.Helper()
	return assert.Must(s.connect(host + ":443").startTLS(s.tlsConfig(host)))(s.fixture.t)
}

// newSessionListener starts a listener that belongs to the sandbox's session and so needs no
// password. It returns the listener's address.
func (s *sandbox) newSessionListener(protocol filter.Protocol) string {
	f := s.fixture
	listener := f.Listen()
	serveErr := make(chan error, 1)
	go func() {
		serveErr <- f.filter.ServeSession(listener, protocol, func() (filter.Session, bool) { return f.Identify(s.password) })
	}()
	f.t.Cleanup(func() {
		_ = f.filter.Shutdown(f.t.Context())
		assert.NoError(f.t, <-serveErr)
	})
	return listener.Addr().String()
}

func (c *rawConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

// send writes text, and returns c so that calls can be chained.
func (c *rawConn) send(text string) *rawConn {
	c.t.Helper()
	assert.Must(io.WriteString(c.Conn, text))(c.t)
	return c
}

// response reads the next HTTP/1 response. The request must not have been a HEAD or a CONNECT.
func (c *rawConn) response() response { return c.responseTo(http.MethodGet) }

// responseTo reads the next HTTP/1 response, whose framing depends on the request's method.
func (c *rawConn) responseTo(method string) response {
	res, err := http.ReadResponse(c.reader, &http.Request{Method: method})
	if err == nil && method == http.MethodConnect && res.StatusCode == http.StatusOK {
		res.Body = http.NoBody // What follows belongs to the tunnel.
	}
	return readResponse(res, err)
}

// wantBytes checks the next bytes that arrive.
func (c *rawConn) wantBytes(want string) {
	c.t.Helper()
	wantNext(c.t, c, want)
}

// wantClosed checks that the connection ends without any further byte. It returns nil if that end
// was clean, and the read error if it was a reset.
func (c *rawConn) wantClosed() error {
	c.t.Helper()
	rest, err := io.ReadAll(c)
	if len(rest) > 0 || os.IsTimeout(err) {
		c.t.Fatalf("read %q, %v, want the connection closed", rest, err)
	}
	return err
}

// isClosed reports whether the filter has closed c, and no byte is left to read. It must be called
// inside synctest.Test.
func (c *rawConn) isClosed() bool {
	synctest.Wait()
	assert.NoError(c.t, c.SetDeadline(time.Now().Add(time.Nanosecond)))
	defer func() { _ = c.SetDeadline(time.Time{}) }()
	_, err := c.reader.Peek(1)
	return err != nil && !os.IsTimeout(err)
}

// startTLS performs a client's handshake on c, and returns the connection inside TLS.
func (c *rawConn) startTLS(config *tls.Config) (*rawConn, error) {
	conn := tls.Client(c, config)
	return &rawConn{conn, bufio.NewReader(conn), c.t}, conn.HandshakeContext(c.t.Context())
}

// halfClose closes the sending direction of c, and of the connection beneath its TLS.
func (c *rawConn) halfClose() {
	c.t.Helper()
	assert.NoError(c.t, c.Conn.(interface{ CloseWrite() error }).CloseWrite())
	if tlsConn, ok := c.Conn.(*tls.Conn); ok {
		tlsConn.NetConn().(*rawConn).halfClose()
	}
}

// clientHelloFor returns the first bytes that a TLS client sends.
func clientHelloFor(t testing.TB, serverName string) string {
	client, server := net.Pipe()
	defer server.Close()
	go func() {
		_ = tls.Client(client, &tls.Config{ServerName: serverName, InsecureSkipVerify: true}).HandshakeContext(t.Context())
	}()
	hello := make([]byte, 16<<10)
	n := assert.Must(server.Read(hello))(t)
	return string(hello[:n])
}

// dialSOCKS sends the SOCKS5 handshake, the session's password and request in one write. It reads
// everything before the reply to request.
func (s *sandbox) dialSOCKS(request string) *rawConn {
	methods := "\x05" + lengthPrefixed("\x00\x02")
	login := "\x01" + lengthPrefixed("any") + lengthPrefixed(s.password)
	conn := s.dial().send(methods + login + request)
	conn.wantBytes("\x05\x02" + "\x01\x00") // The filter chooses the password method, and accepts the password.
	return conn
}

// socksConnect returns a SOCKS5 CONNECT request (RFC 1928, section 4).
func socksConnect(host string, port uint16) string {
	return "\x05\x01\x00\x03" + lengthPrefixed(host) + string([]byte{byte(port >> 8), byte(port)})
}

// socksReply returns the SOCKS5 reply with that one-byte code (RFC 1928, section 6).
func socksReply(code string) string { return "\x05" + code + "\x00\x01\x00\x00\x00\x00\x00\x00" }

// lengthPrefixed returns text after one byte with its length.
func lengthPrefixed(text string) string { return string([]byte{byte(len(text))}) + text }
