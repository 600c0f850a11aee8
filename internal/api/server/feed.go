package server

import (
	"sync"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/api"
)

// feedCapacity is the number of events that a feed retains. A reader that falls further
// behind, or resumes from an older event, misses events.
const feedCapacity = 16384

// An event has exactly one of its pointers set. It is encoded as JSON only when it is read,
// so a feed that has no readers costs the proxied requests almost nothing.
type event struct {
	record  *filter.Record
	pending *api.Pending
	rule    *api.RuleChange
	session *api.Session
}

// A Feed holds the most recent events in a ring buffer, from which /v1/events is served.
// Each reader keeps its own position, so a slow reader never blocks a publisher.
type Feed struct {
	mu       sync.Mutex
	ring     []event
	oldestID int64         // the id of the oldest event in the ring
	nextID   int64         // the id that the next event will get
	changed  chan struct{} // non-nil while a reader waits
	closed   bool
}

// NewFeed returns an empty feed. Event ids start at the current time in microseconds, so
// that an id from before a restart is never mistaken for an id of this feed.
func NewFeed() *Feed {
	start := time.Now().UnixMicro()
	return &Feed{ring: make([]event, feedCapacity), oldestID: start, nextID: start}
}

// RecordsWritten publishes a batch of records. The feed retains the slice, so the caller
// must not modify it afterwards.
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

// RuleChanged publishes a rule that was added or removed.
func (f *Feed) RuleChanged(rule api.Rule, removed bool) {
	f.publish(event{rule: &api.RuleChange{Rule: rule, Removed: removed}})
}

// Close ends each reader's stream after it has received the remaining events.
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
		f.ring[f.nextID%feedCapacity] = e
		f.nextID++
	}
	f.oldestID = max(f.oldestID, f.nextID-feedCapacity)
	f.wakeReaders()
}

// wakeReaders must be called with f.mu held.
func (f *Feed) wakeReaders() {
	if f.changed != nil {
		close(f.changed)
		f.changed = nil
	}
}

// latestID returns the id of the newest event. A new reader starts after that event.
func (f *Feed) latestID() int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.nextID - 1
}

// A batch is the result of one read from a feed.
type batch struct {
	// events have consecutive ids, starting at previousID + 1.
	events     []event
	previousID int64
	// missed is true if the feed could not continue from the reader's position, and
	// started from its oldest event instead.
	missed bool
	// more is closed when there is more to read. It is nil if the feed is closed.
	more <-chan struct{}
}

// readAfter returns the events that follow the event with the given id.
func (f *Feed) readAfter(lastID int64) batch {
	f.mu.Lock()
	defer f.mu.Unlock()
	b := batch{previousID: lastID}
	if lastID < f.oldestID-1 || lastID >= f.nextID {
		b.missed = true
		b.previousID = f.oldestID - 1
	}
	for id := b.previousID + 1; id < f.nextID; id++ {
		b.events = append(b.events, f.ring[id%feedCapacity])
	}
	if !f.closed {
		if f.changed == nil {
			f.changed = make(chan struct{})
		}
		b.more = f.changed
	}
	return b
}
