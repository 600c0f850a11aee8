package relay

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"

	"github.com/hashicorp/yamux"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/sandbox/loopback"
)

// Forward sends the connections of listeners to serve over stdio, until stdio or ctx ends. It runs
// in the relay's container. It closes stdio and the listeners before it returns.
func Forward(ctx context.Context, stdio io.ReadWriteCloser, listeners map[filter.Protocol]net.Listener) error {
	transport := newTransport(stdio)
	config := yamuxConfig()
	config.AcceptBacklog = maxUnaccepted // yamux also uses this to limit the streams that it opens.
	session, err := yamux.Client(transport, config)
	if err != nil {
		return err
	}
	var acceptLoops sync.WaitGroup
	defer acceptLoops.Wait()
	defer session.Close()
	defer transport.interruptConns()

	openStream := func(firstByte byte) (halfCloser, error) {
		stream, err := session.OpenStream()
		if err != nil {
			return nil, err
		}
		if _, err := stream.Write([]byte{firstByte}); err != nil {
			return nil, err
		}
		return transport.newConn(stream, func() {}, func() {}), nil
	}
	ready, err := openStream(readyMarker)
	if err != nil {
		return err
	}
	_ = ready.Close()
	for protocol, listener := range listeners {
		defer listener.Close()
		acceptLoops.Go(func() {
			proxyConnections(listener, func() (halfCloser, error) { return openStream(byte(protocol)) })
		})
	}
	select {
	case <-session.CloseChan():
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// PublishPort listens on a port of this container's loopback interface, and connects each client to
// what dial returns, for as long as the process lasts. It leaves out IPv6 if there is none.
func PublishPort(ctx context.Context, port uint16, dial func() (*net.TCPConn, error)) error {
	for _, addr := range []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()} {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", netip.AddrPortFrom(addr, port).String())
		if err == nil {
			go proxyConnections(listener, func() (halfCloser, error) { return dial() })
		} else if addr.Is4() {
			return err
		}
	}
	return nil
}

// A halfCloser is a connection that can be half-closed and reset, as a TCP connection can.
type halfCloser interface {
	net.Conn
	CloseWrite() error
	SetLinger(seconds int) error
}

// proxyConnections splices each accepted connection to a dialled one, until listener is closed.
func proxyConnections(listener net.Listener, dial func() (halfCloser, error)) {
	loopback.AcceptEach(listener, func(accepted net.Conn) {
		client := accepted.(halfCloser)
		server, err := dial() // While this waits, the kernel queues further clients.
		if err != nil {
			reset(client)
			return
		}
		go splice(client, server)
	})
}

// splice copies in both directions until both have ended, and then closes the two connections.
func splice(client, server halfCloser) {
	defer client.Close()
	defer server.Close()
	uploaded := make(chan struct{})
	go func() { // This goroutine ends when client is closed, at the latest.
		defer close(uploaded)
		copyAndPropagateEnd(client, server)
	}()
	copyAndPropagateEnd(server, client)

	// A client may keep a dead socket open for long, and that must not hold a slot on the link.
	var serverClosed <-chan struct{}
	if stream, ok := server.(*conn); ok {
		serverClosed = stream.peerClosed
	}
	select {
	case <-uploaded:
	case <-serverClosed:
	}
}

// copyAndPropagateEnd copies one direction. It passes on a clean end as a half-close, and any
// other end as a reset.
func copyAndPropagateEnd(from, to halfCloser) {
	buf := make([]byte, maxChunkSize)
	for {
		n, err := from.Read(buf)
		if n > 0 {
			if _, err := to.Write(buf[:n]); err != nil {
				return // A reset here could discard what that side sent before it closed.
			}
		}
		switch {
		case errors.Is(err, io.EOF):
			_ = to.CloseWrite()
			return
		case err != nil:
			reset(from)
			reset(to)
			return
		}
	}
}

// reset closes a connection so that its peer gets an error instead of EOF.
func reset(c halfCloser) {
	_ = c.SetLinger(0)
	_ = c.Close()
}
