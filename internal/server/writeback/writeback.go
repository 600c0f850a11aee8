// Package writeback brings the disk in line with a change that is already in force.
//
// Whoever made the change waits only briefly for that, so a disk that fails or hangs
// delays the answer but never the change.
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

var errOverdue = fmt.Errorf("the disk has not finished a write in %s", Timeout)

// A Writer calls a function on its own goroutine whenever it is asked to, and again every
// second until the function succeeds.
type Writer struct {
	write  func() error
	report func(error)
	wake   chan struct{}
	stop   context.CancelFunc
	done   chan struct{}

	mu      sync.Mutex
	next    *attempt // nil if none is wanted
	running *attempt
	failure error // of the last attempt
}

// An attempt is one call of the function.
type attempt struct {
	began time.Time
	done  chan struct{}
	err   error // set before done is closed
}

// Start returns a writer, which must be closed. It calls report with the first error of a
// run of failures, and with nil when that run ends.
func Start(write func() error, report func(error)) *Writer {
	ctx, stop := context.WithCancel(context.Background())
	w := &Writer{write: write, report: report, wake: make(chan struct{}, 1), stop: stop, done: make(chan struct{})}
	go w.run(ctx)
	return w
}

// Request asks for a write, and does not wait for it.
func (w *Writer) Request() { w.request() }

func (w *Writer) request() (wanted *attempt, hung bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.next == nil {
		w.next = &attempt{done: make(chan struct{})}
	}
	select {
	case w.wake <- struct{}{}:
	default:
	}
	return w.next, w.running != nil && time.Since(w.running.began) >= Timeout
}

// Flush asks for a write and returns its error. It gives up after [Timeout], and at once
// if an earlier write has already taken that long.
func (w *Writer) Flush(ctx context.Context) error {
	wanted, hung := w.request()
	if hung {
		return errOverdue
	}
	select {
	case <-wanted.done:
		return wanted.err
	case <-time.After(Timeout):
		return errOverdue
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Close makes one last attempt if anything is unwritten, and returns its error. It waits
// for a disk that hangs.
func (w *Writer) Close() error {
	w.stop()
	<-w.done
	return w.failure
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
		stopping, retry = ctx.Err() != nil, nil
		if w.attempt() != nil {
			retry = time.After(retryDelay)
		}
	}
}

// attempt writes if that has been asked for, or if the last write failed.
func (w *Writer) attempt() error {
	w.mu.Lock()
	a, failedBefore := w.next, w.failure != nil
	if a == nil && !failedBefore {
		w.mu.Unlock()
		return nil
	}
	if a == nil {
		a = &attempt{done: make(chan struct{})}
	}
	a.began, w.next, w.running = time.Now(), nil, a
	w.mu.Unlock()

	a.err = w.write()
	w.mu.Lock()
	w.running, w.failure = nil, a.err
	w.mu.Unlock()
	if failedBefore != (a.err != nil) {
		w.report(a.err)
	}
	close(a.done)
	return a.err
}
