package compose

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/template"
)

// position returns "file:line" for a dotted key such as "healthcheck.test". If word is not empty,
// position prefers the item of the key's list that contains word. If no file spells the key out, it
// returns the position of the closest parent key.
func (d *definition) position(key, word string) string {
	file, line, bestScore := d.lastLayer().file, d.lastLayer().line, 0
	topKey, _, _ := strings.Cut(key, ".")
	for _, l := range slices.Backward(d.layers) {
		found, depth := l.entry, 0
		for part := range strings.SplitSeq(key, ".") {
			child := findEntry(found.value, part)
			if child.value == nil {
				break
			}
			found = child
			depth++
		}
		if itemLine := findItemLine(found.value, word); itemLine != 0 {
			found.line = itemLine
			depth++
		}
		// Several files may set the key. The deepest match wins. Among equally deep ones, a file
		// that contains the word wins, and a file that leaves the key empty loses.
		score := 2 * depth
		if word != "" && containsWord(l.expanded[topKey], word) {
			score++
		} else if word == "" && isEmptyNode(found.value) {
			score--
		}
		if score > bestScore {
			file, line, bestScore = l.file, found.line, score
		}
	}
	return fmt.Sprintf("%s:%d", file, line)
}

// containsWord reports whether word occurs in an expanded value: as a key, as a value, or as the NAME
// in NAME=value.
func containsWord(value any, word string) bool {
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			if key == word || containsWord(child, word) {
				return true
			}
		}
		return false
	case []any:
		return slices.ContainsFunc(value, func(child any) bool { return containsWord(child, word) })
	}
	text := fmt.Sprint(value)
	return text == word || strings.HasPrefix(text, word+"=")
}

// String names the definition for a message, as in `service "db"`.
func (d *definition) String() string {
	return fmt.Sprintf("%s %q", strings.TrimSuffix(d.section, "s"), d.name)
}

// errorf returns an error about key, prefixed with its position. An empty key means the definition's
// name. See [definition.position] for word.
func (d *definition) errorf(key, word, format string, args ...any) error {
	return fmt.Errorf("%s: %s: %s: %w", d.position(key, word), d, cmp.Or(key, "name"), fmt.Errorf(format, args...))
}

// locateExpandError adds a position to an error from [project.expand]. Some of compose-go's errors
// name no key, such as the one for a bad port. In that case the layer's keys are expanded one at a
// time to find the one that fails.
func (p *project) locateExpandError(d *definition, l layer, keys []string, err error) error {
	if strings.Contains(err.Error(), d.section+".") {
		return d.locateError(l, err)
	}
	for _, e := range mappingEntries(l.value) {
		var raw any
		if len(keys) > 0 && !slices.Contains(keys, e.key) || e.value.Decode(&raw) != nil {
			continue
		}
		_, keyErr := p.expand(l.document, d.wrap(map[string]any{e.key: raw}), nil)
		if keyErr != nil && keyErr.Error() == err.Error() {
			return fmt.Errorf("%s:%d: %s: %s: %w", l.file, e.line, d, e.key, err)
		}
	}
	return d.locateError(l, err)
}

// locateError adds a position to an error from compose-go. That library has no typed errors for these
// cases, so the key is taken from the error's text.
func (d *definition) locateError(l layer, err error) error {
	text := strings.Replace(oneLine(err), "false schema", "is no key of Compose: check its spelling", 1)
	var path []string
	if _, rest, ok := strings.Cut(text, d.section+"."+d.name+"."); ok {
		path = append(path, rest[:strings.IndexAny(rest+" ", " :")])
	}
	if _, rest, ok := strings.Cut(text, " '"); ok {
		path = append(path, rest[:strings.Index(rest+"'", "'")])
	}
	if _, missing := errors.AsType[*template.MissingRequiredError](err); missing {
		text += "; " + unsetVariableAdvice
	}
	single := definition{layers: []layer{l}}
	return fmt.Errorf("%s: %s: %s", single.position(strings.Join(path, "."), ""), d, text)
}

// oneLine returns the text of an error from a library, which may have several lines, as one line.
func oneLine(err error) string { return strings.Join(strings.Fields(err.Error()), " ") }
