package filter

import (
	"cmp"
	"context"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/relay"
	"github.com/sandstile/sandstile/inject"
)

// admit is the way of every request, up to the moment that it may leave. The
// dialer and the carrier follow, and only if admit returns nil. A hold lasts no
// longer than ctx.
func (x *exchange) admit(ctx context.Context) error {
	// Both always run: a refused connection counts too, and its record has a host.
	if err := cmp.Or(x.client.join(x.session), x.parse()); err != nil {
		return err
	}
	if err := x.judgeInOneEra(ctx); err != nil {
		return err
	}
	if err := x.judgeModelRequest(ctx); err != nil {
		return err
	}
	return x.begin(ctx)
}

// A holder gets the verdict on a request that no rule decides.
type holder func(context.Context) (allowlist.Verdict, error)

// judge has every check between a parsed request and its record.
func (x *exchange) judge(ctx context.Context, hold holder) error {
	if err := x.refuseReserved(); err != nil {
		return err
	}
	if err := x.checkConnection(); err != nil {
		return err
	}
	if x.target.Host == ownHost {
		return x.checkOwnRequest()
	}
	if err := x.decide(ctx, hold); err != nil {
		return err
	}
	return x.checkCredential(ctx)
}

func (x *exchange) parse() (err error) {
	if x.target, err = allowlist.ParseTarget(x.greeting.authority, x.greeting.defaultPort); err != nil {
		x.record.Host = recordWord(withoutUserinfo(x.greeting.authority))
		if x.greeting.problem != nil {
			return x.greeting.problem
		}
		return malformed(err)
	}
	x.record.Host, x.record.Port = recordWord(x.target.Host.String()), x.target.Port
	return nil
}

func (x *exchange) refuseReserved() error {
	if err := x.session.era.guard.checkHost(x.target.Host); err != nil {
		return reserved(x.target.Host, err)
	}
	return nil
}

// checkConnection refuses a request that does not fit the connection it came on.
func (x *exchange) checkConnection() error {
	switch in := x.client.inside; {
	case x.greeting.problem != nil:
		return x.greeting.problem
	case in != nil && (x.target != in.target || x.greeting.kind != in.kind):
		return nameMismatch(in.target, "the request inside it is for another host, port or scheme")
	case x.greeting.kind == KindHTTP && x.target.Port == httpsPort:
		return nameMismatch(x.target, "the request is not over TLS")
	}
	return nil
}

func (x *exchange) decide(ctx context.Context, hold holder) (err error) {
	x.query = x.greeting.queryFor(x.target, x.session)
	if err := x.session.ReadOnly.check(x.query); err != nil {
		return err
	}
	if x.verdict = x.session.Rules.Decide(x.query); x.verdict.Action != allowlist.Deny {
		if err := x.checkBodyForRead(ctx); err != nil {
			return err
		}
	}
	x.record.Read = x.query.Read
	if !x.verdict.Decided() {
		if err := x.checkWorthAsking(); err != nil {
			return err
		}
	}
	if x.deferred = x.verdict.Action != allowlist.Allow && x.canDecideInside(); x.deferred {
		return nil
	}
	if !x.verdict.Decided() {
		if x.verdict, err = hold(ctx); err != nil {
			return err
		}
	}
	return x.accept()
}

// canDecideInside reports whether x is a CONNECT that can be accepted whatever the rules
// say, because the filter will read and decide each request in it. A person is then asked
// about a method and a path, and a refusal is an answer that the client shows.
func (x *exchange) canDecideInside() bool {
	speaksHTTP := x.target.Port%1000 == httpsPort || x.target.Port == httpPort // ports like 8443 are for HTTPS by custom
	return x.session.Inspect && x.greeting.kind == KindTunnel && speaksHTTP && !x.toCredentialHost()
}

// accept acts on a verdict that is decided.
func (x *exchange) accept() error {
	x.record.Rule = x.verdict.Rule.String()
	if x.verdict.Action != allowlist.Allow {
		return denied(x.query, x.verdict.Rule)
	}
	// From here on, a tunnel must stay allowed as one: path rules cannot see into it.
	x.query.Parsed = x.query.Parsed && (x.intercepts() || x.target.Port == httpPort)
	// Nor does it outlast the TUNNEL rule that exempts it from inspection.
	x.query.Uninspected = x.session.Inspect && x.greeting.kind == KindTunnel && !x.query.Parsed && x.verdict.Rule.IsTunnel()
	return nil
}

