// Package netlist keeps each session's Network list.
//
// A request only queues its record in memory. One goroutine writes the queue in
// batches, so a record that starts and ends within a batch is written once.
package netlist

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/server/store"
)

// batchSize bounds the queue: with this many records waiting, new requests wait too.
const batchSize = 4096

// maxLag bounds what a crash can lose: once a record has waited this long for the disk,
// new requests wait too.
const maxLag = time.Second

// errUnhealthy goes to sandboxes, so it leaves the cause to the log.
var errUnhealthy = errors.New("the store cannot be written")

// Limits bound what a [List] keeps.
type Limits struct {
	// Retention is how long records are kept.
	Retention time.Duration
	// DailyRecords is how many records a session may make in 24 hours.
	DailyRecords int
	// Disk is the most bytes that a session's records and waiting bodies may take together.
	Disk int64
}

// Options describe a [List].
type Options struct {
	Limits
	// OnWritten, if set, gets each batch once it is on disk. It must not block
	// or change the records, and may keep them.
	OnWritten func([]filter.Record)
	Logger    *zap.Logger
}

// A List is the [filter.Recorder] that writes to a store.
type List struct {
	store   *store.Store
	options Options

	wake    chan struct{} // the queue is no longer empty
	hurry   chan struct{} // the queue is full, or a reader waits
	limited chan struct{} // the retention may have changed
	stop    context.CancelFunc
	workers sync.WaitGroup

	measuring sync.Mutex // held through each call of Measure

	mu        sync.Mutex
	retention time.Duration
	lastID    int64
	queue     *batch
	writing   *batch        // the last one that the writer took
	retry     chan struct{} // closed and replaced when those who wait for room should look again
	quota     quota
	disk      disk
	overflows map[string]*overflow // by session
	failure   error                // of the last write
}

// A batch is the records of one transaction.
type batch struct {
	records []filter.Record
	index   map[int64]int // by id
	tallies store.Tallies
	sizes   map[string]int64 // of the records, by session
	size    int64            // of all of them
	begun   time.Time        // when it got its first record
	failed  bool             // at least once
	stored  bool
	written chan struct{} // closed once OnWritten has had it too
}

func newBatch(expected int) *batch {
	return &batch{
		records: make([]filter.Record, 0, expected),
		index:   make(map[int64]int, expected),
		tallies: store.Tallies{},
		sizes:   map[string]int64{},
		written: make(chan struct{}),
	}
}

// Open completes the records that an earlier process left open, and starts
// writing and expiring. End it with [List.Close].
func Open(ctx context.Context, s *store.Store, options Options) (*List, error) {
	options.Logger = cmp.Or(options.Logger, zap.NewNop())
	l := &List{
		store: s, options: options, queue: newBatch(0), retention: options.Retention, limited: make(chan struct{}, 1),
		wake: make(chan struct{}, 1), hurry: make(chan struct{}, 1), retry: make(chan struct{}),
		disk: disk{limit: options.Disk, bodies: map[string]int64{}}, overflows: map[string]*overflow{},
	}

	err := s.CutOpenRecords(ctx, "Sandstile stopped before this request was over.")
	if err != nil {
		return nil, err
	}
	if l.lastID, err = s.LastRecordID(ctx); err != nil {
		return nil, err
	}
	if l.quota, err = loadQuota(ctx, s, options.DailyRecords); err != nil {
		return nil, err
	}

	l.Measure(ctx)

	ctx, l.stop = context.WithCancel(context.WithoutCancel(ctx))
	l.workers.Go(func() { l.writeBatches(ctx) })
	l.workers.Go(func() { l.expireRegularly(ctx) })
	return l, nil
}

// Close writes what is queued and stops. It reports whether that was written.
func (l *List) Close() error {
	l.stop()
	l.workers.Wait()
	return l.writeFailure()
}

// Err returns why every new request is refused now, or nil.
func (l *List) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := cmp.Or(l.failure, l.store.Err()); err != nil || !l.disk.isFull() {
		return err
	}
	return errVolumeFull
}

