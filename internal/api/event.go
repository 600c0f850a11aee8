package api

import "encoding/json"

// An Event is one server-sent event from /v1/events. Its type determines the JSON in Data.
type Event struct {
	Type EventType
	Data json.RawMessage
}

// An EventType is the name of a server-sent event.
type EventType string

// These are the event types, each with the type of its data.
const (
	RequestEvent EventType = "request" // a Record
	PendingEvent EventType = "pending" // a Pending
	RuleEvent    EventType = "rule"    // a RuleChange
	SessionEvent EventType = "session" // a Session
	// ResetEvent has no data. It means that the reader has missed events, and must fetch
	// its lists again.
	ResetEvent EventType = "reset"
)

// A RuleChange is a rule that was added or removed.
type RuleChange struct {
	Rule
	Removed bool `json:"removed"`
}
