package schema

import (
	"errors"
	"maps"
	"slices"
	"unicode/utf8"
)

// This file reads JSON as Google's APIs do, which map it onto protocol buffers. They accept each key in
// camelCase and in snake_case, a single value in place of a list, and lists within lists.

var errOddKey = errors.New("a key has no letter or digit, or has a character outside ASCII")

// NewProtoJSON returns the schema for the requests of one of Google's APIs. The given fields are recognised
// in every object that is not opaque, because such an API nests whole requests in others. The schema's
// nodes for objects must come from [Message].
func NewProtoJSON(fields Fields) *Schema {
	global := foldKeys(globalFields(Any))
	maps.Copy(global, foldKeys(fields))
	root := Fields{}
	for key := range gatewayFields {
		root[key] = unknownModel // Google has none of these keys, but a gateway may act on them.
	}
	return &Schema{root: ObjectOf(foldKeys(root)), global: global, foldsKeys: true}
}

// Message returns a node that accepts an object as node describes it, or a list of such objects. The keys
// of node.Fields match in any spelling.
func Message(node Node) *Node {
	node.Fields = foldKeys(node.Fields)
	node.Items = &node
	return &node
}

func foldKeys(fields Fields) Fields {
	folded := Fields{}
	for key, node := range fields {
		folded[string(foldKey([]byte(key)))] = node
	}
	return folded
}

// foldKey reduces a key, in place, to its letters in lower case and its digits. That joins more spellings
// than Google accepts, which is safe because Google refuses a request with a key that it does not know.
func foldKey(key []byte) []byte {
	folded := key[:0]
	for _, c := range key {
		switch {
		case 'A' <= c && c <= 'Z':
			folded = append(folded, c-'A'+'a')
		case 'a' <= c && c <= 'z', '0' <= c && c <= '9':
			folded = append(folded, c)
		}
	}
	return folded
}

// nodeForFoldedKey is like nodeForKey. It leaves the key folded, so that two spellings count as a duplicate.
func (w *Walker) nodeForFoldedKey(node *Node) (*Node, error) {
	if slices.ContainsFunc(w.lexer.Text, func(c byte) bool { return c >= utf8.RuneSelf }) {
		return nil, errOddKey
	}
	var spelled string
	if node.OtherField != nil {
		spelled = string(w.lexer.Text)
	}
	w.lexer.Text = foldKey(w.lexer.Text)

	switch key := w.lexer.Text; {
	case len(key) == 0:
		return nil, errOddKey
	case node.Fields[string(key)] != nil:
		return node.Fields[string(key)], nil
	case node.OtherField != nil:
		return node.OtherField(spelled), nil
	case w.schema.global[string(key)] != nil:
		return w.schema.global[string(key)], nil
	}
	return Any, nil
}
