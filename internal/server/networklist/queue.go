package networklist

import (
	"context"
	"errors"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/server/store"
)

const (
	// maxQueueLength is the number of queued records at which new requests have to wait.
	maxQueueLength = 4096
	// maxWriteLag bounds what a crash can lose. Once a record has waited this long to be stored,
	// new requests have to wait.
	maxWriteLag = time.Second
)

// errStoreFailing is sent to sandboxes, so it does not include the cause. The log has that.
var errStoreFailing = errors.New("the store cannot be written")

// A batch has the records of one transaction.
type batch struct {
	records       []filter.Record
	indexByID     map[int64]int
	counts        store.HourlyCounts
	sizeBySession map[string]int64 // in bytes
	size          int64            // in bytes
	started       time.Time        // when the first record was added

	failed bool          // whether any attempt to write it has failed
	stored bool          // whether an attempt has succeeded
	done   chan struct{} // closed after it is stored and Options.OnWritten has returned
}

func newBatch() *batch {
	return &batch{indexByID: map[int64]int{}, counts: store.HourlyCounts{}, sizeBySession: map[string]int64{}, done: make(chan struct{})}
}

// Record implements [filter.Recorder]. It fails while the store is failing or the volume is full, but
// even then it queues the record if there is space. A request that gets no record is counted in a
// summary.
func (l *List) Record(ctx context.Context, record *filter.Record) error {
	l.mu.Lock()
	defer l.mu.Unlock()

	// An update of a record never waits, so that requests can always end. The queue stays bounded,
	// since it has at most one update for each open request.
	isNew := record.ID == 0
	if isNew {
		if err := l.admit(ctx, record); err != nil {
			if !record.Open {
				l.countRefusal(record, err)
			}
			return err
		}
	}
	l.enqueue(record)
	switch {
	case isNew && l.disk.isFull():
		return errVolumeFull
	case l.writeErr != nil || l.store.Err() != nil:
		return errStoreFailing
	}
	return nil
}

// admit checks a new record against the limits, and gives it an id. The caller must hold l.mu.
func (l *List) admit(ctx context.Context, record *filter.Record) error {
	if err := l.waitForQueue(ctx); err != nil {
		return err
	}
	err := l.checkShare(record.Session, l.store.RecordSize(record))
	if errors.Is(err, errVolumeFull) && l.disk.recordsWhileFull[record.Session] < maxRecordsWhileFull {
		l.disk.recordsWhileFull[record.Session]++
	} else if err != nil {
		return err
	}
	key := store.SessionHour{SessionID: record.Session, Hour: store.HourOf(time.Now())}
	if err := l.quota.take(key); err != nil {
		return err
	}
	l.queue.counts[key]++
	l.lastID++
	record.ID = l.lastID
	return nil
}

// enqueue adds a copy of record to the queue, or replaces the copy that is there. The caller must hold l.mu.
func (l *List) enqueue(record *filter.Record) {
	queue := l.queue
	growth := l.store.RecordSize(record)
	if i, queued := queue.indexByID[record.ID]; queued {
		growth -= l.store.RecordSize(&queue.records[i])
		queue.records[i] = *record
	} else {
		queue.indexByID[record.ID] = len(queue.records)
		queue.records = append(queue.records, *record)
		if len(queue.records) == 1 {
			queue.started = time.Now()
			signal(l.queued)
		}
	}
	queue.sizeBySession[record.Session] += growth
	queue.size += growth
}

// waitForQueue waits until the queue can take a new record. The caller must hold l.mu, which is
// released during the wait.
func (l *List) waitForQueue(ctx context.Context) error {
	for len(l.queue.records) >= maxQueueLength || l.writeErr == nil && l.isLagging() {
		if l.writeErr != nil {
			return errStoreFailing
		}
		if err := context.Cause(ctx); err != nil {
			return err
		}
		signal(l.writeNow)
		progress := l.progress
		l.mu.Unlock()
		select {
		case <-progress:
		case <-ctx.Done():
		}
		l.mu.Lock()
	}
	return nil
}

// wakeWaiters wakes every call of [List.waitForQueue]. The caller must hold l.mu.
func (l *List) wakeWaiters() {
	close(l.progress)
	l.progress = make(chan struct{})
}

// isLagging reports whether a record has waited maxWriteLag to be stored. The caller must hold l.mu.
func (l *List) isLagging() bool {
	oldest := l.queue
	if b := l.batchInFlight(); b != nil {
		oldest = b
	}
	return len(oldest.records) > 0 && time.Since(oldest.started) >= maxWriteLag
}

// batchInFlight returns the batch that is being written, or nil. The caller must hold l.mu.
func (l *List) batchInFlight() *batch {
	if l.lastBatch == nil || l.lastBatch.stored {
		return nil
	}
	return l.lastBatch
}
