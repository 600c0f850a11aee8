package inject

import (
	"fmt"
	"slices"
	"strings"
)

// punctuation is what a URL encoder may escape: all but the unreserved characters
// of RFC 3986.
const punctuation = " !\"#$%&'()*+,/:;<=>?@[\\]^`{|}"

// spellingsOf returns value as it is, and as the usual URL and JSON encoders write
// it. For a value of letters, digits, hyphens and underscores, all are the same.
func spellingsOf(value string) []string {
	spellings := []string{value}
	for _, hex := range []string{"%02X", "%02x"} {
		for _, escaped := range []string{punctuation, strings.ReplaceAll(punctuation, "/", "")} {
			inURL := escapeAll(value, escaped, "%%"+hex)
			spellings = append(spellings, inURL, strings.ReplaceAll(inURL, "%20", "+"))
		}
		// Go's errors quote like the first. The others are Go's JSON, Gson and .NET.
		for _, escaped := range []string{"", "&<>", "&<>'=", "&<>'+`"} {
			inJSON := escapeAll(escapeAll(value, `"\`, `\%c`), escaped, `\u00`+hex)
			spellings = append(spellings, inJSON, escapeAll(inJSON, "/", `\%c`))
		}
	}
	slices.Sort(spellings)
	return slices.Compact(spellings)
}

// escapeAll writes the characters of text that are in escaped with format.
func escapeAll(text, escaped, format string) string {
	var out strings.Builder
	for _, r := range text {
		if strings.ContainsRune(escaped, r) {
			fmt.Fprintf(&out, format, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}
