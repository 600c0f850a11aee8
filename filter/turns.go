package filter

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/spool"
	"github.com/sandstile/sandstile/inject"
)

// maxOpenTurns is how many requests on one WebSocket may wait for their replies.
const maxOpenTurns = 64

var errSocketClosed = errors.New("its WebSocket closed before the reply was complete")

// turns are the model requests on one WebSocket. Each is an exchange of its own, and the
// provider answers them in order.
type turns struct {
	socket *exchange
	ctx    context.Context // of the socket
	cut    context.CancelCauseFunc
	// whileWatched runs a message's wait, and cuts the socket if the sandbox leaves it meanwhile.
	whileWatched func(wait func() error) error

	mu   sync.Mutex
	open []*exchange
	// stray has a reply that no open turn asked for. It may cost tokens all the same.
	stray *exchange
	// steering are the claims of the messages that have no reply of their own. The provider may
	// bill them with a later reply, so they last until one that began after them has ended.
	steering []*reservation
	// steeringBefore is how many of those came before the latest reply began.
	steeringBefore int
}

func newTurns(socket *exchange) *turns {
	t := &turns{socket: socket}
	t.ctx, t.cut = context.WithCancelCause(socket.ctx)
	return t
}

func (t *turns) newSpool() *spool.Spool { return t.socket.newSpool() }

func (t *turns) newTurn() *exchange {
	x := newExchange(t.socket.client, t.socket.filter.latest(t.socket.session), t.socket.greeting)
	x.record.Method, x.record.Host, x.record.Port = allowlist.WebSocket, t.socket.record.Host, t.socket.record.Port
	return x
}

// admit takes a message the way of any request. It returns the event that refuses it, or nil.
func (t *turns) admit(message *spool.Spool, read func(context.Context, *inject.Swap) (inject.ModelRequest, error)) (refused []byte) {
	x := t.newTurn()
	x.source = func(ctx context.Context, _ *spool.Spool) (inject.ModelRequest, error) {
		x.model.socket = t
		t.mu.Lock()
		open := len(t.open)
		t.mu.Unlock()
		if open >= maxOpenTurns {
			return inject.ModelRequest{}, tooManyTurns()
		}
		return read(ctx, x.swap)
	}
	err := x.admit(t.ctx)
	if err == nil && x.model == nil {
		err = errCredentialChanged
	}
	if err != nil {
		r := x.explain(err)
		x.record.Status, refused = r.event()
		x.finish(r)
		return refused
	}

	t.sent(x)
	x.meter.Sent(int(message.Size()))
	t.socket.meter.Sent(-int(message.Size())) // so that no byte is on two records
	if !x.model.Answered {
		t.steer(x.model)
		x.finish(nil)
		return nil
	}
	x.expectReply()
	ctx := x.ctx
	context.AfterFunc(ctx, func() {
		if cause := context.Cause(ctx); !errors.Is(cause, context.Canceled) { // as when a tool's rule is removed
			t.cut(cause)
		}
	})
	t.mu.Lock()
	defer t.mu.Unlock()
	t.open, t.steeringBefore = append(t.open, x), len(t.steering)
	t.sortReservations()
	return nil
}

// sortReservations has the turns give the smallest reservation back first, since the reply that
// ends first may belong to any of them. It needs t.mu.
func (t *turns) sortReservations() {
	for i := len(t.open) - 1; i > 0; i-- {
		a, b := t.open[i-1].model, t.open[i].model
		if a.reservation == nil || b.reservation == nil || a.reply.Done() || a.reservation.wanted.Most <= b.reservation.wanted.Most {
			return
		}
		a.reservation, b.reservation = b.reservation, a.reservation
	}
}

// steer takes over the claim of a message that has no reply of its own.
func (t *turns) steer(message *modelCall) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, x := range t.open {
		x.model.steered = true
	}
	if message.reservation != nil {
		t.steering, message.reservation = append(t.steering, message.reservation), nil
	}
}

// isSteered reports whether a message has claimed the history already. It is false for a nil t.
func (t *turns) isSteered() bool {
	if t == nil {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.steering) > 0
}

// releaseSteering ends the oldest claims. It needs t.mu.
func (t *turns) releaseSteering(count int) {
	for _, claim := range t.steering[:count] {
		claim.release()
	}
	t.steering, t.steeringBefore = slices.Delete(t.steering, 0, count), 0
}

func (t *turns) sent(x *exchange) {
	x.record.Status, x.record.Address, x.record.Credential = http.StatusOK, t.socket.record.Address, t.socket.record.Credential
}

// readReply takes a part of a message from the provider.
func (t *turns) readReply(p []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.open) == 0 && t.stray == nil {
		t.stray, t.steeringBefore = t.newTurn(), len(t.steering)
		t.stray.target, t.stray.record.Outcome = t.socket.target, Allowed
		t.stray.model = &modelCall{body: t.newSpool(), reply: t.socket.swap.NewModelReply(inject.ModelRequest{})}
		t.sent(t.stray)
	}
	if t.stray != nil {
		t.stray.readReply(p)
		return
	}
	t.open[0].readReply(p)
	t.open[0].meter.Received(len(p))
	t.socket.meter.Received(-len(p))
}

func (t *turns) endOfMessage() {
	t.mu.Lock()
	defer t.mu.Unlock()
	var billed bool
	switch {
	case t.stray != nil:
		billed = t.stray.model.charged.Total() > 0
		// A notice, like response.steer.pending, begins no response and must not take the next turn's.
		if reply := t.stray.model.reply; reply.Done() || reply.ID() == "" && reply.Usage().Total() == 0 {
			t.endStray(nil)
		}
	case len(t.open) > 0 && t.open[0].model.reply.Done():
		billed = t.open[0].model.charged.Total() > 0
		t.open[0].finish(nil)
		t.open = t.open[1:]
	}
	if billed && len(t.open) == 0 {
		t.releaseSteering(t.steeringBefore)
	}
}

func (t *turns) endStray(err error) {
	if t.stray.model.reply.Usage().Total() > 0 {
		t.stray.finish(err)
	}
	t.stray = nil
}

// end cuts the socket, and returns why.
func (t *turns) end(cause error) error {
	t.cut(cause)
	return cause
}

// close completes the turns that the socket's end has cut.
func (t *turns) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stray != nil {
		t.endStray(errSocketClosed)
	}
	for _, x := range t.open {
		x.finish(errSocketClosed)
	}
	t.releaseSteering(len(t.steering))
	t.cut(nil)
}
