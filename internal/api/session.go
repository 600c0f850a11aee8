package api

import (
	"time"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/api/duration"
)

// An OpenedSession is a new session with all that its sandbox needs.
type OpenedSession struct {
	Session
	environment.Environment
	Warnings []string `json:"warnings,omitempty"`
}

// A ChangedSession is a session as a change has left it.
type ChangedSession struct {
	Session
	Warning string `json:"warning,omitempty" doc:"The change is in force, but not stored yet"`
}

// Usage counts tokens. No token is in two of the counts.
type Usage struct {
	Input      int64 `json:"input_tokens"`
	Output     int64 `json:"output_tokens"`
	CacheRead  int64 `json:"cache_read_tokens"`
	CacheWrite int64 `json:"cache_write_tokens"`
	Estimated  bool  `json:"estimated" doc:"The provider did not report all of it"`
}

// Total returns what counts against a budget.
func (u Usage) Total() int64 { return inject.Usage(u).Total() }

// A SessionChange is what can be changed about an open session.
type SessionChange struct {
	TokenBudget *int64 `json:"token_budget" nullable:"true" minimum:"0" maximum:"9007199254740991" doc:"All that it may spend, with what it has spent; null for the configuration's"`
}

// DefaultSession names the session that is opened at start.
const DefaultSession = "default"

// IsPlainDefault reports whether spec asks for the default session as it is configured.
func (spec SessionSpec) IsPlainDefault() bool {
	return spec.Name == DefaultSession && spec.Allow == nil && spec.Hold == nil && spec.Credentials == nil && spec.Inspect == nil
}

// A SessionKind says what ends a session.
type SessionKind string

// The kinds of session.
const (
	KindProxy   SessionKind = "proxy"   // it lasts until someone ends it
	KindSandbox SessionKind = "sandbox" // it ends with its sandbox
	KindReview  SessionKind = "review"  // likewise, and it is read-only
)

// HasSandbox reports whether Sandstile makes the sandbox of such a session.
func (k SessionKind) HasSandbox() bool { return k == KindSandbox || k == KindReview }

// A SessionState says whether a session still carries traffic.
type SessionState string

// The states of a session.
const (
	StateOpen  SessionState = "open"
	StateEnded SessionState = "ended"
)

// A SessionSpec describes a session to be opened.
type SessionSpec struct {
	Name        string             `json:"name" doc:"Lower-case letters, digits and hyphens; unique among open sessions"`
	Allow       []string           `json:"allow,omitempty" doc:"Rules for this session alone"`
	Hold        *duration.Duration `json:"hold,omitempty" doc:"How long a request waits for a decision; default: the configuration's" example:"30s"`
	Credentials []string           `json:"credentials,omitzero" doc:"Names of credentials; default: for each agent, its credential if it has only one"`
	Inspect     *bool              `json:"inspect,omitempty" doc:"Read, decide and record each request, over HTTPS too; default: true"`
	TokenBudget *int64             `json:"token_budget,omitempty" minimum:"0" maximum:"9007199254740991" doc:"How many tokens it may spend; default: the configuration's"`
}

// A Session is what anyone with admin access may see of one: never its password
// or stand-ins.
type Session struct {
	ID          string            `json:"id"`
	Name        string            `json:"name"`
	Kind        SessionKind       `json:"kind" enum:"proxy,sandbox,review"`
	State       SessionState      `json:"state" enum:"open,ended"`
	Hold        duration.Duration `json:"hold"`
	Inspect     bool              `json:"inspect"`
	Credentials []string          `json:"credentials" nullable:"false"`
	Usage       Usage             `json:"usage"`
	TokenBudget *int64            `json:"token_budget" nullable:"true" doc:"Null if it has none"`
	Created     time.Time         `json:"created"`
	Ended       *time.Time        `json:"ended,omitempty"`
	Ending      Ending            `json:"ending,omitempty" enum:"exited,failed,user,idle,turn,disk,disk_full,abandoned,serve_stopped,serve_restarted" doc:"What ended a sandbox's session"`
	Kept        bool              `json:"kept,omitempty" doc:"Its sandbox's changes are kept, and it can be resumed"`
	Pushes      []Push            `json:"pushes,omitempty" doc:"Up to 10 of its sandbox's, oldest first"`
	DiskBytes   int64             `json:"disk_bytes,omitempty" doc:"About what its records and waiting bodies take; left out if that is nothing, and in events"`
}
