package filter

import (
	"bytes"
	"context"
	"errors"
	"net"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/filter/internal/relay"
)

// The pause after accepting has failed for a passing reason doubles up to the second.
const (
	firstAcceptPause   = 5 * time.Millisecond
	longestAcceptPause = time.Second
)

func (f *Filter) serve(listener net.Listener, e entrance) error {
	listening, stop := context.WithCancel(f.holding)
	var closing sync.WaitGroup
	closing.Go(func() {
		<-listening.Done()
		_ = listener.Close()
	})
	defer closing.Wait()
	defer stop()
	if !f.enter() {
		return nil
	}
	defer f.tasks.done()

	for pause := firstAcceptPause; f.holding.Err() == nil; {
		f.capacity.awaitRoom()
		conn, err := listener.Accept()
		switch errno, _ := errors.AsType[syscall.Errno](err); {
		case err == nil:
			pause = firstAcceptPause
			f.spawn(f.newClient(conn, e).greet)
		case f.holding.Err() != nil:
		case errno.Temporary():
			f.log.Warn("cannot accept a connection for now", zap.Error(err))
			sleep(f.holding, pause)
			pause = min(2*pause, longestAcceptPause)
		default:
			return err
		}
	}
	return nil
}

// usualFirstRead is room for all of most greetings and hellos.
const usualFirstRead = 2 << 10

type firstBuffer [usualFirstRead]byte

var firstBuffers = sync.Pool{New: func() any { return new(firstBuffer) }}

// A greeter reads a greeting that is not HTTP. It also returns what of that is for the
// origin. With no exchange, it has said all there is to say.
type greeter func(*client, net.Conn) (x *exchange, forOrigin []byte)

// greet tells by the first bytes of c who is to read it.
func (c *client) greet() {
	taken := false
	defer func() {
		if !taken {
			_ = c.Close()
		}
	}()
	c.watchBuffer()
	buf := firstBuffers.Get().(*firstBuffer)
	defer firstBuffers.Put(buf)
	first := c.readFirst(buf[:])
	all := func() net.Conn { return relay.Prefixed(c, bytes.Clone(first)) }

	switch {
	case len(first) == 0:
	case c.protocol == DirectHTTPS:
		taken = c.serveGreeted(all(), (*client).greetByHello)
	case c.protocol == Proxy && (first[0] == socksVersion || first[0] == socks4Version):
		taken = c.serveGreeted(all(), (*client).greetBySOCKS)
	default:
		taken = c.serveWholeConnect(first) || c.filter.servers.deliver(newH1Conn(all()))
	}
}

// readFirst returns nothing if c stays silent for too long, or until the filter stops.
func (c *client) readFirst(buf []byte) []byte {
	_ = c.SetReadDeadline(time.Now().Add(headTimeout))
	stop := context.AfterFunc(c.filter.holding, func() { _ = c.Close() })
	n, _ := c.Read(buf) // whoever reads next meets an error too
	if !stop() {
		return nil
	}
	_ = c.SetReadDeadline(time.Time{})
	return buf[:n]
}

// serveGreeted reads the greeting, and from there goes the way of any CONNECT. It
// reports whether it got that far.
func (c *client) serveGreeted(conn net.Conn, greet greeter) bool {
	x, forOrigin := greet(c, conn)
	if x == nil {
		return false
	}
	defer x.finishUnlessCarried()
	x.setTab(x.session.openTab(weightOfRequest + headWeight(len(forOrigin), 0)))
	defer x.tab.settle()
	x.unserved = &unserved{conn: conn, early: forOrigin}
	carrier := x.serveConnect(c.filter.running)
	x.carry(x.unserved.whole(), carrier)
	return true
}
