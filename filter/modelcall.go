package filter

import (
	"cmp"
	"io"
	"net/http"

	"github.com/sandstile/sandstile/filter/internal/budget"
	"github.com/sandstile/sandstile/filter/internal/spool"
	"github.com/sandstile/sandstile/inject"
)

// A modelCall counts the tokens of one request to a model, and charges them to the session.
type modelCall struct {
	request inject.ModelRequest
	session *activeSession
	entry   *entry
	body    *spool.Spool // nil for a WebSocket message, which its gate keeps

	reservation *budget.Reservation // nil unless the request spends from an account
	reply       *inject.ModelReply  // nil unless the provider may be working on the request
	charged     inject.Usage
	// steered is set if, meanwhile, a WebSocket message was sent that gets no reply of its own.
	steered bool
}

// expectReply starts the count. From now on the request costs something, even if it is cut.
func (m *modelCall) expectReply(swap *inject.Swap) {
	if !m.request.Answered {
		return
	}
	m.reply = swap.NewModelReply(m.request)
	m.entry.Usage = m.reply.Usage()
	m.entry.update() // The estimate must stand if the process dies.
}

// forgetReply undoes expectReply, for a request on which the provider has done no work.
func (m *modelCall) forgetReply() { m.reply, m.entry.Usage = nil, inject.Usage{} }

// watchResponse counts the tokens in res while the sandbox reads it. An error response costs nothing.
func (m *modelCall) watchResponse(res *http.Response) {
	switch {
	case m.reply == nil:
	case res.StatusCode >= http.StatusMultipleChoices:
		m.forgetReply()
		m.reservation.Release()
	default:
		res.Body = countedBody{res.Body, m}
	}
}

type countedBody struct {
	io.ReadCloser
	call *modelCall
}

func (b countedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.call.readReply(p[:n])
	return n, err
}

// readReply takes the next bytes of the reply. It must see them before the sandbox does, because
// they decide whether the sandbox's next request fits the budget.
func (m *modelCall) readReply(p []byte) {
	earlierID, earlierInput := m.reply.ID(), m.reply.ReportedInput()
	_, _ = m.reply.Write(p)
	if m.reply.ID() != earlierID {
		m.rememberResponse()
	}
	if input := m.reply.ReportedInput(); earlierInput == 0 && input > 0 && m.trustsFirstReport() {
		m.reservation.Confirm(input)
	}
	if m.reply.Done() {
		m.charge()
	}
}

// trustsFirstReport reports whether the input that Anthropic reports at a reply's start is final.
// A tool or a fetch may add more input, and on a WebSocket the report may be for another request.
func (m *modelCall) trustsFirstReport() bool {
	return m.reservation != nil && m.body != nil && len(m.request.Tools)+len(m.request.Fetches) == 0
}

func (m *modelCall) rememberResponse() {
	if id := m.reply.ID(); id != "" {
		m.session.storedResponses.Add(id, m.reply.History())
	}
}

// charge replaces the reservation with what the reply has cost so far.
func (m *modelCall) charge() {
	usage := m.reply.Usage()
	if m.steered && usage.Total() == 0 { // The error that ended the reply may have been about the other message.
		usage = inject.Usage{Input: m.request.Input.Likely, Estimated: true}
	}
	m.entry.Model, m.entry.Usage = cmp.Or(sanitizeModel(m.reply.Model()), m.entry.Model), usage
	if account := m.session.Account; account != nil {
		account.tokens.Charge(m.charged, usage)
	}
	m.charged = usage
	m.reservation.Release()
	m.rememberResponse()
}

// close makes the last charge, and releases what the call holds.
func (m *modelCall) close() {
	if m.body != nil {
		_ = m.body.Close()
	}
	if m.reply != nil {
		m.charge()
	}
	m.reservation.Release()
}
