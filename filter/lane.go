package filter

import (
	"net"
	"net/http"
)

// Over h2, whatever a peer may send ahead waits in this process while the other side does
// not read, and a window cannot be taken back. HTTP/1 leaves all that to the system.
const (
	// narrowWindow is enough for a stream of events.
	narrowWindow = 64 << 10
	// maxStreams is for one connection of a sandbox. Its own window is as wide as all of
	// theirs together, so that an upload that is held stalls no other.
	maxStreams = 250
	// maxFrameSize is the least that h2 allows. Each connection keeps a buffer of it.
	maxFrameSize = 16 << 10
)

// A lane is a way to offer origins h2. Each has connections of its own.
type lane int

const (
	widestLane lane = iota
	wideLane
	narrowLane
	laneCount
)

// windows has the window of each lane, and the percentage of a session's
// memory up to which a wide one is granted.
var windows = [...]struct{ size, share int64 }{
	widestLane: {4 << 20, 40},
	wideLane:   {1 << 20, 60},
	narrowLane: {size: narrowWindow},
}

// RoundTrip sends a request in the fastest lane that its session has room for.
func (f *forwarding) RoundTrip(r *http.Request) (*http.Response, error) {
	if f.greeting.kind == KindHTTP || f.greeting.http1 {
		return f.sendOverHTTP1(r) // as it would have gone with no proxy
	}
	if f.model == nil && f.takeWindow(widestLane) { // no model writes fast enough to need that
		return f.sendIn(widestLane, r)
	}
	if f.takeWindow(wideLane) {
		return f.sendIn(wideLane, r)
	}
	// A download would crawl through a narrow window. What has a body may need h2, as gRPC does.
	if r.Body == nil {
		res, err := f.sendOverHTTP1(r)
		if err == nil || !f.failedInHandshake(err) { // as with an origin that speaks only h2
			return res, err
		}
	}
	if !f.session.take(narrowWindow) {
		return nil, f.session.outOfMemory()
	}
	f.window = narrowWindow
	return f.sendIn(narrowLane, r)
}

func (f *forwarding) sendOverHTTP1(r *http.Request) (*http.Response, error) {
	f.head = &tab{session: f.session.sessionState}
	defer f.head.settle()
	res, err := f.session.pool.forHTTP1().Send(r, f)
	return res, f.head.explain(err)
}

func (f *forwarding) sendIn(lane lane, r *http.Request) (*http.Response, error) {
	f.head = &tab{session: f.session.sessionState}
	defer f.head.settle()
	res, err := f.session.pool.forLane(lane).Send(r, f)
	if err == nil && res.ProtoMajor != 2 {
		f.freeWindow()
	}
	return res, f.head.explain(err)
}

// Connecting, Connected and ConnectedH2 are told how far the transport has come.
func (f *forwarding) Connecting() { f.progress = connecting }

func (f *forwarding) Connected(conn net.Conn) { f.connected(conn, false) }

func (f *forwarding) ConnectedH2(conn net.Conn) { f.connected(conn, true) }

func (f *forwarding) takeWindow(lane lane) bool {
	window := windows[lane]
	if !f.session.memory.TakeWithin(window.size, window.share) {
		return false
	}
	f.window = window.size
	return true
}

func (f *forwarding) freeWindow() {
	f.session.memory.Give(f.window)
	f.window = 0
}
