package filter

import (
	"cmp"
	"net/http"
)

// A weight is about the memory that something keeps while it lasts, with the stacks of its
// goroutines. All that a session has open counts against [Limits.Memory] by these.
const (
	// A connection has one of these three.
	weightOfTunnel      = 12 << 10
	weightOfConnection  = 24 << 10 // that the server reads
	weightOfIntercepted = 96 << 10

	// A request adds its head and these.
	weightOfRequest = 16 << 10
	weightOfReply   = 48 << 10

	weightOfOrigin    = 24 << 10 // a connection that requests are forwarded on
	weightOfTLSOrigin = 80 << 10

	// A head's bytes are kept more than once, and each line becomes an entry in a map.
	weightOfByte = 3
	weightOfLine = 96
)

func headWeight(size, lines int) int { return size*weightOfByte + lines*weightOfLine }

func requestWeight(r *http.Request) int {
	weight := weightOfRequest + headWeight(measureHead(r))
	if r.Method != http.MethodConnect {
		weight += weightOfReply
	}
	if r.ProtoMajor == 2 && r.ContentLength != 0 {
		weight += narrowWindow
	}
	return weight
}

// take reports whether the session has room for weight, which its memory must be given back.
func (s *sessionState) take(weight int64) bool {
	if s.memory.Take(weight) {
		return true
	}
	s.pool.closeIdle()
	return s.memory.Take(weight)
}

// weigh counts a request against its session's memory until release is called. Past the
// limit, x will be refused.
func (x *exchange) weigh(weight int) (release func()) {
	session := x.session
	if !session.take(int64(weight)) {
		x.greeting.problem = cmp.Or(x.greeting.problem, outOfMemory(session.memory.Limit()))
		return func() {}
	}
	return func() { session.memory.Give(int64(weight)) }
}

// reweigh reports whether c counts against a session that has room for its new weight.
func (c *client) reweigh(weight int64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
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
