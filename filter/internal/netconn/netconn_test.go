package netconn_test

import (
	"io"
	"net"
	"testing"
	"testing/iotest"

	"github.com/sandstile/sandstile/filter/internal/netconn"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// An opaqueConn is a layer that must not be bypassed, like TLS.
type opaqueConn struct{ net.Conn }

func (c opaqueConn) NetConn() net.Conn { return c.Conn }

// newPipe returns the ends of an in-memory connection, which are closed when the test ends.
func newPipe(t *testing.T) (client, server net.Conn) {
	client, server = net.Pipe()
	t.Cleanup(func() {
		_ = client.Close()
		_ = server.Close()
	})
	return client, server
}

// sendAndClose writes text to conn in the background, and then closes it.
func sendAndClose(conn net.Conn, text string) {
	go func() {
		_, _ = io.WriteString(conn, text)
		_ = conn.Close()
	}()
}

func TestPrefixedReadsPrefixFirst(t *testing.T) {
	for _, prefix := range []string{"", "a", "a longer prefix, "} {
		client, server := newPipe(t)
		sendAndClose(client, "the rest")
		assert.NoError(t, iotest.TestReader(netconn.Prefixed(server, []byte(prefix)), []byte(prefix+"the rest")))
	}
}

func TestSocketBypassesOnlyTransparentLayers(t *testing.T) {
	tcp := new(net.TCPConn) // Socket does no I/O, so this need not be connected.
	pipe, _ := newPipe(t)
	prefixed := func(conn net.Conn, prefix string) net.Conn { return netconn.Prefixed(conn, []byte(prefix)) }
	for _, test := range []struct {
		name         string
		conn         net.Conn
		wantSocket   *net.TCPConn
		wantBuffered string
	}{
		{"bare socket", tcp, tcp, ""},
		{"two prefixes", prefixed(prefixed(tcp, "inner"), "outer,"), tcp, "outer,inner"},
		{"opaque layer", opaqueConn{tcp}, nil, ""},
		{"prefixes around an opaque layer", prefixed(opaqueConn{prefixed(tcp, "inner")}, "outer"), nil, "outer"},
		{"no socket", prefixed(pipe, "outer"), nil, "outer"},
	} {
		socket, buffered := netconn.Socket(test.conn)
		if socket != test.wantSocket || string(buffered) != test.wantBuffered {
			t.Errorf("%s: got %p and %q, want %p and %q", test.name, socket, buffered, test.wantSocket, test.wantBuffered)
		}
	}
}

func TestSocketHandsOverEachBufferedByteOnce(t *testing.T) {
	client, server := newPipe(t)
	sendAndClose(client, "rest")
	conn := netconn.Prefixed(server, []byte("prefix"))
	assert.Must(io.ReadFull(conn, make([]byte, len("pre"))))(t)

	_, buffered := netconn.Socket(conn)
	rest := assert.Must(io.ReadAll(conn))(t)
	if string(buffered) != "fix" || string(rest) != "rest" {
		t.Errorf(`got %q and then %q, want "fix" and then "rest"`, buffered, rest)
	}
}

func TestFindLooksThroughOpaqueLayers(t *testing.T) {
	tcp := new(net.TCPConn)
	if got, ok := netconn.Find[*net.TCPConn](netconn.Prefixed(opaqueConn{tcp}, []byte("x"))); got != tcp || !ok {
		t.Errorf("got %p, %t, want %p", got, ok, tcp)
	}
	pipe, _ := newPipe(t)
	if _, ok := netconn.Find[*net.TCPConn](opaqueConn{pipe}); ok {
		t.Error("found a socket beneath a pipe")
	}
}
