package filter

import (
	"context"

	"github.com/sandstile/sandstile/allowlist"
)

// inside is what holds for every request inside one CONNECT.
type inside struct {
	session *activeSession
	target  allowlist.Target
	kind    Kind
	refusal *refusal // if set, the answer to whatever is asked
}

// handOver gives conn back to the server, which reads the requests inside. It
// stays open only while x's target is allowed.
func (x *exchange) handOver(conn servedConn, in inside) fate {
	c := x.client
	in.session, in.target = x.session, x.target
	c.inside = &in

	if in.refusal != nil {
		c.after(headTimeout, c.retire)
	} else {
		allowed, release := x.whileAllowed(context.Background())
		stop := context.AfterFunc(allowed, c.retire)
		c.onClose(func() {
			stop()
			release(nil)
		})
	}
	if !x.filter.servers.deliver(conn) {
		return spent
	}
	return served
}
