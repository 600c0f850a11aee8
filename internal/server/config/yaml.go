package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/goccy/go-yaml/ast"
)

const quoteHint = `a rule that starts with * needs quotes, like "*.example.com"`

// A value is a place in the file, and what stands there.
type value struct {
	node    ast.Node // nil if nothing does
	file    string
	line    int
	name    string // such as "dns.servers"
	anchors map[string]ast.Node
}

func (v value) place() string {
	return strings.TrimSuffix(fmt.Sprintf("%s:%d: %s", v.file, v.line, v.name), ": ")
}

func (v value) errorf(format string, args ...any) error {
	return errors.New(v.place() + ": " + fmt.Sprintf(format, args...))
}

// at returns the value at node, looking through anchors and aliases.
func (v value) at(node ast.Node, name string) (value, error) {
	v.node, v.name = node, name
	if node == nil {
		return v, nil
	}
	v.line = node.GetToken().Position.Line
	switch node := node.(type) {
	case *ast.AnchorNode:
		return v.at(node.Value, name)
	case *ast.AliasNode:
		target, ok := v.anchors[node.Value.GetToken().Value]
		if !ok {
			return v, v.errorf("YAML reads this as an alias: %s", quoteHint)
		}
		v.node = target
	}
	if _, null := v.node.(*ast.NullNode); null {
		v.node = nil
	}
	return v, nil
}

// A reader checks a value and stores it. An empty value leaves the default.
type reader func(value) error

type key struct {
	name string
	read reader
}

// mapping reads the keys that are present, in the order given here.
func mapping(keys ...key) reader {
	return func(v value) error {
		if v.node == nil {
			return nil
		}
		node, ok := v.node.(*ast.MappingNode)
		if !ok {
			return v.errorf("write keys with values here, like %q", keys[0].name+": ...")
		}
		present := map[string]ast.Node{}
		for _, pair := range node.Values {
			name := pair.Key.GetToken().Value
			if !slices.ContainsFunc(keys, func(k key) bool { return k.name == name }) {
				v.line = pair.Key.GetToken().Position.Line
				return v.unknownKey(name, keys)
			}
			present[name] = pair.Value
		}
		for _, k := range keys {
			if node, ok := present[k.name]; ok {
				if err := v.read(node, strings.TrimPrefix(v.name+"."+k.name, "."), k.read); err != nil {
					return err
				}
			}
		}
		return nil
	}
}

// keyName is the part of an unknown key that is safe to show. The rest may be a
// value, such as a URL with a password, that a missing space joined to it.
var keyName = regexp.MustCompile(`^[\w.-]{0,40}`)

func (v value) unknownKey(text string, keys []key) error {
	switch name := keyName.FindString(text); {
	case text == "<<":
		return v.errorf("merge keys are not supported: write the keys out")
	case strings.HasPrefix(text, name+":") && slices.ContainsFunc(keys, func(k key) bool { return k.name == name }):
		return v.errorf("put a space after %q", name+":")
	case strings.Contains(text, "@"):
		return v.errorf("part of a URL is read as a key here: put the URL in quotes")
	default:
		return v.errorf("unknown key %q; the nearest known key is %q", name, nearest(keys, name))
	}
}

func (v value) read(node ast.Node, name string, read reader) error {
	inner, err := v.at(node, name)
	if err != nil {
		return err
	}
	return read(inner)
}

// nearest prefers a key that name starts with or is the start of, as "allowlist"
// does with "allow", and then the fewest edits.
func nearest(keys []key, name string) string {
	name = strings.ToLower(name)
	distance := func(k key) int {
		edits := levenshtein.ComputeDistance(k.name, name)
		if edits > 2 && (strings.HasPrefix(name, k.name) || strings.HasPrefix(k.name, name)) {
			return 2
		}
		return edits
	}
	return slices.MinFunc(keys, func(a, b key) int { return distance(a) - distance(b) }).name
}

// list reads each item of a sequence.
func list(item reader) reader {
	return func(v value) error {
		if v.node == nil {
			return nil
		}
		sequence, ok := v.node.(*ast.SequenceNode)
		if !ok {
			return v.errorf("write a list here, like [first, second]")
		}
		for _, node := range sequence.Values {
			if err := v.read(node, v.name, func(v value) error {
				if v.node == nil {
					return v.errorf("an item of the list is empty")
				}
				return item(v)
			}); err != nil {
				return err
			}
		}
		return nil
	}
}

// oneOrList is list, for a key that often has a single item.
func oneOrList(item reader) reader {
	return func(v value) error {
		if _, single := v.node.(ast.ScalarNode); single {
			return item(v)
		}
		return list(item)(v)
	}
}

// one reads a scalar as the text that was written, whatever type YAML gives it.
func one[T any](into *T, parse func(string) (T, error)) reader {
	return func(v value) error {
		var text string
		switch node := v.node.(type) {
		case nil:
			return nil
		case *ast.LiteralNode:
			text = strings.TrimSpace(node.Value.Value)
		case *ast.TagNode:
			return v.errorf("YAML tags are not supported; put text that starts with ! in quotes")
		case ast.ScalarNode:
			text = node.GetToken().Value
		default:
			return v.errorf("write one value here; text with brackets, braces or a colon and a space needs quotes")
		}
		parsed, err := parse(text)
		if err != nil {
			return v.errorf("%v", err)
		}
		*into = parsed
		return nil
	}
}

// many reads a list of scalars. A key that is present gives a slice that is not
// nil, even if its last item has been commented out.
func many[T any](into *[]T, parse func(string) (T, error)) reader {
	return func(v value) error {
		*into = []T{}
		return list(func(v value) error {
			*into = append(*into, *new(T))
			return one(&(*into)[len(*into)-1], parse)(v)
		})(v)
	}
}
