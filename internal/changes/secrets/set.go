package secrets

import (
	"context"
	"fmt"
	"io"
	"iter"
	"slices"
)

// Every match of a Set has this kind and this rule.
const (
	acceptedKind Kind   = "a secret that you let into the sandbox"
	acceptedRule string = "accepted-secret"
)

// A Set finds particular secrets by their digests, so it needs no keyword or prefix to recognise them. It finds
// them inside other text, split over lines, in UTF-16 and in base64. A nil Set is empty.
type Set struct {
	digests map[Digest]bool
	// These two fields are indexed by the hash of a secret's tail. The array is a fast filter in front of the map.
	hasTail [1 << 16]bool
	lengths map[uint16][]int
}

// NewSet returns a Set of the digests that can be searched for, or nil if there is none.
func NewSet(digests []Digest) *Set {
	var s *Set
	for _, digest := range digests {
		var sum []byte
		var length int
		var tailHash uint16
		if _, err := fmt.Sscanf(string(digest), digestFormat, &sum, &length, &tailHash); err != nil || length < tailLength {
			continue
		}
		if s == nil {
			s = &Set{digests: map[Digest]bool{}, lengths: map[uint16][]int{}}
		}
		s.digests[digest] = true
		s.hasTail[tailHash] = true
		if !slices.Contains(s.lengths[tailHash], length) {
			s.lengths[tailHash] = append(s.lengths[tailHash], length)
		}
	}
	return s
}

// Search is like the function [Search], but finds the set's secrets. Its running time does not grow with their number.
func (s *Set) Search(ctx context.Context, r io.Reader) iter.Seq2[Match, error] {
	return func(yield func(Match, error) bool) {
		if s != nil {
			searchWindows(ctx, r, s.find, yield)
		}
	}
}

// Redact replaces the set's secrets in text with [Redacted].
func (s *Set) Redact(text string) string {
	if s == nil {
		return text
	}
	return redactHits(text, s.find(text))
}

func (s *Set) find(text string) []hit {
	return mergeHits(append(s.findInText(text), s.findInBase64(text)...))
}

// findInBase64 joins all base64 characters in text, and decodes them at each of the four alignments.
func (s *Set) findInBase64(text string) []hit {
	encoded := make([]byte, 0, len(text))
	for run := range dataRuns(text) {
		encoded = append(encoded, text[run.start:run.end]...)
	}
	var hits []hit
	var offsets []int // of each encoded byte in text; computed at the first hit
	for alignment := range min(4, len(encoded)) {
		for _, h := range s.findInText(string(decodeBase64(string(encoded[alignment:])))) {
			if offsets == nil {
				offsets = dataOffsets(text)
			}
			first, last := alignment+h.start*4/3, alignment+(h.end*4-1)/3
			h.span = span{offsets[first], offsets[last] + 1}
			hits = append(hits, h)
		}
	}
	return hits
}

// dataRuns yields the base64 runs of text that are not operators.
func dataRuns(text string) iter.Seq[span] {
	return func(yield func(span) bool) {
		for run := range base64Runs(text) {
			if !isOperator(text[run.start:run.end]) && !yield(run) {
				return
			}
		}
	}
}

func dataOffsets(text string) []int {
	var offsets []int
	for run := range dataRuns(text) {
		for i := run.start; i < run.end; i++ {
			offsets = append(offsets, i)
		}
	}
	return offsets
}

// findInText searches text both with and without its escapes, because what looks like an escape may be the start of a secret.
func (s *Set) findInText(text string) []hit {
	hits := s.findInAlphanumerics(text)
	if blanked := blankEscapes(text); blanked != text {
		hits = append(hits, s.findInAlphanumerics(blanked)...)
	}
	return hits
}

// findInAlphanumerics computes a full digest only where the last few characters match the tail of a secret.
func (s *Set) findInAlphanumerics(text string) []hit {
	var hits []hit
	var last tail
	var offsets []int // of each letter and digit in text; computed at the first hit
	characters := alphanumerics(text)
	for i, b := range characters {
		last = last.add(b)
		if !s.hasTail[last.hash()] {
			continue
		}
		for _, length := range s.lengths[last.hash()] {
			start := i + 1 - length
			if start < 0 {
				continue
			}
			digest := digestAlphanumerics(characters[start : i+1])
			if !s.digests[digest] {
				continue
			}
			if offsets == nil {
				offsets = alphanumericOffsets(text)
			}
			hits = append(hits, hit{span: span{offsets[start], offsets[i] + 1}, kind: acceptedKind, rule: acceptedRule, digest: digest})
		}
	}
	return hits
}

func alphanumericOffsets(text string) []int {
	var offsets []int
	for i := range len(text) {
		if isAlphanumeric(rune(text[i])) {
			offsets = append(offsets, i)
		}
	}
	return offsets
}
