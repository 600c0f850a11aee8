package upstream

import (
	"context"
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

// SetDialer makes d the dialer of new connections, and cuts the open ones whose addresses its
// configuration reserves.
func (n *Network) SetDialer(d *Dialer) {
	n.dialer.Store(d)
	for key := range n.open.Range {
		if conn := key.(*Conn); n.IsReserved(conn.address) {
			netconn.Abort(conn)
		}
	}
}

// IsReserved reports whether the current configuration reserves an address that was dialled earlier.
func (n *Network) IsReserved(address netip.AddrPort) bool {
	return address.IsValid() && n.vetAgain(address) != nil
}

func (n *Network) vetAgain(address netip.AddrPort) error {
	_, err := n.dialer.Load().config.Guard.Vet(address.Addr(), address.Port())
	return err
}

// Dial resolves an allowed target, and connects to one of its addresses that is not reserved.
// It fails with a [*DialError], or with the cause of ctx.
func (n *Network) Dial(ctx context.Context, target allowlist.Target) (*Conn, error) {
	dialer := n.dialer.Load()
	conn, err := dialer.dial(ctx, target)
	if err != nil {
		return nil, err
	}
	conn.network = n
	n.open.Store(conn, nil)
	if n.dialer.Load() != dialer { // SetDialer may have missed this connection.
		if err := n.vetAgain(conn.address); err != nil {
			_ = conn.Close()
			return nil, &DialError{Vetting, target, err}
		}
	}
	return conn, nil
}

// A Conn is a connection to a vetted address.
type Conn struct {
	net.Conn
	address netip.AddrPort
	network *Network // nil until the connection has won its race
}

// Address returns the address that was dialled.
func (c *Conn) Address() netip.AddrPort { return c.address }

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
