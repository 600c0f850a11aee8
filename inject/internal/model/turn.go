package model

import (
	"context"
	"io"
)

// stride is how much of a request is read in one turn. The first needs no turn,
// so that a small request waits for no large one.
const stride = 2 << 20

// A lane lets a few through at a time, in order of arrival.
type lane chan struct{}

func (l lane) enter(ctx context.Context) error {
	select {
	case l <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l lane) leave() { <-l }

// turns keeps large requests from crowding out the rest of the process.
var turns = make(lane, 2)

// A turn is one request's place in turns.
type turn struct {
	ctx  context.Context
	held bool
}

// yield goes to the back of the queue and waits.
func (t *turn) yield() error {
	t.end()
	err := turns.enter(t.ctx)
	t.held = err == nil
	return err
}

func (t *turn) end() {
	if t.held {
		turns.leave()
		t.held = false
	}
}

func (t *turn) meter(src io.Reader) *meter { return &meter{src: src, turn: t} }

// A meter yields after each stride, and stops at MaxSize or when the context ends.
type meter struct {
	src     io.Reader
	turn    *turn
	size    int
	strides int
	err     error // why it failed, which a decoder that reads from it may not pass on
}

func (m *meter) Read(p []byte) (int, error) {
	if m.err == nil {
		m.err = m.turn.ctx.Err()
	}
	if m.err == nil && m.size > (m.strides+1)*stride {
		m.strides++
		m.err = m.turn.yield()
	}
	if m.err != nil {
		return 0, m.err
	}
	n, err := m.src.Read(p)
	if m.size += n; m.size > MaxSize {
		n, err = 0, tooLarge(MaxSize>>20, "MiB")
	}
	if err != io.EOF { //nolint:errorlint // only io.EOF itself is a clean end
		m.err = err
	}
	return n, err
}
