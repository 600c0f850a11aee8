package jsonlex

import (
	"encoding/json"
	"slices"
	"testing"
	"unicode/utf8"
)

// FuzzString compares the decoding of a string with encoding/json, however the string is split.
func FuzzString(f *testing.F) {
	for _, seed := range []string{
		`plain text, long enough`, `\"\\\/\b\f\n\r\t\u00e9\u00E9`, `é€😀�`, `\ud83d\ude00`, `\ud83d\ud83d\ude00\ude00`, `\ud83da\ude00`,
		`\ud83d\n`, `\u12g4`, `\q`, "\xe2\x82", "\xf0\x9f\x98a", "0123456\x1f89", "0123456\x7f89",
	} {
		f.Add(seed, uint8(0))
		f.Add(seed, uint8(200))
	}
	f.Fuzz(func(t *testing.T, content string, chunkSize uint8) {
		quoted := []byte(`"` + content + `"`)
		l := Lexer{MaxText: len(quoted) * 3}
		var tokens []Token
		for chunk := range slices.Chunk(quoted, int(chunkSize)+1) {
			l.Feed(chunk)
			for tok := l.Next(); tok != None; tok = l.Next() {
				tokens = append(tokens, tok)
			}
		}
		accepted := len(tokens) == 1 && l.Unfinished() == None && !l.Invalid

		var want string
		valid := json.Unmarshal(quoted, &want) == nil && utf8.Valid(quoted)
		if accepted != valid || valid && (string(l.Text) != want || l.Size != len(want)) {
			t.Errorf("got %q, accepted %t; want %q, %t", l.Text, accepted, want, valid)
		}
	})
}
