package budget_test

import (
	"context"
	"errors"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandstile/sandstile/filter/internal/budget"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// errWaiting is the result of a reservation that is still in the queue.
var errWaiting = errors.New("still waiting")

func newAccount(tokens int64) *budget.Account {
	account := new(budget.Account)
	account.SetBudget(&tokens)
	return account
}

func newReservation(account *budget.Account, likely, most int64) *budget.Reservation {
	return account.NewReservation(inject.ModelRequest{Input: inject.Input{Likely: likely, Most: most}})
}

// reserve returns a reservation that must be granted at once.
func reserve(t *testing.T, account *budget.Account, likely, most int64) *budget.Reservation {
	t.Helper()
	r := newReservation(account, likely, most)
	if r.Enqueue() {
		t.Fatalf("a reservation of %d tokens has to wait", most)
	}
	assert.NoError(t, r.Wait(t.Context()))
	return r
}

// enqueue returns a reservation that must have to wait.
func enqueue(t *testing.T, account *budget.Account, likely, most int64) *budget.Reservation {
	t.Helper()
	r := newReservation(account, likely, most)
	if !r.Enqueue() {
		t.Fatalf("a reservation of %d tokens does not have to wait", most)
	}
	return r
}

// wantResult waits for r for a minute, so it must be called within a synctest bubble.
func wantResult(t *testing.T, r *budget.Reservation, want error) {
	t.Helper()
	ctx, cancel := context.WithTimeoutCause(t.Context(), time.Minute, errWaiting)
	defer cancel()
	wantError(t, r.Wait(ctx), want)
}

// wantError compares errors by their type and fields.
func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAccountWithoutBudgetGrantsEverything(t *testing.T) {
	account := new(budget.Account)
	account.Charge(inject.Usage{}, inject.Usage{Input: 1 << 40})
	reserve(t, account, 1<<40, 1<<40)
	reserve(t, account, 1<<40, 1<<40)
}

func TestChargeReplacesEarlierCharge(t *testing.T) {
	account := new(budget.Account)
	partial := inject.Usage{Input: 10, Output: 1}
	account.Charge(inject.Usage{}, inject.Usage{Input: 100, Estimated: true})
	account.Charge(inject.Usage{}, partial)
	account.Charge(partial, inject.Usage{Input: 10, Output: 20, CacheRead: 30, CacheWrite: 40})
	want := inject.Usage{Input: 110, Output: 20, CacheRead: 30, CacheWrite: 40, Estimated: true}
	if got := account.Usage(); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestRequestIsRefusedUnlessLikelyInputFits(t *testing.T) {
	for _, test := range []struct {
		name                string
		spent, likely, most int64
		want                error
	}{
		{"exact fit", 60, 40, 40, nil},
		{"only the upper bound is too large", 60, 40, 1000, nil},
		{"one token too many", 60, 41, 41, &budget.TooLargeError{Needed: 41, Left: 40, Budget: 100}},
		{"budget spent", 100, 0, 0, &budget.SpentError{Spent: 100, Budget: 100}},
	} {
		t.Run(test.name, func(t *testing.T) {
			account := newAccount(100)
			account.Charge(inject.Usage{}, inject.Usage{Output: test.spent})
			r := newReservation(account, test.likely, test.most)
			wantError(t, r.Check(), test.want)
			if r.Enqueue() {
				t.Fatal("the only request has to wait")
			}
			wantError(t, r.Wait(t.Context()), test.want)
		})
	}
}

func TestQueueIsServedInOrderOfArrival(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		account := newAccount(100)
		running := reserve(t, account, 10, 60)
		large := enqueue(t, account, 10, 95)
		small := enqueue(t, account, 10, 10) // It would fit, but must not overtake.

		running.Release()
		wantResult(t, large, nil)
		wantResult(t, small, errWaiting)
		large.Release()
		wantResult(t, small, nil)
	})
}

func TestReleaseLeavesQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		account := newAccount(100)
		reserve(t, account, 10, 60)
		abandoned := enqueue(t, account, 10, 95)
		next := enqueue(t, account, 10, 40)
		abandoned.Release()
		wantResult(t, next, nil)
	})
}

func TestReleaseGivesTokensBackOnlyOnce(t *testing.T) {
	account := newAccount(100)
	reserve(t, account, 10, 50)
	released := reserve(t, account, 10, 50)
	released.Release()
	released.Release()
	(*budget.Reservation)(nil).Release()
	reserve(t, account, 10, 50)
	enqueue(t, account, 1, 1)
}

func TestWaitingRequestReactsToAccountChanges(t *testing.T) {
	for _, test := range []struct {
		name   string
		change func(account *budget.Account, running *budget.Reservation)
		want   error
	}{
		{"budget raised", func(a *budget.Account, _ *budget.Reservation) { a.SetBudget(new(int64(120))) }, nil},
		{"budget removed", func(a *budget.Account, _ *budget.Reservation) { a.SetBudget(nil) }, nil},
		{"input confirmed as smaller", func(_ *budget.Account, r *budget.Reservation) { r.Confirm(40) }, nil},
		{"input confirmed as too large", func(_ *budget.Account, r *budget.Reservation) { r.Confirm(41) }, errWaiting},
		{
			"budget lowered",
			func(a *budget.Account, _ *budget.Reservation) { a.SetBudget(new(int64(20))) },
			&budget.TooLargeError{Needed: 30, Left: 20, Budget: 20},
		},
		{
			"budget spent",
			func(a *budget.Account, _ *budget.Reservation) { a.Charge(inject.Usage{}, inject.Usage{Output: 150}) },
			&budget.SpentError{Spent: 150, Budget: 100},
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				account := newAccount(100)
				running := reserve(t, account, 30, 60)
				waiting := enqueue(t, account, 30, 60)
				test.change(account, running)
				wantResult(t, waiting, test.want)
			})
		})
	}
}

func TestCommitCountsAsSpentUntilReleased(t *testing.T) {
	account := newAccount(100)
	reserve(t, account, 30, 100)
	wantError(t, newReservation(account, 71, 100).Commit(), &budget.TooLargeError{Needed: 71, Left: 70, Budget: 100})
	committed := newReservation(account, 70, 100)
	assert.NoError(t, committed.Commit())

	next := newReservation(account, 31, 31)
	wantError(t, next.Check(), &budget.TooLargeError{Needed: 31, Left: 30, Budget: 100})
	committed.Release()
	assert.NoError(t, next.Check())
}

func TestConfirmCorrectsLaterEstimates(t *testing.T) {
	account := newAccount(10_000)
	first := reserve(t, account, 1000, 4000)
	first.Confirm(2000) // The provider counts twice as many tokens as were estimated.
	first.Release()

	wantError(t, newReservation(account, 6000, 24_000).Check(), &budget.TooLargeError{Needed: 12_000, Left: 10_000, Budget: 10_000})
	// A corrected estimate never exceeds the upper bound.
	assert.NoError(t, newReservation(account, 6000, 10_000).Check())
}
