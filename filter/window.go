package filter

import (
	"crypto/tls"
	"math"
	"net"
)

// Over h2, whatever a peer may send ahead waits in this process while the other
// side does not read. A fast transfer needs a wide window, so each session has some
// of those, and narrow ones for the rest.
const (
	narrowWindow = 64 << 10
	wideUpload   = 1 << 20
	// maxWideClients is how many of a session's connections get wideUpload.
	maxWideClients = 32
	// maxFrameSize is the least that h2 allows. Each connection keeps a buffer of it.
	maxFrameSize = 16 << 10
)

// replyWindows says how many of a session's open requests get each window.
var replyWindows = [...]struct{ requests, size int }{{16, 4 << 20}, {48, 1 << 20}, {math.MaxInt, narrowWindow}}

// listenerFor chooses the server that reads the requests inside x.
func (x *exchange) listenerFor(conn net.Conn) *innerListener {
	if _, h2 := conn.(*tls.Conn); !h2 {
		return x.filter.inner
	}
	wide := &x.session.wideClients
	if wide.Add(1) > maxWideClients {
		wide.Add(-1)
		return x.filter.narrow
	}
	x.client.onClose(func() { wide.Add(-1) })
	return x.filter.inner
}
