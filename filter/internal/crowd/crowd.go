// Package crowd shares a limited room among groups that cannot be asked to leave.
//
// Refusing the newcomer would let whoever fills the room keep all others out. So
// the member to go is the oldest of the group that takes the most.
package crowd

import (
	"container/list"
	"sync"
	"time"
)

// A Room holds members up to a total weight. G tells their groups apart.
type Room[G comparable] struct {
	Limit int

	mu     sync.Mutex
	weight int
	groups map[G]*group[G]
}

type group[G comparable] struct {
	key     G
	weight  int
	members list.List // of *Member, oldest first
}

// A Member is in at most one room, whose lock guards it.
type Member[G comparable] struct {
	// Evict is called, with no lock held, once the member has been put out.
	Evict func()

	group  *group[G] // nil while it is outside
	place  *list.Element
	weight int
	since  time.Time
}

// Put gives m a weight. If m is outside, it enters with that group. The room may
// then be over its limit, until [Room.Trim].
func (r *Room[G]) Put(m *Member[G], key G, weight int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if m.group == nil {
		if r.groups == nil {
			r.groups = map[G]*group[G]{}
		}
		if r.groups[key] == nil {
			r.groups[key] = &group[G]{key: key}
		}
		m.group, m.since = r.groups[key], time.Now()
		m.place = m.group.members.PushBack(m)
	}
	r.reweigh(m, weight)
}

// Remove takes m out, if it is in.
func (r *Room[G]) Remove(m *Member[G]) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.remove(m)
}

// Trim evicts members until the room is within its limit. It stops at one that has
// been there for less than grace, and returns how much of that is left.
func (r *Room[G]) Trim(grace time.Duration) (wait time.Duration) {
	for {
		m, wait := r.takeNext(grace)
		if m == nil {
			return wait
		}
		m.Evict()
	}
}

func (r *Room[G]) takeNext(grace time.Duration) (_ *Member[G], wait time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.weight <= r.Limit {
		return nil, 0
	}
	var next *Member[G]
	for _, g := range r.groups {
		oldest := g.members.Front().Value.(*Member[G])
		if next == nil || g.weight > next.group.weight || g.weight == next.group.weight && oldest.since.Before(next.since) {
			next = oldest
		}
	}
	if wait := grace - time.Since(next.since); wait > 0 {
		return nil, wait
	}
	r.remove(next)
	return next, 0
}

func (r *Room[G]) remove(m *Member[G]) {
	if m.group == nil {
		return
	}
	r.reweigh(m, 0)
	if m.group.members.Remove(m.place); m.group.members.Len() == 0 {
		delete(r.groups, m.group.key)
	}
	m.group, m.place = nil, nil
}

func (r *Room[G]) reweigh(m *Member[G], weight int) {
	r.weight += weight - m.weight
	m.group.weight += weight - m.weight
	m.weight = weight
}
