package http2

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
)

// maxCopy is how much of a body is kept. An origin turns a request down within a round trip,
// in which far less than this is sent.
const maxCopy = 32 << 20

var (
	errSuperseded = errors.New("the request is being sent again")
	errCopyLost   = errors.New("the origin asked for the request again, but its body could not be kept")
)

// A BodyCopy keeps the start of a body.
type BodyCopy interface {
	io.WriteCloser
	// Reader returns a reader of what has been written so far, which need not be closed.
	Reader() io.ReadCloser
}

// A replayable is a body that streams from its source, and can be read again from the start
// until the origin has answered.
type replayable struct {
	source io.Reader
	reopen func() (io.ReadCloser, error)
	// turn is full during a read of source. That of an attempt which was given up may still
	// be waiting for the client, and its bytes are the next attempt's.
	turn chan struct{}

	mu       sync.Mutex
	store    BodyCopy // nil if the request has a GetBody, and once it is closed
	taken    int64    // from source
	ended    error    // of source
	lost     bool     // reopen does not have all that was taken
	answered bool
	attempts int
}

func newReplayable(r *http.Request, hooks Hooks) *replayable {
	b := &replayable{source: r.Body, reopen: r.GetBody, turn: make(chan struct{}, 1)}
	if b.reopen == nil {
		store := hooks.NewBodyCopy()
		b.store, b.reopen = store, func() (io.ReadCloser, error) { return store.Reader(), nil }
	}
	return b
}

// isWhole reports whether b can be read again. It may be called on nil.
func (b *replayable) isWhole() bool {
	if b == nil {
		return true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return !b.lost && (b.ended == nil || errors.Is(b.ended, io.EOF))
}

// fromStart returns the body for another attempt, and fails the reads of earlier ones.
func (b *replayable) fromStart() io.ReadCloser {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.attempts++
	return &attemptBody{body: b, number: b.attempts}
}

// finish is told that there will be no further attempt. It may be called on nil.
func (b *replayable) finish(ctx context.Context, failure error) {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.answered = true; failure != nil || b.attempts == 1 {
		b.dropCopy()
		return
	}
	// An origin may answer while the last attempt is still reading the copy.
	context.AfterFunc(ctx, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.dropCopy()
	})
}

// dropCopy needs b.mu.
func (b *replayable) dropCopy() {
	if b.store != nil {
		_ = b.store.Close()
		b.store, b.lost = nil, true
	}
}

// An attemptBody is a replayable as one attempt reads it.
type attemptBody struct {
	body   *replayable
	number int
	offset int64

	copied    io.Reader // at offset, unless that is copiedEnd
	copiedEnd int64
}

// Close leaves the source open for the next attempt.
func (a *attemptBody) Close() error { return nil }

func (a *attemptBody) Read(p []byte) (int, error) {
	b := a.body
	if n, err := a.readCopy(p); n > 0 || err != nil {
		return n, err
	}
	b.turn <- struct{}{}
	defer func() { <-b.turn }()
	if n, err := a.readCopy(p); n > 0 || err != nil { // which an earlier attempt may have added to
		return n, err
	}

	n, err := b.source.Read(p)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.taken, b.ended = b.taken+int64(n), err
	current := a.number == b.attempts
	if b.store != nil && n > 0 {
		if current && (b.answered || b.taken > maxCopy) {
			b.dropCopy()
		} else if _, err := b.store.Write(p[:n]); err != nil {
			b.dropCopy()
		}
	}
	if !current {
		return 0, errSuperseded
	}
	a.offset += int64(n)
	return n, err
}

// readCopy returns neither bytes nor an error if the next ones must come from the source.
func (a *attemptBody) readCopy(p []byte) (n int, err error) {
	b := a.body
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case a.number != b.attempts:
		return 0, errSuperseded
	case a.offset == b.taken:
		return 0, b.ended
	case b.lost:
		return 0, errCopyLost
	case a.offset >= a.copiedEnd:
		if a.copied, err = b.reopen(); err == nil {
			_, err = io.CopyN(io.Discard, a.copied, a.offset)
		}
		if a.copiedEnd = b.taken; err != nil {
			return 0, errCopyLost
		}
	}
	if n, err = io.ReadFull(a.copied, p[:min(int64(len(p)), a.copiedEnd-a.offset)]); err != nil {
		return 0, errCopyLost
	}
	if a.offset += int64(n); a.offset == b.taken {
		err = b.ended
	}
	return n, err
}
