// Package writeback writes a change to the disk in the background, after the change has taken effect
// in memory, and retries until the write succeeds. Start with [Writer].
//
// The caller waits only briefly for the write, so a disk that fails or hangs can delay the caller's
// answer but never the change.
package writeback

import (
	"context"
	"fmt"
	"sync"
	"time"
)

const (
	// Timeout is how long [Writer.Flush] waits for the disk.
	Timeout    = 5 * time.Second
	retryDelay = time.Second
)

var errTimeout = fmt.Errorf("the disk has not finished a write in %s", Timeout)

// A Writer calls a function on its own goroutine whenever it is asked to, and again every
// second until the function succeeds.
type Writer struct {
	write  func() error
	report func(error)
	wake   chan struct{}
	stop   context.CancelFunc
	done   chan struct{}

	mu      sync.Mutex
	next    *attempt // nil unless a write has been requested
	running *attempt // nil between attempts
	lastErr error    // the result of the last attempt
}

// An attempt is one call of the function.
type attempt struct {
	started time.Time
	done    chan struct{}
	err     error // set before done is closed
}

// Start returns a writer that calls write. The writer calls report with the first error of a series of
// failures, and with nil when the series ends. The caller must call [Writer.Close].
func Start(write func() error, report func(error)) *Writer {
	ctx, stop := context.WithCancel(context.Background())
	w := &Writer{write: write, report: report, wake: make(chan struct{}, 1), stop: stop, done: make(chan struct{})}
	go w.run(ctx)
	return w
}

// Request asks for a write, and does not wait for it.
func (w *Writer) Request() { w.request() }

// request returns the attempt that will serve this request, and whether the running attempt has taken
// longer than [Timeout].
func (w *Writer) request() (next *attempt, hung bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.next == nil {
		w.next = &attempt{done: make(chan struct{})}
	}
	select {
	case w.wake <- struct{}{}:
	default:
	}
	return w.next, w.running != nil && time.Since(w.running.started) >= Timeout
}

// Flush asks for a write and returns its error. It gives up after [Timeout], and at once
// if an earlier write has already taken that long.
func (w *Writer) Flush(ctx context.Context) error {
	next, hung := w.request()
	if hung {
		return errTimeout
	}
	select {
	case <-next.done:
		return next.err
	case <-time.After(Timeout):
		return errTimeout
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Close makes one last attempt if anything is unwritten, and returns its error. It has no
// time limit, even if the disk hangs.
func (w *Writer) Close() error {
	w.stop()
	<-w.done
	return w.lastErr
}

func (w *Writer) run(ctx context.Context) {
	defer close(w.done)
	var retry <-chan time.Time
	for stopping := false; !stopping; {
		select {
		case <-w.wake:
		case <-retry:
		case <-ctx.Done():
		}
		stopping = ctx.Err() != nil
		retry = nil
		if w.writeIfNeeded() != nil {
			retry = time.After(retryDelay)
		}
	}
}

// writeIfNeeded makes an attempt if one has been requested, or if the last one failed.
func (w *Writer) writeIfNeeded() error {
	w.mu.Lock()
	a, failedBefore := w.next, w.lastErr != nil
	if a == nil && !failedBefore {
		w.mu.Unlock()
		return nil
	}
	if a == nil {
		a = &attempt{done: make(chan struct{})}
	}
	a.started = time.Now()
	w.next, w.running = nil, a
	w.mu.Unlock()

	a.err = w.write()
	w.mu.Lock()
	w.running, w.lastErr = nil, a.err
	w.mu.Unlock()
	if failedBefore != (a.err != nil) {
		w.report(a.err)
	}
	close(a.done)
	return a.err
}
