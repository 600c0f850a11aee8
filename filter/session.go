package filter

import (
	"cmp"
	"context"
	"encoding/base64"
	"math"
	"strings"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/quota"
	"github.com/sandstile/sandstile/inject"
)

// A Session is one sandbox's identity, rules and stand-ins. It is known by its Rules, and ends when they do.
// Its other fields may differ from one request to the next.
type Session struct {
	// Name is what refusals call it when they say what to type.
	Name  string
	Rules *allowlist.Session
	Keys  inject.Keyring
	// Inspect has all of its HTTPS on port 443 intercepted, so that each request is
	// checked and recorded.
	Inspect bool
	// Account, if set, is charged for its model requests.
	Account *Account
	// Disk, if set, is charged for the bodies of its requests while they wait. Without
	// it, those may take 4 GiB.
	Disk DiskShare
	// ReadOnly, if set, confines it further than its rules do.
	ReadOnly *ReadOnly
}

// Sessions tells the filter whose request it is.
type Sessions interface {
	// Identify returns the open session that has this proxy password. It is called
	// for every request.
	Identify(password string) (Session, bool)
}

// An activeSession is a session as it was for one request, with what the filter
// keeps for it.
type activeSession struct {
	Session
	*sessionState
	find finder
	era  *era // in which it was identified
}

func (s *activeSession) need(host allowlist.Host) allowlist.Need {
	switch {
	case s.Keys.HasHost(host):
		return allowlist.NoRule
	case inject.IsAIHost(host), s.era.credentialHosts[host]:
		return allowlist.ExactRule
	}
	return allowlist.AnyRule
}

// whyNoRule says why a verdict that is not decided offers no rule.
func (s *activeSession) whyNoRule() error {
	return cmp.Or(context.Cause(s.Rules.Context()), allowlist.ErrAmbiguous)
}

// whileOpen returns a context that also ends with the session.
func (s *activeSession) whileOpen(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(s.Rules.Context(), func() { cancel(allowlist.ErrSessionEnded) })
	return ctx, func(cause error) {
		stop()
		cancel(cause)
	}
}

type sessionState struct {
	filter      *Filter
	ctx         context.Context // ends with the session or the filter
	connections atomic.Int64
	memory      quota.Quota
	buffered    quota.Quota // what its listener keeps for its connections, which counts only against the total
	atOwnLimit  atomic.Bool // memory's own limit is why it last found no room, and not the total
	clients     clientSet
	unweighed   atomic.Int64 // h2 requests that were reset or got no memory, and are not over yet
	refusals    latestRefusals
	trusting    trustingClients
	spooled     *quota.Quota
	copied      atomic.Int64                     // bytes of bodies that are kept in case they must be sent again
	responses   *lru.Cache[string, inject.Input] // the ids that it was given, and the history behind each
	// Sessions share no connection to an origin, so that one can neither stall
	// another's streams nor inherit what it has authenticated.
	pool *pool
}

// passwordIn returns that of a Proxy-Authorization value, or "".
func passwordIn(authorization string) string {
	scheme, encoded, _ := strings.Cut(authorization, " ")
	decoded, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
	if err != nil || !strings.EqualFold(scheme, "Basic") {
		return ""
	}
	_, password, _ := strings.Cut(string(decoded), ":")
	return password
}

// activate returns the session that find has, or nil.
func (f *Filter) activate(find finder) *activeSession {
	era := f.currentEra() // first, so that a session is never older than its era
	session, ok := find()
	if !ok {
		return nil
	}
	state := f.stateOf(session.Rules)
	f.applyLimits(state, era.limits)
	return &activeSession{session, state, find, era}
}

// latest returns s as it is now. If it has ended, its rules allow nothing.
func (f *Filter) latest(s *activeSession) *activeSession {
	if now := f.activate(s.find); now != nil && now.Rules == s.Rules {
		return now
	}
	return &activeSession{s.Session, s.sessionState, s.find, f.currentEra()}
}

func (f *Filter) stateOf(rules *allowlist.Session) *sessionState {
	if state, ok := f.sessions.Load(rules); ok {
		return state.(*sessionState)
	}
	ctx, end := context.WithCancel(f.running)
	state := &sessionState{filter: f, ctx: ctx, spooled: quota.New(maxSpooled)}
	state.memory.Parent, state.buffered.Parent = &f.capacity.memory, &f.capacity.memory
	state.buffered.SetLimit(math.MaxInt64)
	state.pool = &pool{filter: f, session: state}
	state.responses, _ = lru.New[string, inject.Input](maxResponses) // which fails only for no size
	if other, raced := f.sessions.LoadOrStore(rules, state); raced {
		end()
		return other.(*sessionState)
	}
	stop := context.AfterFunc(rules.Context(), end)
	context.AfterFunc(ctx, func() {
		stop()
		f.sessions.Delete(rules)
	})
	return state
}
