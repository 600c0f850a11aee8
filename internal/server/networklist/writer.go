package networklist

import (
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"
)

const (
	// batchDelay is how long the first record of a batch waits for others.
	batchDelay = 100 * time.Millisecond
	retryDelay = time.Second
	// writeTimeout is how long a write may take before the store counts as failing.
	writeTimeout = 10 * time.Second
	// flushTimeout is how long a reader waits for the queue to be written.
	flushTimeout = 2 * time.Second
)

// writeLoop writes the queue in batches. When ctx ends, it writes what is left and returns.
func (l *List) writeLoop(ctx context.Context) {
	for stopping := false; !stopping; {
		select {
		case <-l.queued:
			select {
			case <-time.After(batchDelay):
			case <-l.writeNow:
			case <-ctx.Done():
			}
		case <-ctx.Done():
		}
		stopping = ctx.Err() != nil
		if b := l.takeBatch(); b != nil && !l.writeBatch(ctx, b) {
			return
		}
	}
}

// takeBatch returns the queue and starts a new one. It returns nil if the queue is empty.
func (l *List) takeBatch() *batch {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.queue.records) == 0 {
		return nil
	}
	l.lastBatch = l.queue
	l.queue = newBatch()
	l.wakeWaiters()
	return l.lastBatch
}

// writeBatch retries until b is stored. After ctx has ended, it makes only one more attempt.
func (l *List) writeBatch(ctx context.Context, b *batch) (stored bool) {
	for {
		isLastAttempt := ctx.Err() != nil
		err := l.attemptWrite(ctx, b)
		if err == nil {
			break
		}
		l.markFailed(b, err)
		if isLastAttempt {
			return false
		}
		select {
		case <-time.After(retryDelay):
		case <-ctx.Done():
		}
	}
	l.markStored(b)
	if l.onWritten != nil {
		l.onWritten(b.records)
	}
	close(b.done)
	return true
}

// attemptWrite writes b once. A hung write cannot be interrupted, but after writeTimeout it is marked as
// failing, so that requests are refused instead of hanging with it.
func (l *List) attemptWrite(ctx context.Context, b *batch) error {
	marked := make(chan struct{})
	timer := time.AfterFunc(writeTimeout, func() {
		defer close(marked)
		l.markFailed(b, fmt.Errorf("the disk has not finished a write in %s", writeTimeout))
	})
	err := l.store.PutRecords(ctx, b.records, b.counts)
	l.MeasureFreeSpace(ctx) // The free space must include the batch before the batch stops counting as unwritten.
	if !timer.Stop() {
		<-marked
	}
	return err
}

// markFailed notes a failed write. It logs only the first of a series of failures.
func (l *List) markFailed(b *batch, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.writeErr == nil {
		l.logger.Error("records cannot be written, so new requests are refused", zap.Error(err))
		l.wakeWaiters() // The waiting requests are refused too.
	}
	l.writeErr = err
	b.failed = true
}

// markStored notes a successful write. A series of failures ends only when the records that were queued
// during it are stored too, because space for one small batch is no reason to let requests out.
func (l *List) markStored(b *batch) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.writeErr != nil && (!b.failed || len(l.queue.records) == 0) {
		l.logger.Info("records are written again")
		l.writeErr = nil
	}
	b.stored = true
	l.wakeWaiters()
}

func (l *List) lastWriteError() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.writeErr
}

// Flush waits until the records that are queued have been written, for flushTimeout at most. It returns
// at once while writes are failing.
func (l *List) Flush(ctx context.Context) {
	l.mu.Lock()
	newest, failing := l.lastBatch, l.writeErr != nil
	if len(l.queue.records) > 0 {
		newest = l.queue
		signal(l.writeNow)
	}
	l.mu.Unlock()
	if newest == nil || failing {
		return
	}
	select {
	case <-newest.done:
	case <-time.After(flushTimeout):
	case <-ctx.Done():
	}
}
