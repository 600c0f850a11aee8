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

// A requestPath is a request's path, prepared for matching. Only rules see it: the request is
// forwarded as it was sent.
type requestPath struct {
	text      string // the result of escapePath
	scoped    string // text with its npm scopes spelled "@scope/", or "" if that changes nothing
	truncated bool   // true if the real path may continue after text
}

// npmScope matches the start of a segment that names an npm scope. For metadata, npm, Yarn and bun send
// "@scope%2fname" and pnpm sends "@scope%2Fname". For a tarball, Yarn 4 sends that form too, and the
// others follow the registry's link, which has "@scope/name" or "%40scope/name".
var npmScope = regexp.MustCompile(`^(?:@|%40)([\w.~-]+)(%2F|$)`)

func newRequestPath(path string) requestPath {
	text := escapePath(path)
	p := requestPath{text: text, truncated: len(text) > maxPathLength}
	if !strings.Contains(text, "%2F") && !strings.Contains(text, "%40") {
		return p
	}
	segments := strings.Split(text, "/")
	for i, segment := range segments {
		if m := npmScope.FindStringSubmatch(segment); m != nil {
			segments[i] = "@" + m[1] + percentDecode(m[2]) + segment[len(m[0]):]
		}
	}
	if scoped := strings.Join(segments, "/"); scoped != text {
		p.scoped = scoped
	}
	return p
}

// isSafePathByte reports whether b is printable, and has no special meaning in a rule or between a
// shell's quotes.
func isSafePathByte(b byte) bool {
	return ' ' < b && b <= '~' && strings.IndexByte("*?#\\'\"`<>", b) < 0
}

// escapePath returns a request's path as a rule would spell it, with the unsafe bytes percent-encoded and
// all escapes in upper case. It stops as soon as the result is longer than any rule's path.
func escapePath(path string) string {
	var escaped strings.Builder
	for i := 0; i < len(path) && escaped.Len() <= maxPathLength; i++ {
		if isSafePathByte(path[i]) {
			escaped.WriteByte(path[i])
		} else {
			fmt.Fprintf(&escaped, "%%%02X", path[i])
		}
	}
	return upperCaseEscapes(escaped.String())
}

// escapeStart also matches half an escape, in which a prefix may end.
var escapeStart = regexp.MustCompile(`%[0-9A-Fa-f]{1,2}`)

func upperCaseEscapes(path string) string {
	if !strings.Contains(path, "%") {
		return path
	}
	return escapeStart.ReplaceAllStringFunc(path, strings.ToUpper)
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
