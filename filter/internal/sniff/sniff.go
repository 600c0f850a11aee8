// Package sniff distinguishes TLS and HTTP from other protocols by the first bytes that a client
// sends. Start reading at [Detect]. [Tunnel.Sniff] does the same on a live connection.
//
// The proxy checks TLS and HTTP, but relays other protocols unchecked. So anything that a lenient
// server might accept as TLS or HTTP is classified as such.
package sniff

import "github.com/sandstile/sandstile/filter/internal/sni"

// A Protocol is the protocol that a client speaks.
type Protocol int

// These are the results of detection.
const (
	Unknown Protocol = iota // more bytes are needed
	TLS
	HTTP
	Other
)

// httpMarker is the part of an HTTP request line that the first lines of other protocols lack.
const httpMarker = " http/"

const (
	// alertRecord is the content type of a TLS alert. Some servers skip a warning that comes
	// before the ClientHello.
	alertRecord = 21
	// recordPrefixSize covers a TLS record's header and the first byte of its content.
	recordPrefixSize = 6
)

// Detect returns the protocol of a client whose first bytes are data.
func Detect(data []byte) Protocol { return new(detector).feed(data) }

// A detector examines one client's bytes as they arrive.
type detector struct {
	started bool
	record  []byte // nil unless the first byte could start a TLS record
	inLine  bool   // a byte other than white space has arrived
	matched int    // how much of httpMarker the latest bytes match
}

// feed takes the next bytes. It must not be called again once it has returned a known protocol.
func (d *detector) feed(data []byte) Protocol {
	for _, b := range data {
		startsRecord := !d.started && (b == sni.FirstByte || b == alertRecord)
		d.started = true
		var protocol Protocol
		if startsRecord || d.record != nil {
			protocol = d.feedRecord(b)
		} else {
			protocol = d.feedLine(b)
		}
		if protocol != Unknown {
			return protocol
		}
	}
	return Unknown
}

// feedRecord takes the next byte of what may be a TLS record. The first byte alone proves nothing,
// because a binary protocol may start with a length that has the same value.
func (d *detector) feedRecord(b byte) Protocol {
	const clientHello, warningLevel, maxMajorVersion = 1, 1, 15
	d.record = append(d.record, b)
	if len(d.record) < recordPrefixSize {
		return Unknown
	}
	contentType, majorVersion, firstContent := d.record[0], d.record[1], d.record[5]
	isHello := contentType == sni.FirstByte && firstContent == clientHello
	isWarning := contentType == alertRecord && firstContent == warningLevel
	if majorVersion <= maxMajorVersion && (isHello || isWarning) {
		return TLS
	}
	return Other
}

// feedLine takes the next byte of what may be an HTTP request line. It skips empty lines before it.
func (d *detector) feedLine(b byte) Protocol {
	const lowerCaseBit = 0x20
	switch {
	case b == '\n' && d.inLine:
		return Other
	case b == ' ', '\t' <= b && b <= '\r': // A server may treat all of these as a space (RFC 9112, section 3).
		d.matched = 1
		return Unknown
	case b < ' ':
		return Other
	case d.matched > 0 && b|lowerCaseBit == httpMarker[d.matched]:
		d.matched++
		if d.matched == len(httpMarker) {
			return HTTP
		}
	default:
		d.matched = 0
	}
	d.inLine = true
	return Unknown
}
