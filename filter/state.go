package filter

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"
	"go.uber.org/zap"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/certs"
	"github.com/sandstile/sandstile/filter/internal/httpserver"
	"github.com/sandstile/sandstile/filter/internal/lifecycle"
	"github.com/sandstile/sandstile/filter/internal/limits"
	"github.com/sandstile/sandstile/filter/internal/quota"
	"github.com/sandstile/sandstile/filter/internal/spool"
	"github.com/sandstile/sandstile/filter/internal/statuspage"
	"github.com/sandstile/sandstile/filter/internal/upstream"
	"github.com/sandstile/sandstile/inject"
)

const (
	// defaultDiskShare is for a session that has no [Session.Disk].
	defaultDiskShare = 4 << 30
	// maxStoredResponses is how many ids of a provider's stored responses a session remembers.
	maxStoredResponses = 4096
)

// shared is what all sessions and listeners of one [Filter] have in common.
type shared struct {
	sessions Sessions
	recorder Recorder
	log      *zap.Logger

	tasks       *lifecycle.Group
	generations generations
	pool        *limits.Pool
	network     upstream.Network
	server      *httpserver.Server
	issuer      *certs.Issuer
	spools      *spool.Store
	// bodyCheck lets one body at a time be checked for a read, since a small one may unpack to a large one.
	bodyCheck chan struct{}

	states sync.Map // from *allowlist.Session to *sessionState
}

// sessionState is what the filter keeps for a session from one request to the next.
type sessionState struct {
	shared   *shared
	ctx      context.Context // ends with the session or the filter
	limits   *limits.Session
	upstream *upstream.Pool

	refusals statuspage.Refusals
	trust    certs.TrustLog
	// storedResponses has the ids of the responses that the session was given, each with the size of
	// the conversation behind it.
	storedResponses *lru.Cache[string, inject.Input]
	defaultDisk     *quota.Quota
	copiedBytes     atomic.Int64 // of bodies that are kept in case they must be sent again
}

func (sh *shared) stateOf(rules *allowlist.Session) *sessionState {
	if state, ok := sh.states.Load(rules); ok {
		return state.(*sessionState)
	}
	ctx, end := context.WithCancel(sh.tasks.Running())
	state := &sessionState{shared: sh, ctx: ctx, defaultDisk: quota.New(defaultDiskShare)}
	state.limits = sh.pool.NewSession(ctx, func() { state.upstream.CloseIdle() })
	state.upstream = sh.network.NewPool(state.limits)
	state.storedResponses, _ = lru.New[string, inject.Input](maxStoredResponses) // It fails only for a size of zero.
	if other, lostRace := sh.states.LoadOrStore(rules, state); lostRace {
		end()
		return other.(*sessionState)
	}
	stop := context.AfterFunc(rules.Context(), end)
	context.AfterFunc(ctx, func() {
		stop()
		sh.states.Delete(rules)
	})
	return state
}

// A sessionLookup returns a session as it is now, unless it has ended.
type sessionLookup func() (Session, bool)

// An activeSession is a snapshot of a session for one request, together with the session's state.
type activeSession struct {
	Session
	*sessionState
	generation *generation // in which the snapshot was taken
	lookup     sessionLookup
}

// activate returns the session that lookup finds, or nil.
func (sh *shared) activate(lookup sessionLookup) *activeSession {
	generation := sh.generations.current() // This comes first, so that the session is never older than it.
	session, ok := lookup()
	if !ok {
		return nil
	}
	state := sh.stateOf(session.Rules)
	state.limits.Configure(generation.limits)
	sh.spools.LimitMemory(generation.limits.SpoolMemory())
	return &activeSession{session, state, generation, lookup}
}

// refreshed returns a new snapshot of the same session. If that has ended, its rules allow nothing.
func (s *activeSession) refreshed() *activeSession {
	if now := s.shared.activate(s.lookup); now != nil && now.Rules == s.Rules {
		return now
	}
	return &activeSession{s.Session, s.sessionState, s.shared.generations.current(), s.lookup}
}

// need returns what kind of rule it takes to allow r. isRead is true if r is known to only fetch.
//
// A request on the route of a credential needs no rule. Neither does a CONNECT to the credential's
// host, since the filter must look inside to learn the route.
func (s *activeSession) need(r request, isRead bool) allowlist.Need {
	need := s.needForHost(r.target.Host)
	if need == allowlist.NoRule {
		return need // The whole host is claimed, so the routes need not be searched.
	}
	if r.isConnect() && s.Keys.HasTarget(r.target) || r.kind == KindIntercepted && s.Keys.HasRoute(r.forKeyring(isRead)) {
		return allowlist.NoRule
	}
	return need
}

// needForHost is like need, for a request that is on no credential's route.
func (s *activeSession) needForHost(host allowlist.Host) allowlist.Need {
	switch {
	case s.Keys.ClaimsHost(host):
		return allowlist.NoRule
	case inject.IsAIHost(host), s.generation.aiHosts[host], s.generation.backends.HasHost(host):
		return allowlist.ExactRule
	}
	return allowlist.AnyRule
}

// noRuleToOffer is the refusal of a query that is undecided, and that no rule could allow.
func (s *activeSession) noRuleToOffer(q allowlist.Query) *refusal {
	return undecided(s.Name, q, allowlist.Rule{}, cmp.Or(context.Cause(s.Rules.Context()), allowlist.ErrAmbiguous))
}

// awaitDecision holds q until a person decides, and fails with a refusal unless q is then allowed.
func (s *activeSession) awaitDecision(ctx context.Context, q allowlist.Query) (allowlist.Verdict, error) {
	ctx, cancel := withCancelFrom(ctx, s.shared.tasks.Accepting(), lifecycle.ErrStopping)
	defer cancel(nil)
	verdict, err := s.Rules.Await(ctx, q)
	switch {
	case err != nil:
		return verdict, undecided(s.Name, q, verdict.Rule, err)
	case verdict.Action != allowlist.Allow:
		return verdict, denied(q, verdict.Rule)
	}
	return verdict, nil
}

// whileOpen returns a context that also ends with the session.
func (s *activeSession) whileOpen(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	return withCancelFrom(ctx, s.Rules.Context(), allowlist.ErrSessionEnded)
}

// withCancelFrom returns a child of ctx that also ends, with that cause, when other does.
func withCancelFrom(ctx, other context.Context, cause error) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(other, func() { cancel(cause) })
	return ctx, func(cause error) {
		stop()
		cancel(cause)
	}
}

func (s *activeSession) disk() spool.Quota {
	if s.Disk != nil {
		return s.Disk
	}
	return s.defaultDisk
}

// newModelSpool returns a place for a model request, which counts against the session's disk.
func (s *activeSession) newModelSpool() *spool.Spool {
	const overhead = 1 << 20 // A WebSocket's frames or a compressor may add this much.
	return s.shared.spools.New(s.disk(), inject.MaxModelRequest+overhead)
}
