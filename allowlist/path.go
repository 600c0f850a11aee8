package allowlist

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// WebSocket is how a rule names a WebSocket's handshake. That is a GET on the
// wire, but a rule for reading must not open a channel to write to.
const WebSocket = "WEBSOCKET"

// ErrAmbiguous is for a request that no method or path rule can cover, because an
// origin could read it otherwise than the rule does.
var ErrAmbiguous = errors.New("its path has a dot segment, a backslash, a NUL or a fragment, or its method is odd or overridden")

const (
	maxPathLength = 512
	// maxDecodings is how often an origin is thought able to decode a path.
	maxDecodings = 3
)

var (
	methodName    = regexp.MustCompile(`^[A-Z][A-Z-]{0,31}$`)
	percentEscape = regexp.MustCompile(`%[0-9A-Fa-f]{2}`)
)

// A requestSet is the part of a rule that looks inside a connection. The zero
// value does not look.
type requestSet struct {
	methods string // sorted, between commas; empty for all
	path    string
	prefix  bool // path was followed by *
}

// usualMethods may be typed in any letter case. Another word is more likely a mistake.
var usualMethods = []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", WebSocket}

// notMethods are words that people put before a host, and mean something else by.
var notMethods = []string{"ALLOW", "DENY", "BLOCK", "REJECT", "DROP", "ALL", "ANY"}

func isMethod(word string) bool {
	return methodName.MatchString(word) && !slices.Contains(notMethods, word)
}

func isUnusualMethod(method string) bool { return !slices.Contains(usualMethods, method) }

// isPseudoMethod reports whether word stands in a method's place for something else.
func isPseudoMethod(word string) bool { return word == Read || word == tunnelWord }

func isUnknownMethod(method string) bool { return isUnusualMethod(method) && !isPseudoMethod(method) }

func parseMethods(text string) (string, error) {
	methods := strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' || r == '\t' })
	for i, method := range methods {
		if methods[i] = strings.ToUpper(method); !isMethod(method) && isUnknownMethod(methods[i]) {
			return "", errors.New(`write one host, with methods before it if needed, like "GET,HEAD example.com/docs/*"`)
		}
	}
	slices.Sort(methods)
	return strings.Join(slices.Compact(methods), ","), nil
}

// parseRequestSet takes parsed methods, and a path that is empty or starts with a slash.
func parseRequestSet(methods, path string) (set requestSet, err error) {
	switch {
	case methods == "" && len(path) <= len("/"): // as a browser shows a host
		return requestSet{}, nil
	case path == "":
		path = "/*"
	}
	set.methods = methods
	path, set.prefix = strings.CutSuffix(path, "*")
	for _, b := range []byte(path) {
		switch {
		case b == '*':
			return set, errors.New("a * may only end the path")
		case b == '?' || b == '#':
			return set, errors.New("a rule has no query or fragment: end it before the ? or #")
		case b > '~': // as clients send it
			set.path += fmt.Sprintf("%%%02X", b)
		case !isPathByte(b):
			return set, fmt.Errorf("write %+q in a path as %%%02X", b, b)
		default:
			set.path += string(rune(b))
		}
		if len(set.path) > maxPathLength {
			return set, fmt.Errorf("the path is longer than %d bytes: end it with *", maxPathLength)
		}
	}
	if IsAmbiguousPath(set.sample()) {
		return set, errors.New("a path with a dot segment, a backslash or a NUL is always refused")
	}
	return set, nil
}

// isPathByte leaves out what has a meaning in a rule, or inside a shell's quotes.
func isPathByte(b byte) bool { return ' ' < b && b <= '~' && strings.IndexByte("*?#\\'\"`<>", b) < 0 }

// asWritten escapes the bytes of a request's path that no rule may hold. It stops
// once the path is longer than any rule's.
func asWritten(path string) string {
	var written strings.Builder
	for i := 0; i < len(path) && written.Len() <= maxPathLength; i++ {
		if isPathByte(path[i]) {
			written.WriteByte(path[i])
		} else {
			fmt.Fprintf(&written, "%%%02X", path[i])
		}
	}
	return written.String()
}

// requestSetFor returns the narrowest set that has a request, whose path is asWritten.
func requestSetFor(method, path string) requestSet {
	n := min(len(path), maxPathLength)
	return requestSet{methods: method, path: path[:n], prefix: n < len(path)}
}

