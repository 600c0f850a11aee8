package http2

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
)

// maxCopySize is how much of a body is kept for a retry. An origin refuses a request within one
// round trip, during which far less than this is sent.
const maxCopySize = 32 << 20

var (
	errSuperseded = errors.New("the request is being sent again")
	errCopyLost   = errors.New("the origin asked for the request again, but its body could not be kept")
)

// A BodyCopy stores the part of a request's body that has been sent, in case of a retry.
type BodyCopy interface {
	io.WriteCloser
	// Reader returns a reader of all that has been written so far. The reader need not be closed.
	Reader() io.ReadCloser
}

// A replayBody streams a request's body from its source, and can replay it from the start until
// the origin has answered.
type replayBody struct {
	source   io.Reader
	openCopy func() (io.ReadCloser, error) // the request's GetBody, or else a reader of store
	// sourceLock is held during a read of source. An abandoned attempt may still be blocked in
	// such a read, and the bytes that it gets then belong to the next attempt.
	sourceLock chan struct{}

	mu        sync.Mutex
	store     BodyCopy // nil if the request has a GetBody, and after the copy was discarded
	consumed  int64    // bytes read from source
	sourceErr error    // io.EOF at the end of source
	copyLost  bool     // openCopy cannot supply all consumed bytes
	finished  bool     // there will be no further attempt
	attempts  int
}

func newReplayBody(r *http.Request, hooks Hooks) *replayBody {
	b := &replayBody{source: r.Body, openCopy: r.GetBody, sourceLock: make(chan struct{}, 1)}
	if b.openCopy == nil {
		store := hooks.NewBodyCopy()
		b.store = store
		b.openCopy = func() (io.ReadCloser, error) { return store.Reader(), nil }
	}
	return b
}

// canReplay reports whether another attempt could send the whole body. A nil b stands for no body.
func (b *replayBody) canReplay() bool {
	if b == nil {
		return true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return !b.copyLost && (b.sourceErr == nil || errors.Is(b.sourceErr, io.EOF))
}

// newAttempt returns the body for the next attempt. Reads of earlier attempts fail from then on.
func (b *replayBody) newAttempt() io.ReadCloser {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.attempts++
	return &attemptReader{body: b, attempt: b.attempts}
}

// finish is called after the last attempt, with its error. It discards the copy as soon as that is
// safe, and at the latest when ctx ends. It does nothing on a nil b.
func (b *replayBody) finish(ctx context.Context, err error) {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.finished = true
	if err != nil || b.attempts == 1 {
		b.discardCopyLocked()
		return
	}
	// An origin may answer while the last attempt is still reading the copy.
	context.AfterFunc(ctx, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.discardCopyLocked()
	})
}

func (b *replayBody) discardCopyLocked() {
	if b.store != nil {
		_ = b.store.Close()
		b.store, b.copyLost = nil, true
	}
}

// An attemptReader is the body of one attempt. It reads what earlier attempts have consumed from
// the copy, and the rest from the source.
type attemptReader struct {
	body    *replayBody
	attempt int
	offset  int64

	copyReader io.Reader // positioned at offset, for as long as offset < copyEnd
	copyEnd    int64     // the size of the copy when copyReader was opened
}

// Close leaves the source open for the next attempt.
func (a *attemptReader) Close() error { return nil }

func (a *attemptReader) Read(p []byte) (int, error) {
	if n, err := a.readCopy(p); n > 0 || err != nil {
		return n, err
	}
	a.body.sourceLock <- struct{}{}
	defer func() { <-a.body.sourceLock }()
	// An earlier attempt may have added to the copy while this one waited for the lock.
	if n, err := a.readCopy(p); n > 0 || err != nil {
		return n, err
	}
	return a.readSource(p)
}

// readSource reads from the source and adds the bytes to the copy. The caller holds sourceLock.
func (a *attemptReader) readSource(p []byte) (int, error) {
	b := a.body
	n, err := b.source.Read(p)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.consumed += int64(n)
	b.sourceErr = err
	isCurrent := a.attempt == b.attempts
	if b.store != nil && n > 0 {
		// The bytes of a superseded attempt are always stored, because the current one needs them.
		if isCurrent && (b.finished || b.consumed > maxCopySize) {
			b.discardCopyLocked()
		} else if _, err := b.store.Write(p[:n]); err != nil {
			b.discardCopyLocked()
		}
	}
	if !isCurrent {
		return 0, errSuperseded
	}
	a.offset += int64(n)
	return n, err
}

// readCopy reads from the copy. It returns 0 and nil if the next bytes must come from the source.
func (a *attemptReader) readCopy(p []byte) (int, error) {
	b := a.body
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case a.attempt != b.attempts:
		return 0, errSuperseded
	case a.offset == b.consumed:
		return 0, b.sourceErr
	case b.copyLost:
		return 0, errCopyLost
	case a.offset >= a.copyEnd:
		if err := a.reopenCopyLocked(); err != nil {
			return 0, errCopyLost
		}
	}
	size := min(int64(len(p)), a.copyEnd-a.offset)
	n, err := io.ReadFull(a.copyReader, p[:size])
	if err != nil {
		return 0, errCopyLost
	}
	a.offset += int64(n)
	if a.offset == b.consumed {
		return n, b.sourceErr
	}
	return n, nil
}

// reopenCopyLocked opens the copy at its current size, and skips what this attempt has already read.
func (a *attemptReader) reopenCopyLocked() error {
	reader, err := a.body.openCopy()
	if err != nil {
		return err
	}
	if _, err := io.CopyN(io.Discard, reader, a.offset); err != nil {
		return err
	}
	a.copyReader, a.copyEnd = reader, a.body.consumed
	return nil
}
