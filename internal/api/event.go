package api

import "encoding/json"

// An EventType names an event of /v1/events.
type EventType string

// The event types. Reset tells a reader that it has missed some.
const (
	RequestEvent EventType = "request"
	PendingEvent EventType = "pending"
	RuleEvent    EventType = "rule"
	SessionEvent EventType = "session"
	ResetEvent   EventType = "reset"
)

// A RuleChange is the data of a rule event.
type RuleChange struct {
	Rule
	Removed bool `json:"removed"`
}

// An Event is one that a client has read.
type Event struct {
	Type EventType
	Data json.RawMessage
}
