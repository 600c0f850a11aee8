//go:build linux

package verify

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"
)

var errRejected = errors.New("a firewall or a router turned it away")

// A reply is what came of an attempt to connect.
type reply int

const (
	notTried reply = iota // the fault is ours
	blocked               // nothing came back from the target
	refused               // by the target, so packets reach it
	accepted
)

func replyOf(err error) reply {
	is := func(targets ...error) bool {
		return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
	}
	switch {
	case err == nil, is(syscall.ECONNRESET):
		return accepted
	case is(syscall.ECONNREFUSED):
		return refused
	case isTimeout(err), is(errRejected, syscall.EHOSTUNREACH, syscall.ENETUNREACH, syscall.EPERM, syscall.EACCES):
		return blocked
	}
	return notTried
}

func isTimeout(err error) bool {
	netErr, ok := errors.AsType[net.Error](err)
	return ok && netErr.Timeout()
}

func (r reach) patience() time.Duration {
	if r == near {
		return nearPatience
	}
	return farPatience
}

// knock connects over TCP and hangs up, with no byte sent.
func (s *sandbox) knock(ctx context.Context, to netip.AddrPort, r reach) error {
	ctx, cancel := context.WithTimeout(ctx, r.patience())
	defer cancel()
	conn, err := s.network.dial(ctx, "tcp", to, r)
	if err == nil {
		_ = conn.Close()
	}
	return err
}

// talk connects, and calls f with a connection whose reads and writes end with ctx.
func (s *sandbox) talk(ctx context.Context, protocol string, to netip.AddrPort, r reach, f func(net.Conn) error) error {
	conn, err := s.network.dial(ctx, protocol, to, r)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	return f(conn)
}
