package api

import (
	"time"

	"github.com/sandstile/sandstile/allowlist"
)

// Pending is a pending entry, which waits for a person's decision. It groups the requests
// of one session that the same rule would allow.
type Pending struct {
	ID          string                 `json:"id"`
	Session     string                 `json:"session" doc:"The session's id"`
	SessionName string                 `json:"session_name"`
	Kind        PendingKind            `json:"kind" enum:"host,path,tool,tunnel"`
	State       allowlist.PendingState `json:"state" enum:"waiting,settled,dismissed" doc:"The entry's state. Lists contain only waiting entries, so the other states appear only in events"`
	Rule        string                 `json:"rule" doc:"The rule that a decision to allow adds. A decision to deny covers the whole host"`
	Host        string                 `json:"host"`
	Port        uint16                 `json:"port" doc:"The port of the first request"`
	Method      string                 `json:"method" doc:"The method of the first request, or empty if the filter could not see it"`
	Path        string                 `json:"path" doc:"The path of the first request without its query, or empty if the filter could not see it"`
	Count       int                    `json:"count"`
	FirstSeen   time.Time              `json:"first_seen"`
	LastSeen    time.Time              `json:"last_seen"`
	HeldUntil   time.Time              `json:"held_until" doc:"When the hold ends. Later requests are refused at once"`
	Cautions    []Caution              `json:"cautions" nullable:"false" doc:"Warnings to read before allowing the host"`
}

// A PendingKind says what a pending entry asks to have allowed.
type PendingKind string

// These are the kinds of pending entry.
const (
	PendingHost   PendingKind = "host"   // a host and port, or only read access to them
	PendingPath   PendingKind = "path"   // a method and path on a host that has only path rules
	PendingTool   PendingKind = "tool"   // a tool that the provider would run
	PendingTunnel PendingKind = "tunnel" // a connection that cannot work under inspection
)

// A Caution is a warning that a person should read before allowing a host.
type Caution struct {
	Kind CautionKind `json:"kind" enum:"look_alike,punycode,shared_suffix,ai_host,provider_tool,uninspected,upload,no_credential"`
	Text string      `json:"text"`
}

// A CautionKind classifies a [Caution].
type CautionKind string

// These are the kinds of caution.
const (
	CautionLookAlike    CautionKind = "look_alike"    // The name is one edit away from an allowed host.
	CautionPunycode     CautionKind = "punycode"      // The name is an international domain name.
	CautionSharedSuffix CautionKind = "shared_suffix" // Anyone can host content under the domain.
	CautionNoCredential CautionKind = "no_credential" // The request is on none of the routes of its host's credential.
	CautionAIHost       CautionKind = "ai_host"       // Allowing the host lets any API key reach it.
	CautionProviderTool CautionKind = "provider_tool" // The filter cannot see what the tool contacts.
	CautionUninspected  CautionKind = "uninspected"   // The rule is a TUNNEL rule.
	CautionUpload       CautionKind = "upload"        // The host is allowed only for reading so far.
)
