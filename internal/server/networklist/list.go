// Package networklist keeps each session's Network list: it queues records, writes them to a store, and
// enforces the limits on their number, size and age.
//
// Start with [List.Record]. A request only queues its record in memory. One goroutine writes the
// queue in batches, so a record that starts and ends within one batch is written once.
package networklist

import (
	"cmp"
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/server/store"
)

// Limits bound what a [List] keeps.
type Limits struct {
	// Retention is how long records are kept.
	Retention time.Duration
	// DailyRecords is how many records a session may make in 24 hours.
	DailyRecords int
	// Disk is how many bytes a session's records and spooled request bodies may take together.
	Disk int64
}

// Options configure a [List].
type Options struct {
	Limits
	// OnWritten, if set, gets each batch once it is stored. It may keep the records, but must not
	// change them or block.
	OnWritten func([]filter.Record)
	Logger    *zap.Logger
}

// A List is a [filter.Recorder] that writes to a store. It has the Network lists of all sessions.
type List struct {
	store     store.RecordStore
	onWritten func([]filter.Record)
	logger    *zap.Logger

	queued        chan struct{} // signalled when the queue gets its first record
	writeNow      chan struct{} // signalled when the queue is full or a reader waits
	limitsChanged chan struct{}
	stop          context.CancelFunc
	workers       sync.WaitGroup

	measureMu sync.Mutex // held while measuring, so that an older figure never replaces a newer one

	mu        sync.Mutex
	retention time.Duration
	lastID    int64
	queue     *batch
	lastBatch *batch // the batch that the writer took last, or nil
	// progress is closed and replaced when the requests that wait for the queue should check again.
	progress chan struct{}
	quota    quota
	disk     diskState
	refusals map[string]*refusalSummary // by session id
	writeErr error                      // set while writes fail
}

// Open returns a list, and starts writing and expiring records. It first completes the records that an
// earlier process left open. The caller must call [List.Close].
func Open(ctx context.Context, s store.RecordStore, options Options) (*List, error) {
	if err := s.CutOpenRecords(ctx, "Sandstile stopped before this request was over."); err != nil {
		return nil, err
	}
	lastID, err := s.LastRecordID(ctx)
	if err != nil {
		return nil, err
	}
	counts, err := s.HourlyCounts(ctx, firstQuotaHour(store.HourOf(time.Now())))
	if err != nil {
		return nil, err
	}
	l := &List{
		store:         s,
		onWritten:     options.OnWritten,
		logger:        cmp.Or(options.Logger, zap.NewNop()),
		queued:        make(chan struct{}, 1),
		writeNow:      make(chan struct{}, 1),
		limitsChanged: make(chan struct{}, 1),
		retention:     options.Retention,
		lastID:        lastID,
		queue:         newBatch(),
		progress:      make(chan struct{}),
		quota:         quota{limit: options.DailyRecords, counts: counts},
		disk:          diskState{limit: options.Disk, spooled: map[string]int64{}},
		refusals:      map[string]*refusalSummary{},
	}
	l.MeasureFreeSpace(ctx)

	ctx, l.stop = context.WithCancel(context.WithoutCancel(ctx))
	l.workers.Go(func() { l.writeLoop(ctx) })
	l.workers.Go(func() { l.expireLoop(ctx) })
	return l, nil
}

// Close writes the queue and stops. It returns an error if some records could not be written.
func (l *List) Close() error {
	l.stop()
	l.workers.Wait()
	return l.lastWriteError()
}

// Err returns the reason why every new request is being refused, or nil.
func (l *List) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := cmp.Or(l.writeErr, l.store.Err()); err != nil {
		return err
	}
	if l.disk.isFull() {
		return errVolumeFull
	}
	return nil
}

// SetLimits changes the limits.
func (l *List) SetLimits(limits Limits) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.retention = limits.Retention
	l.quota.limit = limits.DailyRecords
	l.disk.limit = limits.Disk
	signal(l.limitsChanged)
}

// Records returns a page of a Network list. Unless the store is failing, the page reflects everything
// that was recorded before the call.
func (l *List) Records(ctx context.Context, q store.RecordQuery) ([]filter.Record, error) {
	l.Flush(ctx)
	return l.store.Records(ctx, q)
}

// Hosts adds up records by host. Like [List.Records], it flushes the queue first.
func (l *List) Hosts(ctx context.Context, f store.RecordFilter) ([]api.HostSummary, error) {
	l.Flush(ctx)
	return l.store.Hosts(ctx, f)
}

// RuleUses returns the targets that a session needed rules for. Like [List.Records], it flushes the queue first.
func (l *List) RuleUses(ctx context.Context, sessionID string) ([]store.RuleUse, error) {
	l.Flush(ctx)
	return l.store.RuleUses(ctx, sessionID)
}

// Delete deletes a session's complete records that began before cutoff, or all of them if cutoff is zero.
func (l *List) Delete(ctx context.Context, sessionID string, cutoff time.Time) (store.Deletion, error) {
	l.Flush(ctx)
	defer l.MeasureFreeSpace(ctx)
	return l.store.DeleteRecords(ctx, sessionID, cutoff)
}

// signal wakes the receiver of a channel with a buffer of one. It never blocks.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// The interval between two runs of the expiry is the retention, within these bounds.
const (
	minExpireInterval = time.Second
	maxExpireInterval = 10 * time.Minute
)

// expireLoop deletes old records at once, then regularly and after each change of the limits.
func (l *List) expireLoop(ctx context.Context) {
	failedBefore := false
	for {
		l.mu.Lock()
		retention := l.retention
		l.mu.Unlock()
		now := time.Now()
		l.dropOldSummaries(now)
		err := l.store.Expire(ctx, now.Add(-retention), now, firstQuotaHour(store.HourOf(now)))
		alreadyLogged := failedBefore || l.lastWriteError() != nil
		if err != nil && ctx.Err() == nil && !alreadyLogged {
			l.logger.Warn("old records cannot be deleted", zap.Error(err))
		}
		failedBefore = err != nil
		select {
		case <-time.After(min(max(retention, minExpireInterval), maxExpireInterval)):
		case <-l.limitsChanged:
		case <-ctx.Done():
			return
		}
	}
}
