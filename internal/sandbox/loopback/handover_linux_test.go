package loopback_test

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/sandbox/loopback"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// startRelay starts a relay. It returns the shared folder, and a function that connects as a sandbox would.
func startRelay(t *testing.T) (loopback.HandoverFolder, func() (net.Conn, error)) {
	handover := loopback.HandoverFolder(t.TempDir())
	port := assert.Must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))(t)
	forwarded := make(chan error)
	go func() {
		forwarded <- handover.Forward(t.Context(), map[filter.Protocol]net.Listener{filter.Proxy: port})
	}()
	t.Cleanup(func() {
		if err := <-forwarded; !errors.Is(err, context.Canceled) {
			t.Errorf("the relay ended with %v", err)
		}
	})
	return handover, func() (net.Conn, error) { return new(net.Dialer).DialContext(t.Context(), "tcp", port.Addr().String()) }
}

// wantHandedOver checks that the sidecar gets the very connection that a client has made.
func wantHandedOver(t *testing.T, dial func() (net.Conn, error), sidecar net.Listener) {
	t.Helper()
	client := assert.Must(dial())(t)
	defer client.Close()
	assert.Must(io.WriteString(client, "asked"))(t)
	assert.NoError(t, client.(*net.TCPConn).CloseWrite())

	server := assert.Must(sidecar.Accept())(t)
	if server.RemoteAddr().String() != client.LocalAddr().String() {
		t.Errorf("the sidecar's peer is %s, want the client itself at %s", server.RemoteAddr(), client.LocalAddr())
	}
	assert.Must(server.Write(append(assert.Must(io.ReadAll(server))(t), " and answered"...)))(t)
	assert.NoError(t, server.Close())
	if got := assert.Must(io.ReadAll(client))(t); string(got) != "asked and answered" {
		t.Errorf("the client got %q", got)
	}
}

func TestHandoverGivesSidecarTheOriginalConnection(t *testing.T) {
	handover, dial := startRelay(t)
	sidecar := assert.Must(handover.Listen(filter.Proxy))(t)
	defer sidecar.Close()
	if got := sidecar.Addr().String(); got != "10.213.0.2:3128" {
		t.Errorf("the sidecar says that it listens on %s", got)
	}
	socket := filepath.Join(string(handover), "3128.sock")
	if mode := assert.Must(os.Stat(socket))(t).Mode().Perm(); mode != 0o600 {
		t.Errorf("the socket has the mode %o", mode)
	}

	// A client of the socket that sends no descriptor is ignored.
	nonRelay := assert.Must(new(net.Dialer).DialContext(t.Context(), "unix", socket))(t)
	defer nonRelay.Close()
	assert.Must(io.WriteString(nonRelay, "GET / HTTP/1.0\r\n\r\n"))(t)
	wantHandedOver(t, dial, sidecar)
}

func TestHandoverResetsConnectionsUntilSidecarListens(t *testing.T) {
	handover, dial := startRelay(t)
	crashed := assert.Must(net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(string(handover), "3128.sock")}))(t)
	crashed.SetUnlinkOnClose(false)
	assert.NoError(t, crashed.Close())

	client, err := dial()
	if err == nil {
		defer client.Close()
		_, err = io.ReadAll(client)
	}
	if !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("with no sidecar, the client got %v", err)
	}
	sidecar := assert.Must(handover.Listen(filter.Proxy))(t)
	defer sidecar.Close()
	wantHandedOver(t, dial, sidecar)
}
