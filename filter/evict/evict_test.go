package evict_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandstile/sandstile/filter/evict"
)

func TestTrimEvictsOldestOfCostliestGroupAfterGrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		evictor := evict.Evictor[byte]{Limit: 10}
		var evicted []string
		// add puts an entry into the group of its name's first letter, and lets a second pass.
		add := func(name string, cost int) *evict.Entry[byte] {
			entry := &evict.Entry[byte]{Evict: func() { evicted = append(evicted, name) }}
			evictor.Put(entry, name[0], cost)
			time.Sleep(time.Second)
			return entry
		}
		trim := func(grace, wantWait time.Duration, wantEvicted ...string) {
			t.Helper()
			evicted = nil
			wait := evictor.Trim(grace)
			if wait != wantWait || !slices.Equal(evicted, wantEvicted) {
				t.Fatalf("Trim evicted %q and returned %s, want %q and %s", evicted, wait, wantEvicted, wantWait)
			}
		}

		// A total cost of exactly the limit evicts nothing.
		a1 := add("a1", 3)
		b1 := add("b1", 1)
		add("b2", 1)
		b3 := add("b3", 5)
		trim(0, 0)

		// Over the limit, group b loses its oldest entries, but only after their grace period.
		evictor.Put(b3, 'b', 7)
		trim(time.Minute, 57*time.Second)
		trim(0, 0, "b1", "b2")

		// Removing an entry frees its cost, and removing an evicted one does nothing.
		evictor.Remove(b1)
		evictor.Remove(a1)
		add("c1", 3)
		trim(0, 0)

		// Between groups of equal cost, the older entry goes.
		add("d1", 7)
		trim(0, 0, "b3")
	})
}
