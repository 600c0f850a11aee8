package allowlist

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// A requestPattern holds the methods and the path of a rule. It is zero for a host-wide rule.
type requestPattern struct {
	methods  string // sorted and joined by commas; empty for all methods
	path     string // a * in it is an inner star, because a literal one is spelled %2A
	isPrefix bool   // true if the path was followed by *
}

// allReads is the pattern of a rule such as "READ example.com".
var allReads = requestPattern{methods: Read, path: "/", isPrefix: true}

// parsePathPattern parses a path that starts with a slash.
func parsePathPattern(text string) (requestPattern, error) {
	if strings.Contains(text, "**") {
		return requestPattern{}, errors.New("write one * instead of **: it matches within one segment, or at any depth if it ends the path")
	}
	text, isPrefix := strings.CutSuffix(text, "*")
	var path strings.Builder
	for _, b := range []byte(text) {
		switch {
		case b == '?' || b == '#':
			return requestPattern{}, errors.New("a rule has no query or fragment: end it before the ? or #")
		case b > '~': // Clients send these bytes escaped.
			fmt.Fprintf(&path, "%%%02X", b)
		case b != '*' && !isSafePathByte(b):
			return requestPattern{}, fmt.Errorf("write %+q in a path as %%%02X", b, b)
		default:
			path.WriteByte(b)
		}
		if path.Len() > maxPathLength {
			return requestPattern{}, fmt.Errorf("the path is longer than %d bytes: end it with *", maxPathLength)
		}
	}
	pattern := requestPattern{path: upperCaseEscapes(path.String()), isPrefix: isPrefix}
	if IsAmbiguousPath(pattern.pathText()) {
		return requestPattern{}, errors.New("a path with a dot segment, a backslash or a NUL is always refused")
	}
	// A * after "%2" or "%25" could complete an encoded slash.
	if pattern.hasInnerStar() && strings.Contains(percentDecode(pattern.path), "%") {
		return requestPattern{}, errors.New("a path with a * inside it cannot have %25 or an incomplete escape")
	}
	return pattern, nil
}

// narrowestPattern returns the narrowest pattern that matches a request.
func narrowestPattern(method string, path requestPath) requestPattern {
	return requestPattern{methods: method, path: path.text[:min(len(path.text), maxPathLength)], isPrefix: path.truncated}
}

// pathText returns the path as a rule spells it. That text is also a path that the pattern matches.
func (p requestPattern) pathText() string {
	if p.isPrefix {
		return p.path + "*"
	}
	return p.path
}

func (p requestPattern) hasInnerStar() bool { return strings.Contains(p.path, "*") }

// compareSpecificity orders patterns by how much of a path they spell out, and then by how few stars
// they have. Different patterns never tie, so the rule that is reported does not depend on a map's order.
func compareSpecificity(a, b requestPattern) int {
	aStars, bStars := strings.Count(a.path, "*"), strings.Count(b.path, "*")
	return cmp.Or(
		cmp.Compare(len(a.path)-aStars, len(b.path)-bStars),
		cmp.Compare(bStars, aStars),
		cmp.Compare(b.pathText(), a.pathText()), // An exact path is shorter than the same one as a prefix.
		cmp.Compare(a.methods, b.methods),
	)
}

// matchesPath reports whether p matches a path as it was sent, or with its npm scopes decoded.
func (p requestPattern) matchesPath(path requestPath) bool {
	if path.truncated && !p.isPrefix {
		return false
	}
	return p.matchesText(path.text, false) || path.scoped != "" && p.matchesText(path.scoped, true)
}

// matchesText matches one spelling of a path. Each inner star takes as little as it can. That needs no
// backtracking, because the next star can take whatever this one could have taken in addition.
func (p requestPattern) matchesText(text string, scopesDecoded bool) bool {
	literal, rest, hasStar := strings.Cut(p.path, "*")
	text, ok := strings.CutPrefix(text, literal)
	if !ok {
		return false
	}
	for hasStar {
		startsSegment := strings.HasSuffix(literal, "/")
		// Only a rule that spells out the @ is about npm scopes. For any other rule, "@a%2Fb" is one segment.
		if scopesDecoded && startsSegment && strings.HasPrefix(text, "@") {
			return false
		}
		literal, rest, hasStar = strings.Cut(rest, "*")
		n, ok := starLength(text, literal, !hasStar && !p.isPrefix)
		if !ok {
			return false
		}
		// Some servers drop an empty segment, and some trim its spaces first.
		if startsSegment && literal[0] == '/' && strings.TrimSpace(percentDecode(text[:n])) == "" {
			return false
		}
		text = text[n+len(literal):]
	}
	return p.isPrefix || text == ""
}

// starLength returns the length of the shortest start of text that an inner star can match, and that
// literal follows. If isLast is true, literal must also end the text.
func starLength(text, literal string, isLast bool) (n int, ok bool) {
	for !strings.HasPrefix(text[n:], literal) || isLast && n+len(literal) < len(text) {
		length := plainCharacterLength(text[n:])
		if length == 0 {
			return 0, false
		}
		n += length
	}
	return n, true
}

// delimiters are the characters that an origin could read as the end of a segment or of the path. A
// percent sign could encode any of them once more. Windows maps the last three to slashes.
const delimiters = "/\\?#;%\u2044\u2215\u2216"

// leadingEscapes matches enough escapes for one character in UTF-8.
var leadingEscapes = regexp.MustCompile(`^(?:%[0-9A-F]{2}){1,4}`)

// plainCharacterLength returns the length of the first character in an escaped path, or 0 if there is
// none or an inner star must not match it.
func plainCharacterLength(text string) int {
	if text != "" && strings.IndexByte(delimiters, text[0]) < 0 {
		return 1
	}
	r, size := utf8.DecodeRuneInString(percentDecode(leadingEscapes.FindString(text)))
	if r == utf8.RuneError || unicode.IsControl(r) || strings.ContainsRune(delimiters, r) {
		return 0
	}
	// An origin that normalizes Unicode turns a full-width slash or dot into a real one.
	if r > unicode.MaxASCII && strings.ContainsAny(norm.NFKC.String(string(r)), delimiters+".") {
		return 0
	}
	return size * len("%00")
}
