package filter

import (
	"maps"
	"sync"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/budget"
	"github.com/sandstile/sandstile/inject"
)

// Sessions tells the filter which session a request belongs to.
type Sessions interface {
	// Identify returns the open session that has this proxy password. It is called for every request.
	Identify(password string) (Session, bool)
}

// A Session is one sandbox's identity, rules and stand-ins. Its Rules identify it, and it ends
// when they do. Its other fields may differ from one request to the next.
type Session struct {
	// Name appears in the commands that refusals suggest.
	Name  string
	Rules *allowlist.Session
	Keys  inject.Keyring
	// Inspect makes the filter intercept the session's TLS, so that each request inside is checked
	// and recorded.
	Inspect bool
	// Models limits the models that the session may use, in addition to its credentials' limits.
	Models inject.ModelPatterns
	// SideHosts are hosts that the session's agent contacts in the background and works without. A request to
	// one that no rule decides is refused at once, instead of being held.
	SideHosts []allowlist.Host
	// Account, if set, is charged for the session's model requests.
	Account *Account
	// Disk, if set, is charged for request bodies while they wait to be sent. Without it, those
	// may take 4 GiB.
	Disk DiskShare
	// ReadOnly, if set, confines the session further than its rules do.
	ReadOnly *ReadOnly
}

// A DiskShare is the disk space that one session may use.
type DiskShare interface {
	// Take reports whether n bytes were free. If so, they must be given back.
	Take(n int64) bool
	// Give gives back n bytes.
	Give(n int64)
}

// ReadOnly confines a session to its credentials' hosts. Allow rules do not apply to such a
// session, nothing is held for a decision, and the provider may neither run tools nor fetch URLs.
type ReadOnly struct {
	// Tools lists the only tools that the session may offer a model, named as in
	// [inject.ModelRequest.Offered].
	Tools []string
}

// An Account adds up the tokens that a session spends, and keeps them within its budget.
// The zero Account has no budget.
//
// Only the provider can count a request's input, so the account works with two estimates. It
// refuses a request whose likely input does not fit. It reserves the most that the input can be,
// and a request waits until that fits too, or until no other request is running.
type Account struct {
	tokens budget.Account

	mu      sync.Mutex
	byModel map[string]inject.Usage
}

// MaxUsageModels is how many models have a total of their own in one session. The sandbox chooses their
// names, so the usage of any further model counts only towards the session's total.
const MaxUsageModels = 64

// Attribute notes which model some of the usage was for. The account must have been charged for it already.
func (a *Account) Attribute(model string, usage inject.Usage) {
	if model == "" || usage == (inject.Usage{}) {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.byModel == nil {
		a.byModel = map[string]inject.Usage{}
	}
	sum, known := a.byModel[model]
	if !known && len(a.byModel) >= MaxUsageModels {
		return
	}
	a.byModel[model] = inject.Usage{
		Input:      sum.Input + usage.Input,
		Output:     sum.Output + usage.Output,
		CacheRead:  sum.CacheRead + usage.CacheRead,
		CacheWrite: sum.CacheWrite + usage.CacheWrite,
		Estimated:  sum.Estimated || usage.Estimated,
	}
}

// UsageByModel returns what has been spent, and the parts of that which are attributed to models. A request
// is attributed to the model in its record when that is complete.
func (a *Account) UsageByModel() (total inject.Usage, byModel map[string]inject.Usage) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.tokens.Usage(), maps.Clone(a.byModel)
}

// Add charges the account, for example with what was spent before a restart.
func (a *Account) Add(usage inject.Usage) { a.tokens.Charge(inject.Usage{}, usage) }

// Usage returns what has been spent.
func (a *Account) Usage() inject.Usage { return a.tokens.Usage() }

// SetBudget makes the filter refuse a model request whose input would take the account past that
// many tokens. Nil means no budget.
func (a *Account) SetBudget(tokens *int64) { a.tokens.SetBudget(tokens) }
