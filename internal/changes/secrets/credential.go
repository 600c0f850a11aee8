package secrets

import (
	"bytes"
	"context"
	"io"
	"iter"
	"regexp"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/inject"
)

// A CredentialFinder searches text for the real credentials that the proxy holds. It returns a description of
// one that it finds, such as "the credential claude", or else "". Only the server knows those credentials, so
// a finder usually calls the admin API. It is given at most [MaxCredentialText] bytes at a time.
type CredentialFinder func(ctx context.Context, text []byte) (string, error)

const (
	// MaxCredentialText is the size of the largest text that fits in one call of the admin API.
	MaxCredentialText = 512 << 10
	// credentialOverlap is longer than any credential.
	credentialOverlap = 32 << 10
)

// Search passes all of r to find in overlapping windows, and returns the first description that it gets, or "".
func (find CredentialFinder) Search(ctx context.Context, r io.Reader) (string, error) {
	var window bytes.Buffer
	for {
		n, err := window.ReadFrom(io.LimitReader(r, int64(MaxCredentialText-window.Len())))
		if err != nil || n == 0 {
			return "", err
		}
		if found, err := find(ctx, window.Bytes()); found != "" || err != nil {
			return found, err
		}
		if window.Len() < MaxCredentialText {
			return "", nil
		}
		window.Next(MaxCredentialText - credentialOverlap)
	}
}

var (
	standInPattern = regexp.MustCompile(inject.StandInPrefix + `[a-z2-7]{26}`)
	// onlyStandIn matches a token that is a stand-in and nothing more. A stand-in may have a provider's prefix, such
	// as gho_, and the pattern of such a token also takes in the full stop that ends a sentence.
	onlyStandIn = regexp.MustCompile(`^(?:[a-z]+_)?` + standInPattern.String() + `\.*$`)
)

// SearchEncoded is like [CredentialFinder.Search], but is meant for text that an agent has written. It also finds
// stand-ins, and values that are in UTF-16, in base64 or split over several lines.
func (find CredentialFinder) SearchEncoded(ctx context.Context, r io.Reader) (string, error) {
	findEncoded := CredentialFinder(func(ctx context.Context, window []byte) (string, error) {
		for text := range batchWithDecodings(window) {
			if standInPattern.Match(text) {
				return "a stand-in", nil
			}
			if found, err := find(ctx, text); found != "" || err != nil {
				return found, err
			}
		}
		return "", nil
	})
	return findEncoded.Search(ctx, r)
}

// batchWithDecodings yields text and all of its decodings, joined into as few batches as [MaxCredentialText] allows.
func batchWithDecodings(text []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		// Dropping the NUL bytes turns ASCII in UTF-16 into plain ASCII.
		withoutNUL := bytes.ReplaceAll(text, []byte{0}, nil)
		others := decodings(string(withoutNUL))
		if len(withoutNUL) < len(text) {
			others = append(others, withoutNUL)
		}
		batch := slices.Clip(text)
		for _, other := range others {
			if len(batch)+len(other) < MaxCredentialText {
				batch = append(append(batch, '\n'), other...)
				continue
			}
			if !yield(batch) {
				return
			}
			batch = other[:min(len(other), MaxCredentialText)]
		}
		yield(batch)
	}
}

// decodings returns the other forms of text in which a known value may appear: base64 decoded at each of the four
// alignments, and wrapped lines joined. None is longer than text plus a newline. Most of their content is noise.
func decodings(text string) [][]byte {
	const minLength = 12
	decoded := make([][]byte, 4)
	var unwrapped []byte

	var value []byte // consecutive runs that seem to be one wrapped value
	runCount := 0
	flush := func() {
		if len(value) >= minLength {
			if runCount > 1 {
				unwrapped = append(append(unwrapped, value...), '\n')
			}
			for offset := range decoded {
				decoded[offset] = append(append(decoded[offset], decodeBase64(string(value[offset:]))...), '\n')
			}
		}
		value, runCount = value[:0], 0
	}
	var previous span
	for run := range base64Runs(text) {
		word := text[run.start:run.end]
		if isOperator(word) && run.end < len(text) && text[run.end] != '=' {
			continue
		}
		gap := text[previous.end:run.start]
		isLineBreak := strings.ContainsAny(gap, "\n\r\\")
		isConcatenation := previous.len() >= minLength && strings.Trim(gap, ` "',+`) == ""
		if !isLineBreak && !isConcatenation {
			flush()
		}
		value = append(value, word...)
		runCount++
		previous = run
	}
	flush()
	return append(decoded, unwrapped)
}
