package filter

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/lifecycle"
	"github.com/sandstile/sandstile/filter/internal/limits"
	"github.com/sandstile/sandstile/filter/internal/netconn"
	"github.com/sandstile/sandstile/filter/internal/sni"
	"github.com/sandstile/sandstile/filter/internal/sniff"
)

// This file looks inside an accepted CONNECT. It ends the client's TLS, and gives the connection
// back to the HTTP server, so that each request inside goes through the pipeline.

const (
	// firstReadSize is enough for the start of most protocols.
	firstReadSize = 2 << 10
	// rejectionTime is how soon after the handshake a client hangs up if it has rejected the
	// certificate without an alert. Node, and most clients that pin a key, do that.
	rejectionTime = 2 * time.Second
	// siblingTime is how long a client's other connections get to show that it trusts the CA.
	siblingTime = 250 * time.Millisecond
)

// A connOwner says who has a CONNECT's connection after a step.
type connOwner int

const (
	ownerNobody connOwner = iota // it must be closed
	ownerServer                  // the HTTP server has it, and the CONNECT's transaction is over
	ownerRelay                   // a relay has it, and will finish the transaction
)

// A clientHandshakeError is a client's failure in its TLS handshake with the filter.
type clientHandshakeError struct{ error }

// interceptConnect serves an accepted CONNECT whose requests must be read.
func interceptConnect(t *transaction, conn net.Conn) (connOwner, error) {
	d := t.decision
	if t.request.target.Port == httpsPort || !d.verdict.ByPath && !d.deferred && !d.toBackend() {
		return interceptTLS(t, conn)
	}

	// On another port, the client may speak TLS or cleartext.
	first, err := readFirstBytes(t, conn, limits.HeaderTimeout)
	switch {
	case d.deferred && (netconn.IsTimeout(err) || sniff.Detect(first) == sniff.Other):
		return ownerNobody, askForWholePort(t)
	case d.deferred && len(first) == 0:
		return ownerNobody, endedWithoutRequest(t, sni.ErrNothingSent)
	case len(first) > 0 && first[0] == sni.FirstByte:
		return interceptTLS(t, netconn.Prefixed(conn, first))
	}
	return serveCleartextInside(t, netconn.Prefixed(conn, first)), nil
}

// askForWholePort is for a deferred CONNECT that has carried neither TLS nor HTTP. There is no
// request to hold, so the client must connect again after the decision.
func askForWholePort(t *transaction) error {
	rule, offered := t.session.Rules.Ask(t.decision.query)
	if !offered {
		return endedWithoutRequest(t, sni.ErrNothingSent)
	}
	t.entry.NeededRule = rule.String()
	return undecided(t.session.Name, t.decision.query, rule, nil)
}

// interceptTLS ends the client's TLS, and has the HTTP server read the requests inside.
func interceptTLS(t *transaction, conn net.Conn) (connOwner, error) {
	secure, err := terminateTLS(t.ctx, t, conn)
	if failure, ok := errors.AsType[clientHandshakeError](err); ok {
		err = explainHandshakeFailure(t, failure.error)
	}
	if err != nil {
		return ownerNobody, endedWithoutRequest(t, err)
	}
	first, err := awaitRequest(t, secure)
	if err != nil {
		return ownerNobody, endedWithoutRequest(t, err)
	}
	t.client.conn.OnClose(t.session.trust.Add(t.request.target))
	return serveTLSInside(t, secure, first, nil), nil
}

// refuseInsideTLS answers the first request inside a refused CONNECT with r. The CONNECT's record
// is already complete, and stands for both.
func refuseInsideTLS(t *transaction, conn net.Conn, r *refusal) (connOwner, error) {
	secure, err := terminateTLS(t.session.ctx, t, conn)
	if err != nil {
		return ownerNobody, err
	}
	return serveTLSInside(t, secure, nil, r), nil
}

// readMatchingHello reads a TLS ClientHello that must name the CONNECT's host. For an address
// literal it may also name none.
func readMatchingHello(ctx context.Context, t *transaction, conn net.Conn) (sni.ClientHello, error) {
	target := t.request.target
	hello, err := sni.Read(ctx, conn, t.client.conn)
	switch {
	case errors.Is(err, sni.ErrInvalid):
		return hello, nameMismatch(target, "it does not start with a TLS hello")
	case err != nil:
		return hello, err
	case hello.ServerName == "":
		if _, literal := target.Host.Addr(); !literal {
			return hello, nameMismatch(target, "its TLS hello names no host")
		}
	default:
		if named, err := allowlist.ParseHost(hello.ServerName); err != nil || named != target.Host {
			return hello, nameMismatch(target, "its TLS hello names "+sanitizeWord(hello.ServerName))
		}
	}
	return hello, nil
}

func terminateTLS(ctx context.Context, t *transaction, conn net.Conn) (*tls.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*limits.HeaderTimeout)
	defer cancel()
	hello, err := readMatchingHello(ctx, t, conn)
	if err != nil {
		return nil, err
	}
	secure, err := t.session.shared.issuer.Handshake(ctx, conn, hello, t.request.target.Host)
	switch {
	case errors.Is(ctx.Err(), context.Canceled):
		return nil, context.Cause(ctx)
	case errors.Is(err, sni.ErrFinalDot):
		return nil, err
	case err != nil:
		return nil, clientHandshakeError{err}
	}
	return secure, nil
}

