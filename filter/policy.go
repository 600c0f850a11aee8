package filter

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/reads"
	"github.com/sandstile/sandstile/filter/internal/statuspage"
	"github.com/sandstile/sandstile/inject"
)

// errWouldHold ends a dry run at the point where a real request would be held.
var errWouldHold = errors.New("the request would be held")

// A decision is what a session's policy has found out about one request.
type decision struct {
	query   allowlist.Query   // what the rules were asked
	verdict allowlist.Verdict // what they answered
	// deferred marks a CONNECT that no rule allows, but in which each request will be decided.
	deferred bool
	// swap puts the real credential on the request. It is nil unless the route is a credential's.
	swap *inject.Swap
	// statusPage marks a request that the filter answers by itself.
	statusPage bool
	// backend gets the request in place of its target. It is zero for an ordinary host.
	backend allowlist.Backend
}

func (d decision) toBackend() bool { return d.backend.IsValid() }

// byKeyring reports whether the session's credentials decide the request, in place of its allow rules.
func (d decision) byKeyring() bool { return d.query.Need == allowlist.NoRule }

// describe copies the decision into a record.
func (d decision) describe(record *Record) {
	record.Read, record.Rule, record.Backend = d.query.Read, "", d.backend.URL()
	if d.verdict.Decided() && !d.deferred {
		record.Rule = d.verdict.Rule.String()
	}
	if d.statusPage {
		record.Detail = "Sandstile answered this itself, and nothing left."
	}
}

// An evaluation applies a session's policy to a request. It sends nothing and looks nothing up,
// so a dry run can use it too.
type evaluation struct {
	session  *activeSession
	request  request
	decision decision
	live     liveRequest // nil in a dry run
	limitErr error       // set by the listener if the session has no room for the request
}

// A liveRequest can do the two things that a decision may have to wait for.
type liveRequest interface {
	// bodyPasses reads the request's body, without consuming it, and applies check to it.
	bodyPasses(ctx context.Context, check reads.BodyCheck) (bool, error)
	// hold waits for a person to decide, and fails unless the request is then allowed.
	hold(ctx context.Context, q allowlist.Query, offered allowlist.Rule) (allowlist.Verdict, error)
}

// A policy is a list of checks, each of which may refuse a request.
type policy []func(context.Context, *evaluation) error

// evaluate runs the checks in their order, from a fresh decision.
func (p policy) evaluate(ctx context.Context, e *evaluation) error {
	e.decision = decision{}
	for _, check := range p {
		if err := check(ctx, e); err != nil {
			return err
		}
	}
	return nil
}

// checkTarget refuses a request whose host and port could not be parsed.
func checkTarget(_ context.Context, e *evaluation) error {
	switch r := e.request; {
	case r.targetErr == nil:
		return nil
	case r.problem != nil:
		return r.problem
	default:
		return malformed(r.targetErr)
	}
}

// refuseReserved refuses a reserved address or name, such as 169.254.169.254 or localhost.
// A name that resolves to a reserved address is refused later, by the dialer.
func refuseReserved(_ context.Context, e *evaluation) error {
	if e.decision.toBackend() {
		return nil // The backend's host is never looked up, and the dialer vets the addresses of its URL.
	}
	return e.session.generation.dialer.CheckTarget(e.request.target)
}

// checkConnection refuses a request that is malformed, or does not match the connection it came on.
func checkConnection(_ context.Context, e *evaluation) error {
	switch r := e.request; {
	case r.problem != nil:
		return r.problem
	case r.outer != nil && (r.target != r.outer.target || r.kind != r.outer.kind):
		return nameMismatch(r.outer.target, "the request inside it is for another host, port or scheme")
	case r.kind == KindHTTP && r.target.Port == httpsPort:
		return nameMismatch(r.target, "the request is not over TLS")
	}
	return nil
}

// checkRoom refuses a request that is over one of the session's limits. It comes after the checks
// whose refusals are final, so that nobody is invited to retry a reserved address.
func checkRoom(_ context.Context, e *evaluation) error { return e.limitErr }

// applyRules asks the session's rules, and holds the request if they do not decide it.
func applyRules(ctx context.Context, e *evaluation) error {
	if e.request.target.Host == statuspage.Host {
		return checkStatusRequest(e) // The rules have no say about that host.
	}
	s, d := e.session, &e.decision
	d.query = newQuery(s, e.request)
	if err := e.reconsiderAsRead(ctx); err != nil {
		return err
	}
	if err := checkReadOnly(s, d.query); err != nil {
		return err
	}
	d.verdict = s.Rules.Decide(d.query)
	if !d.verdict.Decided() {
		if err := e.checkWorthAsking(); err != nil {
			return err
		}
	}

	switch {
	case d.verdict.Action != allowlist.Allow && e.canDecideInside():
		d.deferred = true
		return nil
	case d.verdict.Action == allowlist.Deny:
		return denied(d.query, d.verdict.Rule)
	case !d.verdict.Decided() && e.live == nil:
		return errWouldHold
	case !d.verdict.Decided():
		verdict, err := e.live.hold(ctx, d.query, d.verdict.Rule)
		d.verdict = verdict
		if err != nil {
			return withoutCredential(err, s, e.request)
		}
	}

	// From here on the query describes what must stay allowed while the request lasts. Path rules
	// cannot see into a tunnel, and a tunnel must not outlast the TUNNEL rule that exempts it.
	d.query.Parsed = d.query.Parsed && (e.intercepts() || e.request.target.Port == httpPort)
	d.query.Uninspected = s.Inspect && e.request.isConnect() && !d.query.Parsed && d.verdict.Rule.IsTunnel()
	return nil
}

