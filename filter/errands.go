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

// An errand is something that a model request would have the provider do, and that a rule
// must allow: run a tool of its own, or fetch a URL.
type errand struct {
	query   allowlist.Query
	verdict allowlist.Verdict
	fetch   *exchange // has a URL's own record; nil for a tool
}

func (x *exchange) addTool(name string) {
	x.errands = append(x.errands, &errand{query: allowlist.Query{Target: x.target, Tool: name}})
}

func (x *exchange) addFetch(url inject.Fetch) {
	g := greeting{kind: KindHTTP, method: url.Method, path: url.Path}
	if url.Secure {
		g.kind = KindIntercepted
	}
	fetch := newExchange(x.client, x.session, g)
	fetch.target = url.Target
	fetch.record.Host, fetch.record.Port, fetch.record.FetchedBy = recordWord(url.Target.Host.String()), url.Target.Port, x.record.Host
	x.errands = append(x.errands, &errand{query: g.queryFor(url.Target, x.session), fetch: fetch})
}

// judge is the part of the request's way that needs no waiting.
func (e *errand) judge(s *activeSession) error {
	if e.fetch != nil {
		e.fetch.session = s
		if err := e.fetch.refuseReserved(); err != nil {
			return err
		}
		if e.query.Need = s.need(e.query.Target.Host); e.query.Need == allowlist.NoRule {
			return notForProvider(e.query.Target) // it could bring any key
		}
	}
	if err := s.ReadOnly.check(e.query); err != nil {
		return err
	}
	e.verdict = s.Rules.Decide(e.query)
	switch {
	case e.verdict.Action == allowlist.Deny:
		return denied(e.query, e.verdict.Rule)
	case e.verdict.Rule == allowlist.Rule{}:
		return undecided(s.Name, e.query, e.verdict.Rule, s.whyNoRule())
	}
	return nil
}

// failFor refuses an errand, and returns the refusal of the request that has it.
func (x *exchange) failFor(e *errand, err error) error {
	r := *x.explain(err)
	rule := e.verdict.Rule.String()
	if r.reason == Denied {
		x.record.Rule = rule
	}
	if e.fetch != nil {
		switch r.reason {
		case Denied:
			e.fetch.record.Rule, rule = rule, allowlist.RuleFor(e.query.Target).String()
		case NotAllowed:
			e.fetch.record.NeededRule = rule
		default:
		}
		e.fetch.finish(&r)
		r.text = "The request names a URL for the provider to fetch. " + r.text
	}
	if x.record.NeededRule = ""; r.reason.outcome() == Blocked {
		x.record.NeededRule = rule
	}
	return &r
}

// awaitErrands asks about all that no rule decides at once, and then looks the allowed hosts up.
func (x *exchange) awaitErrands(ctx context.Context) error {
	var open []*errand
	for _, e := range x.errands {
		if !e.verdict.Decided() {
			if err := x.recordPending(e, len(open) == 0); err != nil {
				return notRecorded(err)
			}
			open = append(open, e)
		}
	}
	decide := func(ctx context.Context, e *errand) (err error) {
		if e.verdict, err = x.await(ctx, e.query); err == nil && e.verdict.Action == allowlist.Deny {
			err = denied(e.query, e.verdict.Rule)
		}
		return err
	}
	if len(open) > 0 {
		if err := x.model.whileWatched(func() error { return x.forEach(ctx, open, -1, decide) }); err != nil {
			return err
		}
	}

	var looked sync.Map
	return x.forEach(ctx, x.errands, parallelLookups, func(ctx context.Context, e *errand) error {
		if _, again := looked.LoadOrStore(e.query.Target.Host, true); again || e.fetch == nil {
			return nil
		}
		// The provider resolves for itself, so a name that fails here is not held against it.
		// The era may be another after the hold, with another guard and resolver.
		_, err := x.filter.currentEra().dialer.vettedAddresses(ctx, e.query.Target)
		if r, ok := errors.AsType[*refusal](err); ok && r.reason == ReservedAddress {
			return r
		}
		return ctx.Err()
	})
}

func (x *exchange) recordPending(e *errand, first bool) error {
	for _, each := range [...]*exchange{x, e.fetch} {
		if each != nil && (each != x || first) {
			each.record.Outcome, each.record.NeededRule = Pending, e.verdict.Rule.String()
			if err := each.save(); err != nil {
				return err
			}
		}
	}
	return nil
}

// forEach does work for several errands at a time, and fails for the first that does.
func (x *exchange) forEach(ctx context.Context, errands []*errand, atOnce int, work func(context.Context, *errand) error) error {
	type failure struct {
		error
		*errand
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for _, e := range errands {
		group.Go(func() error {
			if err := panics.Call(func() error { return work(ctx, e) }); err != nil {
				return failure{err, e}
			}
			return nil
		})
	}
	if first, ok := errors.AsType[failure](group.Wait()); ok {
		return x.failFor(first.errand, first.error)
	}
	return nil
}

// recordErrands puts each URL on the Network list before the provider learns of it.
func (x *exchange) recordErrands() error {
	for _, e := range x.errands {
		if !e.verdict.Decided() { // its rule has gone again
			return x.failFor(e, undecided(x.session.Name, e.query, e.verdict.Rule, allowlist.ErrUndecided))
		}
	}
	x.record.NeededRule = ""
	for _, e := range x.errands {
		if e.fetch == nil {
			x.record.Rule = e.verdict.Rule.String()
			continue
		}
		record := &e.fetch.record
		record.Outcome, record.Rule, record.Open = Allowed, e.verdict.Rule.String(), false
		record.Detail = "The provider may be asked to fetch this URL. Sandstile cannot see whether it does."
		if err := e.fetch.save(); err != nil {
			return notRecorded(err)
		}
	}
	return nil
}

// dropErrands completes the records of URLs that were held, when their request ends for another cause.
func (x *exchange) dropErrands() {
	for _, e := range x.errands {
		switch {
		case e.fetch == nil || e.fetch.record.Outcome != Pending:
		case e.verdict.Action == allowlist.Deny:
			e.fetch.finish(denied(e.query, e.verdict.Rule))
		case e.verdict.Decided():
			e.fetch.finish(errNotSent)
		default:
			e.fetch.finish(undecided(x.session.Name, e.query, e.verdict.Rule, allowlist.ErrUndecided))
		}
	}
}
