package evict_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandstile/sandstile/filter/evict"
)

func TestTheOldestOfTheHeaviestGroupGoesOnceItsGraceIsOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		room := evict.Evictor[byte]{Limit: 10}
		var evicted []string
		enter := func(name string, weight int) *evict.Entry[byte] {
			m := &evict.Entry[byte]{Evict: func() { evicted = append(evicted, name) }}
			room.Put(m, name[0], weight)
			time.Sleep(time.Second)
			return m
		}
		trim := func(grace, wantWait time.Duration, want ...string) {
			t.Helper()
			evicted = nil
			if wait := room.Trim(grace); wait != wantWait || !slices.Equal(evicted, want) {
				t.Fatalf("evicted %q and waits %s, want %q and %s", evicted, wait, want, wantWait)
			}
		}

		a1, b1 := enter("a1", 3), enter("b1", 1)
		enter("b2", 1)
		b3 := enter("b3", 5)
		trim(0, 0)
		room.Put(b3, 'b', 7)
		trim(time.Minute, 57*time.Second)
		trim(0, 0, "b1", "b2")

		room.Remove(b1) // which is out already
		room.Remove(a1)
		enter("c1", 3)
		trim(0, 0)
		enter("d1", 7)
		trim(0, 0, "b3")
	})
}
