package filter

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/relay"
	"github.com/sandstile/sandstile/inject"
)

var (
	errClientLeft = errors.New("the client hung up")
	errUnfinished = errors.New("the proxy failed while carrying it")
)

// An exchange is one request on its way, from its greeting to its last record.
// One goroutine has it at a time.
type exchange struct {
	filter   *Filter
	client   *client
	session  *activeSession
	greeting greeting
	record   Record
	tab      *tab // nil if the session had no room for it

	// Set by admit, step by step.
	target  allowlist.Target
	query   allowlist.Query
	verdict allowlist.Verdict
	// deferred marks a CONNECT that no rule allows, but in which each request will be decided.
	deferred bool
	swap     *inject.Swap    // nil unless the host is a credential's
	ctx      context.Context // ends when the request must be cut
	cut      context.CancelCauseFunc
	meter    *relay.Meter
	unwatch  func() bool // stops watchCredentials

	body *peekedBody // nil if it has none
	// askedForCertificate is set when an origin wants a client certificate in a handshake for it.
	askedForCertificate atomic.Bool

	// For a request to a model.
	source  modelSource // nil if it has no body
	model   *modelCall
	errands []*errand

	origin   net.Conn  // of a tunnel
	unserved *unserved // nil if the server has read the greeting
	carried  bool      // a CONNECT's carrier has it, and will finish it
}

func newExchange(c *client, session *activeSession, g greeting) *exchange {
	return &exchange{filter: c.filter, client: c, session: session, greeting: g, record: Record{
		Session: session.Rules.ID(),
		Time:    time.Now(),
		Kind:    g.kind,
		Method:  recordWord(g.method),
		Path:    recordText(g.path),
		Open:    true,
	}}
}

func (x *exchange) save() error {
	return x.filter.config.Recorder.Record(x.filter.running, &x.record)
}
