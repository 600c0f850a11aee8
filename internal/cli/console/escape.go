package console

import (
	"strconv"
	"strings"
	"unicode"
)

// Escape replaces each character that a terminal would act on, or would not show, with its Go
// escape sequence. That includes newlines and tabs.
func Escape(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) && !unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) {
			escaped.WriteRune(r)
		} else {
			escaped.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return escaped.String()
}

// Cell is like [Escape], but returns a dash for empty text, so that a script can count a table's columns.
func Cell(text string) string {
	if text == "" {
		return "-"
	}
	return Escape(text)
}
