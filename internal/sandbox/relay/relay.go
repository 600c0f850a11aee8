package relay

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/sandstile/sandstile/filter"
)

// Carry passes on the connections of listeners until pipes or ctx end. It closes them all.
func Carry(ctx context.Context, pipes io.ReadWriteCloser, listeners map[filter.Protocol]net.Listener) error {
	trunk := newTrunk(pipes)
	settings := config()
	settings.AcceptBacklog = maxWaiting
	session, err := yamux.Client(trunk, settings)
	if err != nil {
		return err
	}
	var carrying sync.WaitGroup
	defer carrying.Wait()
	defer session.Close()
	defer trunk.end()
	hello, err := trunk.open(session, ready)
	if err != nil {
		return err
	}
	_ = hello.Close()
	for protocol, listener := range listeners {
		defer listener.Close()
		carrying.Go(func() {
			forward(listener, func() (halfCloser, error) { return trunk.open(session, byte(protocol)) })
		})
	}
	select {
	case <-session.CloseChan():
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (t *trunk) open(session *yamux.Session, kind byte) (*conn, error) {
	stream, err := session.OpenStream()
	if err == nil {
		_, err = stream.Write([]byte{kind})
	}
	if err != nil {
		return nil, err
	}
	return t.newConn(stream, func() {}, func() {}), nil
}

// Publish makes a service's port appear on this container's loopback, for as long as the
// process lasts. IPv6 is left out where there is none.
func Publish(ctx context.Context, port uint16, dial func() (*net.TCPConn, error)) error {
	for _, addr := range []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()} {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", netip.AddrPortFrom(addr, port).String())
		if err == nil {
			go forward(listener, func() (halfCloser, error) { return dial() })
		} else if addr.Is4() {
			return err
		}
	}
	return nil
}

// A halfCloser is a connection that ends as TCP does.
type halfCloser interface {
	net.Conn
	CloseWrite() error
	SetLinger(seconds int) error
}

// forward joins each connection to a new one, until listener is closed.
func forward(listener net.Listener, connect func() (halfCloser, error)) {
	for {
		accepted, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // such as a lack of descriptors
			time.Sleep(50 * time.Millisecond)
			continue
		}
		near := accepted.(halfCloser)
		if far, err := connect(); err == nil { // while this waits, the system queues the rest
			go join(near, far)
		} else {
			abort(near)
		}
	}
}

func join(near, far halfCloser) {
	defer near.Close()
	defer far.Close()
	sent := make(chan struct{})
	go func() { // which ends with near at the latest
		defer close(sent)
		pass(near, far)
	}()
	pass(far, near)
	// A client may keep a dead socket for long, and that must not keep its place on the link.
	var gone <-chan struct{}
	if stream, ok := far.(*conn); ok {
		gone = stream.gone
	}
	select {
	case <-sent:
	case <-gone:
	}
}

// pass copies one direction, and passes on how it ended.
func pass(from, to halfCloser) {
	for buf := make([]byte, maxPiece); ; {
		n, err := from.Read(buf)
		if n > 0 {
			if _, err := to.Write(buf[:n]); err != nil {
				return // what that side said before it left may still be unread
			}
		}
		switch {
		case errors.Is(err, io.EOF):
			_ = to.CloseWrite()
			return
		case err != nil:
			abort(from)
			abort(to)
			return
		}
	}
}

func abort(c halfCloser) {
	_ = c.SetLinger(0)
	_ = c.Close()
}
