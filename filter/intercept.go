package filter

import (
	"context"
	"crypto/tls"
	"net"

	"github.com/sandstile/sandstile/filter/internal/certs"
)

// newInterceptConfig returns the TLS configuration towards sandboxes. The
// certificate is for the CONNECT's target, whatever the hello says.
func newInterceptConfig(issuer *certs.Issuer) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS12,
		NextProtos: []string{"h2", "http/1.1"},
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			return issuer.Leaf(exchangeOf(hello.Context()).target.Host)
		},
	}
}

// intercept ends the client's TLS, and has the server read the requests inside.
func (x *exchange) intercept(conn net.Conn) (fate, error) {
	x.record.Kind = KindIntercepted
	if err := x.establish(conn); err != nil {
		return spent, err
	}
	if x.verdict.ByPath && x.target.Port != httpsPort { // where either may come
		var secure bool
		if conn, secure = startsTLS(x.ctx, conn); !secure {
			return x.handOver(newH1Conn(conn), inside{kind: KindHTTP}), nil
		}
	}
	cleartext, err := x.endTLS(x.ctx, conn)
	if err != nil {
		return spent, ignoreUnused(err)
	}
	return x.handOver(cleartext, inside{kind: KindIntercepted}), nil
}

// refuseInsideTLS gives the answer to a refused CONNECT to the first request
// inside it. The CONNECT's record, which is complete, stands for both.
func (x *exchange) refuseInsideTLS(conn net.Conn, r *refusal) (fate, error) {
	if err := x.establish(conn); err != nil {
		return spent, err
	}
	cleartext, err := x.endTLS(x.session.ctx, conn)
	if err != nil {
		return spent, err
	}
	return x.handOver(cleartext, inside{kind: KindIntercepted, refusal: r}), nil
}

// endTLS returns the cleartext of an established CONNECT, for the server of the protocol agreed.
func (x *exchange) endTLS(ctx context.Context, conn net.Conn) (servedConn, error) {
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, exchangeKey{}, x), 2*headTimeout)
	defer cancel()
	conn, err := checkHello(ctx, conn, x.target)
	if err != nil {
		return nil, err
	}

	secure := tls.Server(conn, x.filter.intercepts)
	switch err := secure.HandshakeContext(ctx); {
	case ctx.Err() != nil && !isTimeout(ctx.Err()):
		return nil, context.Cause(ctx)
	case err != nil:
		return nil, clientDistrusts(x.target, err)
	case speaksH2(secure):
		return newH2Conn(secure, x.session.sessionState), nil
	}
	return newH1Conn(secure), nil
}
