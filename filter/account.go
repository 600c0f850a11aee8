package filter

import (
	"sync"

	"github.com/sandstile/sandstile/inject"
)

// An Account adds up the tokens that a session spends. The zero Account has no budget.
type Account struct {
	mu      sync.Mutex
	usage   inject.Usage
	budget  int64
	limited bool
}

// Add charges the account, as for what was spent before a restart.
func (a *Account) Add(usage inject.Usage) { a.replace(inject.Usage{}, usage) }

// replace corrects an earlier charge.
func (a *Account) replace(was, is inject.Usage) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.usage.Input += is.Input - was.Input
	a.usage.Output += is.Output - was.Output
	a.usage.CacheRead += is.CacheRead - was.CacheRead
	a.usage.CacheWrite += is.CacheWrite - was.CacheWrite
	a.usage.Estimated = a.usage.Estimated || is.Estimated
}

// Usage returns what has been spent.
func (a *Account) Usage() inject.Usage {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.usage
}

// SetBudget has model requests refused once that many tokens are spent. Nil means no budget.
func (a *Account) SetBudget(tokens *int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.limited = tokens != nil; a.limited {
		a.budget = *tokens
	}
}

func (s *activeSession) checkBudget() error {
	a := s.Account
	if a == nil {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.limited && a.usage.Total() >= a.budget {
		return budgetSpent(s.Name, a.usage.Total(), a.budget)
	}
	return nil
}
