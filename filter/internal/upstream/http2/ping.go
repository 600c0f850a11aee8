package http2

const (
	// maxPings is how many pings may be sent between two HEADERS or DATA frames from the origin.
	// gRPC servers close the connection at the fourth, and net/http may add one of its own when it
	// cancels a request.
	maxPings = 2
	// maxBytesBeforePing is how much may be written during a wait for a reply before a ping is
	// sent. On a slow link, a ping queued behind a whole upload would be answered too late.
	maxBytesBeforePing = 32 << 10

	// pingFrame is a complete PING frame, whose payload is "liveness".
	pingFrame = "\x00\x00\x08\x06\x00\x00\x00\x00\x00liveness"
)

// A pingState counts a connection's pings, including those of net/http, to stay within maxPings.
type pingState struct {
	queued      bool // a ping is to be written at the next frame boundary
	sent, acked int
	// ackedAtRenewal is the value of acked when the origin last sent HEADERS or DATA. The origin
	// has stopped counting those pings against the connection.
	ackedAtRenewal int
}

func (s *pingState) renewAllowance() { s.ackedAtRenewal = s.acked }

// hasAllowance reports whether the origin would tolerate another ping, once all are acknowledged.
func (s *pingState) hasAllowance() bool { return s.acked-s.ackedAtRenewal < maxPings }

// Ping implements [liveness.Pinger].
func (c *frameConn) Ping() {
	c.queuePing()
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	c.flushPingLocked()
}

// AwaitsPong implements [liveness.Pinger].
func (c *frameConn) AwaitsPong() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pings.queued || c.pings.sent > c.pings.acked
}

// queuePing queues a ping, unless one is outstanding or the origin would not tolerate another.
func (c *frameConn) queuePing() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pings.queued = c.pings.sent == c.pings.acked && c.pings.hasAllowance()
}

// flushPingLocked writes the queued ping, if there is one. In the middle of a frame it leaves the
// ping to a later write. The caller holds c.writeMu.
func (c *frameConn) flushPingLocked() {
	if !c.outgoing.BetweenFrames() {
		return
	}
	c.mu.Lock()
	queued := c.pings.queued
	c.pings.queued = false
	c.mu.Unlock()
	if queued {
		c.writeLocked([]byte(pingFrame))
	}
}
