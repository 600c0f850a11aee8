// Package evict bounds what unauthenticated or idle connections may hold, by closing some of them.
//
// Refusing each new connection would let whoever fills the limit keep all others out. So the
// entry to go is the oldest one of the group, such as an address, that holds the most.
//
// The proxy and the admin listener share this package. It is not part of the stable Go API.
package evict

import (
	"container/list"
	"sync"
	"time"
)

// An Evictor holds entries up to a total cost. G tells their groups apart.
type Evictor[G comparable] struct {
	Limit int

	mu     sync.Mutex
	cost   int
	groups map[G]*group[G]
}

type group[G comparable] struct {
	key     G
	cost    int
	entries list.List // holds *Entry values, oldest first
}

// An Entry is in at most one [Evictor], whose lock guards it.
type Entry[G comparable] struct {
	// Evict is called, with no lock held, after the evictor has dropped the entry.
	Evict func()

	group   *group[G] // is nil while the entry is in no evictor
	element *list.Element
	cost    int
	added   time.Time
}

// Put sets the cost of entry, and adds it to the group key if it is new. The evictor may then
// be over its limit until [Evictor.Trim] is called.
func (e *Evictor[G]) Put(entry *Entry[G], key G, cost int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if entry.group == nil {
		if e.groups == nil {
			e.groups = map[G]*group[G]{}
		}
		if e.groups[key] == nil {
			e.groups[key] = &group[G]{key: key}
		}
		entry.group, entry.added = e.groups[key], time.Now()
		entry.element = entry.group.entries.PushBack(entry)
	}
	e.setCost(entry, cost)
}

// Remove drops entry without evicting it. It does nothing if the evictor does not have it.
func (e *Evictor[G]) Remove(entry *Entry[G]) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.remove(entry)
}

// Trim evicts entries until the evictor is within its limit. It stops at an entry that is
// younger than grace, and returns how long that entry is still protected.
func (e *Evictor[G]) Trim(grace time.Duration) (wait time.Duration) {
	for {
		entry, wait := e.takeNext(grace)
		if entry == nil {
			return wait
		}
		entry.Evict()
	}
}

// Wait trims the evictor until it is within its limit, and waits for entries that are younger
// than grace. An accept loop calls it, so that new connections stay in the system's queue meanwhile.
func (e *Evictor[G]) Wait(grace time.Duration) {
	for wait := e.Trim(grace); wait > 0; wait = e.Trim(grace) {
		time.Sleep(min(wait, time.Millisecond)) // Most entries leave by themselves before their grace ends.
	}
}

func (e *Evictor[G]) takeNext(grace time.Duration) (_ *Entry[G], wait time.Duration) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.cost <= e.Limit {
		return nil, 0
	}
	var next *Entry[G]
	for _, g := range e.groups {
		oldest := g.entries.Front().Value.(*Entry[G])
		if next == nil || g.cost > next.group.cost || g.cost == next.group.cost && oldest.added.Before(next.added) {
			next = oldest
		}
	}
	if wait := grace - time.Since(next.added); wait > 0 {
		return nil, wait
	}
	e.remove(next)
	return next, 0
}

func (e *Evictor[G]) remove(entry *Entry[G]) {
	if entry.group == nil {
		return
	}
	e.setCost(entry, 0)
	entry.group.entries.Remove(entry.element)
	if entry.group.entries.Len() == 0 {
		delete(e.groups, entry.group.key)
	}
	entry.group, entry.element = nil, nil
}

func (e *Evictor[G]) setCost(entry *Entry[G], cost int) {
	e.cost += cost - entry.cost
	entry.group.cost += cost - entry.cost
	entry.cost = cost
}
