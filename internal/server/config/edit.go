package config

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/token"

	"github.com/sandstile/sandstile/inject"
)

const credentialsKey = "credentials"

// lines are a file's, each with its line break. They are edited as text, since
// printing the tree again would lose the user's layout.
type lines []string

// withCredential does its best with an odd layout, so its result must be checked.
func withCredential(text string, root value, d inject.Definition, detected []inject.Definition) string {
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	file := lines(slices.Collect(strings.Lines(text)))
	pair := pairOf(root.node, credentialsKey)
	if pair == nil {
		var margin string
		if top, ok := root.node.(*ast.MappingNode); ok && len(top.Values) > 0 {
			margin = file.margin(file.lineOf(top.Values[0].Key.GetToken()))
		}
		text += margin + credentialsKey + ":\n" + blockItem(margin+"  ", d)
		for _, other := range detected {
			if other.Name != d.Name {
				text += blockItem(margin+"  ", other)
			}
		}
		return text
	}

	key := file.lineOf(pair.Key.GetToken())
	switch list, _ := pair.Value.(*ast.SequenceNode); {
	case list == nil || len(list.Values) == 0 && file.lineOf(list.End) == key:
		file[key] = emptyValue.ReplaceAllString(file[key], "$1")
		return file.spliced(key+1, key+1, blockItem(file.margin(key)+"  ", d))
	case list.IsFlowStyle:
		return file.withFlowItem(list, d)
	default:
		return file.withBlockItem(key, list, d)
	}
}

var emptyValue = regexp.MustCompile(`^([^#:]*:) +(\[ *\]|~|null)`)

func (file lines) withBlockItem(key int, list *ast.SequenceNode, d inject.Definition) string {
	margin := file.margin(file.lineOf(list.Start))
	i := indexOfCredential(list, d.Name)
	if i < 0 {
		return file.spliced(key+1, key+1, blockItem(margin, d))
	}
	first := file.lineOf(list.Entries[i].Start)
	last := first
	for n := first + 1; n < len(file); n++ {
		if line := strings.TrimSpace(file[n]); line != "" && line[0] != '#' {
			if len(file.margin(n)) <= len(margin) {
				break
			}
			last = n
		}
	}
	return file.spliced(first, last+1, file[first:last+1].comments(margin)+blockItem(margin, d))
}

// comments returns each comment on a line of its own.
func (file lines) comments(margin string) (comments string) {
	for _, t := range lexer.Tokenize(strings.Join(file, "")) {
		if t.Type == token.CommentType {
			comments += margin + "#" + t.Value + "\n"
		}
	}
	return comments
}

func (file lines) withFlowItem(list *ast.SequenceNode, d inject.Definition) string {
	text, item := strings.Join(file, ""), FormatCredential(d)
	if i := indexOfCredential(list, d.Name); i >= 0 {
		if old := list.Values[i].(*ast.MappingNode); old.End != nil {
			return text[:file.offset(old.Start, 0)] + item + text[file.offset(old.End, 1):]
		}
	}
	if len(list.Values) > 0 {
		item += ", "
	}
	at := file.offset(list.Start, 1)
	if strings.HasPrefix(text[at:], "\n") {
		item = "\n" + file.margin(min(file.lineOf(list.Start)+1, len(file)-1)) + strings.TrimSpace(item)
	}
	return text[:at] + item + text[at:]
}

func (file lines) lineOf(t *token.Token) int { return max(min(t.Position.Line, len(file))-1, 0) }

// offset is that of the character which comes some after the start of a token.
func (file lines) offset(t *token.Token, after int) int {
	n := file.lineOf(t)
	line := []rune(file[n])
	return len(strings.Join(file[:n], "")) + len(string(line[:max(min(t.Position.Column-1+after, len(line)), 0)]))
}

func (file lines) margin(n int) string {
	return strings.TrimSuffix(file[n], strings.TrimLeft(file[n], " "))
}

func (file lines) spliced(from, to int, text string) string {
	return strings.Join(file[:from], "") + text + strings.Join(file[to:], "")
}

func pairOf(node ast.Node, key string) *ast.MappingValueNode {
	if mapping, ok := node.(*ast.MappingNode); ok {
		for _, pair := range mapping.Values {
			if pair.Key.GetToken().Value == key {
				return pair
			}
		}
	}
	return nil
}

func indexOfCredential(list *ast.SequenceNode, name string) int {
	return slices.IndexFunc(list.Values, func(item ast.Node) bool {
		pair := pairOf(item, "name")
		return pair != nil && pair.Value.GetToken().Value == name
	})
}

// FormatCredential returns a credential with a profile as YAML on one line.
func FormatCredential(d inject.Definition) string { return "{" + strings.Join(pairsOf(d), ", ") + "}" }

func blockItem(margin string, d inject.Definition) string {
	return margin + "- " + strings.Join(pairsOf(d), "\n"+margin+"  ") + "\n"
}

func pairsOf(d inject.Definition) []string {
	var source string
	switch {
	case d.Source.Env != "":
		source = "env: " + scalar(d.Source.Env)
	case d.Source.File != "":
		source = "file: " + scalar(d.Source.File)
	default:
		var words []string
		for _, word := range d.Source.Command {
			words = append(words, scalar(word))
		}
		source = "command: [" + strings.Join(words, ", ") + "]"
	}
	return []string{"name: " + scalar(d.Name), "profile: " + scalar(d.Profile), source}
}

var plainScalar = regexp.MustCompile(`^[\w/][\w./-]*$`)

func scalar(text string) string {
	if plainScalar.MatchString(text) {
		return text
	}
	return strconv.Quote(text)
}
