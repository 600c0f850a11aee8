package config

import (
	"strings"

	"github.com/goccy/go-yaml/token"

	"github.com/sandstile/sandstile/internal/server/session"
)

// The file's size bounds neither the lexer nor the parser, which take hundreds of
// bytes for each token. These do, and leave room for a full list of rules.
const (
	// maxMarks allows five for a rule, as in "- example.com:22 # why".
	maxMarks = 5 * maxValues
	// maxValues counts keys too.
	maxValues = session.MaxRules + maxStructure
	// maxStructure is for all tokens but those of plain items. The parser's time grows
	// with the square of their number.
	maxStructure = 10_000
	// maxPath is for the keys and indexes that lead to a value. Each node has a copy.
	maxPath = 256
)

// checkMarks comes before the lexer, which cannot be stopped part way. Its count is
// an estimate of the lexer's.
func (v value) checkMarks(text string) error {
	const space = " \t\n"
	rest := strings.TrimLeft(text, space)
	for marks := 0; marks < maxMarks && rest != ""; marks++ {
		rest = strings.TrimLeft(afterMark(rest), space)
	}
	if rest == "" {
		return nil
	}
	v.line = 1 + strings.Count(text[:len(text)-len(rest)], "\n")
	return v.errorf("the file is over the limit of %d values, comments and punctuation marks; put long lists of rules in files, and name those under include", maxMarks)
}

// afterMark drops the comment, value or punctuation mark that text starts with.
func afterMark(text string) string {
	first, rest := text[:1], text[1:]
	from := func(ends string) string {
		if i := strings.IndexAny(rest, ends); i >= 0 {
			return rest[i:]
		}
		return ""
	}
	switch {
	case first == "#":
		return from("\n")
	case first == `"`, first == "'":
		return strings.TrimPrefix(from(first+"\n"), first)
	case strings.ContainsAny(first, ",[]{}:-?&*!|>%@`"):
		return rest
	}
	return from(",[]{}:#\n")
}

// checkTokens comes before the parser builds its tree.
func (v value) checkTokens(tokens token.Tokens) error {
	var (
		rules, values, structure int
		path                     nesting
	)
	for i, t := range tokens {
		switch {
		case isScalar(t):
			values++
			if key := path.last().key; (key == "allow" || key == "deny") && startsItem(t.Prev) {
				rules++
			}
		case startsItem(t) && i+1 < len(tokens) && isScalar(tokens[i+1]):
		default:
			structure++
		}
		path.follow(t)

		switch v.line = t.Position.Line; {
		case rules > session.MaxRules:
			return v.errorf("%v", errTooManyRules)
		case values > maxValues:
			return v.errorf("the file is over the limit of %d keys and values", maxValues)
		case structure > maxStructure:
			return v.errorf("the file is over the limit of %d keys, brackets, anchors and empty items", maxStructure)
		case path.length() > maxPath:
			return v.errorf("this is nested too deeply: the keys and lists around it are over the limit of %d characters", maxPath)
		}
	}
	return nil
}

func isScalar(t *token.Token) bool {
	return t.Indicator == token.NotIndicator || t.Indicator == token.QuotedScalarIndicator
}

func startsItem(t *token.Token) bool {
	return t.Type == token.SequenceEntryType || t.Type == token.SequenceStartType || t.Type == token.CollectEntryType
}

// A nesting is the keys and lists that are open at a token, outermost first.
type nesting []level

type level struct {
	opener   token.Type
	key      string // the innermost
	column   int
	length   int // of the path up to here
	brackets int // that are open here
}

func (n nesting) last() level {
	if len(n) == 0 {
		return level{}
	}
	return n[len(n)-1]
}

func (n nesting) length() int { return n.last().length }

func (n *nesting) follow(t *token.Token) {
	closeWhile := func(ended func(level) bool) {
		for len(*n) > 0 && ended(n.last()) {
			*n = (*n)[:len(*n)-1]
		}
	}
	openList := func(column, brackets int) {
		*n = append(*n, level{t.Type, n.last().key, column, n.length() + len("[0]"), brackets})
	}
	switch brackets := n.last().brackets; t.Type {
	case token.SequenceStartType, token.MappingStartType:
		openList(t.Position.Column, brackets+1)
	case token.SequenceEndType, token.MappingEndType:
		closeWhile(func(l level) bool { return brackets > 0 && l.brackets == brackets })
	case token.CollectEntryType:
		closeWhile(func(l level) bool { return l.opener != token.SequenceStartType && l.opener != token.MappingStartType })
	case token.SequenceEntryType, token.MappingKeyType:
		// A list may stand in the column of its key.
		column := t.Position.Column + 1
		closeWhile(func(l level) bool { return brackets == 0 && l.column >= column })
		openList(column, brackets)
	case token.MappingValueType:
		if key := t.Prev; key != nil {
			closeWhile(func(l level) bool { return brackets == 0 && l.column >= key.Position.Column })
			*n = append(*n, level{t.Type, key.Value, key.Position.Column, n.length() + len(".") + len(key.Value), brackets})
		}
	default: // it opens and closes nothing
	}
}
