package config

import (
	"errors"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

const notUnicode = "the file is not UTF-8 or UTF-16 text: save it as UTF-8"

// parseYAML returns the file's only document. Its errors do not quote the file,
// which may hold a password.
func parseYAML(path string, text string) (value, error) {
	root := value{file: path, line: 1, anchors: map[string]ast.Node{}}
	if err := root.checkMarks(text); err != nil {
		return root, err
	}
	for line := range strings.Lines(text) {
		switch {
		case !utf8.ValidString(line) || strings.Contains(line, "\x00"):
			return root, root.errorf(notUnicode)
		case noBreakSpace.MatchString(line):
			return root, root.errorf("a no-break space stands here, as in text copied from a web page: type a plain one")
		}
		root.line++
	}
	root.line = 1

	tokens, secondDocument := onlyDocument(rejoinAtColons(lexer.Tokenize(text)))
	if secondDocument != nil {
		root.line = secondDocument.Position.Line
		return root, root.errorf("a second YAML document starts here; put all keys in one")
	}
	if err := root.checkTokens(tokens); err != nil {
		return root, err
	}
	file, err := parser.Parse(tokens, 0)
	if err != nil {
		return root, root.syntaxError(err, text)
	}
	if len(file.Docs) == 0 || file.Docs[0].Body == nil {
		return root, nil
	}

	body := file.Docs[0].Body
	for _, node := range ast.Filter(ast.AnchorType, body) {
		anchor := node.(*ast.AnchorNode)
		name := anchor.Name.GetToken()
		if _, taken := root.anchors[name.Value]; taken {
			root.line = name.Position.Line
			return root, root.errorf("the anchor %+.40q is defined twice", name.Value)
		}
		root.anchors[name.Value] = anchor.Value
	}
	return root.at(body, "")
}

func (v value) syntaxError(err error, text string) error {
	for _, slip := range slips {
		if i := slip.pattern.FindStringIndex(text); i != nil {
			v.line = 1 + strings.Count(text[:i[1]-1], "\n")
			return v.errorf("%s", slip.advice)
		}
	}
	if syntax, ok := errors.AsType[yaml.Error](err); ok {
		v.line = syntax.GetToken().Position.Line
		return v.errorf("this is not valid YAML: %s", syntax.GetMessage())
	}
	return v.errorf("this is not valid YAML")
}

// onlyDocument returns the tokens of the first document that is not empty, and the
// first token of another if there is one. The parser cannot be left to split them:
// it silently drops all that follows an empty document.
func onlyDocument(tokens token.Tokens) (document token.Tokens, second *token.Token) {
	directiveLine, ended := 0, false
	for _, t := range tokens {
		switch {
		case t.Type == token.DocumentHeaderType || t.Type == token.DocumentEndType:
			ended = len(document) > 0
		case t.Type == token.DirectiveType:
			directiveLine = t.Position.Line
		case t.Type == token.CommentType, t.Position.Line == directiveLine:
		case ended:
			return document, t
		default:
			document.Add(t)
		}
	}
	return document, nil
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

// slips are the usual causes of a syntax error, which the parser does not name.
var slips = []struct {
	pattern *regexp.Regexp
	advice  string
}{
	{regexp.MustCompile(`(?m)^[^#"'\n]*[-\[,] *\*([.:,\] ]|$)`), quoteHint}, // an item that YAML takes for an alias
	{regexp.MustCompile(`(?m)^ *\t[ \t]*[^\s#]`), "YAML is indented with spaces, and this line has a tab"},
	{regexp.MustCompile("(?m)^```"), "remove the ``` lines that were copied along with the text"},
}

// noBreakSpace finds one where YAML needs a space. It would read it as a letter.
var noBreakSpace = regexp.MustCompile(`^[ -]*(\w+: *)?\x{A0}`)
