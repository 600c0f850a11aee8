package filter

import (
	"context"
	"errors"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/panics"
	"github.com/sandstile/sandstile/inject"
)

// parallelLookups is for the hosts of one model request's URLs.
const parallelLookups = 8

var errNotSent = errors.New("the model request that named it was not sent")

// A need is something that a model request would have the provider do, and that a rule
// must allow: run a tool of its own, or fetch a URL.
type need struct {
	query   allowlist.Query
	verdict allowlist.Verdict
	fetch   *exchange // has a URL's own record; nil for a tool
}

func (x *exchange) needTool(name string) {
	x.needs = append(x.needs, &need{query: allowlist.Query{Target: x.target, Tool: name}})
}

func (x *exchange) needFetch(url inject.Fetch) {
	g := greeting{kind: KindHTTP, method: url.Method, path: url.Path}
	if url.Secure {
		g.kind = KindIntercepted
	}
	fetch := newExchange(x.client, x.session, g)
	fetch.target = url.Target
	fetch.record.Host, fetch.record.Port, fetch.record.FetchedBy = recordWord(url.Target.Host.String()), url.Target.Port, x.record.Host
	x.needs = append(x.needs, &need{query: g.queryFor(url.Target, x.session.need(url.Target.Host)), fetch: fetch})
}

// judge is the part of the request's way that needs no waiting.
func (n *need) judge(s *activeSession) error {
	if n.fetch != nil {
		n.fetch.session = s
		if err := n.fetch.refuseReserved(); err != nil {
			return err
		}
		if n.query.Need = s.need(n.query.Target.Host); n.query.Need == allowlist.NoRule {
			return notForProvider(n.query.Target) // it could bring any key
		}
	}
	if err := s.ReadOnly.check(n.query); err != nil {
		return err
	}
	n.verdict = s.Rules.Decide(n.query)
	switch {
	case n.verdict.Action == allowlist.Deny:
		return denied(n.query, n.verdict.Rule)
	case n.verdict.Rule == allowlist.Rule{}:
		return undecided(s.Name, n.query, n.verdict.Rule, s.whyNoRule())
	}
	return nil
}

// failFor refuses a need, and returns the refusal of the request that has it.
func (x *exchange) failFor(n *need, err error) error {
	r := *x.explain(err)
	rule := n.verdict.Rule.String()
	if r.reason == Denied {
		x.record.Rule = rule
	}
	if n.fetch != nil {
		switch r.reason {
		case Denied:
			n.fetch.record.Rule, rule = rule, allowlist.RuleFor(n.query.Target).String()
		case NotAllowed:
			n.fetch.record.NeededRule = rule
		default:
		}
		n.fetch.finish(&r)
		r.text = "The request names a URL for the provider to fetch. " + r.text
	}
	if x.record.NeededRule = ""; r.reason.outcome() == Blocked {
		x.record.NeededRule = rule
	}
	return &r
}

// awaitNeeds asks about all that no rule decides at once, and then looks the allowed hosts up.
func (x *exchange) awaitNeeds(ctx context.Context) error {
	var open []*need
	for _, n := range x.needs {
		if !n.verdict.Decided() {
			if err := x.recordPending(n, len(open) == 0); err != nil {
				return notRecorded(err)
			}
			open = append(open, n)
		}
	}
	if err := x.forEach(ctx, open, -1, func(ctx context.Context, n *need) (err error) {
		if n.verdict, err = x.await(ctx, n.query); err == nil && n.verdict.Action == allowlist.Deny {
			err = denied(n.query, n.verdict.Rule)
		}
		return err
	}); err != nil {
		return err
	}

	var looked sync.Map
	return x.forEach(ctx, x.needs, parallelLookups, func(ctx context.Context, n *need) error {
		if _, again := looked.LoadOrStore(n.query.Target.Host, true); again || n.fetch == nil {
			return nil
		}
		// The provider resolves for itself, so a name that fails here is not held against it.
		_, err := x.session.era.dialer.vettedAddresses(ctx, n.query.Target)
		if r, ok := errors.AsType[*refusal](err); ok && r.reason == ReservedAddress {
			return r
		}
		return ctx.Err()
	})
}

func (x *exchange) recordPending(n *need, first bool) error {
	for _, each := range [...]*exchange{x, n.fetch} {
		if each != nil && (each != x || first) {
			each.record.Outcome, each.record.NeededRule = Pending, n.verdict.Rule.String()
			if err := each.save(); err != nil {
				return err
			}
		}
	}
	return nil
}

// forEach does work for several needs at a time, and fails for the first that does.
func (x *exchange) forEach(ctx context.Context, needs []*need, atOnce int, work func(context.Context, *need) error) error {
	type failure struct {
		error
		*need
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for _, n := range needs {
		group.Go(func() error {
			if err := panics.Call(func() error { return work(ctx, n) }); err != nil {
				return failure{err, n}
			}
			return nil
		})
	}
	if first, ok := errors.AsType[failure](group.Wait()); ok {
		return x.failFor(first.need, first.error)
	}
	return nil
}

// recordNeeds puts each URL on the Network list before the provider learns of it.
func (x *exchange) recordNeeds() error {
	for _, n := range x.needs {
		if !n.verdict.Decided() { // its rule has gone again
			return x.failFor(n, undecided(x.session.Name, n.query, n.verdict.Rule, allowlist.ErrUndecided))
		}
	}
	x.record.NeededRule = ""
	for _, n := range x.needs {
		if n.fetch == nil {
			x.record.Rule = n.verdict.Rule.String()
			continue
		}
		record := &n.fetch.record
		record.Outcome, record.Rule, record.Open = Allowed, n.verdict.Rule.String(), false
		record.Detail = "The provider may be asked to fetch this URL. Sandstile cannot see whether it does."
		if err := n.fetch.save(); err != nil {
			return notRecorded(err)
		}
	}
	return nil
}

// dropNeeds completes the records of URLs that were held, when their request ends for another cause.
func (x *exchange) dropNeeds() {
	for _, n := range x.needs {
		switch {
		case n.fetch == nil || n.fetch.record.Outcome != Pending:
		case n.verdict.Action == allowlist.Deny:
			n.fetch.finish(denied(n.query, n.verdict.Rule))
		case n.verdict.Decided():
			n.fetch.finish(errNotSent)
		default:
			n.fetch.finish(undecided(x.session.Name, n.query, n.verdict.Rule, allowlist.ErrUndecided))
		}
	}
}
