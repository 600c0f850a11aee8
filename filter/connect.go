package filter

import (
	"bytes"
	"cmp"
	"net"
	"net/http"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/limits"
	"github.com/sandstile/sandstile/filter/internal/netconn"
	"github.com/sandstile/sandstile/filter/internal/relay"
	"github.com/sandstile/sandstile/filter/internal/sni"
	"github.com/sandstile/sandstile/filter/internal/sniff"
	"github.com/sandstile/sandstile/filter/internal/socks5"
)

// serveConnect takes over the connection of a request for a tunnel, answers the request, and
// serves what follows. refused is the pipeline's error, or nil.
func serveConnect(t *transaction, conn net.Conn, refused error) {
	t.detached = true
	owner, err := ownerNobody, errPanicked
	defer func() {
		if owner != ownerRelay {
			t.finish(err)
		}
		if owner == ownerNobody {
			_ = conn.Close()
		}
	}()

	if refused == nil {
		refused = prepareConnect(t)
	}
	if refused != nil {
		owner, err = refuseConnect(t, conn, t.refuse(refused))
		return
	}
	owner, err = acceptConnect(t, conn)
}

// prepareConnect does what can still fail before the client is told that its tunnel is open.
func prepareConnect(t *transaction) error {
	switch {
	case t.intercepts():
		return t.client.conn.SetCost(limits.CostIntercepted)
	case t.request.target.Port == httpPort:
		return nil // Each request inside is dialled by itself.
	case listensBeforeDialling(t):
		return nil
	}
	return dialTunnel(t)
}

func dialTunnel(t *transaction) error {
	origin, err := t.session.shared.network.Dial(t.ctx, t.request.target)
	if err != nil {
		return err
	}
	t.origin = origin
	t.connectedTo(origin)
	return nil
}

func acceptConnect(t *transaction, conn net.Conn) (connOwner, error) {
	t.request = t.request.withoutHeader()
	if t.intercepts() {
		t.entry.Kind = KindIntercepted
	}
	if err := confirmConnect(t, conn); err != nil {
		return ownerNobody, endedWithoutRequest(t, err)
	}
	switch {
	case t.intercepts():
		return interceptConnect(t, conn)
	case t.request.target.Port == httpPort:
		return servePort80(t, conn)
	case t.origin == nil:
		return listenThenDial(t, conn)
	}
	return relayTunnel(t, conn)
}

// confirmConnect tells the client that its tunnel is open.
func confirmConnect(t *transaction, conn net.Conn) error {
	t.entry.Status = cmp.Or(t.entry.Status, http.StatusOK) // A refusal inside TLS keeps its own status.
	var answer []byte
	switch t.request.wire {
	case wireHTTP:
		answer = []byte("HTTP/1.1 200 Connection established\r\n\r\n")
	case wireSOCKS:
		answer = socks5.Succeeded.Bytes()
	case wireTLS:
		return nil // The ServerHello will say so.
	}
	if _, err := conn.Write(answer); err != nil {
		return netconn.ErrClientLeft
	}
	return nil
}

func refuseConnect(t *transaction, conn net.Conn, r *refusal) (connOwner, error) {
	if canRefuseInsideTLS(t, r) {
		if err := confirmConnect(t, conn); err != nil {
			return ownerNobody, err
		}
		return refuseInsideTLS(t, conn, r)
	}
	switch t.request.wire {
	case wireHTTP:
		netconn.WriteFinal(conn, renderLastHTTP(r, t.request.target.Host))
	case wireSOCKS:
		netconn.WriteFinal(conn, renderSOCKS(r).Bytes())
	case wireTLS:
		netconn.WriteFinal(conn, renderTLSAlert(r).Bytes())
	}
	return ownerNobody, nil
}

// canRefuseInsideTLS reports whether the filter should accept a refused CONNECT, only to refuse the
// request inside. Agents hide why a CONNECT was refused, and retry for minutes. They do show a
// response that comes inside TLS, and so do most other tools.
func canRefuseInsideTLS(t *transaction, r *refusal) bool {
	if t.session == nil || t.request.target.Port != httpsPort {
		return false
	}
	toAPIHost := t.decision.byKeyring() || t.decision.query.Need == allowlist.ExactRule
	inspected := t.session.Inspect && (r.reason == NotAllowed || r.reason == ReadOnlySession)
	return (toAPIHost || inspected) && t.client.conn.SetCost(limits.CostIntercepted) == nil
}

// servePort80 has the HTTP server read each request inside a CONNECT to port 80.
func servePort80(t *transaction, conn net.Conn) (connOwner, error) {
	if t.decision.deferred {
		first, _ := readFirstBytes(t, conn, limits.HeaderTimeout)
		if len(first) == 0 {
			return ownerNobody, endedWithoutRequest(t, sni.ErrNothingSent)
		}
		conn = netconn.Prefixed(conn, first)
	}
	t.finish(nil) // Each request inside has its own record.
	return serveCleartextInside(t, conn), nil
}

// relayTunnel relays bytes unread. On port 443 they must start with a ClientHello for the target.
// On other ports, an inspecting session relays only what is neither TLS nor HTTP.
func relayTunnel(t *transaction, conn net.Conn) (connOwner, error) {
	t.entry.update() // The Network list shows the address while the tunnel is open.
	switch {
	case t.request.target.Port == httpsPort:
		hello, err := readMatchingHello(t.ctx, t, conn)
		if err != nil {
			return ownerNobody, endedWithoutRequest(t, err)
		}
		conn = netconn.Prefixed(conn, hello.Raw)
	case t.inspects():
		tunnel := sniff.Tunnel{Sandbox: conn, Origin: t.origin, Client: t.client.conn, Meter: t.meter}
		protocol, read, sent := tunnel.Sniff(t.ctx)
		t.origin = tunnel.Origin
		if protocol != sniff.Other {
			return inspectInstead(t, conn, read, protocol)
		}
		conn = netconn.Prefixed(conn, read[sent:])
	}

	_ = t.client.conn.SetCost(limits.CostTunnel) // Lowering the cost fails only for a closed connection.
	var cut error
	finish := t.session.shared.tasks.Task(func() { t.finish(cut) })
	relay.Start(t.ctx, conn, t.origin, t.meter, t.session.limits.Memory(), func(err error) {
		cut = err
		finish()
	})
	return ownerRelay, nil
}

// inspectInstead gives up a tunnel, because its client speaks TLS or HTTP.
// read is what has been read from conn.
func inspectInstead(t *transaction, conn net.Conn, read []byte, protocol sniff.Protocol) (connOwner, error) {
	if t.origin != nil {
		_ = t.origin.Close()
	}
	conn = netconn.Prefixed(conn, read)
	if protocol == sniff.TLS {
		t.entry.Kind = KindIntercepted
		if err := t.client.conn.SetCost(limits.CostIntercepted); err != nil {
			return ownerNobody, err
		}
		return interceptTLS(t, conn)
	}
	t.entry.Kind = KindHTTP
	if bytes.HasPrefix(read, []byte("PRI * HTTP/2")) {
		return ownerNobody, notInspectable(t.request.target, "it is h2 without TLS", t.offerTunnel())
	}
	return serveCleartextInside(t, conn), nil
}
