// Package sniff tells TLS and HTTP from other protocols by the first bytes that a client sends.
//
// It takes for one of those two whatever a lenient server might, since that is then
// checked and any other protocol is not.
package sniff

import "github.com/sandstile/sandstile/filter/internal/sni"

// A Protocol is what a client speaks.
type Protocol int

// The protocols.
const (
	Unknown Protocol = iota // more bytes are needed
	TLS
	HTTP
	Other
)

const (
	// version is the part of a request line that other protocols do not have in their first line.
	version = " http/"

	alertRecord = 21 // which some servers skip before a hello
	// recordStart is the length of a TLS record's header with the first byte of its content.
	recordStart = 6
)

// A Sniffer reads one client's bytes as they arrive.
type Sniffer struct {
	started bool
	record  []byte // nil unless the first byte was that of a TLS record
	inLine  bool   // a byte that is no white space has come
	matched int    // how much of version the last bytes were
}

// Detect returns the protocol of a client that has sent first.
func Detect(first []byte) Protocol { return new(Sniffer).Feed(first) }

// Feed takes the next bytes. It must not be called again once the protocol is known.
func (s *Sniffer) Feed(next []byte) (protocol Protocol) {
	for _, b := range next {
		if s.record != nil || !s.started && (b == sni.FirstByte || b == alertRecord) {
			protocol = s.feedRecord(b)
		} else {
			protocol = s.feedLine(b)
		}
		if s.started = true; protocol != Unknown {
			break
		}
	}
	return protocol
}

// feedRecord looks past the first byte, which a binary protocol's length may happen to equal.
func (s *Sniffer) feedRecord(b byte) Protocol {
	const clientHello, warning, versionLimit = 1, 1, 16
	s.record = append(s.record, b)
	switch r := s.record; {
	case len(r) < recordStart:
		return Unknown
	case r[1] < versionLimit && (r[0] == sni.FirstByte && r[5] == clientHello || r[0] == alertRecord && r[5] == warning):
		return TLS
	}
	return Other
}

func (s *Sniffer) feedLine(b byte) Protocol {
	switch {
	case b == '\n' && s.inLine:
		return Other
	case b == ' ', '\t' <= b && b <= '\r': // RFC 9112, section 3, lets a server take these for a space
		s.matched = 1
		return Unknown
	case b < ' ':
		return Other
	case s.matched > 0 && b|0x20 == version[s.matched]:
		if s.matched++; s.matched == len(version) {
			return HTTP
		}
	default:
		s.matched = 0
	}
	s.inLine = true
	return Unknown
}
