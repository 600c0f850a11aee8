package filter

import (
	"context"
	"encoding/base64"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sandstile/sandstile/filter/internal/httpserver"
	"github.com/sandstile/sandstile/filter/internal/limits"
)

// A client is one connection from a sandbox, through every protocol that comes to be spoken on it.
type client struct {
	shared   *shared
	conn     *limits.Conn
	protocol Protocol
	// listenerSession is set if the listener belongs to one session. No password is needed then.
	listenerSession sessionLookup
	// handler gets the HTTP requests on the connection, also those inside a CONNECT.
	handler httpserver.Handler

	// outer is set when a CONNECT gives the connection back to the HTTP server.
	outer         *outerConnect
	joined        atomic.Pointer[activeSession] // the session whose limits it counts against
	passwordTimer sync.Once
}

// identify returns the session of a request on c, or nil if it has none. Inside a CONNECT that is
// the session which opened it.
func (c *client) identify(password string) *activeSession {
	switch {
	case c.outer != nil:
		return c.outer.session.refreshed()
	case c.listenerSession != nil:
		return c.shared.activate(c.listenerSession)
	case password == "":
		return nil
	}
	return c.shared.activate(func() (Session, bool) { return c.shared.sessions.Identify(password) })
}

// basicPassword returns the password in a Proxy-Authorization value, or "".
func basicPassword(authorization string) string {
	scheme, encoded, _ := strings.Cut(authorization, " ")
	decoded, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
	if err != nil || !strings.EqualFold(scheme, "Basic") {
		return ""
	}
	_, password, _ := strings.Cut(string(decoded), ":")
	return password
}

// join counts c as one of the session's connections, which end when the session does.
func (c *client) join(session *activeSession) error {
	if err := c.conn.Join(session.limits, session.Name); err != nil {
		c.joined.Store(nil)
		return err
	}
	c.joined.Store(session)
	return nil
}

// closeUnlessJoined gives c a short while to try again with a password.
func (c *client) closeUnlessJoined() {
	c.passwordTimer.Do(func() {
		c.conn.After(limits.HeaderTimeout, func() {
			if c.joined.Load() == nil {
				_ = c.conn.Close()
			}
		})
	})
}

// abortAfter aborts c shortly after ctx ends, and calls release when c is closed.
func (c *client) abortAfter(ctx context.Context, release context.CancelCauseFunc) {
	stop := context.AfterFunc(ctx, c.conn.AbortSoon)
	c.conn.OnClose(func() {
		stop()
		release(nil)
	})
}
