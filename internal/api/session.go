package api

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/api/duration"
)

// DefaultSession is the name of the session that the server opens when it starts.
const DefaultSession = "default"

// A Session describes a session to anyone with admin access. It never includes the
// session's proxy password or stand-ins.
type Session struct {
	ID           string            `json:"id"`
	Name         string            `json:"name"`
	Kind         SessionKind       `json:"kind" enum:"proxy,sandbox,review"`
	State        SessionState      `json:"state" enum:"open,ended"`
	Hold         duration.Duration `json:"hold"`
	Inspect      bool              `json:"inspect"`
	Credentials  []string          `json:"credentials" nullable:"false"`
	Usage        inject.Usage      `json:"usage"`
	UsageByModel []ModelUsage      `json:"usage_by_model" nullable:"false" doc:"The usage of each model, the largest first. The items add up to usage"`
	Models       []string          `json:"models,omitempty" doc:"The patterns of the models that the session may use. It is omitted if the session has no such limit; its credentials may have their own"`
	TokenBudget  *int64            `json:"token_budget" nullable:"true" doc:"How many tokens the session may spend, or null if it has no budget"`
	Created      time.Time         `json:"created"`
	Ended        *time.Time        `json:"ended,omitempty"`
	Ending       Ending            `json:"ending,omitempty" enum:"exited,failed,user,idle,turn,disk,disk_full,abandoned,serve_stopped,serve_restarted" doc:"Why the session ended, if it had a sandbox"`
	Kept         bool              `json:"kept,omitempty" doc:"Whether the sandbox's changes are kept, so that the session can be resumed"`
	Pushes       []Push            `json:"pushes,omitempty" doc:"Up to 10 pushes of the sandbox's changes, oldest first"`
	DiskBytes    int64             `json:"disk_bytes,omitempty" doc:"The approximate disk space that the session's records and waiting request bodies use. It is omitted if it is zero, and in events"`
}

// A SessionKind says what a session is for, which determines when it ends.
type SessionKind string

// These are the kinds of session.
const (
	KindProxy   SessionKind = "proxy"   // The session lasts until someone ends it.
	KindSandbox SessionKind = "sandbox" // The session ends with its sandbox.
	KindReview  SessionKind = "review"  // The session ends with its sandbox, and is read-only.
)

// HasSandbox reports whether Sandstile itself creates the sandbox for sessions of this kind.
func (k SessionKind) HasSandbox() bool { return k == KindSandbox || k == KindReview }

// A SessionState says whether a session still accepts requests.
type SessionState string

// These are the states of a session.
const (
	StateOpen  SessionState = "open"
	StateEnded SessionState = "ended"
)

// A SessionSpec is a request to open a session.
type SessionSpec struct {
	Name        string             `json:"name" doc:"The session's name, made of lower-case letters, digits and hyphens. It must be unique among the open sessions"`
	Allow       []string           `json:"allow,omitempty" doc:"Allow rules that apply only to this session"`
	Hold        *duration.Duration `json:"hold,omitempty" doc:"How long a request waits for a decision. The default comes from the configuration" example:"30s"`
	Credentials []string           `json:"credentials,omitzero" doc:"The names of the credentials that the session may use. By default it gets the credential of each agent that has exactly one"`
	Inspect     *bool              `json:"inspect,omitempty" doc:"Whether the filter reads, decides and records each request, including those over HTTPS. The default is true"`
	TokenBudget *int64             `json:"token_budget,omitempty" minimum:"0" maximum:"9007199254740991" doc:"How many tokens the session may spend. The default comes from the configuration"`
	Models      []string           `json:"models,omitzero" doc:"The patterns of the only models that the session may use, such as claude-sonnet-*. The list must not be empty"`
}

// IsConfiguredDefault reports whether spec asks for the default session with the rules, hold,
// credentials and inspection that the configuration gives it.
func (spec SessionSpec) IsConfiguredDefault() bool {
	return spec.Name == DefaultSession && spec.Allow == nil && spec.Hold == nil && spec.Credentials == nil && spec.Inspect == nil
}

// An OpenedSession is the response to opening a session. It includes the variables and
// files that the session's sandbox needs.
type OpenedSession struct {
	Session
	environment.Environment
	Warnings []string `json:"warnings,omitempty"`
}

// A SessionChange is a request to change an open session. A nil field leaves its setting as it is, and a
// pointer to nil restores the configured one.
type SessionChange struct {
	TokenBudget **int64   `json:"token_budget,omitempty" nullable:"true" minimum:"0" maximum:"9007199254740991" doc:"How many tokens the session may spend in total, including those it has spent. Null restores the configured budget"`
	Models      *[]string `json:"models,omitempty" nullable:"true" doc:"The patterns of the only models that the session may use. Null restores the configured ones, or else lifts the limit"`
}

// UnmarshalJSON tells a null from an absent member, which package json would both turn into nil.
func (c *SessionChange) UnmarshalJSON(data []byte) error {
	var members struct {
		TokenBudget json.RawMessage `json:"token_budget"`
		Models      json.RawMessage `json:"models"`
	}
	if err := json.Unmarshal(data, &members); err != nil {
		return err
	}
	return errors.Join(unmarshalIfPresent(members.TokenBudget, &c.TokenBudget), unmarshalIfPresent(members.Models, &c.Models))
}

func unmarshalIfPresent[T any](member json.RawMessage, into **T) error {
	if member == nil {
		return nil
	}
	*into = new(T)
	return json.Unmarshal(member, *into)
}

// A ChangedSession is the response to a [SessionChange].
type ChangedSession struct {
	Session
	Warning string `json:"warning,omitempty" doc:"A warning that the change is in force but could not be stored yet"`
}
