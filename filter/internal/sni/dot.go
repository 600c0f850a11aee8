package sni

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"strings"
	"unsafe"
)

// TLS forbids a server name that ends in a dot. Node sends one for https://example.com./ all the
// same, and most servers accept it. crypto/tls rejects it, and has no option to allow it. The dot
// cannot simply be removed either, because both sides hash the ClientHello into their keys.
//
// So crypto/tls receives the ClientHello with a letter in place of the dot. The dot is then written
// back into crypto/tls's own copy, after that copy has been parsed and before it is hashed. The only
// exported reference into the copy is the slice ClientHelloInfo.SupportedPoints. If a later version
// of Go changes that, handshakes with such a name fail, and no others.

// ErrFinalDot means that a server name ends in a dot, and the workaround for that could not be applied.
var ErrFinalDot = errors.New("the name in its TLS hello ends in a dot, which TLS does not allow")

// dotPlaceholder is the letter that crypto/tls sees in place of the dot.
const dotPlaceholder = 'x'

// hiddenDotKey is the context key for the *parser of a ClientHello whose dot has been replaced.
type hiddenDotKey struct{}

// HideFinalDot modifies the complete ClientHello in raw if its server name ends in a dot. The
// handshake must use the returned context, and [RestoreFinalDot] as its GetConfigForClient.
func HideFinalDot(ctx context.Context, raw []byte) context.Context {
	p := new(parser)
	name, err := p.parse(raw)
	if err != nil || !strings.HasSuffix(name, ".") {
		return ctx
	}
	p.message[p.nameEnd-1] = dotPlaceholder

	// If the message spans several records, p.message is a copy, and raw has to be changed too.
	offset := p.nameEnd - 1
	for {
		content, _ := nextRecord(raw) // The parser has validated every record.
		if offset < len(content) {
			content[offset] = dotPlaceholder
			return context.WithValue(ctx, hiddenDotKey{}, p)
		}
		offset -= len(content)
		raw = raw[recordHeaderSize+len(content):]
	}
}

// RestoreFinalDot undoes [HideFinalDot] in the ClientHello that crypto/tls has parsed. It always
// returns a nil configuration, which makes crypto/tls keep the one that it has.
func RestoreFinalDot(info *tls.ClientHelloInfo) (*tls.Config, error) {
	p, hidden := info.Context().Value(hiddenDotKey{}).(*parser)
	if !hidden {
		return nil, nil
	}
	points := info.SupportedPoints
	if !p.pointsIntoMessage(points) {
		return nil, ErrFinalDot
	}
	start := unsafe.Add(unsafe.Pointer(&points[0]), -p.pointFormats)
	message := unsafe.Slice((*byte)(start), p.messageEnd)
	if !bytes.Equal(message, p.message[:p.messageEnd]) {
		return nil, ErrFinalDot
	}
	message[p.nameEnd-1] = '.'
	return nil, nil
}

// pointsIntoMessage reports whether the list of point formats from crypto/tls is a slice of the
// whole message, and not a copy of the list alone. Only then is it safe to reach the bytes before it.
//
// The evidence is that the rest of the message follows the list within its capacity. That rest must
// not be empty or all zeros, because the spare capacity of a copy could look the same.
func (p *parser) pointsIntoMessage(points []byte) bool {
	if p.pointFormats == 0 || len(points) == 0 {
		return false
	}
	tail := p.message[min(p.pointFormats, p.messageEnd):p.messageEnd]
	return len(tail) > len(points) && bytes.HasPrefix(points[:cap(points)], tail) && !allZero(tail[len(points):])
}

func allZero(data []byte) bool { return len(bytes.TrimLeft(data, "\x00")) == 0 }
