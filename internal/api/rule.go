package api

import (
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter"
)

// A Rule is an allow or deny rule that is in force.
type Rule struct {
	ID   string `json:"id"`
	Rule string `json:"rule" doc:"The rule's text, in canonical spelling"`
	Decision
	Session     string     `json:"session,omitempty" doc:"The session's id, if the scope is session"`
	SessionName string     `json:"session_name,omitempty"`
	Source      RuleSource `json:"source" enum:"config,api,decision"`
	Created     time.Time  `json:"created"`
}

// A Decision says whether to allow or deny, and for which sessions. It is the answer to a
// pending entry, and a part of every rule.
type Decision struct {
	Action allowlist.Action `json:"action" enum:"allow,deny"`
	Scope  Scope            `json:"scope" enum:"session,always"`
}

// A Scope says which sessions a rule applies to.
type Scope string

// A rule applies either to one session or to all sessions.
const (
	ScopeSession Scope = "session"
	ScopeAlways  Scope = "always"
)

// A RuleSource says where a rule came from.
type RuleSource string

// These are the sources of rules.
const (
	SourceConfig   RuleSource = "config"   // the configuration file
	SourceAPI      RuleSource = "api"      // an API call, from a command or any other client
	SourceDecision RuleSource = "decision" // a decision on a pending entry
)

// A RuleSpec is a request to add a rule.
type RuleSpec struct {
	Rule string `json:"rule" example:"*.example.com"`
	Decision
	Session string `json:"session,omitempty" doc:"The session's id or name, if the scope is session"`
}

// A MadeRule is the response to adding a rule, directly or through a decision.
type MadeRule struct {
	Rule
	Existed bool   `json:"existed,omitempty" doc:"Whether the rule was already in force, so that nothing changed"`
	Warning string `json:"warning,omitempty"`
}

// An Explanation says what the filter would do with a request. Its fields correspond to
// those of a [Record].
type Explanation struct {
	Session    string         `json:"session" doc:"The session's id"`
	Kind       filter.Kind    `json:"kind" enum:"http,tunnel,intercepted"`
	Method     string         `json:"method" doc:"The request's method, or CONNECT if the filter would see only a tunnel"`
	Host       string         `json:"host"`
	Port       uint16         `json:"port"`
	Path       string         `json:"path"`
	Outcome    filter.Outcome `json:"outcome" enum:"pending,allowed,blocked,refused,failed"`
	Reason     filter.Reason  `json:"reason"`
	Detail     string         `json:"detail"`
	Rule       string         `json:"rule" doc:"The text of the rule that would allow or deny the request"`
	DecidedBy  *Rule          `json:"decided_by,omitempty" doc:"The rule that would allow or deny the request, with its id, scope and source"`
	NeededRule string         `json:"needed_rule" doc:"The rule that a person would be offered in order to allow the request"`
	Credential string         `json:"credential" doc:"The name of the credential that would be added to the request"`
	Cautions   []Caution      `json:"cautions" nullable:"false" doc:"Warnings to read before allowing the host"`
	Backend    string         `json:"backend" doc:"The URL of the backend that serves the host, if the configuration names one"`
}

// A Suggestion is the shortest list of rules that covers the requests of a session, both
// those that were allowed and those that needed a rule.
type Suggestion struct {
	Allow []string `json:"allow" nullable:"false"`
}
