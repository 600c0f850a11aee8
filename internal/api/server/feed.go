package server

import (
	"sync"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/api"
)

// feedLength is how far behind a reader may be, or resume from.
const feedLength = 16384

// An event has exactly one of its pointers set. It becomes JSON only when it is
// read, so that requests pay next to nothing for a feed that nobody follows.
type event struct {
	record  *filter.Record
	pending *api.Pending
	rule    *api.RuleChange
	session *api.Session
}

// A Feed keeps the latest events for readers to follow at their own pace. No
// reader can slow a writer.
type Feed struct {
	mu          sync.Mutex
	ring        []event
	first, next int64         // ids: the oldest in the ring, and the one to come
	changed     chan struct{} // non-nil while a reader waits
	closed      bool
}

// NewFeed returns an empty feed. Its ids start at the time in microseconds, so
// that one from before a restart is never taken for one of its own.
func NewFeed() *Feed {
	start := time.Now().UnixMicro()
	return &Feed{ring: make([]event, feedLength), first: start, next: start}
}

// RecordsWritten publishes a batch of records, which it keeps.
func (f *Feed) RecordsWritten(records []filter.Record) {
	events := make([]event, len(records))
	for i := range records {
		events[i].record = &records[i]
	}
	f.publish(events...)
}

// SessionChanged publishes a session's new state.
func (f *Feed) SessionChanged(s api.Session) { f.publish(event{session: &s}) }

// PendingChanged publishes a pending entry's new state.
func (f *Feed) PendingChanged(p api.Pending) { f.publish(event{pending: &p}) }

// RuleChanged publishes a rule that was made or removed.
func (f *Feed) RuleChanged(rule api.Rule, removed bool) {
	f.publish(event{rule: &api.RuleChange{Rule: rule, Removed: removed}})
}

// Close ends each reader's stream once it has read all.
func (f *Feed) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	f.wakeReaders()
}

func (f *Feed) publish(events ...event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, e := range events {
		f.ring[f.next%feedLength] = e
		f.next++
	}
	f.first = max(f.first, f.next-feedLength)
	f.wakeReaders()
}

func (f *Feed) wakeReaders() {
	if f.changed != nil {
		close(f.changed)
		f.changed = nil
	}
}

// latest returns the id after which a new reader starts.
func (f *Feed) latest() int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.next - 1
}

// A reading is what a feed has for one reader.
type reading struct {
	missed bool  // the id that the reader had is not followed by one in the ring
	after  int64 // the id before the first of events
	events []event
	more   <-chan struct{} // closed when there is more; nil if there never will be
}

// since returns the events that follow the one with that id.
func (f *Feed) since(id int64) reading {
	f.mu.Lock()
	defer f.mu.Unlock()
	r := reading{after: id}
	if id < f.first-1 || id >= f.next {
		r.missed, r.after = true, f.first-1
	}
	for id := r.after + 1; id < f.next; id++ {
		r.events = append(r.events, f.ring[id%feedLength])
	}
	if !f.closed {
		if f.changed == nil {
			f.changed = make(chan struct{})
		}
		r.more = f.changed
	}
	return r
}
