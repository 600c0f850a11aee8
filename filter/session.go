package filter

import (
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
}

// Add charges the account, for example with what was spent before a restart.
func (a *Account) Add(usage inject.Usage) { a.tokens.Charge(inject.Usage{}, usage) }

// Usage returns what has been spent.
func (a *Account) Usage() inject.Usage { return a.tokens.Usage() }

// SetBudget makes the filter refuse a model request whose input would take the account past that
// many tokens. Nil means no budget.
func (a *Account) SetBudget(tokens *int64) { a.tokens.SetBudget(tokens) }
