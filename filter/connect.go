package filter

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/relay"
	"github.com/sandstile/sandstile/filter/internal/sniff"
)

// A carrier answers a CONNECT on its connection, and carries what follows.
type carrier func(conn net.Conn) (fate, error)

// A fate is what a carrier has done with its connection.
type fate int

const (
	spent   fate = iota // it is to be closed
	served              // the server has it, and the CONNECT is over
	relayed             // a relay has both
)

// serveConnect admits a CONNECT and chooses how it is carried.
func (x *exchange) serveConnect(ctx context.Context) carrier {
	if err := x.admit(ctx); err != nil {
		return x.refuseConnect(err)
	}
	switch {
	case x.intercepts() && !x.client.reweigh(weightOfIntercepted):
		return x.refuseConnect(x.session.outOfMemory())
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

// carry runs a carrier, and then ends what that has not passed on.
func (x *exchange) carry(conn net.Conn, carrier carrier) {
	x.carried, x.greeting.header, x.unserved = true, nil, nil
	fate, err := spent, errUnfinished
	defer func() {
		if fate != relayed {
			x.finish(err)
		}
		if fate == spent {
			_ = conn.Close()
		}
	}()
	fate, err = carrier(conn)
}

func (x *exchange) refuseConnect(err error) carrier {
	r := x.refuse(err)
	// The agents' programs hide why a CONNECT was refused, and retry for minutes.
	// They do show an answer that comes inside TLS, and so do most other tools.
	toAPIHost := x.toCredentialHost() || x.query.Need == allowlist.ExactRule
	inspected := x.session.Inspect && (r.reason == NotAllowed || r.reason == ReadOnlySession)
	if (toAPIHost || inspected) && x.target.Port == httpsPort && x.client.reweigh(weightOfIntercepted) {
		return func(conn net.Conn) (fate, error) { return x.refuseInsideTLS(conn, r) }
	}
	return func(conn net.Conn) (fate, error) {
		switch x.greeting.form {
		case httpForm:
			r.answerLast(conn, x.target.Host)
		case socksForm:
			sayLast(conn, r.socksReply().bytes())
		case helloForm:
			sayLast(conn, r.tlsAlert().bytes())
		}
		return spent, nil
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

// tunnel relays bytes unread, on port 443 once they start with the right hello. On another
// port, an inspecting session has that done only with what is neither TLS nor HTTP.
func (x *exchange) tunnel(conn net.Conn) (_ fate, err error) {
	if err := x.establish(conn); err != nil {
		return spent, err
	}
	_ = x.save() // shows the address while the tunnel is open; begin's record vouches for it
	var read []byte
	if x.target.Port == httpsPort {
		if read, err = checkHello(x.ctx, conn, x.target); err != nil {
			return spent, ignoreUnused(err)
		}
	} else if x.inspects() {
		protocol, all, sent := x.sniff(conn)
		if protocol != sniff.Other {
			return x.inspectInstead(conn, all, protocol)
		}
		read = all[sent:]
	}
	conn = relay.Prefixed(conn, read)
	x.client.reweigh(weightOfTunnel)
	var cut error
	finish := x.filter.task(func() { x.finish(cut) })
	relay.Start(x.ctx, conn, x.origin, x.meter, &x.session.memory, func(err error) {
		cut = err
		finish()
	})
	return relayed, nil
}

// serveCleartext has the server parse each request inside a CONNECT to port 80.
func (x *exchange) serveCleartext(conn net.Conn) (_ fate, err error) {
	if err := x.establish(conn); err != nil {
		return spent, x.withoutRequest(err)
	}
	if x.deferred {
		first, _ := x.awaitFirstBytes(conn)
		if conn = relay.Prefixed(conn, first); len(first) == 0 {
			return spent, x.withoutRequest(errUnused)
		}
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
