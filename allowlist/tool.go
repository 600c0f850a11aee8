package allowlist

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const toolPrefix = "tool:"

var toolName = regexp.MustCompile(`^[a-z][a-z0-9_]{0,63}$`)

// usualTools are those that a typed name is probably meant to be.
var usualTools = []string{"web_search", "web_fetch", "code_execution", "connector", "stored", "background", "tool_search", "image_generation"}

// cutTool tells a tool from a port of the host that is called tool.
func cutTool(s string) (name string, ok bool) {
	name, ok = strings.CutPrefix(strings.ToLower(s), toolPrefix)
	return strings.TrimSpace(name), ok && (name == "" || name[0] < '0' || name[0] > '9')
}

func parseTool(name string) (Rule, error) {
	if !toolName.MatchString(name) {
		return Rule{}, errors.New("name one tool, with letters, digits and underscores, like tool:web_search")
	}
	return Rule{tool: name}, nil
}

// Tool returns the name of the provider's tool that r is for, or "".
func (r Rule) Tool() string { return r.tool }

func checkTool(rule Rule) (warning string) {
	if slices.Contains(usualTools, rule.tool) {
		return ""
	}
	return fmt.Sprintf("%s is none of the usual tools (%s), so it covers only a tool of just that type", rule, strings.Join(usualTools, ", "))
}

// decideTool knows no wildcard: a tool can reach every host, the denied ones too.
func (s scopes) decideTool(rule Rule) Verdict {
	for _, action := range [...]Action{Deny, Allow} {
		if s.has(action, rule) {
			return Verdict{Action: action, Rule: rule}
		}
	}
	return Verdict{Rule: rule}
}
