package api

import (
	"time"

	"github.com/sandstile/sandstile/allowlist"
)

// A CautionKind says why a host deserves a second look.
type CautionKind string

// The kinds of caution.
const (
	CautionLookAlike    CautionKind = "look_alike"    // one edit from an allowed host
	CautionPunycode     CautionKind = "punycode"      // an international name
	CautionSharedSuffix CautionKind = "shared_suffix" // anyone can host there
	CautionAIHost       CautionKind = "ai_host"       // an allow lets any key reach it
	CautionProviderTool CautionKind = "provider_tool" // its targets cannot be seen
	CautionUninspected  CautionKind = "uninspected"   // the rule is a TUNNEL
	CautionUpload       CautionKind = "upload"        // only reads are allowed so far
)

// A Caution is something that a person should know before allowing a host.
type Caution struct {
	Kind CautionKind `json:"kind" enum:"look_alike,punycode,shared_suffix,ai_host,provider_tool,uninspected,upload"`
	Text string      `json:"text"`
}

// A PendingKind says what a pending entry asks for.
type PendingKind string

// The kinds of entry.
const (
	PendingHost PendingKind = "host" // a host and port, or the reads of them
	PendingPath PendingKind = "path" // a method and path, on a host that has only such rules
	PendingTool PendingKind = "tool" // a tool that the provider would run
	// A PendingTunnel is for a connection that cannot work under inspection.
	PendingTunnel PendingKind = "tunnel"
)

// Pending is a pending entry: the requests of one session that the same rule
// would allow.
type Pending struct {
	ID          string                 `json:"id"`
	Session     string                 `json:"session" doc:"The session's id"`
	SessionName string                 `json:"session_name"`
	Kind        PendingKind            `json:"kind" enum:"host,path,tool,tunnel"`
	State       allowlist.PendingState `json:"state" enum:"waiting,settled,dismissed" doc:"Only an event shows a state other than waiting"`
	Rule        string                 `json:"rule" doc:"The rule that an allow makes. A deny is for the whole host"`
	Host        string                 `json:"host"`
	Port        uint16                 `json:"port" doc:"Of the first request"`
	Method      string                 `json:"method" doc:"Of the first request; empty if it was not seen"`
	Path        string                 `json:"path" doc:"Of the first request, without its query; empty if it was not seen"`
	Count       int                    `json:"count"`
	FirstSeen   time.Time              `json:"first_seen"`
	LastSeen    time.Time              `json:"last_seen"`
	HeldUntil   time.Time              `json:"held_until" doc:"After this its requests are refused at once"`
	Cautions    []Caution              `json:"cautions" nullable:"false" doc:"Why the host deserves a second look"`
}
