package store

import (
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/api"
)

// A Session is a stored session. Its ID, Name, Kind, FromConfig and Created never change.
type Session struct {
	ID          string
	Name        string // unique among open sessions
	Kind        api.SessionKind
	FromConfig  bool           // whether it follows default_session in the configuration
	Hold        *time.Duration // nil for the configured hold
	Inspect     bool
	Password    string // empty after the session has ended
	Credentials []Credential
	Created     time.Time
	Ended       time.Time  // zero while the session is open
	Ending      api.Ending // set only for a sandbox's session
	Kept        bool       // whether it can be resumed, in which case it does not expire
	Pushes      []api.Push // oldest first
	TokenBudget *int64     // nil for the configured budget
	Models      []string   // patterns; nil for the configured ones

	// KeepsInspect marks a default session that was stored before sessions inspected by
	// default. Its sandbox may not trust the CA, so Inspect keeps its value until the
	// configuration sets one.
	KeepsInspect bool

	// Usage is the sum over the session's complete records, and outlasts them. Only
	// [RecordStore.PutRecords] changes it; [SessionStore.Apply] ignores it.
	Usage inject.Usage
	// UsageByModel has the parts of Usage whose records name a model, for the first
	// [filter.MaxUsageModels] names. It is kept like Usage, and is nil if there are none.
	UsageByModel map[string]inject.Usage
}

// A Credential is a credential that a session was given. The real value is never stored.
// The JSON names here, and in [api.Push] and [api.PushResult], are part of the stored format.
type Credential struct {
	Name      string         `json:"credential"`
	Targets   []string       `json:"targets"`   // every host:port that it has been configured for
	Variables []string       `json:"variables"` // the environment variables that have held it or its stand-in
	StandIn   inject.StandIn `json:"stand_in"`
}

// A Rule is an allow or deny rule with its id and scope.
type Rule struct {
	ID        string
	SessionID string // empty for a rule that applies always
	Action    allowlist.Action
	Rule      allowlist.Rule
	Source    api.RuleSource
	Created   time.Time
}

// A Change is one change to the sessions or the rules. Exactly one of its fields is set.
type Change struct {
	Session       *Session // a new session, or the new state of one
	Rule          *Rule    // a new rule
	RemovedRuleID string
}

// A Priority says which changes go first when space runs out.
type Priority int

const (
	// Ordinary is for the changes that a person asks for, unless they are essential.
	Ordinary Priority = iota
	// Essential is for the changes that a start needs or that take access away. They may use
	// the last of the space.
	Essential
)
