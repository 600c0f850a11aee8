package filter

import (
	"context"
	"errors"
	"net/http"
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

	mu   sync.Mutex
	open []*exchange
	// stray has a reply that no open turn asked for. It may cost tokens all the same.
	stray *exchange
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
	t.open = append(t.open, x)
	return nil
}

func (t *turns) sent(x *exchange) {
	x.record.Status, x.record.Address, x.record.Credential = http.StatusOK, t.socket.record.Address, t.socket.record.Credential
}

// readReply takes a part of a message from the provider.
func (t *turns) readReply(p []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.open) == 0 && t.stray == nil {
		t.stray = t.newTurn()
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
	switch {
	case t.stray != nil:
		// A notice, like response.steer.pending, begins no response and must not take the next turn's.
		if reply := t.stray.model.reply; reply.Done() || reply.ID() == "" && reply.Usage().Total() == 0 {
			t.endStray(nil)
		}
	case len(t.open) > 0 && t.open[0].model.reply.Done():
		t.open[0].finish(nil)
		t.open = t.open[1:]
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
	t.cut(nil)
}
