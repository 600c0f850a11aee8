package api

import (
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter"
)

// An Explanation says what would become of a request.
type Explanation struct {
	Session    string         `json:"session" doc:"The session's id"`
	Kind       filter.Kind    `json:"kind" enum:"http,tunnel,intercepted"`
	Method     string         `json:"method" doc:"CONNECT if the filter would not see the request"`
	Host       string         `json:"host"`
	Port       uint16         `json:"port"`
	Path       string         `json:"path"`
	Outcome    filter.Outcome `json:"outcome" enum:"pending,allowed,blocked,refused,failed"`
	Reason     filter.Reason  `json:"reason"`
	Detail     string         `json:"detail"`
	Rule       string         `json:"rule" doc:"The rule that would decide"`
	DecidedBy  *Rule          `json:"decided_by,omitempty" doc:"That rule, with its id, scope and source"`
	NeededRule string         `json:"needed_rule" doc:"The rule that a person would be offered"`
	Credential string         `json:"credential" doc:"The name of the credential that would be put on"`
	Cautions   []Caution      `json:"cautions" nullable:"false" doc:"Why the host deserves a second look"`
}

// A Suggestion is the smallest list of rules for what a session used or asked for.
type Suggestion struct {
	Allow []string `json:"allow" nullable:"false"`
}

// A Scope says which sessions a rule is for.
type Scope string

// The scopes.
const (
	ScopeSession Scope = "session"
	ScopeAlways  Scope = "always"
)

// A RuleSource says how a rule came to be.
type RuleSource string

// The sources.
const (
	SourceConfig   RuleSource = "config"
	SourceAPI      RuleSource = "api" // which the commands use too
	SourceDecision RuleSource = "decision"
)

// A Decision is what to do about a pending entry.
type Decision struct {
	Action allowlist.Action `json:"action" enum:"allow,deny"`
	Scope  Scope            `json:"scope" enum:"session,always"`
}

// A RuleSpec describes a rule to be made.
type RuleSpec struct {
	Rule string `json:"rule" example:"*.example.com"`
	Decision
	Session string `json:"session,omitempty" doc:"The session's id or name, with the scope session"`
}

// A Rule is one that is in force.
type Rule struct {
	ID   string `json:"id"`
	Rule string `json:"rule" doc:"In canonical spelling"`
	Decision
	Session     string     `json:"session,omitempty" doc:"The session's id, with the scope session"`
	SessionName string     `json:"session_name,omitempty"`
	Source      RuleSource `json:"source" enum:"config,api,decision"`
	Created     time.Time  `json:"created"`
}

// A MadeRule is the answer to a wish for a rule.
type MadeRule struct {
	Rule
	Existed bool   `json:"existed,omitempty" doc:"The rule was in force already, and nothing changed"`
	Warning string `json:"warning,omitempty"`
}
