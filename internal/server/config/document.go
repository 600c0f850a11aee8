package config

import (
	"errors"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

const notUnicodeMessage = "the file is not UTF-8 or UTF-16 text: save it as UTF-8"

// parseYAML returns the root of the file's only document, which may be empty. Its errors do not quote
// the file, because the file may contain a password.
func parseYAML(path, text string) (value, error) {
	root := value{file: path, line: 1}
	if err := checkCharacters(path, text); err != nil {
		return root, err
	}
	text = adaptToLibrary(text)
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return root, nil
		}
		if err != nil {
			return root, syntaxError(path, text, err)
		}
		body := root.child(document.Content[0], "")
		if body.node == nil {
			continue
		}
		if root.node != nil {
			return root, body.errorf("a second YAML document starts here; put all keys in one")
		}
		checker := treeChecker{file: path, anchors: map[string]bool{}, exclamationMarks: findExclamationMarks(text)}
		if err := checker.check(body.node); err != nil {
			return root, err
		}
		root = body
	}
}

var (
	version12Directive = regexp.MustCompile(`(?m)^%YAML 1\.2`)
	barePortInBraces   = regexp.MustCompile(`\b((?:listen|admin|metrics|https?): +)(:\d+)(\s*[,}])`)
)

// adaptToLibrary rewrites two forms that are valid YAML 1.2 but that the library refuses: the directive for
// that version, and an address without a host in braces, as in {listen: :53}. Line numbers do not change.
func adaptToLibrary(text string) string {
	text = version12Directive.ReplaceAllString(text, "%YAML 1.1")
	return barePortInBraces.ReplaceAllString(text, `$1"$2"$3`)
}

// misplacedNoBreakSpace finds a no-break space where YAML needs a plain one. YAML would read it as a letter.
var misplacedNoBreakSpace = regexp.MustCompile(`^[ -]*(\w+: *)?\x{A0}`)

// checkCharacters reports a wrong encoding or a misplaced no-break space, with its line.
func checkCharacters(path, text string) error {
	at := value{file: path}
	for line := range strings.Lines(text) {
		at.line++
		switch {
		case !isUnicodeText(line):
			return at.errorf(notUnicodeMessage)
		case misplacedNoBreakSpace.MatchString(line):
			return at.errorf("a no-break space stands here, as in text copied from a web page: type a plain one")
		}
	}
	return nil
}

// isUnicodeText reports whether s is UTF-8 without zero bytes. UTF-16 that lacks a byte order mark has those.
func isUnicodeText(s string) bool { return utf8.ValidString(s) && !strings.Contains(s, "\x00") }

// A treeChecker refuses the YAML that the library accepts but that would hide a mistake: a repeated key,
// a repeated anchor, or a tag.
type treeChecker struct {
	file    string
	anchors map[string]bool
	// exclamationMarks reveal the bare tag "!", which the library drops. Without them, "! example.com"
	// in a list of allow rules would allow that host.
	exclamationMarks map[position]bool
}

// A position is a line and a column, counted in characters from 1.
type position struct{ line, column int }

func findExclamationMarks(text string) map[position]bool {
	found := map[position]bool{}
	at := position{1, 1}
	for _, c := range text {
		if c == '!' {
			found[at] = true
		}
		at.column++
		if c == '\n' {
			at = position{at.line + 1, 1}
		}
	}
	return found
}

func (c *treeChecker) check(node *yaml.Node) error {
	at := value{file: c.file, line: node.Line}
	if node.Style&yaml.TaggedStyle != 0 || c.exclamationMarks[position{node.Line, node.Column}] {
		return at.errorf("YAML tags are not supported; put text that starts with ! in quotes")
	}
	if node.Anchor != "" {
		if c.anchors[node.Anchor] {
			return at.errorf("the anchor %+.40q is defined twice", node.Anchor)
		}
		c.anchors[node.Anchor] = true
	}
	keyLines := map[string]int{}
	for key := range pairs(node) {
		if first, repeated := keyLines[key.Value]; repeated {
			at.line = key.Line
			return at.errorf("this is not valid YAML: the key %q is already on line %d", safeKeyName.FindString(key.Value), first)
		}
		keyLines[key.Value] = key.Line
	}
	for _, child := range node.Content {
		if err := c.check(child); err != nil {
			return err
		}
	}
	return nil
}
