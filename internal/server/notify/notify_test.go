package notify

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/internal/api"
)

// A board has the entries, and notes which were told of and when.
type board struct {
	t        *testing.T
	notifier *Notifier
	start    time.Time

	mu      sync.Mutex
	entries []api.Pending
	told    []string
}

func newBoard(t *testing.T) *board {
	b := &board{t: t, notifier: New(zap.NewNop()), start: time.Now()}
	b.notifier.SetCommand(Command{Args: []string{"never-run"}})
	go b.notifier.schedule(t.Context(), func() []api.Pending {
		b.mu.Lock()
		defer b.mu.Unlock()
		return slices.Clone(b.entries)
	}, func(_ context.Context, _ *Command, entry api.Pending) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.told = append(b.told, entry.ID+" "+time.Since(b.start).Round(time.Second).String())
	})
	return b
}

// set replaces the entries. An id's first letter is its session.
func (b *board) set(ids ...string) {
	b.mu.Lock()
	b.entries = nil
	for _, id := range ids {
		b.entries = append(b.entries, api.Pending{ID: id, Session: id[:1]})
	}
	b.mu.Unlock()
	b.notifier.Wake()
	synctest.Wait()
}

func (b *board) wantTold(want ...string) {
	b.t.Helper()
	time.Sleep(time.Hour)
	b.mu.Lock()
	defer b.mu.Unlock()
	if slices.Sort(b.told); !slices.Equal(b.told, want) {
		b.t.Errorf("told of %q, want %q", b.told, want)
	}
	b.told, b.start = nil, time.Now()
}

func TestEachEntryIsToldOfOnceAndAFloodSlowly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBoard(t)
		b.set("a1", "a2", "a3", "a4", "a5", "a6", "a7")
		b.wantTold("a1 0s", "a2 0s", "a3 0s", "a4 0s", "a5 0s", "a6 10s", "a7 20s")
		b.set("a1", "a7", "a8")
		b.wantTold("a8 0s")
	})
}

func TestAFloodHidesNoOtherSessionAndWhatIsDecidedIsNotToldOf(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBoard(t)
		b.set("a1", "a2", "a3", "a4", "a5", "a6", "a7")
		b.set("a1", "a2", "a3", "a4", "a5", "a7", "b1")
		b.wantTold("a1 0s", "a2 0s", "a3 0s", "a4 0s", "a5 0s", "a7 20s", "b1 10s")
	})
}
