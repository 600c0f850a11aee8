package filter

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/relay"
	"github.com/sandstile/sandstile/filter/internal/spool"
	"github.com/sandstile/sandstile/inject"
)

const (
	// maxResponses is how many ids of responses are remembered for a session.
	maxResponses = 4096
	// storedTool is the rule's name for what the provider keeps, and a request only refers to.
	storedTool = "stored"
)

// A modelCall is the part of an exchange that the provider's model answers.
type modelCall struct {
	inject.ModelRequest
	body    *spool.Spool
	reply   *inject.ModelReply // nil unless the provider may be at work on it
	charged inject.Usage

	reservation *reservation // nil unless it spends from an account
	socket      *turns       // nil unless it is a message on a WebSocket
	steered     bool         // a message with no reply of its own was sent while it was under way
}

// whileWatched runs a wait that ends if the sandbox leaves its WebSocket. The server sees to
// that for HTTP.
func (m *modelCall) whileWatched(wait func() error) error {
	if m == nil || m.socket == nil {
		return wait()
	}
	return m.socket.whileWatched(wait)
}

// A modelSource gets a request's body into a spool, and reads it.
type modelSource func(context.Context, *spool.Spool) (inject.ModelRequest, error)

// judgeModelRequest has the checks that stand between a credential and the provider's
// own ways out.
func (x *exchange) judgeModelRequest(ctx context.Context) error {
	if x.swap == nil {
		return nil
	}
	if tool := x.swap.Tool(); tool != "" {
		x.addTool(tool)
	}
	if x.swap.CarriesModelRequests() && x.source != nil {
		if err := x.readModelRequest(ctx); err != nil {
			return err
		}
	}
	if x.model == nil && len(x.errands) == 0 {
		return nil
	}
	if err := x.checkBudget(); err != nil {
		return err
	}
	if err := x.refuseAtOnce(); err != nil {
		return err
	}
	if err := x.awaitErrands(ctx); err != nil {
		return err
	}
	if err := x.reserveInput(ctx); err != nil { // after any hold, so that nobody waits behind a question
		return err
	}
	// That may have taken long, and meanwhile anything may have changed.
	if err := x.judgeInOneEra(ctx); err != nil {
		return err
	}
	if x.swap == nil {
		return errCredentialChanged
	}
	if err := x.refuseAtOnce(); err != nil {
		return err
	}
	return x.recordErrands()
}

// refuseAtOnce comes before a hold, so that nobody is asked about a request that could
// not be sent anyway.
func (x *exchange) refuseAtOnce() error {
	for _, e := range x.errands {
		if err := e.judge(x.session); err != nil {
			return x.failFor(e, err)
		}
	}
	return nil
}

func (x *exchange) readModelRequest(ctx context.Context) (err error) {
	x.model = &modelCall{body: x.newSpool()}
	x.model.ModelRequest, err = x.source(ctx, x.model.body)
	switch _, refused := errors.AsType[*refusal](err); {
	case err == nil:
	case refused, ctx.Err() != nil, errors.Is(err, errClientLeft), errors.Is(err, relay.ErrSilent):
		return cmp.Or(context.Cause(x.filter.running), err)
	case errors.Is(err, inject.ErrRequestTooLarge):
		return modelRequestTooLarge(err)
	case errors.Is(err, inject.ErrRequestUnreadable):
		return notSpooled(err)
	default:
		return malformed(err)
	}

	x.record.Model = recordWord(x.model.Model)
	if err := x.session.ReadOnly.checkOffer(x.model.Offered); err != nil {
		return err
	}
	x.model.Offered = nil // for as long as the reply takes
	for _, tool := range x.model.Tools {
		x.addTool(tool)
	}
	if id := x.model.Previous; id != "" && !x.session.responses.Contains(id) && !slices.Contains(x.model.Tools, storedTool) {
		x.addTool(storedTool)
	}
	if id := x.model.Previous; id != "" && (x.model.Answered || !x.model.socket.isSteered()) {
		x.model.AddHistory(x.session.historyOf(id))
	}
	for _, fetch := range x.model.Fetches {
		x.addFetch(fetch)
	}
	return nil
}

// bodyOf is the source for an HTTP request.
func (x *exchange) bodyOf(w http.ResponseWriter, r *http.Request) modelSource {
	return func(ctx context.Context, into *spool.Spool) (inject.ModelRequest, error) {
		if r.ContentLength > inject.MaxModelRequest {
			return inject.ModelRequest{}, errModelRequestSize
		}
		controller, buf := http.NewResponseController(w), replyBuffers.Get()
		defer replyBuffers.Put(buf)
		for done := false; !done; {
			_ = controller.SetReadDeadline(time.Now().Add(x.session.era.limits.Idle))
			n, err := r.Body.Read(buf)
			switch done = errors.Is(err, io.EOF); {
			case isTimeout(err):
				return inject.ModelRequest{}, relay.ErrSilent
			case errors.Is(err, io.ErrUnexpectedEOF):
				return inject.ModelRequest{}, errClientLeft
			case err != nil && !done:
				return inject.ModelRequest{}, cmp.Or(ctx.Err(), errBodyFraming)
			}
			if err := spoolBytes(into, buf[:n]); err != nil {
				return inject.ModelRequest{}, err
			}
		}
		_ = controller.SetReadDeadline(time.Time{})
		return x.swap.ReadModelRequest(ctx, into.Reader(), r.Header)
	}
}

func spoolBytes(into *spool.Spool, p []byte) error {
	const framing = 1 << 20 // what a WebSocket's frames or a compressor may add
	if into.Size()+int64(len(p)) > inject.MaxModelRequest+framing {
		return errModelRequestSize
	}
	if _, err := into.Write(p); err != nil {
		return notSpooled(err)
	}
	return nil
}

// withSpooledBody returns r with the body that was read.
func (m *modelCall) withSpooledBody(r *http.Request) *http.Request {
	r = r.Clone(r.Context())
	r.Body = m.body.Reader()
	r.Header.Del("Expect") // it has been met
	return r
}

// endModelCall is the model's part of finish.
func (x *exchange) endModelCall() {
	x.dropErrands()
	if m := x.model; m != nil {
		_ = m.body.Close()
		if m.reply != nil {
			x.charge()
		}
		m.reservation.release()
	}
}

// isSocket reports whether x is a WebSocket whose messages are model requests.
func (x *exchange) isSocket() bool {
	return x.swap != nil && x.swap.CarriesModelRequests() && x.query.Method == allowlist.WebSocket
}