// checkCredential lets a request that needs no rule pass only if the keyring accepts it.
func checkCredential(ctx context.Context, e *evaluation) error {
	r := e.request
	switch {
	case !e.decision.byKeyring():
		return nil
	case r.kind == KindHTTP || !e.session.Keys.HasTarget(r.target):
		return notOverTLS(r.target)
	case e.intercepts():
		return nil // Each request inside the CONNECT is checked by itself.
	}
	swap, err := e.session.Keys.Check(ctx, r.forKeyring(e.decision.query.Read))
	if err != nil {
		return credentialRefused(r.target, err)
	}
	e.decision.swap = swap
	return nil
}

// newQuery returns what the rules are asked about r. At first, any CONNECT counts as one whose
// requests could be parsed.
func newQuery(s *activeSession, r request) allowlist.Query {
	q := allowlist.Query{Target: r.target, Parsed: r.isConnect()}
	if !r.isConnect() {
		q.Method, q.Path, q.Inspected = r.forInject().RuleMethod(), r.path, s.Inspect || s.generation.backends.HasHost(r.target.Host)
		q.Read, _ = r.classify(q.Method)
	}
	q.Need = s.need(r, q.Read)
	return q
}

// checkReadOnly refuses, in a read-only session, whatever would need a rule.
func checkReadOnly(s *activeSession, q allowlist.Query) error {
	if s.ReadOnly != nil && (q.Need != allowlist.NoRule || q.Tool != "") {
		return readOnlySession()
	}
	return nil
}

func checkStatusRequest(e *evaluation) error {
	r := e.request
	isRead := (r.method == http.MethodGet || r.method == http.MethodHead) && !r.hasBody
	isWebPort := r.target.Port == httpPort || r.target.Port == httpsPort
	if !isWebPort || (!isRead && !r.isConnect()) {
		return malformed(fmt.Errorf("%s answers only GET and HEAD, on ports 80 and 443", statuspage.Host))
	}
	e.decision.statusPage = true
	return nil
}

// reconsiderAsRead changes the query about a POST whose body shows that it only fetches.
func (e *evaluation) reconsiderAsRead(ctx context.Context) error {
	q := &e.decision.query
	_, check := e.request.classify(q.Method)
	if check == nil || e.live == nil || e.session.Rules.Decide(*q).Action == allowlist.Deny {
		return nil
	}
	isRead, err := e.live.bodyPasses(ctx, check)
	if isRead {
		q.Read, q.Need = true, e.session.need(e.request, true)
	}
	return err
}

// checkWorthAsking refuses an undecided request that no person should be asked about.
func (e *evaluation) checkWorthAsking() error {
	s, r, d := e.session, e.request, e.decision
	if d.verdict.Rule == (allowlist.Rule{}) {
		return s.noRuleToOffer(d.query)
	}
	// The header of a CONNECT shows who sent it. It is not needed if a path will show that later.
	var connectHeader http.Header
	if r.isConnect() && !e.canDecideInside() {
		connectHeader = r.header
	}
	isSideHost := !d.verdict.ByPath && (slices.Contains(s.SideHosts, r.target.Host) || s.Keys.IsSideRequest(r.target.Host, connectHeader))
	if isSideHost || inject.IsSideRoute(r.forInject()) || s.Keys.IsStrayRequest(r.forInject()) {
		return sideTraffic(s.Name, r.target, d.verdict.Rule)
	}
	return nil
}

// canDecideInside reports whether a CONNECT can be accepted whatever the rules say, because the
// filter will read and decide each request in it. A person is then asked about a method and a
// path, and a refusal is a response that the client shows.
func (e *evaluation) canDecideInside() bool {
	port := e.request.target.Port
	speaksHTTP := port%1000 == httpsPort || port == httpPort // By custom, ports like 8443 are for HTTPS.
	return (e.session.Inspect && speaksHTTP || e.decision.toBackend()) && e.request.isConnect() && !e.decision.byKeyring()
}

// inspects reports whether the session has the requests to this target read.
func (e *evaluation) inspects() bool { return e.session.Inspect && !e.decision.verdict.Rule.IsTunnel() }

// intercepts reports whether the request is a CONNECT whose TLS the filter must end.
func (e *evaluation) intercepts() bool {
	d, port := e.decision, e.request.target.Port
	if !e.request.isConnect() || port == httpPort {
		return false
	}
	return d.byKeyring() || d.toBackend() || d.verdict.ByPath || d.deferred || (port == httpsPort && (e.inspects() || d.statusPage))
}

// sendsNothing reports whether the request is a CONNECT that only wraps other requests. Those have
// their own records, so the CONNECT is recorded only if it was held or fails.
func (e *evaluation) sendsNothing() bool { return e.decision.deferred || e.intercepts() }
