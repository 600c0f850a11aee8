// Package format turns values into the text that several commands print. This file has the
// functions for ordinary values, and api.go has those for the admin API's types.
//
// Unless its comment says so, a function does not escape its result for a terminal.
package format

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sandstile/sandstile/internal/agent/environment"
)

// Time returns t in the local time zone, to the second.
func Time(t time.Time) string { return t.Local().Format(time.DateTime) }

// DiskSize returns a number of bytes in binary units, such as "4.0 GiB".
func DiskSize(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

var safeShellWord = regexp.MustCompile(`^[A-Za-z0-9_@%+:,./-]+$`)

// ShellWord returns text as one word of a POSIX shell, in quotes if it needs them.
func ShellWord(text string) string {
	if safeShellWord.MatchString(text) {
		return text
	}
	return environment.ShellQuote(text)
}

// Truncate cuts text after limit characters, and adds an ellipsis if it has cut anything.
func Truncate(text string, limit int) string {
	if runes := []rune(text); len(runes) > limit {
		return string(runes[:limit]) + "…"
	}
	return text
}

// TruncateMiddle shortens ASCII text to width by cutting out its middle, because the end of a
// host name says who owns it.
func TruncateMiddle(text string, width int) string {
	const ellipsis = "..."
	if len(text) <= width {
		return text
	}
	if width <= len(ellipsis) {
		return strings.Repeat(".", max(0, width))
	}
	room := width - len(ellipsis)
	prefix := room / 3
	suffix := room - prefix
	return text[:prefix] + ellipsis + text[len(text)-suffix:]
}

// TruncateList returns the first ten lines, followed by a line that counts any others.
func TruncateList(lines []string) []string {
	const limit = 10
	if len(lines) <= limit {
		return lines
	}
	return append(slices.Clone(lines[:limit]), fmt.Sprintf("and %d more", len(lines)-limit))
}

// Each returns the text that describe gives for each item. The result is never nil.
func Each[T any](items []T, describe func(T) string) []string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = describe(item)
	}
	return texts
}
