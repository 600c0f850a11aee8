package filter

import "context"

// pipeline is what every request goes through before anything is sent, in whichever protocol it
// arrived. The HTTP listener registers its stages as goproxy's handlers (http.go). SOCKS5, direct
// TLS (listener.go) and WebSocket messages (websocket.go) call its run method.
var pipeline = newPipeline()

// newPipeline lists the stages in their order. The first one that fails refuses the request.
//
// A request that has passed them all is dialled and forwarded (forward.go), or becomes a tunnel
// (connect.go). Each request inside an intercepted tunnel starts here again.
func newPipeline() stages {
	// These checks need no network and no disk, so [Filter.Explain] can run them too. See policy.go.
	checks := policy{
		checkTarget,     // The host and port must be valid.
		findBackend,     // The configuration may send the host's requests to a backend. See backend.go.
		refuseReserved,  // Loopback, private and metadata addresses are always refused.
		checkConnection, // A request must match the CONNECT that it came in.
		checkBasePath,   // It must stay under its backend's URL.
		checkRoom,       // The session must have memory for it.
		applyRules,      // The session's rules allow it, deny it, or hold it for a person.
		checkCredential, // A credential goes only onto a listed route, and no other key passes there.
		checkBackendTLS, // A credential goes only to a backend with an https URL.
	}
	return stages{policy: checks, all: []stage{
		requireSession,
		countConnection,
		decide(checks),

		// These stages act only on a request with a credential. See model.go.
		findProviderActions,
		checkModels,
		checkBudget,
		checkProviderActions,
		holdProviderActions,
		vetProviderFetches,
		reserveBudget,
		decideAgain(checks), // The rules may have changed while the request was read or held.
		checkModels,
		checkProviderActions,
		recordProviderActions,

		recordAndStart, // Nothing leaves before its record is queued.
	}}
}

// A stage is one step of the pipeline. It waits no longer than its context lasts.
type stage func(context.Context, *transaction) error

type stages struct {
	all    []stage
	policy policy
}

// run returns nil if the request may leave. In both cases the caller must finish t.
func (s stages) run(ctx context.Context, t *transaction) error {
	for _, stage := range s.all {
		if err := stage(ctx, t); err != nil {
			return err
		}
	}
	return nil
}

// requireSession refuses a request for which client.identify has found no session, and one inside
// a CONNECT that was refused.
func requireSession(_ context.Context, t *transaction) error {
	c := t.client
	switch {
	case t.session == nil:
		c.closeUnlessJoined()
		if c.listenerSession != nil {
			return sessionEnded()
		}
		return passwordRequired()
	case c.outer != nil && c.outer.refusal != nil:
		return c.outer.refusal
	}
	return nil
}

// countConnection counts the connection against the session, and fails if it is one too many.
func countConnection(_ context.Context, t *transaction) error { return t.client.join(t.session) }

// decide returns the stage that applies the policy. It starts over if a reload happens meanwhile,
// as it may during a hold, so that a request is decided under a single configuration.
func decide(checks policy) stage {
	return func(ctx context.Context, t *transaction) error {
		for {
			err := checks.evaluate(ctx, &t.evaluation)
			t.decision.describe(&t.entry.Record)
			if !t.session.generation.hasEnded() {
				return err
			}
			t.session = t.session.refreshed()
			heldInVain := err != nil && t.entry.Outcome == Pending && !t.decision.verdict.Decided()
			if heldInVain && t.session.need(t.request, t.decision.query.Read) == t.decision.query.Need {
				return err // Nobody is asked the same question twice.
			}
		}
	}
}

// decideAgain is like decide, for a request that the provider acts on. That must still have its credential.
func decideAgain(checks policy) stage {
	applyPolicy := decide(checks)
	return func(ctx context.Context, t *transaction) error {
		if t.model == nil && len(t.actions) == 0 {
			return nil
		}
		if err := applyPolicy(ctx, t); err != nil {
			return err
		}
		if t.decision.swap == nil {
			return errCredentialChanged
		}
		return nil
	}
}

// recordAndStart records the request as allowed, and arranges for it to be cut when that no longer holds.
func recordAndStart(ctx context.Context, t *transaction) error {
	t.entry.Outcome = Allowed
	if !t.sendsNothing() {
		if err := t.entry.save(); err != nil {
			return err
		}
	}
	t.start(ctx)
	return context.Cause(t.ctx)
}
