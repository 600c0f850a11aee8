package filter

import (
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/lifecycle"
	"github.com/sandstile/sandstile/filter/internal/netconn"
	"github.com/sandstile/sandstile/filter/internal/panics"
	"github.com/sandstile/sandstile/filter/internal/relay"
	"github.com/sandstile/sandstile/filter/internal/spool"
	"github.com/sandstile/sandstile/filter/internal/upstream"
	"github.com/sandstile/sandstile/inject"
)

// This file has the pipeline's stages for a request with a credential. They keep the sandbox from
// using the provider as a way out, from using other models than its own, and from overspending.

// parallelLookups is how many hosts of one model request's URLs are resolved at once.
const parallelLookups = 8

const waitingForBudget = "It waits for other model requests of the session, which may use up the token budget. Nothing has left yet."

// findProviderActions reads the body of a model request, and lists the tools that the provider
// would run and the URLs that it would fetch.
func findProviderActions(ctx context.Context, t *transaction) error {
	swap := t.decision.swap
	if swap == nil {
		return nil
	}
	addTool := func(name string) { t.actions = append(t.actions, newProviderTool(t.request.target, name)) }
	if tool := swap.Tool(); tool != "" {
		addTool(tool)
	}
	needsToolsModel := swap.Tool() != "" && swap.LimitsModels(t.session.Models)
	if !swap.CarriesModelRequests() && !needsToolsModel || !t.request.hasBody && t.message == nil {
		return nil
	}

	t.model = &modelCall{session: t.session, entry: t.entry}
	request, err := readModelRequest(ctx, t)
	if err != nil {
		return explainReadError(ctx, t, err)
	}
	t.entry.Model = sanitizeModel(request.Model)
	if err := checkOfferedTools(t.session.ReadOnly, request.Offered); err != nil {
		return err
	}
	request.Offered = nil // The list would otherwise stay in memory for as long as the reply takes.

	if t.message != nil && request.Spends && !request.Answered {
		request.Models = append(request.Models, t.message.steeredModels...)
	}
	for _, tool := range request.Tools {
		addTool(tool)
	}
	if request.Previous != "" {
		history, own := t.session.storedResponses.Peek(request.Previous)
		if !own {
			history = inject.Input{Most: inject.ContextWindow}
		}
		if !own && !slices.Contains(request.Tools, storedTool) {
			addTool(storedTool)
		}
		if request.Answered || t.message == nil || !t.message.historyReserved {
			request.AddHistory(history)
		}
	}
	for _, url := range request.Fetches {
		t.actions = append(t.actions, newProviderFetch(t.session, t.entry.Host, url))
	}
	t.model.request = request
	return nil
}

func readModelRequest(ctx context.Context, t *transaction) (inject.ModelRequest, error) {
	swap := t.decision.swap
	if t.message != nil {
		payload, err := t.message.Payload()
		if err != nil {
			return inject.ModelRequest{}, err
		}
		return swap.ReadModelRequest(ctx, payload, nil)
	}

	if t.exchange.Request.ContentLength > inject.MaxModelRequest {
		return inject.ModelRequest{}, spool.ErrTooLarge
	}
	t.model.body = t.session.newModelSpool()
	if err := t.exchange.CopyBody(ctx, t.model.body, t.session.generation.idleTimeout); err != nil {
		return inject.ModelRequest{}, err
	}
	return swap.ReadModelRequest(ctx, t.model.body.Reader(), t.request.header)
}

func explainReadError(ctx context.Context, t *transaction, err error) error {
	switch {
	case refusalOf(t.session.Name, err) != nil, ctx.Err() != nil, errors.Is(err, netconn.ErrClientLeft), errors.Is(err, relay.ErrIdleTimeout):
		return err
	case errors.Is(err, inject.ErrRequestTooLarge):
		return modelRequestTooLarge(err)
	case errors.Is(err, inject.ErrRequestUnreadable):
		return notSpooled(err)
	}
	return malformed(err)
}

// checkOfferedTools refuses, in a read-only session, a request that offers the model a tool which
// is not listed.
func checkOfferedTools(readOnly *ReadOnly, offered []string) error {
	if readOnly == nil {
		return nil
	}
	for _, tool := range offered {
		if !slices.Contains(readOnly.Tools, tool) {
			return toolNotListed(tool)
		}
	}
	return nil
}

// checkModels refuses a request that could use a model which its credential or its session does not allow.
func checkModels(_ context.Context, t *transaction) error {
	swap := t.decision.swap
	if swap == nil {
		return nil
	}
	var read *inject.ModelRequest
	if t.model != nil {
		read = &t.model.request
	}
	// The session's models may have changed while the request was read or held.
	return swap.CheckModels(t.request.forInject(), read, t.session.refreshed().Models)
}

