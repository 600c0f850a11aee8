package filter

import (
	"bytes"
	"cmp"
	"errors"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/relay"
)

// An h1Conn is a connection that the server reads HTTP/1 from.
//
// When net/http cannot parse a request, it answers by itself and calls no
// handler, so that request would be on no Network list. An h1Conn keeps each
// head until a handler has it. A write before that is such an answer, and is
// replaced by a recorded refusal.
type h1Conn struct {
	net.Conn
	presence *presence // which is Conn
	client   *client
	parsing  atomic.Bool // it has a place in the capacity's parsing

	mu      sync.Mutex
	handled bool
	head    []byte
	weight  int  // of all that has come of the head
	tab     *tab // of a request that its handler is done with
	left    bool // the server has closed it, or given it away
}

func newH1Conn(conn net.Conn) *h1Conn {
	p := &presence{Conn: conn}
	return &h1Conn{Conn: p, presence: p, client: clientOf(conn)}
}

func (c *h1Conn) NetConn() net.Conn { return c.Conn }

func (c *h1Conn) CloseWrite() error { return relay.CloseWrite(c.Conn) }

// handle leaves a head that has no tab among those that are arriving, which are bounded too.
func (c *h1Conn) handle(_ http.ResponseWriter, _ *http.Request, t *tab) (done func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pauseParsing()
	if t != nil {
		c.client.headEnded()
	}
	c.handled, c.head, c.weight = true, nil, 0
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.tab = t; c.left {
			t.settle()
		}
	}
}

// enter is told each state that the server puts c in.
func (c *h1Conn) enter(state http.ConnState) {
	if state == http.StateNew || state == http.StateActive {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tab.settle()
	if c.left = state != http.StateIdle; !c.left {
		c.client.headEnded()
		c.handled, c.head, c.weight, c.tab = false, nil, 0, nil
	}
}

func (c *h1Conn) Read(p []byte) (int, error) {
	c.pauseParsing()
	n, err := c.Conn.Read(p)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.handled {
		return n, err
	}
	if len(c.head) < maxHeadSize {
		c.head = append(c.head, p[:n]...)
	}
	c.weight += headWeight(n, bytes.Count(p[:n], []byte("\n")))
	c.client.headGrew(c.weight)
	if c.weight > usualHead && err == nil {
		c.client.filter.capacity.parsing <- struct{}{}
		c.parsing.Store(true)
	}
	return n, err
}

// pauseParsing is called by whatever the server may do next with what it has read.
func (c *h1Conn) pauseParsing() {
	if c.parsing.Swap(false) {
		<-c.client.filter.capacity.parsing
	}
}

func (c *h1Conn) Close() error {
	c.pauseParsing()
	return c.Conn.Close()
}

func (c *h1Conn) Write(p []byte) (int, error) {
	c.mu.Lock()
	handled, head := c.handled, c.head
	c.mu.Unlock()
	if handled {
		return c.Conn.Write(p)
	}

	c.pauseParsing()
	problem := malformed(errors.New("its request line or headers are not valid HTTP/1.1"))
	if bytes.HasPrefix(p, []byte("HTTP/1.1 431 ")) {
		problem = headTooLarge()
	}
	c.refuse(string(head), problem)
	return 0, net.ErrClosed
}

// refuse reads what it can from a head that is no valid request. What it finds
// serves only to record the refusal.
func (c *h1Conn) refuse(head string, problem *refusal) {
	client := c.client
	defer c.Close()
	if !client.filter.enter() {
		return
	}
	defer client.filter.tasks.done()

	session := cmp.Or(client.identify(passwordIn(proxyAuthorization(head))), client.joined())
	if session == nil {
		problem.answerLast(c.Conn, allowlist.Host{})
		return
	}
	line, _, _ := strings.Cut(head, "\n")
	method, target, _ := strings.Cut(strings.TrimSuffix(line, "\r"), " ")
	target, _, _ = strings.Cut(target, " ")
	g := client.splitRequestLine(method, target, "")
	g.problem = problem

	// With a problem it is never admitted. It takes the way all the same, so that
	// a reserved address is called that in whatever spelling.
	x := newExchange(client, session, g)
	x.refuse(x.admit(client.filter.running)).answerLast(c.Conn, x.target.Host)
}

func proxyAuthorization(head string) string {
	for line := range strings.Lines(head) {
		if name, value, _ := strings.Cut(line, ":"); strings.EqualFold(name, "Proxy-Authorization") {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
