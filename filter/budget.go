package filter

import (
	"cmp"
	"context"
	"io"
	"net/http"

	"github.com/sandstile/sandstile/inject"
)

const waitsForBudget = "It waits for other model requests of the session, which may use up the token budget. Nothing has left yet."

// historyOf returns the input that comes with a stored response, as far as the session knows it.
func (s *activeSession) historyOf(response string) inject.Input {
	if history, ok := s.responses.Peek(response); ok {
		return history
	}
	return inject.Input{Most: inject.ContextWindow}
}

// checkBudget refuses a request that cannot fit, and reserves nothing yet.
func (x *exchange) checkBudget() error {
	m := x.model
	if m == nil || !m.Spends || x.session.Account == nil {
		return nil
	}
	m.reservation = x.session.Account.newReservation(x.session.Name, m.ModelRequest)
	return m.reservation.check()
}

// reserveInput waits while only other requests' reservations are in the way.
func (x *exchange) reserveInput(ctx context.Context) error {
	m := x.model
	switch {
	case m == nil || m.reservation == nil:
		return nil
	case !m.Answered:
		return m.reservation.promise()
	case m.reservation.request():
		return m.reservation.wait(ctx)
	}

	x.record.Outcome, x.record.NeededRule, x.record.Detail = Pending, "", waitsForBudget
	err := x.save()
	if x.record.Detail = ""; err != nil {
		return notRecorded(err)
	}
	ctx, cancel := x.session.whileOpen(ctx)
	defer cancel(nil)
	defer context.AfterFunc(x.filter.holding, func() { cancel(errStopping) })()
	return m.whileWatched(func() error { return m.reservation.wait(ctx) })
}

// expectReply starts the count: from now on the request costs something, even if it is cut.
func (x *exchange) expectReply() {
	if m := x.model; m != nil && m.Answered {
		m.reply = x.swap.NewModelReply(m.ModelRequest)
		x.record.Usage = m.reply.Usage()
		_ = x.save() // so that it stands if the process dies; begin's record vouches for the request
	}
}

// watchReply reads a reply's body as the client does. An error of the provider's costs nothing.
func (x *exchange) watchReply(res *http.Response) {
	switch m := x.model; {
	case m == nil || m.reply == nil:
	case res.StatusCode >= http.StatusMultipleChoices:
		m.reply, x.record.Usage = nil, inject.Usage{}
		m.reservation.release()
	default:
		res.Body = watchedBody{res.Body, x}
	}
}

type watchedBody struct {
	io.ReadCloser
	x *exchange
}

func (b watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.x.readReply(p[:n])
	return n, err
}

// readReply must see bytes before the client does, whose next request is judged by them.
func (x *exchange) readReply(p []byte) {
	m := x.model
	id, input := m.reply.ID(), m.reply.ReportedInput()
	_, _ = m.reply.Write(p)
	if m.reply.ID() != id {
		x.rememberResponse()
	}
	if input == 0 && m.reply.ReportedInput() > 0 {
		m.noteInput(m.reply.ReportedInput())
	}
	if m.reply.Done() {
		x.charge()
	}
}

// noteInput takes the provider's first report of the input, which Anthropic gives at a reply's start.
func (m *modelCall) noteInput(reported int64) {
	// A tool or a fetch may add more input, and a WebSocket's report may be another turn's.
	if r := m.reservation; r != nil && m.socket == nil && len(m.Tools)+len(m.Fetches) == 0 {
		if r.isWhole {
			r.account.calibrate(m.Input, reported)
		}
		r.settle(reported)
	}
}

func (x *exchange) rememberResponse() {
	if reply := x.model.reply; reply.ID() != "" {
		x.session.responses.Add(reply.ID(), reply.History())
	}
}

// charge puts what the reply has cost in the place of the reservation.
func (x *exchange) charge() {
	m := x.model
	usage := m.reply.Usage()
	if m.steered && usage.Total() == 0 { // the error that ended it may have been about the other message
		usage = inject.Usage{Input: m.Input.Likely, Estimated: true}
	}
	x.record.Model, x.record.Usage = cmp.Or(recordWord(m.reply.Model()), x.record.Model), usage
	if a := x.session.Account; a != nil {
		a.replace(m.charged, usage)
	}
	m.charged = usage
	m.reservation.release()
	x.rememberResponse()
}