// sample returns the path as a rule has it, which is also a path in the set.
func (s requestSet) sample() string {
	if s.prefix {
		return s.path + "*"
	}
	return s.path
}

func (s requestSet) covers(method, path string) bool {
	path = asWritten(path)
	return hasMethod(s.methods, Query{Method: method}) && (path == s.path || s.prefix && strings.HasPrefix(path, s.path))
}

func hasMethod(methods string, q Query) bool {
	for listed := range strings.SplitSeq(methods, ",") {
		if listed == q.Method && listed != Read || listed == Read && q.Read || listed == "" {
			return true
		}
	}
	return false
}

// isAmbiguous reports whether no method or path rule can cover q.
func (q Query) isAmbiguous() bool {
	return !isMethod(q.Method) || isPseudoMethod(q.Method) || !strings.HasPrefix(q.Path, "/") || IsAmbiguousPath(q.Path)
}

// IsAmbiguousPath reports whether an origin could take path for one that does not
// start the way it is spelled.
func IsAmbiguousPath(path string) bool {
	if strings.Contains(path, "#") {
		return true
	}
	for range maxDecodings {
		if strings.ContainsAny(path, "\\\x00") || hasDotSegment(path) || hasOddEncoding(path) {
			return true
		}
		decoded := decodeOnce(path)
		if decoded == path {
			return false
		}
		path = decoded
	}
	return true
}

func decodeOnce(path string) string {
	if !strings.Contains(path, "%") {
		return path
	}
	return percentEscape.ReplaceAllStringFunc(path, func(escape string) string {
		decoded, _ := url.PathUnescape(escape) // the pattern admits only valid ones
		return decoded
	})
}

// oddEncodings start a dot, a slash or a backslash in overlong UTF-8, or as IIS reads it.
var oddEncodings = []string{"\xC0\xAE", "\xC0\xAF", "\xC1\x9C", "\xE0\x80", "\xE0\x81", "\xF0\x80", "%u00", "%U00"}

func hasOddEncoding(path string) bool {
	return slices.ContainsFunc(oddEncodings, func(odd string) bool { return strings.Contains(path, odd) })
}

func hasDotSegment(path string) bool {
	for segment := range strings.SplitSeq(path, "/") {
		// Some servers drop what follows one of these before they resolve dots.
		if end := strings.IndexAny(segment, ";?# \t\n\v\f\r"); end >= 0 {
			segment = segment[:end]
		}
		if segment == "." || segment == ".." {
			return true
		}
	}
	return false
}

// A pathSet holds the method and path rules for one pattern of hosts and ports, other
// than the one for all reads.
type pathSet struct {
	methods       map[requestSet]map[string]int // by a set with no methods; how often each was added
	prefixLengths map[int]int
}

func (p *pathSet) count(set requestSet, by int) {
	methods := set.methods
	set.methods = ""
	if p.methods[set] == nil {
		p.methods[set] = map[string]int{}
	}
	if changed := addTo(p.methods[set], methods, by); changed && set.prefix {
		addTo(p.prefixLengths, len(set.path), by)
	}
	if len(p.methods[set]) == 0 {
		delete(p.methods, set)
	}
}

// covering returns the set with the longest path that has the request.
func (p *pathSet) covering(q Query, path string) (requestSet, bool) {
	if set, ok := p.withMethod(requestSet{path: path}, q); ok {
		return set, true
	}
	for n := min(len(path), maxPathLength); n > 0; n-- {
		if p.prefixLengths[n] == 0 {
			continue
		}
		if set, ok := p.withMethod(requestSet{path: path[:n], prefix: true}, q); ok {
			return set, true
		}
	}
	return requestSet{}, false
}

func (p *pathSet) withMethod(set requestSet, q Query) (_ requestSet, found bool) {
	for methods := range p.methods[set] {
		if hasMethod(methods, q) && (!found || methods > set.methods) { // so that it is always the same one
			set.methods, found = methods, true
		}
	}
	return set, found
}

// addTo changes a count, unless that would take it below zero, and keeps no zeros.
func addTo[K comparable](counts map[K]int, key K, by int) (changed bool) {
	count := counts[key] + by
	if counts[key] = count; count <= 0 {
		delete(counts, key)
	}
	return count >= 0
}
