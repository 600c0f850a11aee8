package terminal

import (
	"strconv"
	"strings"
)

// A csiSequence is a parsed control sequence.
type csiSequence struct {
	markers    string // private marker before the parameters, and intermediate bytes after them
	parameters string
	final      string
}

// parseCSI parses what follows ESC [. For a malformed sequence it returns the zero value, which is
// never allowed.
func parseCSI(body string) csiSequence {
	rest, c := body[:len(body)-1], csiSequence{final: body[len(body)-1:]}
	if rest != "" && rest[0] >= '<' {
		c.markers, rest = rest[:1], rest[1:]
	}
	after := strings.TrimLeft(rest, "0123456789;:")
	if after != "" && after[0] >= '<' {
		// A private marker is valid only before the parameters.
		return csiSequence{}
	}
	c.markers, c.parameters = c.markers+after, rest[:len(rest)-len(after)]
	return c
}

// name identifies the command regardless of its parameters, as in "?h".
func (c csiSequence) name() string { return c.markers + c.final }

// number returns the sequence's single numeric parameter, or fallback if it has none or several.
func (c csiSequence) number(fallback int) int {
	if n, err := strconv.ParseUint(c.parameters, 10, 16); err == nil {
		return int(n)
	}
	return fallback
}
