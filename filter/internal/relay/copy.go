package relay

import "context"

// A copier copies one direction of a relay.
type copier struct {
	*relay
	src, dst *endpoint
	count    func(n int) // adds written bytes to the meter

	// Copying ends when either error is set. At a clean end, readErr is io.EOF.
	readErr, writeErr error
}

func (c *copier) active() bool { return c.readErr == nil && c.writeErr == nil }

// copyPortable copies until the direction ends, and works on any connection. It holds a buffer
// while it is blocked in a read, so it uses a large one only after a read that filled its buffer.
func (c *copier) copyPortable() {
	filled := false
	for c.active() {
		var buf []byte
		if filled {
			buf = getBuffer(c.memory)
		} else {
			buf = getSmallBuffer()
		}
		n, err := c.src.conn.Read(buf)
		c.readErr = err
		c.writeBytes(buf[:n])
		filled = n == len(buf)
		putBuffer(buf, c.memory)
	}
}

func (c *copier) writeBytes(p []byte) {
	if len(p) == 0 {
		return
	}
	c.writeWith(func() error {
		n, err := c.dst.conn.Write(p)
		c.count(n)
		return err
	})
}

// writeWith calls write unless the relay's context has ended. The connections are closed only a
// moment after that, and bytes that arrive in between must not get through.
func (c *copier) writeWith(write func() error) {
	c.writeErr = context.Cause(c.ctx)
	if c.writeErr == nil {
		c.writeErr = c.dst.writeWith(write)
	}
}