// checkBudget refuses a model request that cannot fit the token budget. It reserves nothing yet.
func checkBudget(_ context.Context, t *transaction) error {
	m := t.model
	if m == nil || !m.request.Spends || t.session.Account == nil {
		return nil
	}
	m.reservation = t.session.Account.tokens.NewReservation(m.request)
	return m.reservation.Check()
}

// checkProviderActions refuses a request with an action that is reserved or denied. It runs before
// any hold, so that nobody is asked about a request that could not be sent anyway.
func checkProviderActions(_ context.Context, t *transaction) error {
	for _, action := range t.actions {
		if err := action.check(t.session); err != nil {
			return action.refuse(*t.refusalFor(err), t.entry)
		}
	}
	return nil
}

// holdProviderActions asks a person about all undecided actions at once.
func holdProviderActions(ctx context.Context, t *transaction) error {
	held := slices.DeleteFunc(slices.Clone(t.actions), func(a *providerAction) bool { return a.verdict.Decided() })
	if len(held) == 0 {
		return nil
	}
	if err := t.entry.savePending(held[0].verdict.Rule); err != nil {
		return err
	}
	for _, action := range held {
		if action.fetch == nil {
			continue
		}
		if err := action.fetch.savePending(action.verdict.Rule); err != nil {
			return err
		}
	}
	return t.watcher.Watch(ctx, func(ctx context.Context) error {
		return forEachAction(ctx, t, held, len(held), func(ctx context.Context, a *providerAction) (err error) {
			a.verdict, err = t.session.awaitDecision(ctx, a.query)
			return err
		})
	})
}

// vetProviderFetches resolves the hosts of the allowed URLs, and refuses those with only reserved
// addresses. The provider resolves for itself, so a name that fails here is not held against it.
func vetProviderFetches(ctx context.Context, t *transaction) error {
	if len(t.actions) == 0 {
		return nil
	}
	var seen sync.Map
	return forEachAction(ctx, t, t.actions, parallelLookups, func(ctx context.Context, a *providerAction) error {
		if a.fetch == nil {
			return nil
		}
		if _, again := seen.LoadOrStore(a.query.Target.Host, true); again {
			return nil
		}
		// A reload during the hold may have brought another guard and resolver.
		_, err := t.session.shared.generations.current().dialer.Resolve(ctx, a.query.Target)
		if e, ok := errors.AsType[*upstream.DialError](err); ok && notDialled(e).reason == ReservedAddress {
			return err
		}
		return ctx.Err()
	})
}

// forEachAction calls work for up to limit actions at a time, and refuses the first for which it fails.
func forEachAction(ctx context.Context, t *transaction, actions []*providerAction, limit int, work func(context.Context, *providerAction) error) error {
	type failure struct {
		error
		action *providerAction
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(limit)
	for _, action := range actions {
		group.Go(func() error {
			if err := panics.Call(func() error { return work(ctx, action) }); err != nil {
				return failure{err, action}
			}
			return nil
		})
	}
	if first, ok := errors.AsType[failure](group.Wait()); ok {
		return first.action.refuse(*t.refusalFor(first.error), t.entry)
	}
	return nil
}

// reserveBudget reserves the request's input, and waits while only other requests' reservations
// are in the way. It runs after any hold, so that no request waits behind a person's decision.
func reserveBudget(ctx context.Context, t *transaction) error {
	if t.model == nil || t.model.reservation == nil {
		return nil
	}
	reservation := t.model.reservation
	if !t.model.request.Answered {
		return reservation.Commit()
	}
	if mustWait := reservation.Enqueue(); !mustWait {
		return reservation.Wait(ctx)
	}

	t.entry.Outcome, t.entry.NeededRule, t.entry.Detail = Pending, "", waitingForBudget
	err := t.entry.save()
	t.entry.Detail = ""
	if err != nil {
		return err
	}
	ctx, cancel := t.session.whileOpen(ctx)
	defer cancel(nil)
	ctx, stop := withCancelFrom(ctx, t.session.shared.tasks.Accepting(), lifecycle.ErrStopping)
	defer stop(nil)
	return t.watcher.Watch(ctx, reservation.Wait)
}

// recordProviderActions puts each URL on the Network list before the provider learns of it.
func recordProviderActions(_ context.Context, t *transaction) error {
	if t.model == nil && len(t.actions) == 0 {
		return nil
	}
	for _, action := range t.actions {
		if !action.verdict.Decided() { // Its rule has been removed again.
			return action.refuse(*undecided(t.session.Name, action.query, action.verdict.Rule, allowlist.ErrUndecided), t.entry)
		}
	}
	t.entry.NeededRule = ""
	for _, action := range t.actions {
		if err := action.recordAllowed(t.entry); err != nil {
			return err
		}
	}
	return nil
}