func (x *exchange) hold(ctx context.Context) (allowlist.Verdict, error) {
	x.record.Outcome, x.record.NeededRule = Pending, x.verdict.Rule.String()
	if err := x.save(); err != nil {
		return allowlist.Verdict{}, notRecorded(err)
	}
	ctx, stop := x.unserved.watch(ctx)
	defer stop()
	stopReading := x.readAhead(ctx)
	holding, stopHolding := x.whileRoomToHold(ctx)
	verdict, err := x.await(holding, x.query)
	err = cmp.Or(stopHolding(), err)
	if inDoubt := stopReading(); inDoubt && verdict.Action == allowlist.Allow && !presenceOf(ctx).isThere(ctx) {
		return verdict, cmp.Or(context.Cause(x.filter.running), errClientLeft)
	}
	if err != nil {
		x.record.NeededRule = verdict.Rule.String() // which may have changed meanwhile
	}
	return verdict, err
}

func (x *exchange) await(ctx context.Context, q allowlist.Query) (allowlist.Verdict, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(x.filter.holding, func() { cancel(errStopping) })()
	verdict, err := x.session.Rules.Await(ctx, q)
	if err != nil {
		return verdict, undecided(x.session.Name, q, verdict.Rule, err)
	}
	return verdict, nil
}

func (x *exchange) checkWorthAsking() error {
	header := x.greeting.connectHeader()
	if x.canDecideInside() {
		header = nil // the path will tell whose request it is
	}
	switch {
	case x.verdict.Rule == allowlist.Rule{}:
		return undecided(x.session.Name, x.query, x.verdict.Rule, x.session.whyNoRule())
	case !x.verdict.ByPath && x.session.Keys.IsSideRequest(x.target.Host, header), inject.IsSideRoute(x.greeting.to(x.target)):
		return notAsked(x.session.Name, x.target, x.verdict.Rule)
	}
	return nil
}

// checkCredential lets nothing through to the host of a session's credential
// but requests that its keyring accepts.
func (x *exchange) checkCredential(ctx context.Context) (err error) {
	g := x.greeting
	switch {
	case !x.toCredentialHost():
		return nil
	case g.kind == KindHTTP || !x.session.Keys.HasTarget(x.target):
		return notOverTLS(x.target)
	case x.intercepts():
		return nil // each request inside comes this way itself
	}
	x.swap, err = x.session.Keys.Check(ctx, g.to(x.target))
	if err != nil {
		return keyRefused(x.target, err)
	}
	return nil
}

// toCredentialHost reports whether the session has a credential for x's host.
func (x *exchange) toCredentialHost() bool { return x.query.Need == allowlist.NoRule }

// intercepts reports whether x is a CONNECT whose TLS the filter must end.
func (x *exchange) intercepts() bool {
	inspected := (x.inspects() || x.target.Host == ownHost) && x.target.Port == httpsPort
	return x.greeting.kind == KindTunnel && x.target.Port != httpPort && (x.toCredentialHost() || x.verdict.ByPath || inspected || x.deferred)
}

// inspects reports whether x's session has the requests to x's target read.
func (x *exchange) inspects() bool { return x.session.Inspect && !x.verdict.Rule.IsTunnel() }

// sendsNothing reports whether x is a CONNECT that is recorded only if it was held or
// fails. The requests inside it have their own records.
func (x *exchange) sendsNothing() bool { return x.deferred || x.intercepts() }

// begin records the request as allowed, and arranges for it to be cut when that
// no longer holds.
func (x *exchange) begin(ctx context.Context) error {
	x.record.Outcome = Allowed
	if !x.sendsNothing() {
		if err := x.save(); err != nil {
			return notRecorded(err)
		}
	}
	if x.greeting.kind == KindTunnel {
		ctx = x.filter.running // a tunnel outlives its CONNECT
	}
	x.ctx, x.cut = x.whileAllowed(ctx)
	x.meter = relay.NewMeter(x.session.era.limits.Idle, func() { x.cut(relay.ErrSilent) })
	x.unwatch = x.watchCredentials()
	return context.Cause(x.ctx)
}

// whileAllowed returns a context that ends when x is no longer allowed.
func (x *exchange) whileAllowed(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	if x.target.Host == ownHost || x.deferred {
		return x.session.whileOpen(ctx)
	}
	ctx, release := x.session.Rules.WhileAllowed(ctx, x.query)
	if len(x.errands) == 0 {
		return ctx, release
	}
	releases := []context.CancelCauseFunc{release}
	for _, e := range x.errands {
		ctx, release = x.session.Rules.WhileAllowed(ctx, e.query)
		releases = append(releases, release)
	}
	return ctx, func(cause error) {
		for _, release := range releases {
			release(cause)
		}
	}
}
