// Package budget keeps a session's model requests within its token budget.
//
// Only the provider can count a request's input, so an [Account] works with two estimates. It
// refuses a request whose likely input does not fit. It reserves the most that the input can be,
// and a request waits until that fits too, or until no other request is running.
package budget

import (
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/sandstile/sandstile/inject"
)

// minSample is the smallest estimate that says something about a provider's tokenizer. In a
// smaller request, the tokens that the provider adds would count for too much.
const minSample = 1000

// A SpentError says that the budget has been used up.
type SpentError struct{ Spent, Budget int64 }

func (e *SpentError) Error() string {
	return fmt.Sprintf("%d of %d tokens are spent", e.Spent, e.Budget)
}

// A TooLargeError says that a request's input does not fit into what is left of the budget.
type TooLargeError struct{ Needed, Left, Budget int64 }

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("%d tokens are needed, and %d of %d are left", e.Needed, e.Left, e.Budget)
}

// An Account adds up the tokens that one session spends. The zero Account has no budget.
type Account struct {
	mu        sync.Mutex
	usage     inject.Usage
	budget    int64
	hasBudget bool

	reserved  inject.Input // by the running requests
	committed int64        // by the messages that steer a running request; it counts as spent
	queue     []*Reservation

	// These sum up the estimates of earlier requests, and what the provider reported for them.
	estimated, reported int64
}

// Usage returns what has been spent.
func (a *Account) Usage() inject.Usage {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.usage
}

// SetBudget sets the budget in tokens. Nil means that there is none.
func (a *Account) SetBudget(tokens *int64) {
	a.update(func() {
		a.hasBudget = tokens != nil
		if a.hasBudget {
			a.budget = *tokens
		}
	})
}

// Charge replaces an earlier charge for a request, which may be zero, with a new one.
func (a *Account) Charge(earlier, usage inject.Usage) {
	a.update(func() {
		a.usage.Input += usage.Input - earlier.Input
		a.usage.Output += usage.Output - earlier.Output
		a.usage.CacheRead += usage.CacheRead - earlier.CacheRead
		a.usage.CacheWrite += usage.CacheWrite - earlier.CacheWrite
		a.usage.Estimated = a.usage.Estimated || usage.Estimated
	})
}

// update calls change under the lock. Then it grants or refuses the queued reservations, in the
// order of their arrival.
func (a *Account) update(change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change()
	blocked := false
	a.queue = slices.DeleteFunc(a.queue, func(r *Reservation) bool {
		if err := a.checkFitsLocked(r, 0); err != nil {
			r.result <- err
			return true
		}
		blocked = blocked || a.mustWaitLocked(r)
		if blocked {
			return false
		}
		r.setLocked(r.input, 0)
		r.result <- nil
		return true
	})
}

func (a *Account) spentLocked() int64 { return a.usage.Total() + a.committed }

// mustWaitLocked reports whether r could exceed the budget together with the running requests.
func (a *Account) mustWaitLocked(r *Reservation) bool {
	return a.hasBudget && a.reserved.Most > 0 && a.spentLocked()+a.reserved.Most+r.input.Most > a.budget
}

// checkFitsLocked fails if the likely input of r does not fit beside that many other tokens.
func (a *Account) checkFitsLocked(r *Reservation, others int64) error {
	if !a.hasBudget {
		return nil
	}
	if spent := a.usage.Total(); spent >= a.budget {
		return &SpentError{spent, a.budget}
	}
	likely := r.input.Likely
	if r.selfContained && a.reported > a.estimated {
		corrected := math.Ceil(float64(likely) * float64(a.reported) / float64(a.estimated))
		likely = min(r.input.Most, int64(corrected))
	}
	if left := a.budget - a.spentLocked() - others; likely > left {
		return &TooLargeError{likely, max(left, 0), a.budget}
	}
	return nil
}
