package sni

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/sandstile/sandstile/filter/internal/limits"
	"github.com/sandstile/sandstile/filter/internal/netconn"
)

// readSize is enough for most ClientHellos.
const readSize = 2 << 10

// [Read] fails with one of these errors, with [ErrInvalid], or with the cause of its context.
var (
	ErrNothingSent = errors.New("the client sent nothing")
	ErrOverLimit   = errors.New("the TLS hello is too large or too slow")
)

// A ClientHello is a ClientHello that has been read from a connection.
type ClientHello struct {
	ServerName string // empty if it has none
	Raw        []byte // all that was read, which may go beyond the ClientHello
}

// Read reads a ClientHello from conn. While it is incomplete, it counts against the limits of
// client, which is the connection beneath conn. If ctx ends, conn is aborted.
func Read(ctx context.Context, conn net.Conn, client *limits.Conn) (ClientHello, error) {
	_ = conn.SetReadDeadline(time.Now().Add(limits.HeaderTimeout))
	stop := context.AfterFunc(ctx, func() { netconn.Abort(conn) })
	hello, err := read(conn, client)
	if !stop() {
		return ClientHello{}, context.Cause(ctx)
	}
	_ = conn.SetReadDeadline(time.Time{})
	return hello, err
}

func read(conn net.Conn, client *limits.Conn) (ClientHello, error) {
	defer client.HeadersDone()
	var p parser
	var raw []byte
	for {
		raw = slices.Grow(raw, readSize)
		n, readErr := conn.Read(raw[len(raw):min(cap(raw), limits.MaxHeaderSize)])
		raw = raw[:len(raw)+n]
		client.HeadersGrew(limits.HeaderCost(len(raw), 0))

		name, err := p.parse(raw)
		switch {
		case !errors.Is(err, errIncomplete):
			return ClientHello{ServerName: name, Raw: raw}, err
		case netconn.IsTimeout(readErr), len(raw) == limits.MaxHeaderSize, client.WasEvicted():
			return ClientHello{Raw: raw}, ErrOverLimit
		case readErr != nil && len(raw) == 0:
			return ClientHello{}, ErrNothingSent
		case readErr != nil:
			return ClientHello{Raw: raw}, ErrInvalid
		}
	}
}

// An Alert is the only answer that a client understands before its handshake (RFC 8446, section 6).
type Alert byte

// These are the alerts that the proxy uses.
const (
	AccessDenied     Alert = 49
	InternalError    Alert = 80
	UnrecognizedName Alert = 112
)

// Bytes returns the alert as a fatal TLS record.
func (a Alert) Bytes() []byte {
	const alertRecord, fatal = 21, 2
	return []byte{alertRecord, 3, 3, 0, 2, fatal, byte(a)}
}
