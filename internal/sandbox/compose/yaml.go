package compose

import (
	"errors"
	"io"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// Compose's tags for a key that removes, or replaces, what it would be merged with.
const (
	resetTag    = "!reset"
	overrideTag = "!override"
)

// parse returns the mapping at the top of each of a file's documents.
func parse(text string) ([]*yaml.Node, error) {
	var tops []*yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var node yaml.Node
		if err := decoder.Decode(&node); errors.Is(err, io.EOF) {
			return tops, nil
		} else if err != nil {
			return nil, err
		}
		// Decoding refuses repeated keys and runaway aliases, so later walks end.
		var value any
		if err := node.Decode(&value); err != nil {
			return nil, err
		}
		if value == nil {
			continue
		}
		if node.Content[0].Kind != yaml.MappingNode {
			return nil, errors.New("this is no Compose file: it needs a services key")
		}
		tops = append(tops, node.Content[0])
	}
}

// An entry is a key of a mapping, where it is written, and its value.
type entry struct {
	key   string
	line  int
	value *yaml.Node
}

// entries returns a mapping's own entries, and then those that it merges in.
func entries(node *yaml.Node) []entry {
	if node == nil || node.Kind != yaml.MappingNode {
		return nil
	}
	var own, merged []entry
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := unalias(pair[0]), unalias(pair[1])
		switch {
		case key.ShortTag() != "!!merge":
			own = append(own, entry{key.Value, key.Line, value})
		case value.Kind == yaml.SequenceNode:
			for _, item := range value.Content {
				merged = append(merged, entries(unalias(item))...)
			}
		default:
			merged = append(merged, entries(value)...)
		}
	}
	return append(own, merged...)
}

// child returns the zero entry if the key is missing.
func child(node *yaml.Node, key string) entry {
	for _, e := range entries(node) {
		if e.key == key {
			return e
		}
	}
	return entry{}
}

func unalias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// item returns the line of a list's item that has word as a value, or as a field
// between colons. It returns 0 if there is none.
func item(list *yaml.Node, word string) int {
	if list.Kind != yaml.SequenceNode {
		return 0
	}
	for _, node := range list.Content {
		fields := strings.Split(unalias(node).Value, ":")
		for _, e := range entries(unalias(node)) {
			fields = append(fields, e.value.Value)
		}
		if slices.ContainsFunc(fields, func(field string) bool { return path.Clean(field) == word }) {
			return node.Line
		}
	}
	return 0
}

func addsNothing(node *yaml.Node) bool {
	return node.Kind == yaml.SequenceNode && len(node.Content) == 0 || node.ShortTag() == "!!null"
}

// dropTagged deletes from value, at any depth, the keys that have one of the tags in node.
func dropTagged(value any, node *yaml.Node, tags ...string) {
	mapping, _ := value.(map[string]any)
	for key := range mapping {
		switch below := child(node, key).value; {
		case below == nil:
		case slices.Contains(tags, below.Tag):
			delete(mapping, key)
		default:
			dropTagged(mapping[key], below, tags...)
		}
	}
}
