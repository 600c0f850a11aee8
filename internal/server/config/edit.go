package config

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/sandstile/sandstile/inject"
)

const credentialsKey = "credentials"

// lines are the lines of a file, each with its line break. A file is edited as text, because encoding
// the YAML tree again would lose the user's layout. Indexes count from 0.
type lines []string

// withCredential returns text with the credential d in its list of credentials. If the file has no such
// list, the detected credentials are added too. An unusual layout can give a wrong result, so the caller
// must check it with [checkEdit].
func withCredential(text string, root value, d inject.Definition, detected []inject.Definition) string {
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	file := lines(slices.Collect(strings.Lines(text)))
	key, list := findPair(root.node, credentialsKey)
	if key == nil {
		var indent string
		if root.node != nil && root.node.Kind == yaml.MappingNode && len(root.node.Content) > 0 {
			indent = file.indent(file.lineIndex(root.node.Content[0]))
		}
		text += indent + credentialsKey + ":\n" + formatBlockItem(indent+"  ", d)
		for _, other := range detected {
			if other.Name != d.Name {
				text += formatBlockItem(indent+"  ", other)
			}
		}
		return text
	}

	keyLine := file.lineIndex(key)
	switch {
	case list.Kind != yaml.SequenceNode || len(list.Content) == 0 && emptyValue.MatchString(file[keyLine]):
		file[keyLine] = emptyValue.ReplaceAllString(file[keyLine], "$1")
		return file.replace(keyLine+1, keyLine+1, formatBlockItem(file.indent(keyLine)+"  ", d))
	case list.Style&yaml.FlowStyle != 0:
		return file.withFlowItem(list, d)
	default:
		return file.withBlockItem(keyLine, list, d)
	}
}

// withRenew returns text with a renew key in the named credential, or text itself if there is no such
// credential. The caller must check the result.
func withRenew(text string, root value, name string, command []string) string {
	_, list := findPair(root.node, credentialsKey)
	if list == nil {
		return text
	}
	item := findCredential(list, name)
	if item == nil {
		return text
	}
	file := lines(slices.Collect(strings.Lines(text)))
	key, profile := findPair(item, "profile")
	if key == nil {
		return text
	}
	if item.Style&yaml.FlowStyle != 0 {
		start := file.offset(key)
		return text[:start] + FormatRenew(command) + ", " + text[start:]
	}
	i := file.lineIndex(profile)
	return file.replace(i, i+1, strings.TrimSuffix(file[i], "\n")+"\n"+strings.Repeat(" ", key.Column-1)+FormatRenew(command)+"\n")
}

// emptyValue matches a key that is followed by an empty list or a null.
var emptyValue = regexp.MustCompile(`^([^#:]*:) +(\[ *\]|~|null)`)

// withBlockItem puts d in a list whose items start with dashes. It keeps the comments of an item that it replaces.
func (file lines) withBlockItem(keyLine int, list *yaml.Node, d inject.Definition) string {
	indent := file.indent(file.dashLine(list.Content[0]))
	old := findCredential(list, d.Name)
	if old == nil {
		return file.replace(keyLine+1, keyLine+1, formatBlockItem(indent, d))
	}
	first := file.dashLine(old)
	last := first
	for i := first + 1; i < len(file); i++ {
		if line := strings.TrimSpace(file[i]); line == "" || line[0] == '#' {
			continue
		}
		if len(file.indent(i)) <= len(indent) {
			break
		}
		last = i
	}
	var comments strings.Builder
	for _, token := range quoteCommentOrBrace.FindAllString(strings.Join(file[first:last+1], ""), -1) {
		if comment := strings.TrimLeft(token, " \t\n"); strings.HasPrefix(comment, "#") {
			comments.WriteString(indent + comment + "\n")
		}
	}
	return file.replace(first, last+1, comments.String()+formatBlockItem(indent, d))
}

// quoteCommentOrBrace finds comments and braces. It also matches quoted strings, so that a # or a brace
// inside one is skipped.
var quoteCommentOrBrace = regexp.MustCompile(`\B"(?:[^"\\]|\\.)*"|\B'[^']*'|(?:^|\s)#.*|[{}]`)