func (l *List) writeFailure() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.failure
}

// Record implements [filter.Recorder]. While the store fails or the volume is full, so does
// Record, though it still queues what it has room for. It counts the rest.
func (l *List) Record(ctx context.Context, record *filter.Record) error {
	l.mu.Lock()
	defer l.mu.Unlock()

	// A later state of a record never waits, so that requests can always end.
	// There is at most one of those in the queue for each open request.
	isNew := record.ID == 0
	if isNew {
		if err := l.admit(ctx, record); err != nil {
			if !record.Open {
				l.countOverflow(record, err)
			}
			return err
		}
	}
	l.enqueue(record)
	switch {
	case isNew && l.disk.isFull():
		return errVolumeFull
	case l.failure != nil || l.store.Err() != nil:
		return errUnhealthy
	}
	return nil
}

// admit gives a new record its id, if there is room for it. It needs l.mu.
func (l *List) admit(ctx context.Context, record *filter.Record) error {
	if err := l.waitForRoom(ctx); err != nil {
		return err
	}
	err := l.checkShare(record.Session, store.SizeOf(record))
	if errors.Is(err, errVolumeFull) && l.disk.refusals[record.Session] < listedWhileFull {
		l.disk.refusals[record.Session]++
	} else if err != nil {
		return err
	}
	at := store.SessionHour{Session: record.Session, Hour: store.HourOf(time.Now())}
	if err := l.quota.take(at); err != nil {
		return err
	}
	l.queue.tallies[at]++
	l.lastID++
	record.ID = l.lastID
	return nil
}

// enqueue needs l.mu.
func (l *List) enqueue(record *filter.Record) {
	q, grown := l.queue, store.SizeOf(record)
	if i, queued := q.index[record.ID]; queued {
		grown -= store.SizeOf(&q.records[i])
		q.records[i] = *record
	} else {
		q.index[record.ID] = len(q.records)
		q.records = append(q.records, *record)
		if len(q.records) == 1 {
			q.begun = time.Now()
			signal(l.wake)
		}
	}
	q.sizes[record.Session] += grown
	q.size += grown
}

// waitForRoom needs l.mu, and lets go of it while it waits.
func (l *List) waitForRoom(ctx context.Context) error {
	for len(l.queue.records) >= batchSize || l.failure == nil && l.lagging() {
		if l.failure != nil {
			return errUnhealthy
		}
		if err := context.Cause(ctx); err != nil {
			return err
		}
		signal(l.hurry)
		retry := l.retry
		l.mu.Unlock()
		select {
		case <-retry:
		case <-ctx.Done():
		}
		l.mu.Lock()
	}
	return nil
}

// lagging needs l.mu.
func (l *List) lagging() bool {
	oldest := l.queue
	if l.writing != nil && !l.writing.stored {
		oldest = l.writing
	}
	return len(oldest.records) > 0 && time.Since(oldest.begun) >= maxLag
}

// wakeWaiters needs l.mu.
func (l *List) wakeWaiters() {
	close(l.retry)
	l.retry = make(chan struct{})
}

// Records returns a page of a Network list. Unless the store is failing, it has
// all that was recorded before the call.
func (l *List) Records(ctx context.Context, q store.RecordQuery) ([]filter.Record, error) {
	l.Flush(ctx)
	return l.store.Records(ctx, q)
}

// Hosts adds records up by host, and is as fresh as Records.
func (l *List) Hosts(ctx context.Context, f store.RecordFilter) ([]store.HostSummary, error) {
	l.Flush(ctx)
	return l.store.Hosts(ctx, f)
}

// Uses returns what a session needed rules for, and is as fresh as Records.
func (l *List) Uses(ctx context.Context, session string) ([]store.Use, error) {
	l.Flush(ctx)
	return l.store.Uses(ctx, session)
}

// SetLimits changes the limits.
func (l *List) SetLimits(limits Limits) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.retention, l.quota.limit, l.disk.limit = limits.Retention, limits.DailyRecords, limits.Disk
	signal(l.limited)
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
