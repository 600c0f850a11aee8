package filter

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/httpserver"
	"github.com/sandstile/sandstile/filter/internal/netconn"
	"github.com/sandstile/sandstile/filter/internal/reads"
	"github.com/sandstile/sandstile/filter/internal/relay"
	"github.com/sandstile/sandstile/filter/internal/upstream"
	"github.com/sandstile/sandstile/filter/internal/websocket"
	"github.com/sandstile/sandstile/inject"
)

// A transaction takes one request from its arrival to its last record. It ties together the
// request, the decision about it and its record, and owns what must be released at the end.
// Only one goroutine uses it at a time.
type transaction struct {
	evaluation
	entry  *entry // nil if the request belongs on no Network list
	client *client

	// The listener sets these, as far as its protocol has them.
	watcher  clientWatcher
	exchange *httpserver.Exchange
	message  *socketMessage

	// These are set for a request that the provider acts on.
	model   *modelCall
	actions []*providerAction

	// These are set once the request is allowed.
	ctx                     context.Context // ends when the request must be cut
	cut                     context.CancelCauseFunc
	meter                   *relay.Meter
	stopWatchingCredentials func() bool

	dialled  *upstream.Conn // the latest connection that the request was sent on, or nil
	origin   net.Conn       // of a tunnel
	detached bool           // a CONNECT's connection has been taken over by code that will finish the transaction
}

// A clientWatcher notices that the client leaves while its request waits.
type clientWatcher interface {
	// Watch calls wait, and fails if that fails or if the client has left.
	Watch(ctx context.Context, wait func(context.Context) error) error
}

// A socketMessage is a model request that arrived as a WebSocket message.
type socketMessage struct {
	*websocket.Message
	// historyReserved is set if an earlier steering message has reserved tokens for the conversation.
	historyReserved bool
	// steeredModels are those of the socket's latest request, which a steering message keeps at work.
	steeredModels []string
}

// newTransaction starts a transaction. session is nil if the client could not be identified.
func newTransaction(c *client, session *activeSession, r request) *transaction {
	t := &transaction{evaluation: evaluation{session: session, request: r}, client: c}
	t.live = t
	// The record of a refused CONNECT also stands for the requests inside it.
	if session != nil && (c.outer == nil || c.outer.refusal == nil) {
		t.entry = newEntry(session, r)
	}
	return t
}

func (t *transaction) bodyPasses(ctx context.Context, check reads.BodyCheck) (bool, error) {
	body, err := t.exchange.PeekBody(ctx, reads.MaxBody, t.session.generation.idleTimeout)
	if body == nil {
		return false, err
	}
	select {
	case t.session.shared.bodyCheck <- struct{}{}:
		defer func() { <-t.session.shared.bodyCheck }()
		return check.Passes(body, t.request.header), nil
	case <-ctx.Done():
		return false, context.Cause(ctx)
	}
}

func (t *transaction) hold(ctx context.Context, q allowlist.Query, offered allowlist.Rule) (allowlist.Verdict, error) {
	t.entry.Read = q.Read
	if err := t.entry.savePending(offered); err != nil {
		return allowlist.Verdict{}, err
	}
	var verdict allowlist.Verdict
	err := t.watcher.Watch(ctx, func(ctx context.Context) (err error) {
		verdict, err = t.session.awaitDecision(ctx, q)
		return err
	})
	if !verdict.Decided() {
		t.entry.NeededRule = verdict.Rule.String() // The offer may have changed meanwhile.
	}
	return verdict, err
}

// start marks an allowed request as running. From now on it is cut if it stays silent for too
// long, or if a change of rules or credentials no longer allows it.
func (t *transaction) start(ctx context.Context) {
	if t.request.isConnect() {
		ctx = t.session.shared.tasks.Running() // A tunnel outlives its CONNECT.
	}
	t.ctx, t.cut = t.whileAllowed(ctx)
	t.meter = relay.NewMeter(t.session.generation.idleTimeout, func() { t.cut(relay.ErrIdleTimeout) })
	t.stopWatchingCredentials = t.watchCredentials()
}

// whileAllowed returns a context that ends when the rules no longer allow the request, or one of
// its provider's actions.
func (t *transaction) whileAllowed(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	if t.decision.statusPage || t.decision.deferred {
		return t.session.whileOpen(ctx)
	}
	ctx, cancel := t.session.Rules.WhileAllowed(ctx, t.decision.query)
	if len(t.actions) == 0 {
		return ctx, cancel
	}
	cancels := []context.CancelCauseFunc{cancel}
	for _, action := range t.actions {
		ctx, cancel = t.session.Rules.WhileAllowed(ctx, action.query)
		cancels = append(cancels, cancel)
	}
	return ctx, func(cause error) {
		for _, cancel := range cancels {
			cancel(cause)
		}
	}
}

