package config

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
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

func (v value) errorf(format string, args ...any) error {
	place := fmt.Sprintf("%s:%d: ", v.file, v.line)
	if v.name != "" {
		place += v.name + ": "
	}
	return errors.New(place + fmt.Sprintf(format, args...))
}

// parseYAML returns the file's only document. Its errors do not quote the file,
// which may hold a password.
func parseYAML(path string, text []byte) (value, error) {
	root := value{file: path, line: 1, anchors: map[string]ast.Node{}}
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return root, root.errorf("the file is not UTF-8 text: save it as that")
	}
	text = bytes.ReplaceAll(bytes.TrimPrefix(text, []byte("\uFEFF")), []byte("\r\n"), []byte("\n"))

	file, err := parser.Parse(rejoinAtColons(lexer.Tokenize(string(text))), 0)
	if syntax, ok := errors.AsType[yaml.Error](err); ok {
		root.line = syntax.GetToken().Position.Line
		if i := unquotedWildcard.FindIndex(text); i != nil {
			root.line = 1 + bytes.Count(text[:i[1]-1], []byte("\n"))
			return root, root.errorf(quoteHint)
		}
		return root, root.errorf("this is not valid YAML: %s", syntax.GetMessage())
	} else if err != nil {
		return root, root.errorf("this is not valid YAML")
	}

	var body ast.Node
	for _, document := range file.Docs {
		if _, directive := document.Body.(*ast.DirectiveNode); document.Body == nil || directive {
			continue
		}
		if body != nil {
			root.line = document.Body.GetToken().Position.Line
			return root, root.errorf("a second YAML document starts here; put all keys in one")
		}
		body = document.Body
		for _, node := range ast.Filter(ast.AnchorType, body) {
			anchor := node.(*ast.AnchorNode)
			root.anchors[anchor.Name.GetToken().Value] = anchor.Value
		}
	}
	return root.at(body, "")
}

// rejoinAtColons mends a fault of the lexer: between braces it splits a plain
// scalar at a colon, as in {servers: [192.0.2.53:53]}. In YAML that takes a space.
func rejoinAtColons(tokens token.Tokens) (joined token.Tokens) {
	plain := func(t *token.Token) bool { return t.Indicator == token.NotIndicator && t.Type != token.InvalidType }
	for i := 0; i < len(tokens); i++ {
		t := tokens[i]
		for ; i+2 < len(tokens) && plain(t) && tokens[i+1].Type == token.MappingValueType && plain(tokens[i+2]); i += 2 {
			after := tokens[i+2]
			if after.Position.Line != t.Position.Line || !strings.HasPrefix(after.Origin, after.Value) {
				break
			}
			t = token.String(t.Value+":"+after.Value, t.Origin+":"+after.Origin, t.Position)
		}
		joined.Add(t)
	}
	return joined
}

// unquotedWildcard finds a list item that YAML takes for an alias.
var unquotedWildcard = regexp.MustCompile(`(?m)^[^#"'\n]*[-\[,] *\*([.:,\] ]|$)`)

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
				return v.errorf("unknown key %+.40q; the nearest known key is %q", name, nearest(keys, name))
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
	name = strings.ToLower(name[:min(len(name), 40)])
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

// many reads a list of scalars. An empty list gives an empty slice, not nil.
func many[T any](into *[]T, parse func(string) (T, error)) reader {
	return func(v value) error {
		if v.node != nil {
			*into = []T{}
		}
		return list(func(v value) error {
			*into = append(*into, *new(T))
			return one(&(*into)[len(*into)-1], parse)(v)
		})(v)
	}
}
