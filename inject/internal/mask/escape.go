package mask

import (
	"bytes"
	"encoding/hex"
)

// An escapeStyle is a syntax for escape sequences. An encoder may escape all characters or a few.
type escapeStyle struct {
	prefix    byte
	maxLength int
	// decode returns the character for the escape sequence at the start of p, and the length of
	// the sequence. The length is 0 if there is no valid sequence.
	decode func(p []byte) (c byte, length int)
}

var escapeStyles = [...]escapeStyle{
	{prefix: '\\', maxLength: len(`\\u0041`), decode: decodeJSONEscape},
	{prefix: '%', maxLength: len("%41"), decode: decodePercentEscape},
}

// decodeJSONEscape also accepts \\u0041, which is how an escape looks in JSON inside a JSON string.
func decodeJSONEscape(p []byte) (c byte, length int) {
	if len(p) < 2 {
		return 0, 0
	}
	digits, ok := bytes.CutPrefix(p[1:], []byte("u00"))
	if !ok {
		digits, ok = bytes.CutPrefix(p[1:], []byte(`\u00`))
	}
	if c, isHex := decodeHexByte(digits); ok && isHex {
		return c, len(p) - len(digits) + 2
	}
	switch p[1] {
	case '"', '\\', '/':
		return p[1], 2
	}
	return 0, 0
}

func decodePercentEscape(p []byte) (c byte, length int) {
	if c, ok := decodeHexByte(p[1:]); ok {
		return c, len("%41")
	}
	return 0, 0
}

func decodeHexByte(p []byte) (byte, bool) {
	var decoded [1]byte
	n, _ := hex.Decode(decoded[:], p[:min(len(p), 2)]) // After an error, n is 0.
	return decoded[0], n == 1
}

// appendEscaped appends the occurrences that contain escape sequences. It decodes only the runs of
// token bytes in which a token byte is escaped. In most text, such runs are few and short.
func (f *finder) appendEscaped(found []span, data []byte, style escapeStyle) []span {
	var decoded []byte
	var offsets []int // the offset in data of each byte of decoded
	for at := 0; ; {
		skip := bytes.IndexByte(data[at:], style.prefix)
		if skip < 0 {
			return found
		}
		at += skip
		if c, length := style.decode(data[at:]); length == 0 || !f.isTokenByte[c] {
			at++
			continue
		}

		for at > 0 && f.isTokenByte[data[at-1]] {
			at--
		}
		decoded, offsets = decoded[:0], offsets[:0]
		for at < len(data) && f.isTokenByte[data[at]] {
			c, length := data[at], 1
			if c == style.prefix {
				if unescaped, n := style.decode(data[at:]); n > 0 {
					c, length = unescaped, n
				}
				if f.lowerCase && 'A' <= c && c <= 'Z' {
					c += 'a' - 'A'
				}
			}
			decoded = append(decoded, c)
			offsets = append(offsets, at)
			at += length
		}
		offsets = append(offsets, at)
		for _, s := range f.appendLiteral(nil, decoded) {
			found = append(found, span{offsets[s.start], offsets[s.end]})
		}
	}
}