// watchCredentials cuts the request if, after a reload, the credentials would not let it through
// in the same way.
func (t *transaction) watchCredentials() (stop func() bool) {
	ctx, cut, session, query, r := t.ctx, t.cut, t.session, t.decision.query, t.request
	swapped := t.decision.swap != nil
	if r.isConnect() {
		r = r.withoutHeader()
	}
	return context.AfterFunc(session.generation.ctx, func() {
		for now := session; ctx.Err() == nil; {
			now = now.refreshed()
			keysChanged := swapped && !slices.Equal(now.Keys, session.Keys)
			if now.need(r, query.Read) != query.Need || keysChanged && keysRefuse(ctx, now.Keys, r.forKeyring(query.Read)) {
				cut(errCredentialChanged)
			}
			select {
			case <-now.generation.ctx.Done():
			case <-ctx.Done():
			}
		}
	})
}

// keysRefuse ignores a credential's health, which does not matter to a request that has left.
func keysRefuse(ctx context.Context, keys inject.Keyring, r inject.Request) bool {
	_, err := keys.Check(ctx, r)
	_, unhealthy := errors.AsType[*inject.UnhealthyError](err)
	return err != nil && !unhealthy
}

// offerTunnel is for a connection that cannot work under inspection. It asks a person for the
// TUNNEL rule of the target, and returns advice for the sandbox. It returns "" if there can be none.
func (t *transaction) offerTunnel() (advice string) {
	if t.decision.statusPage || t.session.ReadOnly != nil {
		return ""
	}
	connect := request{kind: KindTunnel, target: t.request.target}
	rule, offered := t.session.Rules.Ask(allowlist.Query{Target: connect.target, Need: t.session.need(connect, false), Uninspected: true})
	if !offered {
		return ""
	}
	t.entry.NeededRule = rule.String()
	return tunnelAdvice(t.session.Name, rule)
}

// refusalFor turns any error of the transaction into a refusal.
func (t *transaction) refusalFor(err error) *refusal {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r
	}
	if r := refusalOf(t.session.Name, err); r != nil {
		return r
	}
	if t.client.conn.WasCutForMemory() {
		return cutForMemory()
	}
	// When the request was cut on purpose, the I/O error is only the symptom.
	err = cmp.Or(context.Cause(t.session.shared.tasks.Running()), t.cutCause(), err)
	switch {
	case t.dialled != nil && t.dialled.CutCause() != nil:
		err = t.dialled.CutCause()
	case errors.Is(err, context.Canceled):
		err = netconn.ErrClientLeft
	}
	return connectionCut(t.request.target, err)
}

// connectedTo notes the connection to the origin, which a reload may cut.
func (t *transaction) connectedTo(conn *upstream.Conn) {
	t.dialled, t.entry.Address = conn, conn.Address()
}

func (t *transaction) cutCause() error {
	if t.ctx == nil {
		return nil
	}
	return context.Cause(t.ctx)
}

// refuse finishes the transaction with err, and returns the refusal for the sandbox.
func (t *transaction) refuse(err error) *refusal {
	r := t.refusalFor(err)
	if t.entry != nil {
		t.entry.Status = statusOf(r, t.request.forInject())
	}
	t.finish(r)
	return r
}

// finish completes the record and releases all that the transaction holds. err is nil if the
// request ended well. Only the first call counts.
func (t *transaction) finish(err error) {
	if t.entry == nil || !t.entry.Open {
		return
	}
	var r *refusal
	if err != nil {
		r = t.refusalFor(err)
	}
	t.entry.close(r, t.decision.swap)

	for _, action := range t.actions {
		action.abandon()
	}
	if t.model != nil {
		t.model.close()
	}
	if t.ctx != nil {
		t.entry.BytesSent, t.entry.BytesReceived = t.meter.Stop()
		t.stopWatchingCredentials()
		t.cut(nil)
	}
	if t.origin != nil {
		_ = t.origin.Close()
	}
	if err != nil || !t.sendsNothing() || t.entry.NeededRule != "" {
		t.entry.update()
	}
}

// finishAfterPanic must be deferred by whoever starts a transaction. It does nothing unless a
// panic has skipped the call of finish.
func (t *transaction) finishAfterPanic() {
	if !t.detached {
		t.finish(errPanicked)
	}
}
