package relay

import "context"

// A flow is one direction of a relay.
type flow struct {
	*relay
	from, to *side
	count    func(int)

	// One of these ends it. readErr may be io.EOF.
	readErr, writeErr error
}

func (f *flow) going() bool { return f.readErr == nil && f.writeErr == nil }

// copyPortably works on any connection. It has to wait in a read, so it does that with a
// small buffer, and takes a large one only after a read that has filled its own.
func (f *flow) copyPortably() {
	for full := false; f.going(); {
		var buf []byte
		if full {
			buf = borrow(f.memory)
		} else {
			buf = borrowSmall()
		}
		var n int
		n, f.readErr = f.from.conn.Read(buf)
		f.send(buf[:n])
		full = n == len(buf)
		giveBack(buf, f.memory)
	}
}

func (f *flow) send(p []byte) {
	if len(p) == 0 {
		return
	}
	f.write(func() error {
		n, err := f.to.conn.Write(p)
		f.count(n)
		return err
	})
}

// write passes nothing on that was read after ctx ended. The connections are closed a moment later.
func (f *flow) write(write func() error) {
	if f.writeErr = context.Cause(f.ctx); f.writeErr == nil {
		f.writeErr = f.to.write(write)
	}
}
