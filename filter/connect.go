package filter

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/relay"
)

// A carrier answers a CONNECT on its connection, and carries what follows. It
// reports whether the server has taken the connection back.
type carrier func(conn net.Conn) (handedOver bool, err error)

// serveConnect admits a CONNECT and chooses how it is carried.
func (x *exchange) serveConnect(ctx context.Context) carrier {
	if err := x.admit(ctx); err != nil {
		return x.refuseConnect(err)
	}
	switch {
	case x.intercepts() && !x.client.reweigh(weightOfIntercepted):
		return x.refuseConnect(outOfMemory(x.session.memory.Limit()))
	case x.intercepts():
		return x.intercept
	case x.target.Port == httpPort:
		return x.serveCleartext
	}
	origin, err := x.filter.dial(x.ctx, x.target)
	if err != nil {
		return x.refuseConnect(err)
	}
	x.origin, x.record.Address = origin, origin.address.AddrPort()
	return x.tunnel
}

// detach carries the connection in a goroutine of its own, so that an open
// tunnel does not keep the server's stack and buffers.
func (x *exchange) detach(conn net.Conn, carry carrier) {
	x.detached, x.greeting.header = true, nil
	x.filter.spawn(func() {
		handedOver, err := false, errUnfinished
		defer func() {
			x.finish(err)
			if !handedOver {
				_ = conn.Close()
			}
		}()
		handedOver, err = carry(conn)
	})
}

func (x *exchange) refuseConnect(err error) carrier {
	r := x.refuse(err)
	// The agents' programs hide why a CONNECT was refused, and retry for minutes.
	// They do show an answer that comes inside TLS.
	toAPIHost := x.toCredentialHost() || x.query.Need == allowlist.ExactRule
	if toAPIHost && x.target.Port == httpsPort && x.client.reweigh(weightOfIntercepted) {
		return func(conn net.Conn) (bool, error) { return x.refuseInsideTLS(conn, r) }
	}
	return func(conn net.Conn) (bool, error) {
		switch x.greeting.form {
		case httpForm:
			r.answerLast(conn, x.target.Host)
		case socksForm:
			sayLast(conn, r.socksReply().bytes())
		case helloForm:
			sayLast(conn, r.tlsAlert().bytes())
		}
		return false, nil
	}
}

// establish tells the client that its CONNECT is accepted.
func (x *exchange) establish(conn net.Conn) error {
	x.record.Status = cmp.Or(x.record.Status, http.StatusOK) // a refusal inside TLS keeps its own
	var answer []byte
	switch x.greeting.form {
	case httpForm:
		answer = []byte("HTTP/1.1 200 Connection established\r\n\r\n")
	case socksForm:
		answer = socksSucceeded.bytes()
	case helloForm:
		return nil // the origin's own hello says so
	}
	if _, err := conn.Write(answer); err != nil {
		return errClientLeft
	}
	return nil
}

// tunnel relays bytes unread, on port 443 once they start with the right hello.
func (x *exchange) tunnel(conn net.Conn) (handedOver bool, err error) {
	if err := x.establish(conn); err != nil {
		return false, err
	}
	_ = x.save() // shows the address while the tunnel is open; begin's record vouches for it
	if x.target.Port == httpsPort {
		if conn, err = checkHello(x.ctx, conn, x.target); err != nil {
			return false, ignoreUnused(err)
		}
	}
	x.client.reweigh(weightOfTunnel)
	return false, relay.Run(x.ctx, conn, x.origin, x.meter, &x.session.memory)
}

// serveCleartext has the server parse each request inside a CONNECT to port 80.
func (x *exchange) serveCleartext(conn net.Conn) (handedOver bool, err error) {
	if err := x.establish(conn); err != nil {
		return false, err
	}
	x.finish(nil) // each request inside has its own record
	return x.handOver(newH1Conn(conn), inside{kind: KindHTTP}), nil
}

// ignoreUnused treats a connection that was opened in advance and never used as
// one that ended well.
func ignoreUnused(err error) error {
	if errors.Is(err, errUnused) {
		return nil
	}
	return err
}
