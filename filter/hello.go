package filter

import (
	"bytes"
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/hello"
	"github.com/sandstile/sandstile/filter/internal/relay"
)

var (
	errUnused  = errors.New("the client sent nothing")
	errNoHello = errors.New("the client sent something else")
)

// checkHello reads the first bytes of conn, which must be a TLS ClientHello for
// target's name. For an address literal it must name no other host. It returns all
// that it has read.
func checkHello(ctx context.Context, conn net.Conn, target allowlist.Target) ([]byte, error) {
	read, name, err := readHello(ctx, conn)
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
	return read, nil
}

// readHello returns all that it has read, and the name in the hello.
func readHello(ctx context.Context, conn net.Conn) (read []byte, serverName string, err error) {
	_ = conn.SetReadDeadline(time.Now().Add(headTimeout))
	stop := context.AfterFunc(ctx, func() { relay.Abort(conn) })
	read, serverName, err = clientOf(conn).awaitHello(conn)
	if !stop() {
		return nil, "", context.Cause(ctx)
	}
	_ = conn.SetReadDeadline(time.Time{})
	return read, serverName, err
}

func (c *client) awaitHello(conn net.Conn) (read []byte, serverName string, _ error) {
	defer c.headEnded()
	var parser hello.Parser
	for {
		read = slices.Grow(read, usualFirstRead)
		n, readErr := conn.Read(read[len(read):min(cap(read), maxHeadSize)])
		read = read[:len(read)+n]
		c.headGrew(headWeight(len(read), 0))

		switch serverName, err := parser.Parse(read); {
		case err == nil:
			return read, serverName, nil
		case errors.Is(err, hello.ErrInvalid):
			return read, "", errNoHello
		case isTimeout(readErr), len(read) == maxHeadSize, c.crowdedOut.Load():
			return read, "", helloOverLimit()
		case readErr != nil && len(read) == 0:
			return nil, "", errUnused
		case readErr != nil:
			return read, "", errNoHello
		}
	}
}

// awaitFirstBytes returns what the client of an established CONNECT sends first. It gives
// up when the filter stops, as the server does with a connection that has no request.
func (x *exchange) awaitFirstBytes(conn net.Conn) ([]byte, error) {
	_ = conn.SetReadDeadline(time.Now().Add(headTimeout))
	defer func() { _ = conn.SetReadDeadline(time.Time{}) }()
	for _, ctx := range [...]context.Context{x.ctx, x.filter.holding} {
		defer context.AfterFunc(ctx, func() { _ = x.client.Close() })()
	}
	buf := firstBuffers.Get().(*firstBuffer)
	defer firstBuffers.Put(buf)
	n, err := conn.Read(buf[:])
	return bytes.Clone(buf[:n]), err
}
