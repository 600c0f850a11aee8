package netlist

import (
	"context"
	"time"

	"go.uber.org/zap"
)

const (
	batchDelay = 100 * time.Millisecond
	retryDelay = time.Second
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
		err := l.store.PutRecords(ctx, b.records, b.tallies)
		l.setFailure(err)
		if err == nil {
			break
		}
		if last {
			return false
		}
		select {
		case <-time.After(retryDelay):
		case <-ctx.Done():
		}
	}
	if l.options.OnWritten != nil {
		l.options.OnWritten(b.records)
	}
	close(b.written)
	return true
}

// setFailure logs each change between working and failing, once.
func (l *List) setFailure(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case err != nil && l.failure == nil:
		l.options.Logger.Error("records cannot be written, so new requests are refused", zap.Error(err))
		l.wakeWaiters() // to be refused too
	case err == nil && l.failure != nil:
		l.options.Logger.Info("records are written again")
	}
	l.failure = err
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
