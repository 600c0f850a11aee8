package filter

import (
	"context"
	"errors"
	"net"
	"sync"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/relay"
)

// dial is the dialer's, with the connection kept track of until it is closed.
func (f *Filter) dial(ctx context.Context, target allowlist.Target) (*originConn, error) {
	before := f.era.Load().settings
	conn, err := before.dialer.dial(ctx, target)
	if err != nil {
		return nil, err
	}
	f.origins.add(conn)
	if now := f.era.Load().settings; now != before {
		if err := conn.vetAgain(now.guard.base); err != nil {
			_ = conn.Close()
			return nil, reserved(target.Host, err)
		}
	}
	return conn, nil
}

// An originConn is a connection to a vetted address.
type originConn struct {
	net.Conn
	address allowlist.Address
	among   *originSet
}

func (c *originConn) NetConn() net.Conn { return c.Conn }

func (c *originConn) TakeAhead() []byte { return nil }

func (c *originConn) Close() error {
	if c.among != nil {
		c.among.open.Delete(c)
	}
	return c.Conn.Close()
}

func (c *originConn) vetAgain(guard allowlist.Guard) error {
	_, err := guard.Vet(c.address.AddrPort().Addr(), c.address.AddrPort().Port())
	return err
}

type originSet struct {
	open sync.Map // of *originConn
}

func (s *originSet) add(conn *originConn) {
	conn.among = s
	s.open.Store(conn, struct{}{})
}

func (s *originSet) cutReserved(guard allowlist.Guard) {
	for key := range s.open.Range {
		if conn := key.(*originConn); conn.vetAgain(guard) != nil {
			relay.Abort(conn)
		}
	}
}

var errNowReserved = errors.New("its address has been reserved")

func (x *exchange) wasCutAsReserved() bool {
	_, err := x.filter.era.Load().guard.base.Vet(x.record.Address.Addr(), x.record.Address.Port())
	return x.record.Address.IsValid() && err != nil
}
