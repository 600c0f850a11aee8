package filter

import (
	"errors"
	"net"
)

// A Protocol is what sandboxes speak to a listener.
type Protocol int

// The protocols. The direct ones are for programs that know of no proxy, and take the
// filter's address for the host's.
const (
	Proxy       Protocol = iota // CONNECT, requests with a whole URL, and SOCKS5
	DirectHTTP                  // as on port 80: the target is in Host
	DirectHTTPS                 // as on port 443: the target is in the hello
)

// A finder returns a session as it is now, unless it has ended.
type finder func() (Session, bool)

// An entrance is what holds for every connection of one listener.
type entrance struct {
	protocol Protocol
	session  finder // nil if each request has a password
}

// Serve accepts sandboxes' connections until [Filter.Shutdown], and then
// returns nil. It closes the listener. Several calls may run at once.
func (f *Filter) Serve(listener net.Listener) error { return f.serve(listener, entrance{}) }

// ServeSession is like [Filter.Serve], for a listener that only one sandbox can reach.
// It asks for no password: each request belongs to what session returns at that moment,
// and is refused if that is none. Connections that are not TCP pass a half-close and a
// cut on if they have CloseWrite and SetLinger. If their unread bytes wait in this process,
// what a method OnBufferGrowth(report func(bytes int64)) reports counts against [Limits.TotalMemory].
func (f *Filter) ServeSession(listener net.Listener, protocol Protocol, session func() (Session, bool)) error {
	if session == nil || protocol < Proxy || protocol > DirectHTTPS {
		return errors.Join(errors.New("filter: ServeSession needs a protocol and a session"), listener.Close())
	}
	return f.serve(listener, entrance{protocol, session})
}

// identify returns the session of a request on c, or nil. Inside a CONNECT it
// is the one that opened it.
func (c *client) identify(password string) *activeSession {
	switch {
	case c.inside != nil:
		return c.filter.latest(c.inside.session)
	case c.session != nil:
		return c.filter.activate(c.session)
	case password == "":
		return nil
	}
	return c.filter.activate(func() (Session, bool) { return c.filter.config.Sessions.Identify(password) })
}

// noSession is the answer when identify finds none.
func (c *client) noSession() *refusal {
	if c.session != nil {
		return sessionEnded()
	}
	return unidentified()
}
