package filter

import (
	"context"
	"net/netip"
	"strings"
	"time"

	"github.com/sandstile/sandstile/inject"
)

// A Recorder keeps the sessions' Network lists.
type Recorder interface {
	// Record stores a copy of the record's present state. The filter calls it
	// before a request leaves or is held, as it learns more, and exactly once
	// with Open false. While the ID is zero, the recorder may set it.
	//
	// It may block to slow requests down. If it fails, a request that has not
	// left gets a 503, and the error's text goes to the sandbox.
	Record(ctx context.Context, record *Record) error
}

// A Record is one line of a Network list. Its strings are printable ASCII,
// whatever the sandbox or the origin sent.
type Record struct {
	ID      int64
	Session string // its ID
	Time    time.Time
	Kind    Kind
	Method  string
	Host    string
	Port    uint16
	Path    string         // without the query
	Read    bool           // it only fetches, so a READ rule could cover it
	Address netip.AddrPort // what was dialled, if anything

	Outcome    Outcome
	Reason     Reason
	Detail     string // the reason in plain words
	Rule       string // the rule that decided
	NeededRule string // the rule that a person was offered for it
	Credential string // the name of the one that was put on
	Status     int    // what the sandbox was answered; zero if nothing

	// FetchedBy is the provider's host, if this is no request of the sandbox's own but a
	// URL in a model request, which the provider was to fetch.
	FetchedBy string
	Model     string
	// Usage is a model request's. It is an estimate while the record is open.
	Usage inject.Usage

	// Open is true until the request is over. Only then are the fields below set.
	Open          bool
	BytesSent     int64 // to the origin: a tunnel's bytes, or a request's body
	BytesReceived int64
	Duration      time.Duration
}

// A Kind says how much of a request the filter could see.
type Kind string

// The kinds of record.
const (
	KindHTTP        Kind = "http"        // a request in cleartext
	KindTunnel      Kind = "tunnel"      // a CONNECT, with all that it carried
	KindIntercepted Kind = "intercepted" // a request that the filter sent on over its own TLS
)

// An Outcome says what became of a request.
type Outcome string

// The outcomes.
const (
	Pending Outcome = "pending" // held for a decision
	Allowed Outcome = "allowed"
	Blocked Outcome = "blocked" // a person could allow it
	Refused Outcome = "refused" // no rule opens it
	Failed  Outcome = "failed"  // not carried to its end
)

// A Reason explains an outcome other than [Pending] and [Allowed].
type Reason string

// The reasons for [Blocked].
const (
	NotAllowed Reason = "not_allowed"
	Denied     Reason = "denied"
)

// The reasons for [Refused].
const (
	ReservedAddress   Reason = "reserved_address"
	NameMismatch      Reason = "name_mismatch"
	ForeignCredential Reason = "foreign_credential"
	RouteNotListed    Reason = "route_not_listed"
	ReadOnlySession   Reason = "read_only"
	Malformed         Reason = "malformed"
	Limit             Reason = "limit"
)

// The reasons for [Failed].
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

// How much of a stranger's text a record keeps.
const (
	maxWordLength = 255
	maxTextLength = 1024
)

// recordText makes text from a sandbox or an origin safe for a terminal or a log.
func recordText(s string) string {
	return escape(s, maxTextLength, func(b byte) bool { return ' ' <= b && b <= '~' })
}

// recordWord is recordText for a method or an unparsed host. What is left cannot
// be markup, an option or a formula either.
func recordWord(s string) string {
	word := escape(s, maxWordLength, func(b byte) bool {
		return 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || strings.IndexByte("-._:[]", b) >= 0
	})
	if rest, ok := strings.CutPrefix(word, "-"); ok {
		return "%2D" + rest
	}
	return word
}

// escape percent-encodes the bytes that are not plain, and shortens the result
// to about limit. It always copies, so a record keeps no request head alive.
func escape(s string, limit int, plain func(byte) bool) string {
	var out strings.Builder
	out.Grow(min(len(s), limit))
	for i := range len(s) {
		switch {
		case out.Len() >= limit:
			return out.String() + "..."
		case plain(s[i]):
			out.WriteByte(s[i])
		default:
			const hex = "0123456789ABCDEF"
			out.Write([]byte{'%', hex[s[i]>>4], hex[s[i]&0xF]})
		}
	}
	return out.String()
}
