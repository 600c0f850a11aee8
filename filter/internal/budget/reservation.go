package budget

import (
	"context"
	"slices"

	"github.com/sandstile/sandstile/inject"
)

// A Reservation holds tokens of an account for one request, until that request has been charged.
// Its methods fail with a [*SpentError] or a [*TooLargeError].
type Reservation struct {
	account       *Account
	input         inject.Input
	selfContained bool // the request holds all of its input, and continues no stored response
	result        chan error

	// These are its part of the account's sums. The account's lock guards them.
	reserved  inject.Input
	committed int64
}

// NewReservation returns a reservation for request that holds nothing yet. It must be released.
func (a *Account) NewReservation(request inject.ModelRequest) *Reservation {
	return &Reservation{account: a, input: request.Input, selfContained: request.Previous == "", result: make(chan error, 1)}
}

// Size returns the most that the request's input can be.
func (r *Reservation) Size() int64 { return r.input.Most }

// Check fails if the request would not fit even if it were the only one.
func (r *Reservation) Check() error {
	r.account.mu.Lock()
	defer r.account.mu.Unlock()
	return r.account.checkFitsLocked(r, 0)
}

// Enqueue asks for the tokens. It reports whether [Reservation.Wait] would have to wait.
func (r *Reservation) Enqueue() (mustWait bool) {
	r.account.update(func() { r.account.queue = append(r.account.queue, r) })
	return len(r.result) == 0
}

// Wait returns nil once the tokens are reserved.
func (r *Reservation) Wait(ctx context.Context) error {
	select {
	case err := <-r.result:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Commit counts the likely input as spent, without queueing. It is for a message that steers a
// running request. Such a message cannot wait, because that request may be waiting for it.
func (r *Reservation) Commit() (err error) {
	r.account.update(func() {
		err = r.account.checkFitsLocked(r, r.account.reserved.Likely)
		if err == nil {
			r.setLocked(inject.Input{}, r.input.Likely)
		}
	})
	return err
}

// Confirm shrinks the reservation to the input that the provider has reported, and uses that
// report to correct later estimates.
func (r *Reservation) Confirm(reported int64) {
	a := r.account
	a.update(func() {
		if r.selfContained && r.input.Likely >= minSample && r.input.Most < inject.ContextWindow {
			a.estimated += r.input.Likely
			a.reported += reported
		}
		r.setLocked(inject.Input{Likely: reported, Most: reported}, 0)
	})
}

// Release gives the tokens back, or leaves the queue. It may be called more than once, and on nil.
func (r *Reservation) Release() {
	if r == nil {
		return
	}
	a := r.account
	a.update(func() {
		r.setLocked(inject.Input{}, 0)
		a.queue = slices.DeleteFunc(a.queue, func(other *Reservation) bool { return other == r })
	})
}

// setLocked replaces what r adds to the account's sums.
func (r *Reservation) setLocked(reserved inject.Input, committed int64) {
	a := r.account
	a.reserved.Likely += reserved.Likely - r.reserved.Likely
	a.reserved.Most += reserved.Most - r.reserved.Most
	a.committed += committed - r.committed
	r.reserved, r.committed = reserved, committed
}
