package model

import (
	"errors"
	"regexp"
)

// The names that tool: rules use for what we know.
const (
	webSearch     = "web_search"
	webFetch      = "web_fetch"
	codeExecution = "code_execution"
	toolSearch    = "tool_search"
	connector     = "connector"
	stored        = "stored"
	background    = "background"

	clientRun = "" // needs no rule
)

// toolTypes gives the name for each type of tool that a provider is known to
// have. In a type, * stands for a date.
type toolTypes map[string]string

var (
	dateSuffix = regexp.MustCompile(`_(\d{8}|\d{4}_\d\d_\d\d)$`)
	toolName   = regexp.MustCompile(`^[a-z][a-z0-9_]{0,63}$`)

	errToolType = errors.New("a tool has a type that no rule could name")
)

// name returns what a tool of this type needs. An unknown type is its own name.
func (known toolTypes) name(typ string) (string, error) {
	if name, ok := known[typ]; ok && typ[len(typ)-1] != '*' {
		return name, nil
	}
	undated := dateSuffix.ReplaceAllLiteralString(typ, "")
	if name, ok := known[undated+"_*"]; ok && undated != typ {
		return name, nil
	}
	// A rule for one of these three was not made with any tool in mind.
	if !toolName.MatchString(undated) || undated == connector || undated == stored || undated == background {
		return "", errToolType
	}
	return undated, nil
}
