package allowlist

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// ErrAmbiguous means that no method or path rule can cover a request, because an origin could
// interpret the request differently from the rule.
var ErrAmbiguous = errors.New("its path has a dot segment, a backslash, a NUL or a fragment, or its method is odd or overridden")

const (
	// maxPathLength is the length of the longest path that a rule can have.
	maxPathLength = 512
	// maxDecodings is how many rounds of percent-decoding are examined. A path that still changes in
	// the last round is ambiguous.
	maxDecodings = 3
)

// A requestPattern holds the methods and the path of a rule. It is zero for a host-wide rule.
type requestPattern struct {
	methods  string // sorted and joined by commas; empty for all methods
	path     string
	isPrefix bool // true if the path was followed by *
}

// allReads is the pattern of a rule such as "READ example.com".
var allReads = requestPattern{methods: Read, path: "/", isPrefix: true}

// narrowestPattern returns the narrowest pattern that matches a request. The path comes from escapePath.
func narrowestPattern(method, path string) requestPattern {
	n := min(len(path), maxPathLength)
	return requestPattern{methods: method, path: path[:n], isPrefix: n < len(path)}
}

// pathText returns the path as a rule spells it. That text is also a path that the pattern matches.
func (p requestPattern) pathText() string {
	if p.isPrefix {
		return p.path + "*"
	}
	return p.path
}

func (p requestPattern) matches(method, path string) bool {
	path = escapePath(path)
	return methodsMatch(p.methods, method, false) && (path == p.path || p.isPrefix && strings.HasPrefix(path, p.path))
}

// isSafePathByte reports whether b is printable, and has no special meaning in a rule or between a
// shell's quotes.
func isSafePathByte(b byte) bool {
	return ' ' < b && b <= '~' && strings.IndexByte("*?#\\'\"`<>", b) < 0
}

// escapePath returns a request's path as a rule would spell it, by percent-encoding the unsafe bytes.
// It stops as soon as the result is longer than any rule's path.
func escapePath(path string) string {
	var escaped strings.Builder
	for i := 0; i < len(path) && escaped.Len() <= maxPathLength; i++ {
		if isSafePathByte(path[i]) {
			escaped.WriteByte(path[i])
		} else {
			fmt.Fprintf(&escaped, "%%%02X", path[i])
		}
	}
	return escaped.String()
}

// isAmbiguousRequest reports whether a request is one that [ErrAmbiguous] describes.
func isAmbiguousRequest(method, path string) bool {
	return !isValidMethod(method) || isPseudoMethod(method) || !strings.HasPrefix(path, "/") || IsAmbiguousPath(path)
}

// IsAmbiguousPath reports whether an origin could resolve path to one with a different prefix. That is
// the case if it has a fragment, or if it has a dot segment, a backslash or a NUL, even percent-encoded.
func IsAmbiguousPath(path string) bool {
	if strings.Contains(path, "#") {
		return true
	}
	for range maxDecodings {
		if strings.ContainsAny(path, "\\\x00") || hasDotSegment(path) || hasNonstandardEncoding(path) {
			return true
		}
		decoded := percentDecode(path)
		if decoded == path {
			return false
		}
		path = decoded
	}
	return true
}

var percentEscape = regexp.MustCompile(`%[0-9A-Fa-f]{2}`)

// percentDecode decodes the valid escapes, and leaves the invalid ones as lenient servers do.
func percentDecode(path string) string {
	return percentEscape.ReplaceAllStringFunc(path, func(escape string) string {
		decoded, _ := url.PathUnescape(escape) // The pattern matches only valid escapes.
		return decoded
	})
}

// nonstandardEncodings can start a dot, a slash or a backslash in overlong UTF-8, or in the %u escapes of IIS.
var nonstandardEncodings = []string{"\xC0\xAE", "\xC0\xAF", "\xC1\x9C", "\xE0\x80", "\xE0\x81", "\xF0\x80", "%u00", "%U00"}

func hasNonstandardEncoding(path string) bool {
	return slices.ContainsFunc(nonstandardEncodings, func(encoding string) bool { return strings.Contains(path, encoding) })
}

func hasDotSegment(path string) bool {
	for segment := range strings.SplitSeq(path, "/") {
		// Some servers cut a segment at one of these characters before they resolve dots.
		if end := strings.IndexAny(segment, ";?# \t\n\v\f\r"); end >= 0 {
			segment = segment[:end]
		}
		if segment == "." || segment == ".." {
			return true
		}
	}
	return false
}
