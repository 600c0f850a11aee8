package compose

import (
	"errors"
	"io"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// With these Compose tags, a key removes or replaces the earlier value instead of merging with it.
const (
	resetTag    = "!reset"
	overrideTag = "!override"
)

// parseDocuments returns the top-level mapping of each YAML document in text.
func parseDocuments(text string) ([]*yaml.Node, error) {
	var roots []*yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var node yaml.Node
		if err := decoder.Decode(&node); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		// Decoding rejects duplicate keys and recursive aliases, so later walks over the nodes
		// terminate.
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
		roots = append(roots, node.Content[0])
	}
}

// An entry is one key of a YAML mapping, with its line and its value.
type entry struct {
	key   string
	line  int
	value *yaml.Node
}

// mappingEntries returns a mapping's own entries, followed by those that it merges in with <<.
func mappingEntries(node *yaml.Node) []entry {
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
				merged = append(merged, mappingEntries(unalias(item))...)
			}
		default:
			merged = append(merged, mappingEntries(value)...)
		}
	}
	return append(own, merged...)
}

// findEntry returns the entry for key in a mapping, or the zero entry if there is none.
func findEntry(node *yaml.Node, key string) entry {
	for _, e := range mappingEntries(node) {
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

// findItemLine returns the line of the first list item that has word as a value or as a
// colon-separated field. It returns 0 if there is none.
func findItemLine(list *yaml.Node, word string) int {
	if list.Kind != yaml.SequenceNode {
		return 0
	}
	for _, node := range list.Content {
		fields := strings.Split(unalias(node).Value, ":")
		for _, e := range mappingEntries(unalias(node)) {
			fields = append(fields, e.value.Value)
		}
		if slices.ContainsFunc(fields, func(field string) bool { return path.Clean(field) == word }) {
			return node.Line
		}
	}
	return 0
}

// isEmptyNode reports whether node is null or an empty list.
func isEmptyNode(node *yaml.Node) bool {
	return node.Kind == yaml.SequenceNode && len(node.Content) == 0 || node.ShortTag() == "!!null"
}

// dropTagged deletes from value, at any depth, the keys whose counterparts in node have one of the
// tags.
func dropTagged(value any, node *yaml.Node, tags ...string) {
	mapping, _ := value.(map[string]any)
	for key := range mapping {
		switch child := findEntry(node, key).value; {
		case child == nil:
		case slices.Contains(tags, child.Tag):
			delete(mapping, key)
		default:
			dropTagged(mapping[key], child, tags...)
		}
	}
}
