package sni

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"strings"
	"unsafe"
)

// A name in a hello may not end in a dot, but Node sends one for https://example.com./, and
// most servers accept it. crypto/tls does not, and has no setting for that. Nor can the dot
// simply be taken out, because both sides hash the hello into their keys.
//
// So crypto/tls is given the hello with a letter in the dot's place, and the dot is put back
// into its copy between parsing and hashing. The only thing that it shows of that copy is the
// slice ClientHelloInfo.SupportedPoints. If a later Go changes that, such a handshake fails.

// ErrFinalDot is for a hello whose dot cannot be put back.
var ErrFinalDot = errors.New("the name in its TLS hello ends in a dot, which TLS does not allow")

type hiddenDotKey struct{} // to the *Parser of a hello whose dot is hidden

// HideFinalDot changes a whole hello in place if its name ends in a dot. The handshake
// must have the context that it returns, and [RestoreFinalDot] as its GetConfigForClient.
func HideFinalDot(ctx context.Context, arrived []byte) context.Context {
	p := new(Parser)
	if name, err := p.Parse(arrived); err != nil || !strings.HasSuffix(name, ".") {
		return ctx
	}
	for dot := p.nameEnd - 1; ; {
		content, _ := nextRecord(arrived) // Parse has checked each
		if dot < len(content) {
			content[dot], p.message[p.nameEnd-1] = 'x', 'x'
			return context.WithValue(ctx, hiddenDotKey{}, p)
		}
		dot, arrived = dot-len(content), arrived[recordHeaderSize+len(content):]
	}
}

// RestoreFinalDot undoes [HideFinalDot] in the hello that crypto/tls has parsed. It leaves
// the configuration as it is.
func RestoreFinalDot(info *tls.ClientHelloInfo) (*tls.Config, error) {
	p, hidden := info.Context().Value(hiddenDotKey{}).(*Parser)
	if !hidden {
		return nil, nil
	}
	// The list must be followed in memory by the rest of the hello, and that by itself could
	// not be the spare room of a copy of the list alone. Then it is a part of the whole message.
	list, rest := info.SupportedPoints, p.message[min(p.points, p.end):p.end]
	if p.points == 0 || len(list) == 0 || len(rest) <= len(list) || !bytes.HasPrefix(list[:cap(list)], rest) || allZero(rest[len(list):]) {
		return nil, ErrFinalDot
	}
	message := unsafe.Slice((*byte)(unsafe.Add(unsafe.Pointer(&list[0]), -p.points)), p.end)
	if !bytes.Equal(message, p.message[:p.end]) {
		return nil, ErrFinalDot
	}
	message[p.nameEnd-1] = '.'
	return nil, nil
}

func allZero(data []byte) bool { return len(bytes.TrimLeft(data, "\x00")) == 0 }
