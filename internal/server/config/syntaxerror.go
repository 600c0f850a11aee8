package config

import (
	"encoding/json"
	"regexp"
	"strings"
)

// commonMistakes are the usual causes of a syntax error, which the library's messages do not explain.
var commonMistakes = []struct {
	pattern *regexp.Regexp
	advice  string
}{
	{regexp.MustCompile(`(?m)^[ -]*\t[ \t]*[^\s#]`), "YAML is indented with spaces, and this line has a tab"},
	{regexp.MustCompile("(?m)^```"), "remove the ``` lines that were copied along with the text"},
}

// libraryError has the fields of the YAML library's syntax errors. Those types are internal to the library,
// so their fields are copied by way of JSON.
type libraryError struct {
	Message        string // empty for a character that YAML does not allow
	Offset         int    // of that character, in bytes
	Mark           libraryMark
	ContextMessage string // such as "while parsing a flow sequence"
	ContextMark    libraryMark
}

type libraryMark struct {
	Index int // in characters
	Line  int
}

// line returns the mark's line in text. It prefers the index, because the library counts lines from 0 in
// some errors and from 1 in others. The error for an unknown alias has no index.
func (m libraryMark) line(text string) int {
	if m.Index == 0 {
		return max(m.Line, 1)
	}
	characters := []rune(text)
	return lastLine(string(characters[:min(m.Index, len(characters))]))
}

// lastLine returns the number of the line on which text ends.
func lastLine(text string) int { return 1 + strings.Count(text, "\n") }

// syntaxError rewrites an error of the library to start with the file and line, with advice if there is any.
func syntaxError(path, text string, err error) error {
	at := value{file: path}
	for _, mistake := range commonMistakes {
		if match := mistake.pattern.FindStringIndex(text); match != nil {
			at.line = lastLine(text[:match[1]])
			return at.errorf("%s", mistake.advice)
		}
	}

	var details libraryError
	encoded, _ := json.Marshal(err) // If this fails, the details stay empty.
	_ = json.Unmarshal(encoded, &details)
	if details.Message == "" {
		at.line = lastLine(text[:min(details.Offset, len(text))])
		return at.errorf("this is not valid YAML: it has a character that is not allowed")
	}

	at.line = details.Mark.line(text)
	switch {
	case strings.HasPrefix(details.Message, "unknown anchor"), details.ContextMessage == "while scanning an alias":
		at.path = lastKeyUpTo(text, at.line)
		return at.errorf("YAML reads this as an alias: a rule that starts with * needs quotes, like %q", "*.example.com")
	case details.ContextMessage != "" && details.ContextMark.line(text) != at.line:
		return at.errorf("this is not valid YAML: %s, %s that starts on line %d", details.Message, details.ContextMessage, details.ContextMark.line(text))
	}
	return at.errorf("this is not valid YAML: %s", details.Message)
}

var keyAtLineStart = regexp.MustCompile(`^[ -]*(\w+):(\s|$)`)

// lastKeyUpTo returns the last key that starts one of the first count lines, or "".
func lastKeyUpTo(text string, count int) (key string) {
	lines := strings.Split(text, "\n")
	for _, line := range lines[:min(count, len(lines))] {
		if match := keyAtLineStart.FindStringSubmatch(line); match != nil {
			key = match[1]
		}
	}
	return key
}
