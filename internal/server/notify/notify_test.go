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

// A fixture gives a notifier its pending entries, and records which ones it announces, and when.
type fixture struct {
	t        *testing.T
	notifier *Notifier
	start    time.Time

	mu        sync.Mutex
	entries   []api.Pending
	announced []string
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, notifier: New(zap.NewNop()), start: time.Now()}
	f.notifier.SetCommand(Command{Args: []string{"never-run"}})
	go f.notifier.schedule(t.Context(), func() []api.Pending {
		f.mu.Lock()
		defer f.mu.Unlock()
		return slices.Clone(f.entries)
	}, func(_ context.Context, _ *Command, entry api.Pending) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.announced = append(f.announced, entry.ID+" "+time.Since(f.start).Round(time.Second).String())
	})
	return f
}

// setPending replaces the entries. The first letter of an id names the entry's session.
func (f *fixture) setPending(ids ...string) {
	f.mu.Lock()
	f.entries = nil
	for _, id := range ids {
		f.entries = append(f.entries, api.Pending{ID: id, Session: id[:1]})
	}
	f.mu.Unlock()
	f.notifier.Wake()
	synctest.Wait()
}

func (f *fixture) wantAnnounced(want ...string) {
	f.t.Helper()
	time.Sleep(time.Hour)
	f.mu.Lock()
	defer f.mu.Unlock()
	slices.Sort(f.announced)
	if !slices.Equal(f.announced, want) {
		f.t.Errorf("announced %q, want %q", f.announced, want)
	}
	f.announced, f.start = nil, time.Now()
}

func TestEachEntryIsAnnouncedOnceAtALimitedRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.setPending("a1", "a2", "a3", "a4", "a5", "a6", "a7")
		f.wantAnnounced("a1 0s", "a2 0s", "a3 0s", "a4 0s", "a5 0s", "a6 10s", "a7 20s")
		f.setPending("a1", "a7", "a8")
		f.wantAnnounced("a8 0s")
	})
}

func TestSessionsTakeTurnsAndDecidedEntriesAreSkipped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.setPending("a1", "a2", "a3", "a4", "a5", "a6", "a7")
		f.setPending("a1", "a2", "a3", "a4", "a5", "a7", "b1")
		f.wantAnnounced("a1 0s", "a2 0s", "a3 0s", "a4 0s", "a5 0s", "a7 20s", "b1 10s")
	})
}
