package echo

import (
	"bytes"
	"encoding/hex"
)

// An escaping is a way to write a character, which an encoder may use for all of them or for a few.
type escaping struct {
	lead    byte
	longest int
	// decode returns the character that p starts with and the length of its escape, or 0.
	decode func(p []byte) (c byte, length int)
}

var escapings = [...]escaping{{'\\', len(`\\u0041`), decodeJSON}, {'%', len("%41"), decodePercent}}

// decodeJSON also takes \\u0041, as the escape looks in JSON that is inside a JSON string.
func decodeJSON(p []byte) (c byte, length int) {
	if len(p) < 2 {
		return 0, 0
	}
	digits, ok := bytes.CutPrefix(p[1:], []byte("u00"))
	if !ok {
		digits, ok = bytes.CutPrefix(p[1:], []byte(`\u00`))
	}
	if c, isHex := hexByte(digits); ok && isHex {
		return c, len(p) - len(digits) + 2
	}
	if c = p[1]; c == '"' || c == '\\' || c == '/' {
		return c, 2
	}
	return 0, 0
}

func decodePercent(p []byte) (c byte, length int) {
	if c, ok := hexByte(p[1:]); ok {
		return c, len("%41")
	}
	return 0, 0
}

func hexByte(p []byte) (byte, bool) {
	var decoded [1]byte
	n, _ := hex.Decode(decoded[:], p[:min(len(p), 2)]) // n tells of an error too
	return decoded[0], n == 1
}

// findEscaped appends the echoes that have escapes in them. It decodes only the runs of token
// bytes that have an escape for such a byte, and those are few and short in most text.
func (f *Finder) findEscaped(found []Span, data []byte, e escaping) []Span {
	var plain []byte
	var starts []int // of each byte of plain, in data
	for at := 0; ; {
		skip := bytes.IndexByte(data[at:], e.lead)
		if skip < 0 {
			return found
		}
		at += skip
		if c, length := e.decode(data[at:]); length == 0 || !f.inToken[c] {
			at++
			continue
		}
		start := at
		for start > 0 && f.inToken[data[start-1]] {
			start--
		}
		for plain, starts, at = plain[:0], starts[:0], start; at < len(data) && f.inToken[data[at]]; {
			c, length := data[at], 1
			if c == e.lead {
				if decoded, n := e.decode(data[at:]); n > 0 {
					c, length = decoded, n
				}
				if f.folded && 'A' <= c && c <= 'Z' {
					c += 'a' - 'A'
				}
			}
			plain, starts, at = append(plain, c), append(starts, at), at+length
		}
		starts = append(starts, at)
		for _, span := range f.findPlain(nil, plain) {
			found = append(found, Span{starts[span.Start], starts[span.End]})
		}
	}
}
