package compose

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/template"
)

// place returns the file and line of a dotted key, or of the item with word in its
// list. Failing that, it returns the nearest that is written out.
func (d *definition) place(key, word string) string {
	file, line, best := d.last().file, d.last().line, 0
	for _, l := range slices.Backward(d.layers) {
		found, depth := l.entry, 0
		for part := range strings.SplitSeq(key, ".") {
			below := child(found.value, part)
			if below.value == nil {
				break
			}
			found, depth = below, depth+1
		}
		if at := item(found.value, word); at != 0 {
			found.line, depth = at, depth+1
		}
		// Several files may write the key, and the one to blame is the one with the word in it.
		top, _, _ := strings.Cut(key, ".")
		if depth *= 2; word != "" && mentions(l.expanded[top], word) {
			depth++
		} else if word == "" && addsNothing(found.value) {
			depth--
		}
		if depth > best {
			file, line, best = l.file, found.line, depth
		}
	}
	return fmt.Sprintf("%s:%d", file, line)
}

// mentions reports whether word is in an expanded value, as a key, a value or the name of a variable.
func mentions(value any, word string) bool {
	switch value := value.(type) {
	case map[string]any:
		for key, below := range value {
			if key == word || mentions(below, word) {
				return true
			}
		}
		return false
	case []any:
		return slices.ContainsFunc(value, func(below any) bool { return mentions(below, word) })
	}
	text := fmt.Sprint(value)
	return text == word || strings.HasPrefix(text, word+"=")
}

func (d *definition) String() string {
	return fmt.Sprintf("%s %q", strings.TrimSuffix(d.section, "s"), d.name)
}

func (d *definition) errorf(key, word, format string, args ...any) error {
	return fmt.Errorf("%s: %s: %s: %w", d.place(key, word), d, cmp.Or(key, "name"), fmt.Errorf(format, args...))
}

// explainExpanding tries a layer's keys one by one if the error names none, as that of a bad port does not.
func (p *project) explainExpanding(d *definition, l layer, keys []string, err error) error {
	if strings.Contains(err.Error(), d.section+".") {
		return d.explain(l, err)
	}
	for _, e := range entries(l.value) {
		var raw any
		if len(keys) > 0 && !slices.Contains(keys, e.key) || e.value.Decode(&raw) != nil {
			continue
		}
		if _, alone := p.expand(l.document, d.wrap(map[string]any{e.key: raw}), nil); alone != nil && alone.Error() == err.Error() {
			return fmt.Errorf("%s:%d: %s: %s: %w", l.file, e.line, d, e.key, err)
		}
	}
	return d.explain(l, err)
}

// explain gives an error of compose-go's the line of the key that its text names.
func (d *definition) explain(l layer, err error) error {
	text := strings.Join(strings.Fields(err.Error()), " ")
	text = strings.Replace(text, "false schema", "is no key of Compose: check its spelling", 1)
	var path []string
	if _, rest, ok := strings.Cut(text, d.section+"."+d.name+"."); ok {
		path = append(path, rest[:strings.IndexAny(rest+" ", " :")])
	}
	if _, rest, ok := strings.Cut(text, " '"); ok {
		path = append(path, rest[:strings.Index(rest+"'", "'")])
	}
	if _, missing := errors.AsType[*template.MissingRequiredError](err); missing {
		text += "; " + setItInEnv
	}
	own := definition{layers: []layer{l}}
	return fmt.Errorf("%s: %s: %s", own.place(strings.Join(path, "."), ""), d, text)
}
