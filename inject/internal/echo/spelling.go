package echo

import (
	"encoding/base64"
	"encoding/hex"
	"regexp"
	"strings"
)

const (
	// minRun is how many consecutive characters of a value's secret part are an echo of it.
	minRun = 20
	// minSecret is how many of those must lie past a prefix that only looks public. It leaves room
	// for a random part that happens to start like a word, and is still too many to guess.
	minSecret = 12
	// maxPlaceholder is the length up to which a value counts only whole and as it is. Its other
	// forms would be found in honest text.
	maxPlaceholder = 8
)

// publicPrefix matches what anyone knows of a value: a JWT's header and claims, or words like
// "sk-ant-api03-". A run that began there could be honest text. Worse, a sandbox that can have
// text echoed could guess the next character by whether it comes back masked, and so all of them.
var publicPrefix = regexp.MustCompile(`^(?:[\w-]+\.eyJ[\w=-]*\.|(?:(?:[A-Z]?[a-z]+\d{0,2}|[A-Z]+\d{0,2}|\d+)[-_.:@ ]){0,4})`)

// A spelling is a value in one encoding. A stretch of it is an echo if the stretch has at least
// window bytes past from.
type spelling struct {
	text   string
	from   int
	window int
	secret int // where the part starts that nobody can guess; not before from
}

func spellingsOf(value string) []spelling {
	if len(value) <= maxPlaceholder {
		return []spelling{{text: value, window: len(value)}}
	}
	// The last run but one always counts, so that a value is found without its last character.
	run := min(minRun, len(value)-1)
	public, lastButOne := len(publicPrefix.FindString(value)), len(value)-1-run
	secret := min(public, lastButOne)
	from := min(max(0, public-(minRun-minSecret)), lastButOne)

	inHex := hex.EncodeToString([]byte(value))
	spellings := []spelling{
		{value, from, run, secret},
		{strings.ReplaceAll(value, " ", "+"), from, run, secret}, // as a form has it
		{inHex, 2 * secret, 2 * run, 2 * secret},
		{strings.ToUpper(inHex), 2 * secret, 2 * run, 2 * secret},
	}
	// In base64 a value may start at any of three places in a group. The characters at its
	// edges depend on its neighbours too, so they are left out.
	for before := range 3 {
		firstWhole := func(at int) int { return ((before+at)*8 + 5) / 6 }
		start, end := firstWhole(0), (before+len(value))*8/6
		for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
			text := encoding.EncodeToString(append(make([]byte, before), value...))[start:end]
			spellings = append(spellings, spelling{text, firstWhole(secret) - start, (run*8 - 4) / 6, firstWhole(secret) - start})
		}
	}
	return spellings
}

// match returns the stretch of data that agrees with s around the place where data[at] stands
// for s.text[offset], and whether that is an echo.
func (s *spelling) match(data []byte, at, offset int) (Span, bool) {
	left, right := 0, 0
	for left < min(at, offset) && data[at-left-1] == s.text[offset-left-1] {
		left++
	}
	for right < min(len(data)-at, len(s.text)-offset) && data[at+right] == s.text[offset+right] {
		right++
	}
	return Span{at - left, at + right}, offset+right-max(offset-left, s.from) >= s.window
}
