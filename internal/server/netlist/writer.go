package netlist

import (
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"
)

const (
	batchDelay = 100 * time.Millisecond
	retryDelay = time.Second
	// writePatience is how long a write may take before the disk counts as failing.
	writePatience = 10 * time.Second
	// flushPatience is how long a reader waits for the queue before it reads without.
	flushPatience = 2 * time.Second
)

// writeBatches runs until ctx has ended and the queue is written.
func (l *List) writeBatches(ctx context.Context) {
	for stopping := false; !stopping; {
		select {
		case <-l.wake:
			select {
			case <-time.After(batchDelay):
			case <-l.hurry:
			case <-ctx.Done():
			}
		case <-ctx.Done():
		}
		stopping = ctx.Err() != nil
		if b := l.take(); b != nil && !l.write(ctx, b) {
			return
		}
	}
}

// take returns the queue and starts a new one, or returns nil if it is empty.
func (l *List) take() *batch {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.queue.records) == 0 {
		return nil
	}
	l.writing, l.queue = l.queue, newBatch(len(l.queue.records))
	l.wakeWaiters()
	return l.writing
}

// write tries until b is on disk. Once ctx has ended it tries only once more.
func (l *List) write(ctx context.Context, b *batch) (written bool) {
	for {
		last := ctx.Err() != nil
		err := l.put(ctx, b)
		if err == nil {
			break
		}
		l.fail(err)
		if last {
			return false
		}
		select {
		case <-time.After(retryDelay):
		case <-ctx.Done():
		}
	}
	l.succeed(b)
	if l.options.OnWritten != nil {
		l.options.OnWritten(b.records)
	}
	close(b.written)
	return true
}

// put cannot interrupt a disk that hangs, but keeps requests from hanging with it.
func (l *List) put(ctx context.Context, b *batch) error {
	noted := make(chan struct{})
	overdue := time.AfterFunc(writePatience, func() {
		defer close(noted)
		l.fail(fmt.Errorf("the disk has not finished a write in %s", writePatience))
	})
	err := l.store.PutRecords(ctx, b.records, b.tallies)
	l.Measure(ctx) // before the batch stops counting as unwritten
	if !overdue.Stop() {
		<-noted
	}
	return err
}

// fail logs only the first of a run of failures.
func (l *List) fail(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failure == nil {
		l.options.Logger.Error("records cannot be written, so new requests are refused", zap.Error(err))
		l.wakeWaiters() // to be refused too
	}
	l.failure, l.writing.failed = err, true
}

// succeed ends a run of failures, but not before what has queued up meanwhile is written
// too: room for one small batch is no reason to let requests out.
func (l *List) succeed(b *batch) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failure != nil && (!b.failed || len(l.queue.records) == 0) {
		l.options.Logger.Info("records are written again")
		l.failure = nil
	}
	b.stored = true
	l.wakeWaiters()
}

// Flush waits for what has been queued so far to be written.
func (l *List) Flush(ctx context.Context) {
	l.mu.Lock()
	last, failing := l.writing, l.failure != nil
	if len(l.queue.records) > 0 {
		last = l.queue
		signal(l.hurry)
	}
	l.mu.Unlock()
	if last == nil || failing {
		return
	}
	select {
	case <-last.written:
	case <-time.After(flushPatience):
	case <-ctx.Done():
	}
}
