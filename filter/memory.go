package filter

import (
	"cmp"
	"net/http"
	"strings"
	"sync"
)

// A weight is about the memory that something keeps while it lasts, with the stacks of its
// goroutines. All that a session has open counts against [Limits.Memory] and
// [Limits.TotalMemory] by these.
const (
	// A connection has one of these three.
	weightOfTunnel      = 12 << 10
	weightOfConnection  = 24 << 10 // that the server reads
	weightOfIntercepted = 96 << 10

	// An h2 connection adds this from its first head in several frames. A byte of those can
	// stand for a whole line, and the decoder keeps its buffer.
	weightOfLargeH2Head = 320 << 10

	// A request adds its head and these.
	weightOfRequest = 16 << 10
	weightOfReply   = 48 << 10

	weightOfOrigin    = 24 << 10 // a connection that requests are forwarded on
	weightOfTLSOrigin = 80 << 10
	// Such a connection keeps the origin's certificates, parsed. It adds this for each byte of
	// a handshake that is larger than usual.
	weightOfCertificateByte = 10
	usualHandshake          = 16 << 10
	// It adds this from its first h2 head in several frames.
	weightOfLargeH2Reply = 3 * maxReplyHeadSize

	// A head's bytes are kept more than once, and each line becomes an entry in a map.
	weightOfByte = 3
	weightOfLine = 96
	// weightOfUnparsedByte is for a head whose lines cannot be seen, and may all be short.
	weightOfUnparsedByte = 20
	copiesOfReplyHead    = 3

	// The decoders of a reply that is masked.
	weightOfGzip = 64 << 10
	weightOfZstd = 9 << 20
)

func headWeight(size, lines int) int { return size*weightOfByte + lines*weightOfLine }

func requestWeight(r *http.Request) int {
	head := headWeight(measureHead(r))
	weight := weightOfRequest + head
	if r.Method != http.MethodConnect {
		weight += weightOfReply + head // which is copied to be forwarded
	}
	if r.ProtoMajor == 2 && r.ContentLength != 0 {
		weight += narrowWindow
	}
	return weight
}

// replyWeight is what res takes beyond weightOfReply.
func replyWeight(res *http.Response, masked bool) (weight int) {
	if head := headWeight(measureHeader(res.Header)); head > usualHead {
		weight = copiesOfReplyHead * head
	}
	if coding := res.Header["Content-Encoding"]; masked && coding != nil {
		weight += weightOfGzip
		if strings.EqualFold(coding[0], "zstd") {
			weight += weightOfZstd
		}
	}
	return weight
}

// take reports whether the session has room for weight, which its memory must be given back.
func (s *sessionState) take(weight int64) bool { return s.takeFrom(&s.memory, weight) }

// A tab is memory that a session has taken for one purpose, and gives back all at once.
type tab struct {
	session *sessionState

	mu      sync.Mutex
	weight  int64
	settled bool
	refusal *refusal // of the last weight that did not fit
}

// openTab returns nil if there is no session, or it has no room for weight.
func (s *activeSession) openTab(weight int) *tab {
	if s == nil || !s.take(int64(weight)) {
		return nil
	}
	return &tab{session: s.sessionState, weight: int64(weight)}
}

// add returns a refusal if there is no room. Once t is settled it does nothing.
func (t *tab) add(weight int) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.settled, weight == 0:
	case t.session.take(int64(weight)):
		t.weight += int64(weight)
	default:
		t.refusal = t.session.outOfMemory()
		return t.refusal
	}
	return nil
}

// addOptional reports whether weight fits within that percentage of the session's memory.
func (t *tab) addOptional(weight, percent int64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.settled || !t.session.memory.TakeWithin(weight, percent) {
		return false
	}
	t.weight += weight
	return true
}

// explain returns the refusal in place of err, if there was one. A parser may have hidden it.
func (t *tab) explain(err error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err != nil && t.refusal != nil {
		return t.refusal
	}
	return err
}

// settle may be called on nil, and more than once.
func (t *tab) settle() {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.session.memory.Give(t.weight)
	t.weight, t.settled = 0, true
}

// setTab gives x its tab. With none, x will be refused.
func (x *exchange) setTab(t *tab) {
	if x.tab = t; t == nil {
		x.greeting.problem = cmp.Or(x.greeting.problem, x.session.outOfMemory())
	}
}

// reweigh reports whether c counts against a session that has room for its new weight.
func (c *client) reweigh(weight int64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.setWeight(weight)
}

// weighMore is reweigh for something that c keeps besides.
func (c *client) weighMore(weight int64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.setWeight(c.weight + weight)
}

// setWeight needs c.mu.
func (c *client) setWeight(weight int64) bool {
	switch {
	case c.counted == nil:
		return false
	case weight <= c.weight:
		c.counted.memory.Give(c.weight - weight)
	case !c.counted.take(weight - c.weight):
		return false
	}
	c.weight = weight
	return true
}
