package filter

import (
	"bytes"
	"context"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/sandstile/sandstile/filter/internal/relay"
	"github.com/sandstile/sandstile/filter/internal/sniff"
)

// This file has an inspecting session's connections to ports other than 80 and 443, where
// only the first bytes tell which protocol is spoken.

// sniff reads from the client until its protocol is known, or the origin speaks first, which
// no server of TLS or HTTP does. It returns all that it has read. Bytes that fit several
// protocols go on to the origin meanwhile, since their client may be waiting for an answer;
// sent says how many did.
func (x *exchange) sniff(conn net.Conn) (protocol sniff.Protocol, read []byte, sent int) {
	defer x.client.headEnded()
	defer x.interruptOnceOriginSpeaks(conn)()
	var sniffer sniff.Sniffer
	for {
		read = slices.Grow(read, usualFirstRead)
		n, err := conn.Read(read[sent:cap(read)])
		read = read[:sent+n]
		x.client.headGrew(headWeight(len(read), 0))
		switch protocol = sniffer.Feed(read[sent:]); {
		case protocol != sniff.Unknown:
			return protocol, read, sent
		case len(read) > maxHeadSize:
			return sniff.HTTP, read, sent // a request line that the server will refuse
		case err != nil:
			return sniff.Other, read, sent // the relay meets an error too, unless it is the interruption
		}
		n, err = x.origin.Write(read[sent:])
		x.meter.Sent(n)
		if sent += n; err != nil {
			return sniff.Other, read, sent
		}
	}
}

// interruptOnceOriginSpeaks ends the reading from conn at the origin's first byte or its end.
// After stop, both connections read as if nothing had been taken from them.
func (x *exchange) interruptOnceOriginSpeaks(conn net.Conn) (stop func()) {
	origin, first := x.origin, make([]byte, 1)
	notCut := context.AfterFunc(x.ctx, func() {
		relay.Abort(conn)
		relay.Abort(origin)
	})
	var reading sync.WaitGroup
	var failure error
	reading.Go(func() {
		var n int
		n, failure = origin.Read(first)
		first = first[:n]
		_ = conn.SetReadDeadline(time.Now())
	})
	return func() {
		notCut()
		_ = origin.SetReadDeadline(time.Now())
		reading.Wait()
		_, _ = origin.SetReadDeadline(time.Time{}), conn.SetReadDeadline(time.Time{})
		if x.origin = relay.Prefixed(origin, first); isBroken(failure) {
			relay.Abort(conn) // a reset is reported only once, and must not look like a clean end
		}
	}
}

// inspectInstead gives up the tunnel that was dialled for x, and has the server read the
// requests that its client sends.
func (x *exchange) inspectInstead(conn net.Conn, read []byte, protocol sniff.Protocol) (fate, error) {
	_ = x.origin.Close()
	if conn = relay.Prefixed(conn, read); protocol == sniff.HTTP {
		if x.record.Kind = KindHTTP; bytes.HasPrefix(read, []byte("PRI * HTTP/2")) {
			return spent, notInspectable(x.target, "it is h2 without TLS", x.offerTunnel())
		}
		return x.handOver(newH1Conn(conn), inside{kind: KindHTTP}), nil
	}
	if x.record.Kind = KindIntercepted; !x.client.reweigh(weightOfIntercepted) {
		return spent, x.session.outOfMemory()
	}
	return x.serveTLS(conn)
}