func explainHandshakeFailure(t *transaction, err error) error {
	switch {
	case rejectedCertificate(t, err):
		return clientDistrustsCA(t.request.target, t.offerTunnel(), err)
	case netconn.IsHangUp(err): // The client had opened a connection to spare.
		return sni.ErrNothingSent
	}
	return clientDistrustsCA(t.request.target, "", err)
}

// rejectedCertificate reports whether a failure during or just after the handshake means that the
// client does not accept the certificate. A client that only hangs up may have opened more
// connections than it needs, and then it uses another one at about the same time.
func rejectedCertificate(t *transaction, err error) bool {
	switch {
	case netconn.IsTimeout(err), errors.Is(err, net.ErrClosed):
		return false
	case netconn.IsHangUp(err):
		return lifecycle.Sleep(t.ctx, siblingTime) && !t.session.trust.TrustedSince(t.request.target, t.entry.Time)
	}
	return true // The client has sent an alert, or has asked for something that the filter does not speak.
}

// awaitRequest returns the first bytes inside TLS. It fails if there are none, or if they belong to
// a protocol that needs a tunnel.
func awaitRequest(t *transaction, secure *tls.Conn) ([]byte, error) {
	target, start := t.request.target, time.Now()
	agreedOnHTTP := secure.ConnectionState().NegotiatedProtocol != ""
	first, err := readFirstBytes(t, secure, limits.HeaderTimeout)
	if len(first) > 0 {
		if protocol := sniff.Detect(first); agreedOnHTTP || protocol == sniff.HTTP || protocol == sniff.Unknown {
			return first, nil
		}
		r := notInspectable(target, "what its TLS carries is not HTTP", t.offerTunnel())
		netconn.WriteFinal(secure, renderLastHTTP(r, target.Host))
		return nil, r
	}

	switch {
	case t.session.shared.tasks.Accepting().Err() != nil: // The filter itself has closed the connection.
	case netconn.IsTimeout(err) && !agreedOnHTTP && target.Port != httpsPort: // The client waits for the origin to speak first.
		return nil, notInspectable(target, "its client sent no request inside TLS", t.offerTunnel())
	case time.Since(start) < rejectionTime && rejectedCertificate(t, err):
		return nil, clientDistrustsCA(target, t.offerTunnel(), errors.New("it hung up as soon as the handshake was over"))
	}
	return nil, sni.ErrNothingSent
}

// readFirstBytes returns what the client sends first inside a CONNECT. It gives up when the filter
// starts to shut down, as the HTTP server does with a connection that has no request.
func readFirstBytes(t *transaction, conn net.Conn, timeout time.Duration) ([]byte, error) {
	_ = conn.SetReadDeadline(time.Now().Add(timeout))
	defer func() { _ = conn.SetReadDeadline(time.Time{}) }()
	for _, ctx := range [...]context.Context{t.ctx, t.session.shared.tasks.Accepting()} {
		defer context.AfterFunc(ctx, func() { _ = t.client.conn.Close() })()
	}
	buf := make([]byte, firstReadSize)
	n, err := conn.Read(buf)
	return bytes.Clone(buf[:n]), err
}

// endedWithoutRequest returns what is recorded for a CONNECT that ended with err before its first
// request. That is nothing for an allowed one that was opened in advance and never used.
func endedWithoutRequest(t *transaction, err error) error {
	d, unused := t.decision, errors.Is(err, sni.ErrNothingSent)
	switch {
	case d.deferred && d.verdict.Action == allowlist.Deny:
		t.entry.Rule = d.verdict.Rule.String()
		return denied(d.query, d.verdict.Rule)
	case d.deferred && (unused || errors.Is(err, netconn.ErrClientLeft)):
		return noRequestSent(t.request.target)
	case unused:
		return nil
	}
	return err
}

// serveCleartextInside has the HTTP server read plain requests from conn.
func serveCleartextInside(t *transaction, conn net.Conn) connOwner {
	enterConnect(t, KindHTTP, nil)
	return ownerIf(t.session.shared.server.ServeHTTP1(conn, t.client.conn, t.client.handler))
}

// serveTLSInside has the HTTP server read requests from secure, of which first has been read. If r
// is not nil, it is the answer to all of them.
func serveTLSInside(t *transaction, secure *tls.Conn, first []byte, r *refusal) connOwner {
	enterConnect(t, KindIntercepted, r)
	c, conn := t.client, netconn.Prefixed(secure, first)
	if secure.ConnectionState().NegotiatedProtocol == "h2" {
		return ownerIf(t.session.shared.server.ServeHTTP2(conn, c.conn, t.session.limits, c.handler))
	}
	return ownerIf(t.session.shared.server.ServeHTTP1(conn, c.conn, c.handler))
}

// enterConnect binds the client's further requests to the CONNECT's session and target. The
// connection stays open only while that target is allowed.
func enterConnect(t *transaction, kind Kind, r *refusal) {
	c := t.client
	c.outer = &outerConnect{session: t.session, target: t.request.target, kind: kind, refusal: r}
	if r != nil {
		c.conn.After(limits.HeaderTimeout, c.conn.AbortSoon)
		return
	}
	c.abortAfter(t.whileAllowed(context.Background()))
}

func ownerIf(serverTookIt bool) connOwner {
	if serverTookIt {
		return ownerServer
	}
	return ownerNobody
}
