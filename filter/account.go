package filter

import (
	"context"
	"math"
	"slices"
	"sync"

	"github.com/sandstile/sandstile/inject"
)

// minSample is the least estimate that says something about a provider's tokenizer. In a
// smaller request, what the provider adds would count for too much.
const minSample = 1000

// An Account adds up the tokens that a session spends, and keeps them within its budget.
// The zero Account has no budget.
//
// Nobody but the provider can count a request's input, so the account works with two figures.
// It refuses a request whose likely input does not fit. It reserves the most that the input can
// be, and a request waits until that fits too, or until it would be the only one under way.
type Account struct {
	mu      sync.Mutex
	usage   inject.Usage
	budget  int64
	limited bool

	reserved inject.Input // by the requests under way
	promised int64        // by the messages that steer a turn, which count as spent meanwhile
	waiting  []*reservation

	// The estimates of earlier requests, and what the provider then reported for them.
	estimated, reported int64
}

// Add charges the account, as for what was spent before a restart.
func (a *Account) Add(usage inject.Usage) { a.replace(inject.Usage{}, usage) }

// replace corrects an earlier charge.
func (a *Account) replace(was, is inject.Usage) {
	a.change(func() {
		a.usage.Input += is.Input - was.Input
		a.usage.Output += is.Output - was.Output
		a.usage.CacheRead += is.CacheRead - was.CacheRead
		a.usage.CacheWrite += is.CacheWrite - was.CacheWrite
		a.usage.Estimated = a.usage.Estimated || is.Estimated
	})
}

// Usage returns what has been spent.
func (a *Account) Usage() inject.Usage {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.usage
}

// SetBudget has a model request refused if its input would take the account past that many
// tokens. Nil means no budget.
func (a *Account) SetBudget(tokens *int64) {
	a.change(func() {
		if a.limited = tokens != nil; a.limited {
			a.budget = *tokens
		}
	})
}

// calibrate notes what the provider reported for a request that held all of its input.
func (a *Account) calibrate(input inject.Input, reported int64) {
	if input.Likely >= minSample && input.Most < inject.ContextWindow {
		a.change(func() { a.estimated, a.reported = a.estimated+input.Likely, a.reported+reported })
	}
}

// change makes one, and then decides about the waiting requests, in the order of their arrival.
func (a *Account) change(apply func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	apply()
	blocked := false
	a.waiting = slices.DeleteFunc(a.waiting, func(r *reservation) bool {
		if err := a.checkFits(r, 0); err != nil {
			r.decided <- err
			return true
		}
		if blocked = blocked || a.limited && a.reserved.Most > 0 && a.spent()+a.reserved.Most+r.wanted.Most > a.budget; blocked {
			return false
		}
		r.hold(r.wanted, 0)
		r.decided <- nil
		return true
	})
}

func (a *Account) spent() int64 { return a.usage.Total() + a.promised }

// checkFits refuses a request whose likely input does not fit beside others. It needs a.mu.
func (a *Account) checkFits(r *reservation, others int64) error {
	likely := r.wanted.Likely
	if r.isWhole && a.reported > a.estimated {
		likely = min(r.wanted.Most, int64(math.Ceil(float64(likely)*float64(a.reported)/float64(a.estimated))))
	}
	switch left := a.budget - a.spent() - others; {
	case !a.limited:
	case a.usage.Total() >= a.budget:
		return budgetSpent(r.session, a.usage.Total(), a.budget)
	case likely > left:
		return budgetTooSmall(r.session, likely, max(left, 0), a.budget)
	}
	return nil
}

// A reservation is one request's claim on an account, until the request has been charged.
type reservation struct {
	account *Account
	session string // its name, for a refusal
	wanted  inject.Input
	isWhole bool // the request holds all of its input, and continues no stored response
	decided chan error

	// The account's lock guards what the reservation adds to its sums.
	reserved inject.Input
	promised int64
}

func (a *Account) newReservation(session string, request inject.ModelRequest) *reservation {
	return &reservation{account: a, session: session, wanted: request.Input, isWhole: request.Previous == "", decided: make(chan error, 1)}
}

// hold replaces what r adds to the account's sums. It needs the account's lock.
func (r *reservation) hold(reserved inject.Input, promised int64) {
	a := r.account
	a.reserved.Likely += reserved.Likely - r.reserved.Likely
	a.reserved.Most += reserved.Most - r.reserved.Most
	a.promised += promised - r.promised
	r.reserved, r.promised = reserved, promised
}

// check refuses a request that would not fit even if it were the only one.
func (r *reservation) check() error {
	r.account.mu.Lock()
	defer r.account.mu.Unlock()
	return r.account.checkFits(r, 0)
}

// request joins the queue, and reports whether the answer of wait is known already.
func (r *reservation) request() (decided bool) {
	r.account.change(func() { r.account.waiting = append(r.account.waiting, r) })
	return len(r.decided) > 0
}

// wait returns nil once the input is reserved. The caller must release r in any case.
func (r *reservation) wait(ctx context.Context) error {
	select {
	case err := <-r.decided:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// promise is request and wait for a message that steers a turn. That cannot wait, since the
// turn that is in its way may be waiting for it.
func (r *reservation) promise() (err error) {
	r.account.change(func() {
		if err = r.account.checkFits(r, r.account.reserved.Likely); err == nil {
			r.hold(inject.Input{}, r.wanted.Likely)
		}
	})
	return err
}

// settle keeps only what the provider has reported as the input.
func (r *reservation) settle(tokens int64) {
	r.account.change(func() { r.hold(inject.Input{Likely: tokens, Most: tokens}, 0) })
}

// release ends the claim, or the wait for it. It does nothing for a nil r.
func (r *reservation) release() {
	if r == nil {
		return
	}
	r.account.change(func() {
		r.hold(inject.Input{}, 0)
		r.account.waiting = slices.DeleteFunc(r.account.waiting, func(other *reservation) bool { return other == r })
	})
}