// withFlowItem puts d in a list that is written in brackets.
func (file lines) withFlowItem(list *yaml.Node, d inject.Definition) string {
	text, item := strings.Join(file, ""), FormatCredential(d)
	if old := findCredential(list, d.Name); old != nil {
		start := file.offset(old)
		if length, ok := flowMappingLength(text[start:]); ok {
			return text[:start] + item + text[start+length:]
		}
	}
	if len(list.Content) > 0 {
		item += ", "
	}
	start := file.offset(list)
	beforeBracket, afterBracket, _ := strings.Cut(text[start:], "[")
	if strings.HasPrefix(afterBracket, "\n") {
		nextLine := min(file.lineIndex(list)+1, len(file)-1)
		item = "\n" + file.indent(nextLine) + strings.TrimSpace(item)
	}
	return text[:start] + beforeBracket + "[" + item + afterBracket
}

// flowMappingLength returns the length of the mapping in braces that text starts with.
func flowMappingLength(text string) (length int, ok bool) {
	if !strings.HasPrefix(text, "{") {
		return 0, false
	}
	depth := 0
	for _, match := range quoteCommentOrBrace.FindAllStringIndex(text, -1) {
		switch text[match[0]:match[1]] {
		case "{":
			depth++
		case "}":
			depth--
		}
		if depth == 0 {
			return match[1], true
		}
	}
	return 0, false
}

func (file lines) lineIndex(node *yaml.Node) int { return max(min(node.Line, len(file))-1, 0) }

// dashLine returns the line with the dash of a list's item. The item itself may start on a later line.
func (file lines) dashLine(item *yaml.Node) int {
	i := file.lineIndex(item)
	for i > 0 && !strings.HasPrefix(strings.TrimSpace(file[i]), "-") {
		i--
	}
	return i
}

// offset returns the byte offset of a node in the file. The node's column counts characters.
func (file lines) offset(node *yaml.Node) int {
	i := file.lineIndex(node)
	line := []rune(file[i])
	column := min(node.Column-1, len(line))
	return len(strings.Join(file[:i], "")) + len(string(line[:column]))
}

// indent returns the spaces that a line starts with.
func (file lines) indent(i int) string {
	return strings.TrimSuffix(file[i], strings.TrimLeft(file[i], " "))
}

// replace returns the file with text in place of file[from:to].
func (file lines) replace(from, to int, text string) string {
	return strings.Join(file[:from], "") + text + strings.Join(file[to:], "")
}

// findPair returns the key with that name in a mapping, and its value. Both are nil if there is none.
func findPair(mapping *yaml.Node, name string) (key, value *yaml.Node) {
	for key, value := range pairs(mapping) {
		if key.Value == name {
			return key, value
		}
	}
	return nil, nil
}

// findCredential returns the item of a list of credentials that has that name, or nil.
func findCredential(list *yaml.Node, name string) *yaml.Node {
	for _, item := range list.Content {
		if _, value := findPair(item, "name"); value != nil && value.Value == name {
			return item
		}
	}
	return nil
}

// FormatCredential returns a credential that has a profile as one line of YAML.
func FormatCredential(d inject.Definition) string {
	return "{" + strings.Join(formatPairs(d), ", ") + "}"
}

func formatBlockItem(indent string, d inject.Definition) string {
	return indent + "- " + strings.Join(formatPairs(d), "\n"+indent+"  ") + "\n"
}

func formatPairs(d inject.Definition) (pairs []string) {
	for _, pair := range [][2]string{
		{"name", d.Name}, {"profile", d.Profile}, {"base_url", d.BaseURL}, {"header", d.Header}, {"project", d.Project}, {"region", d.Region},
		{"aws_profile", d.Source.AWSProfile}, {"env", d.Source.Env}, {"file", d.Source.File},
	} {
		if pair[1] != "" {
			pairs = append(pairs, pair[0]+": "+quoteIfNeeded(pair[1]))
		}
	}
	if len(d.Source.Command) > 0 {
		pairs = append(pairs, "command: "+formatList(d.Source.Command))
	}
	if len(d.Source.Renew) > 0 {
		pairs = append(pairs, FormatRenew(d.Source.Renew))
	}
	return pairs
}

// FormatRenew returns a credential's renew key as YAML.
func FormatRenew(command []string) string { return "renew: " + formatList(command) }

// FormatBackend returns the item of upstream.backends that [SaveBackend] adds.
func FormatBackend(host string) string {
	return "{host: " + quoteIfNeeded(host) + ", url: " + quoteIfNeeded("https://"+host) + "}"
}

func formatList(items []string) string {
	quoted := make([]string, len(items))
	for i, item := range items {
		quoted[i] = quoteIfNeeded(item)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

var needsNoQuotes = regexp.MustCompile(`^[\w/][\w./-]*$`)

func quoteIfNeeded(text string) string {
	if needsNoQuotes.MatchString(text) {
		return text
	}
	return strconv.Quote(text)
}
