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

// errRejected means that an ICMP error, and not the target, ended a connection attempt.
var errRejected = errors.New("a firewall or a router turned it away")

// A dialOutcome classifies the result of a connection attempt.
type dialOutcome int

const (
	dialNotSent  dialOutcome = iota // a local error, which says nothing about the network
	dialBlocked                     // no answer from the target
	dialRefused                     // a reset from the target, which shows that packets reach it
	dialAccepted                    // an established connection
)

// reachedTarget reports whether the target itself answered.
func (o dialOutcome) reachedTarget() bool { return o == dialRefused || o == dialAccepted }

func classifyDial(err error) dialOutcome {
	is := func(targets ...error) bool {
		return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
	}
	switch {
	case err == nil, is(syscall.ECONNRESET):
		return dialAccepted
	case is(syscall.ECONNREFUSED):
		return dialRefused
	case isTimeout(err), is(errRejected, syscall.EHOSTUNREACH, syscall.ENETUNREACH, syscall.EPERM, syscall.EACCES):
		return dialBlocked
	}
	return dialNotSent
}

func isTimeout(err error) bool {
	netErr, ok := errors.AsType[net.Error](err)
	return ok && netErr.Timeout()
}

// probeTCP connects over TCP and closes the connection without sending any data.
func (v *verifier) probeTCP(ctx context.Context, to netip.AddrPort, sc scope) error {
	ctx, cancel := context.WithTimeout(ctx, sc.timeout())
	defer cancel()
	conn, err := v.network.dial(ctx, "tcp", to, sc)
	if err == nil {
		_ = conn.Close()
	}
	return err
}

// withConn connects and calls f. Reads and writes on the connection fail once ctx ends.
func (v *verifier) withConn(ctx context.Context, protocol string, to netip.AddrPort, sc scope, f func(net.Conn) error) error {
	conn, err := v.network.dial(ctx, protocol, to, sc)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	return f(conn)
}
