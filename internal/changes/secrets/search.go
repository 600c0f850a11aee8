package secrets

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"io"
	"iter"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sandstile/sandstile/inject"
)

// A Match is text that looks like a secret. It does not hold that text.
type Match struct {
	Kind       Kind
	Rule       string // like aws-access-token
	Line       int    // from 1; 0 if the file's name says that all of it is one
	Start, End int64  // in the text that [Decoded] returns
	Masked     string
	// Digest is the same wherever this secret is.
	Digest Digest
}

// A Reach says which rules a search uses.
type Reach int

const (
	// KnownKinds are the providers' keys, and private keys. In dependencies, which are full
	// of examples, they are only the tokens that [In] knows.
	KnownKinds Reach = iota
	// AndGuesses adds any random text where a key or a password belongs.
	AndGuesses
)

const (
	searchWindow = 256 << 10
	// searchOverlap is longer than any secret with what marks it.
	searchOverlap = 16 << 10
	// The most that a rule is given before and after its keyword, if the line is longer.
	lookBehind, lookAhead = 256, 2 << 10
)

// Decoded returns r in UTF-8 if it is marked as UTF-16, and without a byte order mark.
func Decoded(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// Search yields what looks like a secret in the file with that slash path, in order and with
// no overlap. The name may be "". Its memory does not grow with r.
func Search(ctx context.Context, name string, r io.Reader, reach Reach) iter.Seq2[Match, error] {
	return func(yield func(Match, error) bool) {
		s := newSearch(name, reach)
		for i := range s.rules.Rules {
			if r := &s.rules.Rules[i]; r.Regex.source == "" && s.uses(r) && !yield(Match{Kind: r.kind(), Rule: r.ID, Digest: digestOf(name)}, nil) {
				return
			}
		}
		searchWindows(ctx, r, s.find, yield)
	}
}

// searchWindows gives r to find in overlapping pieces, and yields each match once.
func searchWindows(ctx context.Context, r io.Reader, find func(string) []found, yield func(Match, error) bool) {
	var window bytes.Buffer
	var offset, reported int64
	for in, line := Decoded(r), 1; ; {
		n, err := window.ReadFrom(io.LimitReader(in, searchWindow))
		if err := cmp.Or(err, context.Cause(ctx)); err != nil {
			yield(Match{}, err)
			return
		}
		// What starts in the overlap is left to the next window, which also has what comes before it.
		text, from, to, counted := window.String(), min(int(offset), lookBehind), window.Len(), 0
		if n == searchWindow {
			to -= searchOverlap
		}
		for _, f := range find(text) {
			if f.start < from || f.start >= to || offset+int64(f.start) < reported {
				continue
			}
			line, counted, reported = line+strings.Count(text[counted:f.start], "\n"), f.start, offset+int64(f.end)
			secret := text[f.start:f.end]
			if f.digest == "" {
				f.digest = digestOf(secret)
			}
			if !yield(Match{f.kind, f.rule, line, offset + int64(f.start), reported, hint(secret), f.digest}, nil) {
				return
			}
		}
		if n < searchWindow {
			return
		}
		done := to - lookBehind
		line += strings.Count(text[:done], "\n") - strings.Count(text[:counted], "\n")
		window.Next(done)
		offset += int64(done)
	}
}

type span struct{ start, end int }

type found struct {
	span
	kind   Kind
	rule   string
	digest Digest // if it is not that of the text, as in base64
}

type search struct {
	rules              *ruleSet
	name               string
	guesses, onlyBasic bool
}

func newSearch(name string, reach Reach) search {
	rules := loadRules()
	isDependency := name != "" && anyMatches(rules.Allowlist.Paths, name)
	return search{rules, name, reach == AndGuesses && !isDependency, reach == KnownKinds && isDependency}
}

func (s search) uses(r *rule) bool {
	return !s.onlyBasic && (s.guesses || !r.isGuess) && (r.Path.source == "" || r.Path.compiled().MatchString(s.name))
}

func (s search) find(text string) []found {
	return merge(slices.Concat(basicTokens(text), s.byRules(text), s.inBase64(text)))
}

// merge returns matches in order. Those that overlap become one, of the surest kind.
func merge(all []found) []found {
	slices.SortStableFunc(all, func(a, b found) int { return a.start - b.start })
	var merged []found
	for _, f := range all {
		if len(merged) == 0 || f.start >= merged[len(merged)-1].end {
			merged = append(merged, f)
			continue
		}
		last := &merged[len(merged)-1]
		if last.end = max(last.end, f.end); slices.Contains(guesses, last.rule) && !slices.Contains(guesses, f.rule) {
			last.kind, last.rule = f.kind, f.rule
		}
	}
	return merged
}

// byRules runs each rule only near its keywords, since most are slow.
func (s search) byRules(text string) (all []found) {
	if s.onlyBasic {
		return nil
	}
	lower := []byte(text)
	for i, b := range lower {
		if 'A' <= b && b <= 'Z' {
			lower[i] += 'a' - 'A'
		}
	}
	regions := make([][]span, len(s.rules.Rules))
	for i := range len(lower) - 1 {
		start := uint16(lower[i])<<8 | uint16(lower[i+1])
		if !s.rules.starts[start] {
			continue
		}
		for _, k := range s.rules.keywords[start] {
			if len(lower)-i < len(k.text) || string(lower[i:i+len(k.text)]) != k.text {
				continue
			}
			near, list := around(text, i, s.rules.Rules[k.rule].spansLines), regions[k.rule]
			if len(list) > 0 && near.start < list[len(list)-1].end {
				list[len(list)-1].end = max(list[len(list)-1].end, near.end)
			} else {
				regions[k.rule] = append(list, near)
			}
		}
	}
	for i, list := range regions {
		if r := &s.rules.Rules[i]; len(list) > 0 && s.uses(r) {
			for _, region := range list {
				all = append(all, s.byRule(r, text, region)...)
			}
		}
	}
	return all
}

// around returns the line at a place, and the next one if the value of an assignment is there.
func around(text string, at int, spansLines bool) span {
	near := span{max(0, at-lookBehind), min(len(text), at+lookAhead)}
	if spansLines {
		if strings.HasPrefix(text[at:], "-----") { // a private key can be long
			near.end = min(len(text), at+searchOverlap)
		}
		return near
	}
	near.start += strings.LastIndexByte(text[near.start:at], '\n') + 1
	end := at
	for line := range strings.Lines(text[at:near.end]) {
		end += len(line)
		if line = strings.TrimSpace(line); !strings.HasSuffix(line, "=") && !strings.HasSuffix(line, ":") {
			break
		}
	}
	return span{near.start, end}
}

func (s search) byRule(r *rule, text string, region span) (all []found) {
	part := text[region.start:region.end]
	if r.ID == genericKey && !hasLongWord(part) {
		return nil
	}
	for _, at := range r.Regex.compiled().FindAllStringSubmatchIndex(part, -1) {
		start, end := at[0], at[1]
		for group := max(1, r.SecretGroup); 2*group < len(at); group++ {
			if at[2*group] < at[2*group+1] {
				start, end = at[2*group], at[2*group+1]
				break
			}
		}
		secret, line := part[start:end], around(part, start, false)
		allows := func(a allowlist) bool { return a.allows(s.name, secret, part[at[0]:at[1]], part[line.start:line.end]) }
		switch {
		case r.Entropy > 0 && entropy(secret) <= r.Entropy, strings.Contains(secret, inject.StandInPrefix):
		case r.ID == privateKey && !hasKeyData(secret), r.ID == genericKey && fieldAccess().MatchString(secret):
		case r.ID != privateKey && (isPlaceholder(secret) || anyMatches(s.rules.Allowlist.Regexes, secret)):
		case slices.ContainsFunc(r.Allowlists, allows):
		default:
			all = append(all, found{span: span{region.start + start, region.start + end}, kind: r.kind(), rule: r.ID})
		}
	}
	return all
}

// fieldAccess is code, like options2.apiKey.
var fieldAccess = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[A-Za-z_]{1,20}\d{0,3}(?:\.[A-Za-z_]{1,30}\d{0,3})+$`)
})

// hasLongWord reports whether text has what the generic rule needs: ten characters that are not
// all letters. It spares that slow rule most lines of code.
func hasLongWord(text string) bool {
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return !isAlphanumeric(r) && !strings.ContainsRune("_.=+/-", r) }) {
		if len(word) >= 10 && strings.ContainsAny(word, "0123456789=+/") {
			return true
		}
	}
	return false
}

// hasKeyData tells a private key from code that only names its first and last line.
func hasKeyData(text string) bool {
	for run := range base64Runs(text) {
		if run.end-run.start >= 40 && !isPlaceholder(text[run.start:run.end]) {
			return true
		}
	}
	return false
}

// inBase64 finds the known kinds in encoded text, such as a kubeconfig's private key.
func (s search) inBase64(text string) (all []found) {
	s.guesses = false
	for run := range base64Runs(text) {
		if run.end-run.start < 26 {
			continue
		}
		decoded := decodeBase64(text[run.start:run.end])
		if !utf8.Valid(decoded) {
			continue
		}
		if inner := append(basicTokens(string(decoded)), s.byRules(string(decoded))...); len(inner) > 0 {
			all = append(all, found{span: run, kind: inner[0].kind, rule: inner[0].rule})
		}
	}
	return all
}

// base64Runs yields the stretches that are in either alphabet.
func base64Runs(text string) iter.Seq[span] {
	return func(yield func(span) bool) {
		start := 0
		for i := 0; i <= len(text); i++ {
			if i < len(text) && isBase64(text[i]) {
				continue
			}
			if i > start && !yield(span{start, i}) {
				return
			}
			if i+1 < len(text) && text[i] == '\\' && (text[i+1] == 'n' || text[i+1] == 'r') {
				i++
			}
			start = i + 1
		}
	}
}

func isBase64(b byte) bool {
	return isAlphanumeric(rune(b)) || b == '+' || b == '/' || b == '-' || b == '_'
}

var toStandardAlphabet = strings.NewReplacer("-", "+", "_", "/")

func decodeBase64(run string) []byte {
	if len(run)%4 == 1 {
		run = run[:len(run)-1]
	}
	decoded, _ := base64.RawStdEncoding.DecodeString(toStandardAlphabet.Replace(run)) // all of it is in the alphabet
	return decoded
}

// Unwrapped returns the other readings of text in which a known value may be: lines joined, and
// base64 decoded at each alignment. None is longer than text. Most of what they hold is noise.
func Unwrapped(text string) [][]byte {
	const shortest = 12
	readings := make([][]byte, 5)
	var joined []byte
	pieces := 0
	flush := func() {
		if len(joined) >= shortest {
			if pieces > 1 {
				readings[4] = append(append(readings[4], joined...), '\n')
			}
			for skipped := range 4 {
				readings[skipped] = append(append(readings[skipped], decodeBase64(string(joined[skipped:]))...), '\n')
			}
		}
		joined, pieces = joined[:0], 0
	}
	var last span
	for run := range base64Runs(text) {
		word := text[run.start:run.end]
		if (word == "+" || word == "//") && run.end < len(text) && text[run.end] != '=' { // it joins strings, or starts a comment
			continue
		}
		gap := text[last.end:run.start]
		wrapped := strings.ContainsAny(gap, "\n\r\\") || last.end-last.start >= shortest && strings.Trim(gap, ` "',+`) == ""
		if !wrapped {
			flush()
		}
		joined, pieces, last = append(joined, word...), pieces+1, run
	}
	flush()
	return readings
}
