package filter

import (
	"context"
	"encoding/base64"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/inject"
)

// A Session is one sandbox's stay. It ends when its Rules do, and none of its
// fields may change before that.
type Session struct {
	// Name is what refusals call it when they say what to type.
	Name  string
	Rules *allowlist.Session
	Keys  inject.Keyring
	// Inspect has all of its HTTPS on port 443 intercepted, so that each request is
	// checked and recorded.
	Inspect bool
}

// Sessions tells the filter whose request it is.
type Sessions interface {
	// Identify returns the open session that has this proxy password.
	Identify(password string) (Session, bool)
}

// An activeSession is a session with what the filter keeps for it.
type activeSession struct {
	Session
	ctx         context.Context // ends with the session or the filter
	connections atomic.Int64
	// Sessions share no connection to an origin, so that one can neither stall
	// another's streams nor inherit what it has authenticated.
	transport *http.Transport
}

// identify returns the session that a Proxy-Authorization value names, or nil.
func (f *Filter) identify(authorization string) *activeSession {
	scheme, encoded, _ := strings.Cut(authorization, " ")
	decoded, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
	_, password, _ := strings.Cut(string(decoded), ":")
	if err != nil || password == "" || !strings.EqualFold(scheme, "Basic") {
		return nil
	}
	session, ok := f.config.Sessions.Identify(password)
	if !ok {
		return nil
	}
	if active, ok := f.sessions.Load(session.Rules); ok {
		return active.(*activeSession)
	}
	return f.activate(session)
}

func (f *Filter) activate(session Session) *activeSession {
	ctx, end := context.WithCancel(f.running)
	active := &activeSession{Session: session, ctx: ctx, transport: f.newTransport(ctx)}
	if other, raced := f.sessions.LoadOrStore(session.Rules, active); raced {
		end()
		return other.(*activeSession)
	}
	stop := context.AfterFunc(session.Rules.Context(), end)
	context.AfterFunc(ctx, func() {
		stop()
		f.sessions.Delete(session.Rules)
	})
	return active
}
