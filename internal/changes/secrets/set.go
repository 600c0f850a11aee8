package secrets

import (
	"context"
	"fmt"
	"io"
	"iter"
	"slices"
)

// letIn is the kind of what a [Set] finds.
const letIn Kind = "a secret that you let into the sandbox"

const letInRule = "accepted-secret"

// A Set finds particular secrets by their digests, with no name or shape beside them: amid other
// text, split over lines, in UTF-16 and in base64. A nil one is empty.
type Set struct {
	digests map[Digest]bool
	// The lengths of the secrets are found by the hash of their tails.
	tails   [1 << 16]bool
	lengths map[uint16][]int
}

// NewSet returns nil if there is nothing to search for.
func NewSet(digests []Digest) *Set {
	var s *Set
	for _, digest := range digests {
		var sum []byte
		var length int
		var last uint16
		if _, err := fmt.Sscanf(string(digest), digestFormat, &sum, &length, &last); err != nil || length < tailLength {
			continue
		}
		if s == nil {
			s = &Set{digests: map[Digest]bool{}, lengths: map[uint16][]int{}}
		}
		if s.digests[digest], s.tails[last] = true, true; !slices.Contains(s.lengths[last], length) {
			s.lengths[last] = append(s.lengths[last], length)
		}
	}
	return s
}

// Search is like the function [Search], for the set's secrets. Its time does not grow with their number.
func (s *Set) Search(ctx context.Context, r io.Reader) iter.Seq2[Match, error] {
	return func(yield func(Match, error) bool) {
		if s != nil {
			searchWindows(ctx, r, s.find, yield)
		}
	}
}

// Redact replaces the set's secrets.
func (s *Set) Redact(text string) string {
	if s == nil {
		return text
	}
	return redact(text, s.find(text))
}

func (s *Set) find(text string) []found {
	all := s.inText(text)
	encoded := make([]byte, 0, len(text))
	for run := range encodedRuns(text) {
		encoded = append(encoded, text[run.start:run.end]...)
	}
	var places []int // of the encoded bytes in text
	for skipped := range min(4, len(encoded)) {
		for _, f := range s.inText(string(decodeBase64(string(encoded[skipped:])))) {
			if places == nil {
				places = placesOf(encodedRuns(text))
			}
			first, last := skipped+f.start*4/3, skipped+(f.end*4-1)/3
			f.span = span{places[first], places[last] + 1}
			all = append(all, f)
		}
	}
	return merge(all)
}

// encodedRuns is [base64Runs] without what only joins strings or starts a comment.
func encodedRuns(text string) iter.Seq[span] {
	return func(yield func(span) bool) {
		for run := range base64Runs(text) {
			if word := text[run.start:run.end]; word != "+" && word != "//" && !yield(run) {
				return
			}
		}
	}
}

func placesOf(runs iter.Seq[span]) (places []int) {
	for run := range runs {
		for i := run.start; i < run.end; i++ {
			places = append(places, i)
		}
	}
	return places
}

// inText reads text both with and without escapes, since what looks like one may be the start of a secret.
func (s *Set) inText(text string) []found {
	all := s.inLetters(text)
	if blanked := blankEscapes(text); blanked != text {
		all = append(all, s.inLetters(blanked)...)
	}
	return all
}

func (s *Set) inLetters(text string) (all []found) {
	var last tail
	var places []int // of the letters in text
	letters := lettersOf(text)
	for i, b := range letters {
		if last = last.add(b); !s.tails[last.hash()] {
			continue
		}
		for _, length := range s.lengths[last.hash()] {
			start := i + 1 - length
			if start < 0 {
				continue
			}
			if digest := digestOfLetters(letters[start : i+1]); s.digests[digest] {
				if places == nil {
					places = placesOfLetters(text)
				}
				all = append(all, found{span: span{places[start], places[i] + 1}, kind: letIn, rule: letInRule, digest: digest})
			}
		}
	}
	return all
}

func placesOfLetters(text string) (places []int) {
	for i := range len(text) {
		if isAlphanumeric(rune(text[i])) {
			places = append(places, i)
		}
	}
	return places
}
