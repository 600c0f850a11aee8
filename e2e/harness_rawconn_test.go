//go:build e2e

package e2e

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// A rawConn is a connection to serve on which a test writes HTTP by hand. Its methods can be
// chained: after the first error they do nothing, and the caller checks err at the end.
type rawConn struct {
	net.Conn
	err error
}

// dial connects to a port of serve. It uses another source address than the calm session and the
// admin client do, as a separate sandbox would.
func (f *floodFixture) dial(port string) *rawConn {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}}
	conn, err := dialer.DialContext(f.t.Context(), "tcp", "127.0.0.1:"+port)
	if err != nil {
		return &rawConn{err: err}
	}
	_ = conn.(*net.TCPConn).SetLinger(0)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.conns = append(f.conns, conn)
	return &rawConn{conn, conn.SetDeadline(time.Now().Add(6 * assert.Timeout))}
}

// closeConns resets all connections that dial has opened.
func (f *floodFixture) closeConns() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, conn := range f.conns {
		_ = conn.Close()
	}
	f.conns = nil
}

// sendRequest opens a connection to the proxy, and sends a request with the session's password.
func (f *floodFixture) sendRequest(requestLine string) *rawConn {
	return f.dial("3128").send(requestLine + " HTTP/1.1\r\nHost: ignored.test\r\n" + f.authorization + "\r\n")
}

// connect opens a tunnel to a host and port.
func (f *floodFixture) connect(authority string) *rawConn {
	const established = "HTTP/1.1 200 Connection established\r\n\r\n"
	return f.sendRequest("CONNECT " + authority).expect(established)
}

// connectTLS opens an intercepted TLS connection, and offers only the given ALPN protocol.
func (f *floodFixture) connectTLS(host, protocol string) *rawConn {
	c := f.connect(host + ":443")
	if c.err == nil {
		tlsConn := tls.Client(c.Conn, &tls.Config{ServerName: host, RootCAs: f.flooding.TLSClientConfig.RootCAs, NextProtos: []string{protocol}})
		c.Conn, c.err = tlsConn, tlsConn.HandshakeContext(f.t.Context())
	}
	return c
}

func (c *rawConn) send(text string) *rawConn {
	if c.err == nil {
		_, c.err = io.WriteString(c.Conn, text)
	}
	return c
}

// sendForever sends text again and again in the background, until a write fails.
func (c *rawConn) sendForever(text string) *rawConn {
	if c.err == nil {
		go func(writer rawConn) {
			for writer.err == nil {
				writer.send(text)
			}
		}(*c)
	}
	return c
}

// expect reads as many bytes as want has, which must be the same.
func (c *rawConn) expect(want string) *rawConn {
	if c.err != nil {
		return c
	}
	got := make([]byte, len(want))
	_, c.err = io.ReadFull(c.Conn, got)
	if c.err == nil && string(got) != want {
		c.err = fmt.Errorf("read %.200q, want %.200q", got, want)
	}
	return c
}

// expectResponse reads a response, which must have the status, and the phrase in its body.
func (c *rawConn) expectResponse(status int, phrase string) *rawConn {
	if c.err == nil {
		c.err = checkResponse(http.ReadResponse(bufio.NewReader(c.Conn), nil))(status, phrase)
	}
	return c
}

// waitForClose reads until serve closes the connection, and returns an error after a timeout.
func (c *rawConn) waitForClose() error {
	if c.err != nil {
		return c.err
	}
	if _, err := io.Copy(io.Discard, c.Conn); os.IsTimeout(err) {
		return err
	}
	return nil
}

// An h2Conn is an HTTP/2 connection on which a test writes frames by hand. It discards the frames
// that it receives.
type h2Conn struct {
	*http2.Framer
	nextStream   uint32
	pingAnswered chan struct{} // closed when a ping is answered or the connection ends
}

// connectH2 opens an intercepted HTTP/2 connection, and sends the given settings.
func (f *floodFixture) connectH2(host string, settings ...http2.Setting) (*h2Conn, error) {
	c := f.connectTLS(host, "h2").send(http2.ClientPreface)
	if c.err != nil {
		return nil, c.err
	}
	h := &h2Conn{http2.NewFramer(c.Conn, nil), 1, make(chan struct{})}
	go func() {
		defer close(h.pingAnswered)
		frames := http2.NewFramer(nil, c.Conn)
		for {
			if frame, err := frames.ReadFrame(); err != nil || frame.Header().Type == http2.FramePing {
				return
			}
		}
	}()
	return h, h.WriteSettings(settings...)
}

// get starts a stream with a GET request.
func (h *h2Conn) get(host string) (stream uint32, _ error) { return h.sendHeaders(host, 0, true) }

// sendHeaders starts a stream with a GET request that has extra header fields. HPACK compresses
// each of those to one byte. Unless endHeaders is set, the header block stays unfinished.
func (h *h2Conn) sendHeaders(host string, extraFields int, endHeaders bool) (stream uint32, _ error) {
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for name, value := range map[string]string{":method": "GET", ":scheme": "https", ":authority": host, ":path": "/"} {
		_ = encoder.WriteField(hpack.HeaderField{Name: name, Value: value, Sensitive: true})
	}
	for range extraFields {
		_ = encoder.WriteField(hpack.HeaderField{Name: "a", Value: "b"})
	}
	stream, h.nextStream = h.nextStream, h.nextStream+2
	return stream, h.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: block.Bytes(), EndHeaders: endHeaders, EndStream: true})
}
