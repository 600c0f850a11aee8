package filter

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/relay"
)

var (
	errUnused       = errors.New("the client sent nothing")
	errNoHello      = errors.New("the client sent something else")
	errHelloRead    = errors.New("the hello has been read")
	errHelloTooLong = errors.New("the hello is too long")
)

// checkHello reads the first bytes of conn, which must be a TLS ClientHello for
// target's name. For an address literal it must name no other host. The result
// reads as if nothing had been taken from it.
func checkHello(ctx context.Context, conn net.Conn, target allowlist.Target) (net.Conn, error) {
	hello, name, err := readHello(ctx, conn)
	if errors.Is(err, errNoHello) {
		return nil, nameMismatch(target, "it does not start with a TLS hello")
	} else if err != nil {
		return nil, err
	}

	if _, literal := target.Host.Addr(); name == "" {
		if !literal {
			return nil, nameMismatch(target, "its TLS hello names no host")
		}
	} else if named, err := allowlist.ParseHost(name); err != nil || named != target.Host {
		return nil, nameMismatch(target, "its TLS hello names "+recordWord(name))
	}
	return relay.Prefixed(conn, hello), nil
}

// readHello returns all that it has read, and the name in the hello.
func readHello(ctx context.Context, conn net.Conn) (read []byte, serverName string, err error) {
	_ = conn.SetReadDeadline(time.Now().Add(headTimeout))
	stop := context.AfterFunc(ctx, func() { relay.Abort(conn) })
	spy := &helloSpy{Conn: conn, client: clientOf(conn)}
	err = tls.Server(spy, helloReader).HandshakeContext(context.WithoutCancel(ctx)) // which would only close it
	spy.client.headEnded(headWeight(len(spy.read), 0))
	if !stop() {
		return nil, "", context.Cause(ctx)
	}
	_ = conn.SetReadDeadline(time.Time{})

	switch {
	case isTimeout(err), errors.Is(err, errHelloTooLong), spy.client.crowdedOut.Load():
		return nil, "", helloOverLimit()
	case len(spy.read) == 0:
		return nil, "", errUnused
	case !errors.Is(err, errHelloRead):
		return nil, "", errNoHello
	}
	return spy.read, spy.serverName, nil
}

// startsTLS looks at the first byte of conn. The result reads as if it had not.
func startsTLS(ctx context.Context, conn net.Conn) (net.Conn, bool) {
	const handshakeRecord = 22 // RFC 8446, section 5.1
	_ = conn.SetReadDeadline(time.Now().Add(headTimeout))
	defer func() { _ = conn.SetReadDeadline(time.Time{}) }()
	defer context.AfterFunc(ctx, func() { relay.Abort(conn) })()
	first := make([]byte, 1)
	n, _ := conn.Read(first) // whoever reads next meets the error too
	return relay.Prefixed(conn, first[:n]), first[0] == handshakeRecord
}

// helloReader makes crypto/tls parse a hello and go no further.
var helloReader = &tls.Config{
	GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		hello.Conn.(*helloSpy).serverName = hello.ServerName
		return nil, errHelloRead
	},
}

// A helloSpy keeps what is read through it, and lets nothing be written.
type helloSpy struct {
	net.Conn
	client     *client
	read       []byte
	serverName string
}

func (s *helloSpy) Read(p []byte) (int, error) {
	room := maxHeadSize - len(s.read)
	if room == 0 {
		return 0, errHelloTooLong
	}
	n, err := s.Conn.Read(p[:min(len(p), room)])
	s.read = append(s.read, p[:n]...)
	s.client.headGrew(headWeight(len(s.read), 0))
	return n, err
}

func (s *helloSpy) Write(p []byte) (int, error) { return len(p), nil }
