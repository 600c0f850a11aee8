package filter

import (
	"context"
	"crypto/x509"
	"net"
	"sync"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/relay"
)

// settings are the part of a [Config] that can be replaced. They never change.
type settings struct {
	limits          Limits
	credentialHosts map[allowlist.Host]bool
	guard           *machineGuard
	dialer          *dialer
	rootCAs         *x509.CertPool
}

func newSettings(config Config) (s *settings, err error) {
	s = &settings{
		limits:          config.Limits.withDefaults(),
		credentialHosts: map[allowlist.Host]bool{},
		guard:           &machineGuard{base: config.Guard, networks: machineNetworks},
		rootCAs:         config.RootCAs,
	}
	for _, credential := range config.Credentials {
		for _, target := range credential.Targets() {
			s.credentialHosts[target.Host] = true
		}
	}
	s.dialer, err = newDialer(config, s.guard)
	return s, err
}

// Reconfigure gives new requests all of config but its Sessions, Recorder, CA and
// Logger, which stay. Of the open connections, it cuts only those to an address that
// is now reserved. If it fails, nothing has changed.
func (f *Filter) Reconfigure(config Config) error {
	s, err := newSettings(config)
	if err != nil {
		return err
	}
	old := f.settings.Swap(s)
	f.origins.cutReserved(s.guard.base)
	f.spawn(func() {
		select {
		case <-time.After(lookupTimeout): // of the last request that uses it
		case <-f.holding.Done():
		}
		old.dialer.close()
	})
	return nil
}

// dial is the dialer's, with the connection kept track of until it is closed.
func (f *Filter) dial(ctx context.Context, target allowlist.Target) (*originConn, error) {
	before := f.settings.Load()
	conn, err := before.dialer.dial(ctx, target)
	if err != nil {
		return nil, err
	}
	f.origins.add(conn)
	if now := f.settings.Load(); now != before {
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
