package allowlist_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandstile/sandstile/allowlist"
)

const testHold = 30 * time.Second

// A waiter is a call of Await on its own goroutine. Its results are set once done is closed.
type waiter struct {
	done   chan struct{}
	action allowlist.Action
	err    error
}

func startAwaitTarget(ctx context.Context, t *testing.T, s *allowlist.Session, authority string) *waiter {
	return startAwait(ctx, s, allowlist.Query{Target: mustTarget(t, authority)})
}

func startAwait(ctx context.Context, s *allowlist.Session, q allowlist.Query) *waiter {
	w := &waiter{done: make(chan struct{})}
	go func() {
		defer close(w.done)
		var verdict allowlist.Verdict
		verdict, w.err = s.Await(ctx, q)
		w.action = verdict.Action
	}()
	synctest.Wait()
	return w
}

func (w *waiter) returned() bool {
	synctest.Wait()
	select {
	case <-w.done:
		return true
	default:
		return false
	}
}

func (w *waiter) want(t *testing.T, action allowlist.Action, err error) {
	t.Helper()
	if !w.returned() {
		t.Fatal("the request is still held")
	}
	if w.action != action || !errors.Is(w.err, err) {
		t.Errorf("got %q, %v, want %q, %v", w.action, w.err, action, err)
	}
}

func (w *waiter) wantHeld(t *testing.T) {
	t.Helper()
	if w.returned() {
		t.Errorf("got %q, %v, want the request held", w.action, w.err)
	}
}

func TestHoldStartsWithTheEntryAndTheEntryOutlivesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := new(allowlist.List).Open(allowlist.SessionOptions{Hold: testHold})
		first := startAwaitTarget(t.Context(), t, s, "example.com")
		time.Sleep(testHold - time.Second)
		second := startAwaitTarget(t.Context(), t, s, "example.com:80")
		first.wantHeld(t)
		second.wantHeld(t)

		time.Sleep(time.Second)
		first.want(t, undecided, allowlist.ErrUndecided)
		second.want(t, undecided, allowlist.ErrUndecided)
		startAwaitTarget(t.Context(), t, s, "example.com").want(t, undecided, allowlist.ErrUndecided)
		if got := s.Pending(); len(got) != 1 || got[0].Count != 3 || got[0].Rule.String() != "example.com" || got[0].LastSeen.Sub(got[0].FirstSeen) != testHold {
			t.Errorf("pending: %+v, want one entry that counts three requests", got)
		}
	})
}

func TestRuleSettlesCoveredEntriesOnlyInItsScope(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var list allowlist.List
		one, two := list.Open(allowlist.SessionOptions{Hold: testHold}), list.Open(allowlist.SessionOptions{Hold: testHold})
		a1, b1, ssh1 := startAwaitTarget(t.Context(), t, one, "a.example.com"), startAwaitTarget(t.Context(), t, one, "b.example.com"), startAwaitTarget(t.Context(), t, one, "a.example.com:22")
		a2 := startAwaitTarget(t.Context(), t, two, "a.example.com")

		one.Add(allowlist.Allow, mustRule(t, "*.example.com"))
		a1.want(t, allowlist.Allow, nil)
		b1.want(t, allowlist.Allow, nil)
		ssh1.wantHeld(t)
		a2.wantHeld(t)

		list.Add(allowlist.Deny, mustRule(t, "a.example.com"))
		ssh1.want(t, allowlist.Deny, nil)
		a2.want(t, allowlist.Deny, nil)
		if left := append(one.Pending(), two.Pending()...); len(left) != 0 {
			t.Errorf("still pending: %+v", left)
		}
	})
}

func TestRuleForOnePortLeavesTheOtherPortHeld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var states []allowlist.PendingState
		list := allowlist.List{OnPending: func(p allowlist.Pending) { states = append(states, p.State) }}
		s := list.Open(allowlist.SessionOptions{Hold: testHold})
		secure, insecure := startAwaitTarget(t.Context(), t, s, "example.com:443"), startAwaitTarget(t.Context(), t, s, "example.com:80")

		s.Add(allowlist.Allow, mustRule(t, "example.com:443"))
		secure.want(t, allowlist.Allow, nil)
		insecure.wantHeld(t)
		s.Add(allowlist.Deny, mustRule(t, "example.com:80"))
		insecure.want(t, allowlist.Deny, nil)
		if want := []allowlist.PendingState{allowlist.Waiting, allowlist.Waiting, allowlist.Settled}; !slices.Equal(states, want) {
			t.Errorf("got the states %q, want %q", states, want)
		}
	})
}

func TestAwaitFailsOnLimitDismissalCancellationAndSessionEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := new(allowlist.List).Open(allowlist.SessionOptions{Hold: testHold, MaxPending: 2})
		ctx, cancel := context.WithCancel(t.Context())
		dismissed := startAwaitTarget(t.Context(), t, s, "a.test")
		time.Sleep(time.Second)
		canceled, ended := startAwaitTarget(ctx, t, s, "b.test"), startAwaitTarget(t.Context(), t, s, "b.test")
		startAwaitTarget(t.Context(), t, s, "c.test").want(t, undecided, allowlist.ErrTooManyPending)

		if id := s.Pending()[0].ID; !s.Dismiss(id) || s.Dismiss(id) {
			t.Error("an entry must be dismissed exactly once")
		}
		dismissed.want(t, undecided, allowlist.ErrDismissed)
		cancel()
		canceled.want(t, undecided, context.Canceled)
		ended.wantHeld(t)

		s.End()
		ended.want(t, undecided, allowlist.ErrSessionEnded)
		startAwaitTarget(t.Context(), t, s, "d.test").want(t, undecided, allowlist.ErrSessionEnded)
		if len(s.Pending()) != 0 {
			t.Errorf("an ended session has pending entries: %+v", s.Pending())
		}
	})
}

func TestWhileAllowedEndsWhenThePermissionDoes(t *testing.T) {
	q, exact, wide := allowlist.Query{Target: mustTarget(t, "a.example.com")}, mustRule(t, "a.example.com"), mustRule(t, "*.example.com")
	for name, test := range map[string]struct {
		change func(*allowlist.List, *allowlist.Session)
		want   error
	}{
		"one of two allows removed": {func(l *allowlist.List, _ *allowlist.Session) { l.Remove(allowlist.Allow, wide) }, nil},
		"both removed": {func(l *allowlist.List, s *allowlist.Session) {
			s.Remove(allowlist.Allow, exact)
			l.Remove(allowlist.Allow, wide)
		}, allowlist.ErrRevoked},
		"denied":        {func(l *allowlist.List, _ *allowlist.Session) { l.Add(allowlist.Deny, exact) }, allowlist.ErrRevoked},
		"session ended": {func(_ *allowlist.List, s *allowlist.Session) { s.End() }, allowlist.ErrSessionEnded},
	} {
		t.Run(name, func(t *testing.T) {
			var list allowlist.List
			s := list.Open(allowlist.SessionOptions{})
			list.Add(allowlist.Allow, wide)
			s.Add(allowlist.Allow, exact)
			before, release := s.WhileAllowed(t.Context(), q)
			defer release(nil)
			test.change(&list, s)
			after, release := s.WhileAllowed(t.Context(), q)
			defer release(nil)
			if !errors.Is(context.Cause(before), test.want) || !errors.Is(context.Cause(after), test.want) {
				t.Errorf("begun before the change: %v; after it: %v; want %v", context.Cause(before), context.Cause(after), test.want)
			}
		})
	}
}
