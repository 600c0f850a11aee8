package secrets

import (
	"encoding/base64"
	"iter"
	"strings"
)

// base64Runs yields each maximal run of characters from the standard or the URL-safe base64 alphabet.
// The letter of an escaped line break, \n or \r, does not start a run.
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

// isOperator reports whether a run is more likely code than data: a plus that joins two strings, or the start of a comment.
func isOperator(run string) bool { return run == "+" || run == "//" }

var toStandardAlphabet = strings.NewReplacer("-", "+", "_", "/")

// decodeBase64 decodes unpadded base64 in either alphabet. It ignores a last character that completes no byte.
func decodeBase64(run string) []byte {
	if len(run)%4 == 1 {
		run = run[:len(run)-1]
	}
	decoded, _ := base64.RawStdEncoding.DecodeString(toStandardAlphabet.Replace(run)) // A run has only valid characters.
	return decoded
}
