package filter

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/certs"
	"github.com/sandstile/sandstile/filter/internal/hello"
	"github.com/sandstile/sandstile/filter/internal/relay"
	"github.com/sandstile/sandstile/filter/internal/sniff"
)

// A handshakeError is a client's failure in its TLS handshake with the filter.
type handshakeError struct{ error }

// newInterceptConfig returns the TLS configuration towards sandboxes. The
// certificate is for the CONNECT's target, whatever the hello says.
func newInterceptConfig(issuer *certs.Issuer) *tls.Config {
	return &tls.Config{
		MinVersion:         tls.VersionTLS12,
		NextProtos:         []string{"h2", "http/1.1"},
		GetConfigForClient: hello.RestoreFinalDot,
		GetCertificate: func(info *tls.ClientHelloInfo) (*tls.Certificate, error) {
			return issuer.Leaf(exchangeOf(info.Context()).target.Host)
		},
	}
}

// intercept ends the client's TLS, and has the server read the requests inside.
func (x *exchange) intercept(conn net.Conn) (fate, error) {
	x.record.Kind = KindIntercepted
	if err := x.establish(conn); err != nil {
		return spent, x.withoutRequest(err)
	}
	if (x.verdict.ByPath || x.deferred) && x.target.Port != httpsPort { // where either may come
		first, err := x.awaitFirstBytes(conn)
		switch {
		case x.deferred && (isTimeout(err) || sniff.Of(first) == sniff.Other):
			return spent, x.askForWholePort()
		case x.deferred && len(first) == 0:
			return spent, x.withoutRequest(errUnused)
		}
		if conn = relay.Prefixed(conn, first); len(first) == 0 || first[0] != hello.FirstByte {
			return x.handOver(newH1Conn(conn), inside{kind: KindHTTP}), nil
		}
	}
	return x.serveTLS(conn)
}

// askForWholePort is for a CONNECT that was accepted undecided, and then carried neither TLS nor
// HTTP. It has no request to hold, so its client must come again.
func (x *exchange) askForWholePort() error {
	rule, offered := x.session.Rules.Ask(x.query)
	if !offered {
		return x.withoutRequest(errUnused)
	}
	x.record.NeededRule = rule.String()
	return undecided(x.session.Name, x.query, rule, nil)
}

// serveTLS is intercept for a CONNECT that has been established.
func (x *exchange) serveTLS(conn net.Conn) (fate, error) {
	secure, err := x.endTLS(x.ctx, conn)
	if failure, ok := errors.AsType[handshakeError](err); ok {
		switch {
		case x.rejectedCertificate(failure.error):
			err = clientDistrusts(x.target, x.offerTunnel(), failure.error)
		case isHangUp(failure.error): // it had a connection to spare
			err = errUnused
		default:
			err = clientDistrusts(x.target, "", failure.error)
		}
	}
	if err != nil {
		return spent, x.withoutRequest(err)
	}
	first, err := x.awaitRequest(secure)
	if err != nil {
		return spent, x.withoutRequest(err)
	}
	x.client.onClose(x.session.trusting.add(x.target))
	return x.handOver(x.servedConn(secure, first), inside{kind: KindIntercepted}), nil
}

// awaitRequest returns the first bytes inside TLS. It fails if there are none, or if they
// are of a protocol that needs a tunnel.
func (x *exchange) awaitRequest(secure *tls.Conn) (first []byte, _ error) {
	agreedOnHTTP, start := secure.ConnectionState().NegotiatedProtocol != "", time.Now()
	first, err := x.awaitFirstBytes(secure)
	switch {
	case len(first) > 0 && (agreedOnHTTP || sniff.Of(first) == sniff.HTTP || sniff.Of(first) == sniff.Unknown):
		return first, nil
	case len(first) > 0:
		r := notInspectable(x.target, "what its TLS carries is not HTTP", x.offerTunnel())
		r.answerLast(secure, x.target.Host)
		return nil, r
	case x.filter.holding.Err() != nil:
	case isTimeout(err) && !agreedOnHTTP && x.target.Port != httpsPort: // it waits for the origin to speak first
		return nil, notInspectable(x.target, "its client sent no request inside TLS", x.offerTunnel())
	case time.Since(start) < rejectionTime && x.rejectedCertificate(err):
		return nil, clientDistrusts(x.target, x.offerTunnel(), errors.New("it hung up as soon as the handshake was over"))
	}
	return nil, errUnused
}

// withoutRequest returns what is recorded of a CONNECT that ended with err before its first request.
func (x *exchange) withoutRequest(err error) error {
	switch {
	case x.deferred && x.verdict.Action == allowlist.Deny:
		x.record.Rule = x.verdict.Rule.String()
		return denied(x.query, x.verdict.Rule)
	case x.deferred && (errors.Is(err, errUnused) || errors.Is(err, errClientLeft)):
		return nothingAsked(x.target)
	}
	return ignoreUnused(err)
}

// refuseInsideTLS gives the answer to a refused CONNECT to the first request
// inside it. The CONNECT's record, which is complete, stands for both.
func (x *exchange) refuseInsideTLS(conn net.Conn, r *refusal) (fate, error) {
	if err := x.establish(conn); err != nil {
		return spent, err
	}
	secure, err := x.endTLS(x.session.ctx, conn)
	if err != nil {
		return spent, err
	}
	return x.handOver(x.servedConn(secure, nil), inside{kind: KindIntercepted, refusal: r}), nil
}

// endTLS returns the cleartext of an established CONNECT.
func (x *exchange) endTLS(ctx context.Context, conn net.Conn) (*tls.Conn, error) {
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, exchangeKey{}, x), 2*headTimeout)
	defer cancel()
	read, err := checkHello(ctx, conn, x.target)
	if err != nil {
		return nil, err
	}

	handshake := hello.HideFinalDot(ctx, read)
	secure := tls.Server(relay.Prefixed(conn, read), x.filter.intercepts)
	switch err := secure.HandshakeContext(handshake); {
	case ctx.Err() != nil && !isTimeout(ctx.Err()):
		return nil, context.Cause(ctx)
	case errors.Is(err, hello.ErrFinalDot):
		return nil, malformed(err)
	case err != nil:
		return nil, handshakeError{err}
	}
	return secure, nil
}

// servedConn returns secure, of which first has been read, for the server of the protocol agreed.
func (x *exchange) servedConn(secure *tls.Conn, first []byte) servedConn {
	if speaksH2(secure) {
		return newH2Conn(relay.Prefixed(secure, first), x.session.sessionState)
	}
	return newH1Conn(relay.Prefixed(secure, first))
}
