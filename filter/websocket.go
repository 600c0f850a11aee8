package filter

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/budget"
	"github.com/sandstile/sandstile/filter/internal/relay"
	"github.com/sandstile/sandstile/filter/internal/spool"
	"github.com/sandstile/sandstile/filter/internal/websocket"
	"github.com/sandstile/sandstile/inject"
)

// maxUnanswered is how many requests on one WebSocket may be waiting for their replies.
const maxUnanswered = 64

// A modelSocket is a WebSocket to a model. Each message from the sandbox is a model request with
// its own transaction and record, and the provider answers them in order.
type modelSocket struct {
	handshake *transaction
	gate      *websocket.Gate
	ctx       context.Context
	cut       context.CancelCauseFunc

	mu         sync.Mutex
	unanswered []*transaction // oldest first
	// unsolicited counts a reply that no open request asked for. It may cost tokens all the same.
	unsolicited *modelCall
	// steering has the reservations of messages that get no reply of their own. The provider may
	// bill them with a later reply, so they last until a reply that began after them has ended.
	steering []*budget.Reservation
	// steeringBeforeReply is how many of those were sent before the latest reply began.
	steeringBeforeReply int
	latestModels        []string // of the latest request that was sent
}

// relayModelSocket relays a WebSocket to a model until it ends.
func relayModelSocket(handshake *transaction, sandbox net.Conn, origin io.ReadWriteCloser) error {
	s := &modelSocket{handshake: handshake}
	s.ctx, s.cut = context.WithCancelCause(handshake.ctx)
	s.gate = websocket.NewGate(s.ctx, s.cut, sandbox, s)
	defer s.close()
	defer s.gate.Release()

	err := relay.Run(s.ctx, s.gate, origin, handshake.meter, handshake.session.limits.Memory())
	if r := refusalOf(handshake.session.Name, context.Cause(s.ctx)); r != nil {
		return r
	}
	return err
}

// NewSpool implements [websocket.Handler].
func (s *modelSocket) NewSpool() *spool.Spool { return s.handshake.session.newModelSpool() }

// Check implements [websocket.Handler]. It takes a message through the pipeline.
func (s *modelSocket) Check(message *websocket.Message) (answer []byte) {
	t := newTransaction(s.handshake.client, s.handshake.session.refreshed(), s.handshake.request)
	t.entry.Method, t.watcher = allowlist.WebSocket, s.gate
	s.mu.Lock()
	t.message = &socketMessage{Message: message, historyReserved: len(s.steering) > 0, steeredModels: s.latestModels}
	if len(s.unanswered) >= maxUnanswered {
		t.limitErr = tooManyUnanswered()
	}
	s.mu.Unlock()

	err := pipeline.run(s.ctx, t)
	if err == nil && t.model == nil {
		err = errCredentialChanged
	}
	if err != nil {
		r := t.refusalFor(err)
		t.entry.Status, answer = renderEvent(r)
		t.finish(r)
		return answer
	}

	s.markSent(t.entry)
	t.dialled = s.handshake.dialled
	// The bytes move to the message's record, so that none is counted twice.
	t.meter.AddSent(int(message.Size()))
	s.handshake.meter.AddSent(-int(message.Size()))
	if t.model.request.Answered {
		s.awaitReply(t)
	} else {
		s.steer(t.model)
		t.finish(nil)
	}
	return nil
}

func (s *modelSocket) markSent(e *entry) {
	handshake := s.handshake.entry
	e.Status, e.Address, e.Backend, e.Credential = http.StatusOK, handshake.Address, handshake.Backend, handshake.Credential
}

