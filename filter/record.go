package filter

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/sandstile/sandstile/inject"
)

// A Recorder keeps the sessions' Network lists.
type Recorder interface {
	// Record stores a copy of the record's present state. The filter calls it before a request
	// leaves or is held, again whenever it learns more, and exactly once with Open false. While
	// the ID is zero, the recorder may set it.
	//
	// Record may block, to slow requests down. If it fails, a request that has not left yet gets
	// a 503 with the error's text.
	Record(ctx context.Context, record *Record) error
}

// A Record is one line of a Network list. Its strings are printable ASCII,
// whatever the sandbox or the origin sent.
//
// To add a field, see "Adding a field to a record" in CONTRIBUTING.md.
type Record struct {
	ID      int64
	Session string // the session's ID
	Time    time.Time
	Kind    Kind
	Method  string
	Host    string
	Port    uint16
	Path    string         // without the query
	Read    bool           // the request only fetches, so a READ rule could cover it
	Address netip.AddrPort // the address that was dialled, if any
	Backend string         // the URL of the backend that serves the host, if any

	Outcome    Outcome
	Reason     Reason
	Detail     string // the reason in plain words
	Rule       string // the rule that decided
	NeededRule string // the rule that a person was asked to allow
	Credential string // the name of the credential that was added
	Status     int    // the HTTP status that the sandbox got, or zero

	// FetchedBy is set if the record is for a URL that a model request asks the provider to
	// fetch. It is the provider's host.
	FetchedBy string
	Model     string
	// Usage counts a model request's tokens. It is an estimate while the record is open.
	Usage inject.Usage

	// Open is true until the request is over. Only then are the fields below set.
	Open          bool
	BytesSent     int64 // to the origin: a tunnel's bytes, or a request's body
	BytesReceived int64
	Duration      time.Duration
}

// A Kind says how much of a request the filter could see.
type Kind string

// These are the kinds of record.
const (
	KindHTTP        Kind = "http"        // a request in cleartext
	KindTunnel      Kind = "tunnel"      // a CONNECT, with all that it carried
	KindIntercepted Kind = "intercepted" // a request that the filter sent on over its own TLS
)

// An Outcome says what became of a request.
type Outcome string

// These are the outcomes.
const (
	Pending Outcome = "pending" // held for a decision
	Allowed Outcome = "allowed"
	Blocked Outcome = "blocked" // a person could allow it
	Refused Outcome = "refused" // no rule could allow it
	Failed  Outcome = "failed"  // it was allowed, but did not complete
)

// A Reason explains an outcome other than [Pending] and [Allowed].
type Reason string

// These are the reasons for [Blocked].
const (
	NotAllowed Reason = "not_allowed"
	Denied     Reason = "denied"
)

// These are the reasons for [Refused].
const (
	ReservedAddress   Reason = "reserved_address"
	NameMismatch      Reason = "name_mismatch"
	ForeignCredential Reason = "foreign_credential"
	RouteNotListed    Reason = "route_not_listed"
	ReadOnlySession   Reason = "read_only"
	ModelNotAllowed   Reason = "model_not_allowed"
	Malformed         Reason = "malformed"
	Limit             Reason = "limit"
)

// These are the reasons for [Failed].
const (
	DNSError        Reason = "dns_error"
	ConnectError    Reason = "connect_error"
	TLSError        Reason = "tls_error"
	CredentialError Reason = "credential_error"
	Cut             Reason = "cut"
)

func (r Reason) outcome() Outcome {
	switch r {
	case NotAllowed, Denied:
		return Blocked
	case DNSError, ConnectError, TLSError, CredentialError, Cut:
		return Failed
	default:
		return Refused
	}
}

// A record keeps at most this much of a text that a sandbox or an origin chose.
const (
	maxWordLength = 255
	maxTextLength = 1024
)

// sanitizeText makes text from a sandbox or an origin safe for a terminal or a log.
func sanitizeText(s string) string {
	return percentEncode(s, maxTextLength, func(b byte) bool { return ' ' <= b && b <= '~' })
}

// sanitizeWord is like sanitizeText, for a method or a host. The result also cannot be taken for
// markup, a command's option or a spreadsheet's formula.
func sanitizeWord(s string) string { return sanitizeName(s, "-._:[]") }

// sanitizeModel is like sanitizeWord, and leaves names such as anthropic/claude and claude@20250929 readable.
func sanitizeModel(s string) string { return sanitizeName(s, "-._:[]/@") }

func sanitizeName(s, punctuation string) string {
	word := percentEncode(s, maxWordLength, func(b byte) bool {
		return 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || strings.IndexByte(punctuation, b) >= 0
	})
	if strings.IndexAny(word, "-@") == 0 {
		return fmt.Sprintf("%%%X%s", word[0], word[1:])
	}
	return word
}

// percentEncode escapes the bytes that are not safe, and shortens the result to about limit.
// It always copies, so that a record does not keep a request's headers in memory.
func percentEncode(s string, limit int, safe func(byte) bool) string {
	var out strings.Builder
	out.Grow(min(len(s), limit))
	for i := range len(s) {
		switch {
		case out.Len() >= limit:
			return out.String() + "..."
		case safe(s[i]):
			out.WriteByte(s[i])
		default:
			const hex = "0123456789ABCDEF"
			out.Write([]byte{'%', hex[s[i]>>4], hex[s[i]&0xF]})
		}
	}
	return out.String()
}
