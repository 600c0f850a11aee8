package sniff

import (
	"context"
	"net"
	"slices"
	"time"

	"github.com/sandstile/sandstile/filter/internal/limits"
	"github.com/sandstile/sandstile/filter/internal/netconn"
	"github.com/sandstile/sandstile/filter/internal/relay"
)

const readSize = 2 << 10

// A Tunnel is a sandbox's connection and the connection to its origin, before any byte is relayed.
type Tunnel struct {
	Sandbox, Origin net.Conn
	Client          *limits.Conn // the connection beneath Sandbox
	Meter           *relay.Meter
}

// Sniff reads from the sandbox until its protocol is known, or until the origin speaks first,
// which no TLS or HTTP server does. If ctx ends, it aborts both connections.
//
// Bytes that fit several protocols are passed on to the origin meanwhile, because the sandbox may
// be waiting for an answer. Sniff returns all that it has read from the sandbox, and how much of
// that it has passed on. It replaces t.Origin with a connection that has lost no byte.
func (t *Tunnel) Sniff(ctx context.Context) (protocol Protocol, read []byte, sent int) {
	defer t.Client.HeadersDone()
	defer t.interruptWhenOriginSpeaks(ctx)()
	var d detector
	for {
		read = slices.Grow(read, readSize)
		n, err := t.Sandbox.Read(read[sent:cap(read)])
		read = read[:sent+n]
		t.Client.HeadersGrew(limits.HeaderCost(len(read), 0))

		protocol = d.feed(read[sent:])
		switch {
		case protocol != Unknown:
			return protocol, read, sent
		case len(read) > limits.MaxHeaderSize:
			return HTTP, read, sent // The HTTP server will refuse such a request line.
		case err != nil:
			return Other, read, sent // Unless this is the interruption, the relay meets the error too.
		}

		n, err = t.Origin.Write(read[sent:])
		t.Meter.AddSent(n)
		sent += n
		if err != nil {
			return Other, read, sent
		}
	}
}

// interruptWhenOriginSpeaks ends the read from the sandbox at the origin's first byte or at its end.
func (t *Tunnel) interruptWhenOriginSpeaks(ctx context.Context) (stop func()) {
	sandbox, origin := t.Sandbox, t.Origin
	stopAborting := context.AfterFunc(ctx, func() {
		netconn.Abort(sandbox)
		netconn.Abort(origin)
	})
	first := make([]byte, 1)
	var readErr error
	stopReading := netconn.ReadInBackground(origin, func() {
		var n int
		n, readErr = origin.Read(first)
		first = first[:n]
		_ = sandbox.SetReadDeadline(time.Now())
	})
	return func() {
		stopAborting()
		stopReading()
		_ = sandbox.SetReadDeadline(time.Time{})
		t.Origin = netconn.Prefixed(origin, first)
		if netconn.IsBroken(readErr) {
			netconn.Abort(sandbox) // The kernel reports a reset only once, and it must not pass for a clean end.
		}
	}
}
