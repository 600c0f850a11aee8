package config

import (
	"errors"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v4"
)

// A value is a YAML node together with what an error about it must name.
type value struct {
	node *yaml.Node // nil for a null or missing value, and never an alias
	file string
	line int
	path string // the keys that lead to it, such as "dns.servers"
}

// location returns text like "config.yaml:3: dns.servers".
func (v value) location() string {
	return strings.TrimSuffix(fmt.Sprintf("%s:%d: %s", v.file, v.line, v.path), ": ")
}

func (v value) errorf(format string, args ...any) error {
	return errors.New(v.location() + ": " + fmt.Sprintf(format, args...))
}

// child returns the value of another node in the same file. An alias gives the node that it refers to,
// but keeps its own line.
func (v value) child(node *yaml.Node, path string) value {
	child := value{node: node, file: v.file, line: node.Line, path: path}
	if node.Kind == yaml.AliasNode {
		child.node = node.Alias
	}
	if child.node.Kind == yaml.ScalarNode && child.node.Tag == "!!null" {
		child.node = nil
	}
	return child
}

// pairs yields the keys and values of a mapping. It yields nothing for nil or for another kind of node.
func pairs(node *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		if node == nil || node.Kind != yaml.MappingNode {
			return
		}
		for pair := range slices.Chunk(node.Content, 2) {
			if !yield(pair[0], pair[1]) {
				return
			}
		}
	}
}

// A reader checks a value and stores it in the configuration. A null value leaves the default.
// The functions below build readers, and keys.go combines them into the reader of the whole file.
type reader func(value) error

// A key is a known key of a mapping, with the reader of its value.
type key struct {
	name string
	read reader
}

// mapping returns a reader for a mapping with these keys. It reads the keys that are present in the order
// given here, whatever their order in the file.
func mapping(keys ...key) reader {
	return func(v value) error {
		if v.node == nil {
			return nil
		}
		if v.node.Kind != yaml.MappingNode {
			return v.errorf("write keys with values here, like %q", keys[0].name+": ...")
		}
		for name := range pairs(v.node) {
			if !hasKey(keys, name.Value) {
				return unknownKeyError(v.child(name, v.path), name.Value, keys)
			}
		}
		for _, k := range keys {
			_, node := findPair(v.node, k.name)
			if node == nil {
				continue
			}
			if err := k.read(v.child(node, strings.TrimPrefix(v.path+"."+k.name, "."))); err != nil {
				return err
			}
		}
		return nil
	}
}

func hasKey(keys []key, name string) bool {
	return slices.ContainsFunc(keys, func(k key) bool { return k.name == name })
}

// safeKeyName matches the part of an unknown key that is safe to show. After a missing space, the rest of
// the key may be a value, such as a URL with a password.
var safeKeyName = regexp.MustCompile(`^[\w.-]{0,40}`)

func unknownKeyError(at value, text string, known []key) error {
	switch name := safeKeyName.FindString(text); {
	case text == "<<":
		return at.errorf("merge keys are not supported: write the keys out")
	case strings.HasPrefix(text, name+":") && hasKey(known, name):
		return at.errorf("put a space after %q", name+":")
	case strings.Contains(text, "@"):
		return at.errorf("part of a URL is read as a key here: put the URL in quotes")
	default:
		return at.errorf("unknown key %q; the nearest known key is %q", name, nearestKey(known, name))
	}
}

// nearestKey returns the key that is the fewest edits from name. If one is a prefix of the other, as
// "allow" is of "allowlist", that counts as two edits at most.
func nearestKey(keys []key, name string) string {
	name = strings.ToLower(name)
	distance := func(k key) int {
		edits := levenshtein.ComputeDistance(k.name, name)
		if strings.HasPrefix(name, k.name) || strings.HasPrefix(k.name, name) {
			return min(edits, 2)
		}
		return edits
	}
	return slices.MinFunc(keys, func(a, b key) int { return distance(a) - distance(b) }).name
}

// stringMap returns a reader for a mapping whose keys the user chooses.
func stringMap(into *map[string]string) reader {
	return func(v value) error {
		if v.node == nil {
			return nil
		}
		if v.node.Kind != yaml.MappingNode {
			return v.errorf("write names with values here, like {OpenAI-Project: proj_abc}")
		}
		*into = map[string]string{}
		for name, node := range pairs(v.node) {
			var text string
			if err := scalar(&text, parseString)(v.child(node, v.path)); err != nil {
				return err
			}
			(*into)[name.Value] = text
		}
		return nil
	}
}

// list returns a reader for a list, which reads each item with readItem.
func list(readItem reader) reader {
	return func(v value) error {
		if v.node == nil {
			return nil
		}
		if v.node.Kind != yaml.SequenceNode {
			return v.errorf("write a list here, like [first, second]")
		}
		for _, node := range v.node.Content {
			item := v.child(node, v.path)
			if item.node == nil {
				return item.errorf("an item of the list is empty")
			}
			if err := readItem(item); err != nil {
				return err
			}
		}
		return nil
	}
}

// oneOrList is like [list], but also accepts a single scalar in place of the list.
func oneOrList(readItem reader) reader {
	return func(v value) error {
		if v.node != nil && v.node.Kind == yaml.ScalarNode {
			return readItem(v)
		}
		return list(readItem)(v)
	}
}

// scalarFunc returns a reader that passes a scalar to set. It passes the text as it was written, whatever
// type YAML would give it, so that 007 stays 007.
func scalarFunc(set func(text string) error) reader {
	return func(v value) error {
		if v.node == nil {
			return nil
		}
		if v.node.Kind != yaml.ScalarNode {
			return v.errorf("write one value here; text with brackets, braces or a colon and a space needs quotes")
		}
		text := v.node.Value
		if v.node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 {
			text = strings.TrimSpace(text)
		}
		if err := set(text); err != nil {
			return v.errorf("%v", err)
		}
		return nil
	}
}

// scalar returns a reader that parses a scalar into a variable.
func scalar[T any](into *T, parse func(string) (T, error)) reader {
	return scalarFunc(func(text string) (err error) {
		*into, err = parse(text)
		return err
	})
}

// appendScalar returns a reader that parses a scalar and appends it to a slice.
func appendScalar[S ~[]T, T any](into *S, parse func(string) (T, error)) reader {
	return scalarFunc(func(text string) error {
		item, err := parse(text)
		*into = append(*into, item)
		return err
	})
}

// scalarList returns a reader for a list of scalars. If the key is present, the slice is not nil, even
// when the last item has been commented out.
func scalarList[T any](into *[]T, parse func(string) (T, error)) reader {
	return func(v value) error {
		*into = []T{}
		return list(appendScalar(into, parse))(v)
	}
}
