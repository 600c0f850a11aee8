package secrets

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"iter"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A Match describes text that looks like a secret. It does not contain that text.
type Match struct {
	Kind       Kind
	Rule       string // the ID of the rule that matched, such as "aws-access-token"
	Line       int    // counted from 1; 0 if the file's name marks the whole file as a secret
	Start, End int64  // byte offsets in the output of DecodeBOM
	Masked     string // the first few characters, by which the secret's owner can recognise it
	Digest     Digest // the same for every occurrence of the secret
}

// A Scope selects the rules that a search uses.
type Scope int

const (
	// KnownKinds finds the keys of known providers, and private keys. Dependencies are full of example
	// keys, so in those it finds only the tokens that [FindToken] knows.
	KnownKinds Scope = iota
	// WithGuesses also finds any random text in a place where a key or a password belongs.
	WithGuesses
)

const (
	searchWindow = 256 << 10
	// searchOverlap is longer than any secret together with the text that identifies it.
	searchOverlap = 16 << 10
	// In a long line, a rule sees at most this many bytes before and after its keyword.
	lookBehind, lookAhead = 256, 2 << 10
)

// DecodeBOM removes a byte order mark from r. If that mark says UTF-16, it also converts the text to UTF-8.
func DecodeBOM(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// Search yields everything in r that looks like a secret, in order and without overlaps. Name is
// the file's slash-separated path, or "". The memory that it uses does not grow with the size of r.
func Search(ctx context.Context, name string, r io.Reader, scope Scope) iter.Seq2[Match, error] {
	return func(yield func(Match, error) bool) {
		m := newMatcher(name, scope)
		for i := range m.rules.Rules {
			rule := &m.rules.Rules[i]
			matchesByName := rule.Regex.source == "" && m.usesRule(rule)
			if matchesByName && !yield(Match{Kind: rule.kind(), Rule: rule.ID, Digest: newDigest(name)}, nil) {
				return
			}
		}
		searchWindows(ctx, r, m.find, yield)
	}
}

// A span is a range of bytes in a string.
type span struct{ start, end int }

func (s span) len() int { return s.end - s.start }

// A hit is a secret's position in one window of text.
type hit struct {
	span
	kind   Kind
	rule   string
	digest Digest // set only if it differs from the digest of the text in span, as it does in base64
}

// searchWindows passes r to find in overlapping windows, and yields each hit once.
func searchWindows(ctx context.Context, r io.Reader, find func(string) []hit, yield func(Match, error) bool) {
	in := DecodeBOM(r)
	var window bytes.Buffer
	var offset int64      // of the window in the stream
	var reportedEnd int64 // of the last match in the stream
	windowLine := 1       // the line in which the window starts
	for {
		n, err := window.ReadFrom(io.LimitReader(in, searchWindow))
		if err := cmp.Or(err, context.Cause(ctx)); err != nil {
			yield(Match{}, err)
			return
		}
		isLast := n < searchWindow
		text := window.String()
		// A hit that starts in the overlap is left to the next window, which begins with some context before it.
		from, to := int(min(offset, lookBehind)), len(text)
		if !isLast {
			to -= searchOverlap
		}

		line, counted := windowLine, 0
		for _, h := range find(text) {
			start, end := offset+int64(h.start), offset+int64(h.end)
			if h.start < from || h.start >= to || start < reportedEnd {
				continue
			}
			line += strings.Count(text[counted:h.start], "\n")
			counted, reportedEnd = h.start, end
			secret := text[h.start:h.end]
			if h.digest == "" {
				h.digest = newDigest(secret)
			}
			if !yield(Match{Kind: h.kind, Rule: h.rule, Line: line, Start: start, End: end, Masked: hint(secret), Digest: h.digest}, nil) {
				return
			}
		}
		if isLast {
			return
		}
		consumed := to - lookBehind
		windowLine += strings.Count(text[:consumed], "\n")
		offset += int64(consumed)
		window.Next(consumed)
	}
}

// mergeHits sorts hits and joins those that overlap. A joined hit takes a known kind in preference to a guess.
func mergeHits(hits []hit) []hit {
	slices.SortStableFunc(hits, func(a, b hit) int { return a.start - b.start })
	var merged []hit
	for _, h := range hits {
		if len(merged) == 0 || h.start >= merged[len(merged)-1].end {
			merged = append(merged, h)
			continue
		}
		last := &merged[len(merged)-1]
		last.end = max(last.end, h.end)
		if slices.Contains(guessRules, last.rule) && !slices.Contains(guessRules, h.rule) {
			last.kind, last.rule = h.kind, h.rule
		}
	}
	return merged
}