func (s *modelSocket) awaitReply(t *transaction) {
	t.model.expectReply(t.decision.swap)
	ctx := t.ctx
	context.AfterFunc(ctx, func() {
		// A single request cannot be cut, as it must be when its tool's rule is removed. So the socket is.
		if cause := context.Cause(ctx); !errors.Is(cause, context.Canceled) {
			s.cut(cause)
		}
	})

	s.mu.Lock()
	defer s.mu.Unlock()
	s.unanswered = append(s.unanswered, t)
	s.latestModels = t.model.request.Models
	s.steeringBeforeReply = len(s.steering)
	// The reply that ends first may belong to any request, so the smallest reservation is released first.
	for i := len(s.unanswered) - 1; i > 0; i-- {
		older, newer := s.unanswered[i-1].model, s.unanswered[i].model
		if older.reservation == nil || newer.reservation == nil || older.reply.Done() || older.reservation.Size() <= newer.reservation.Size() {
			break
		}
		older.reservation, newer.reservation = newer.reservation, older.reservation
	}
}

// steer takes over the reservation of a message that gets no reply of its own.
func (s *modelSocket) steer(message *modelCall) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.unanswered {
		t.model.steered = true
	}
	if message.reservation != nil {
		s.steering = append(s.steering, message.reservation)
		message.reservation = nil
	}
}

// releaseSteeringLocked releases the oldest count reservations of steering messages.
func (s *modelSocket) releaseSteeringLocked(count int) {
	for _, reservation := range s.steering[:count] {
		reservation.Release()
	}
	s.steering, s.steeringBeforeReply = slices.Delete(s.steering, 0, count), 0
}

// OriginData implements [websocket.Handler].
func (s *modelSocket) OriginData(p []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.unanswered) == 0 && s.unsolicited == nil {
		s.startUnsolicitedLocked()
	}
	if s.unsolicited != nil {
		s.unsolicited.readReply(p)
		return
	}
	oldest := s.unanswered[0]
	oldest.model.readReply(p)
	oldest.meter.AddReceived(len(p))
	s.handshake.meter.AddReceived(-len(p))
}

// OriginMessageEnd implements [websocket.Handler].
func (s *modelSocket) OriginMessageEnd() {
	s.mu.Lock()
	defer s.mu.Unlock()
	var billed bool
	switch {
	case s.unsolicited != nil:
		billed = s.unsolicited.charged.Total() > 0
		// A notice such as response.steer.pending begins no response, and must not swallow the next one.
		reply := s.unsolicited.reply
		if isNotice := reply.ID() == "" && reply.Usage().Total() == 0; isNotice || reply.Done() {
			s.endUnsolicitedLocked(nil)
		}
	case len(s.unanswered) > 0 && s.unanswered[0].model.reply.Done():
		billed = s.unanswered[0].model.charged.Total() > 0
		s.unanswered[0].finish(nil)
		s.unanswered = s.unanswered[1:]
	}
	if billed && len(s.unanswered) == 0 {
		s.releaseSteeringLocked(s.steeringBeforeReply)
	}
}

func (s *modelSocket) startUnsolicitedLocked() {
	session := s.handshake.session.refreshed()
	e := newEntry(session, s.handshake.request)
	e.Method, e.Outcome = allowlist.WebSocket, Allowed
	s.markSent(e)
	s.unsolicited = &modelCall{session: session, entry: e, reply: s.handshake.decision.swap.NewModelReply(inject.ModelRequest{})}
	s.steeringBeforeReply = len(s.steering)
}

// endUnsolicitedLocked records the unsolicited reply if it has cost anything. r is nil if it was complete.
func (s *modelSocket) endUnsolicitedLocked(r *refusal) {
	if m := s.unsolicited; m.reply.Usage().Total() > 0 {
		m.entry.close(r, nil)
		m.close()
		m.entry.update()
	}
	s.unsolicited = nil
}

// close completes the records of the requests that the socket's end has cut.
func (s *modelSocket) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unsolicited != nil {
		s.endUnsolicitedLocked(connectionCut(s.handshake.request.target, websocket.ErrClosed))
	}
	for _, t := range s.unanswered {
		t.finish(websocket.ErrClosed)
	}
	s.releaseSteeringLocked(len(s.steering))
	s.cut(nil)
}
