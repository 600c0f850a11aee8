package upstream

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/netconn"
)

// A Network dials with the current dialer, and keeps track of the open connections.
// [Network.SetDialer] must be called first.
type Network struct {
	dialer atomic.Pointer[Dialer]
	open   sync.Map // a set of *Conn
}

// SetDialer makes d the dialer of new connections, and cuts the open ones that it would not have made.
func (n *Network) SetDialer(d *Dialer) {
	n.dialer.Store(d)
	for key := range n.open.Range {
		conn := key.(*Conn)
		if err := d.checkAgain(conn); err != nil {
			cause := ErrNowReserved
			if errors.Is(err, ErrBackendChanged) {
				cause = ErrBackendChanged
			}
			conn.cutCause.Store(&cause)
			netconn.Abort(conn)
		}
	}
}

// checkAgain applies the configuration of d to a connection that an earlier dialer may have made.
func (d *Dialer) checkAgain(conn *Conn) error {
	if err := d.checkRoute(conn.route); err != nil {
		return err
	}
	for _, address := range conn.vetted {
		if _, err := conn.route.vet(d.config.Guard, address.AddrPort().Addr()); err != nil {
			return &DialError{Step: Vetting, Target: conn.route.target, Cause: err, ToBackend: conn.route.backend.IsValid()}
		}
	}
	return nil
}

// Dial opens a tunnel to an allowed target, at one of its addresses that is not reserved. It never
// reaches a backend. It fails with a [*DialError], [ErrBackendChanged] or the cause of ctx.
func (n *Network) Dial(ctx context.Context, target allowlist.Target) (*Conn, error) {
	return n.dial(ctx, route{target: target}, (*Dialer).dial)
}

// A dialFunc is one of a dialer's ways to connect.
type dialFunc func(*Dialer, context.Context, route) (*Conn, error)

// dial connects with the current dialer, and keeps track of the connection.
func (n *Network) dial(ctx context.Context, r route, dial dialFunc) (*Conn, error) {
	dialer := n.dialer.Load()
	if err := dialer.checkRoute(r); err != nil {
		return nil, err
	}
	conn, err := dial(dialer, ctx, r)
	if err != nil {
		return nil, err
	}
	conn.route, conn.network = r, n
	n.open.Store(conn, nil)
	if err := n.dialer.Load().checkAgain(conn); err != nil { // SetDialer may have missed this connection.
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// A Conn is a connection to an origin that the guard has let through.
type Conn struct {
	net.Conn
	address  netip.AddrPort
	vetted   []allowlist.Address // the addresses that it may lead to
	route    route
	network  *Network // nil until the connection has won its race
	cutCause atomic.Pointer[error]
}

// Address returns the address that was dialled. It is invalid if the upstream proxy was given a name.
func (c *Conn) Address() netip.AddrPort { return c.address }

// CutCause returns [ErrNowReserved] or [ErrBackendChanged] if a reload has cut the connection, or else nil.
func (c *Conn) CutCause() error {
	if cause := c.cutCause.Load(); cause != nil {
		return *cause
	}
	return nil
}

// NetConn returns the connection beneath c.
func (c *Conn) NetConn() net.Conn { return c.Conn }

// TakeBuffered returns nil. Having this method lets a relay bypass c.
func (c *Conn) TakeBuffered() []byte { return nil }

// Close closes the connection.
func (c *Conn) Close() error {
	if c.network != nil {
		c.network.open.Delete(c)
	}
	return c.Conn.Close()
}
