package schema

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/inject/internal/model"
)

// These are the names of the known provider tools, as tool: rules spell them.
const (
	WebSearch     = "web_search"
	WebFetch      = "web_fetch"
	CodeExecution = "code_execution"
	ToolSearch    = "tool_search"
	Connector     = "connector"
	Stored        = "stored"
	Background    = "background"
)

// ClientSide takes the place of a name for a tool that the client runs. Such a tool needs no rule.
const ClientSide = ""

var (
	dateSuffix    = regexp.MustCompile(`_(\d{8}|\d{4}_\d\d_\d\d)$`)
	validToolName = regexp.MustCompile(`^[a-z][a-z0-9_]{0,63}$`)

	errToolType = errors.New("a tool has a type that no rule could name")
)

// ToolTypes maps each known "type" of a provider's tools to the name that rules use for it. A * at
// the end of a type stands for a date.
type ToolTypes map[string]string

// ruleName returns the name for a tool of the given type. An unknown type is its own name, without
// the date.
func (known ToolTypes) ruleName(toolType string) (string, error) {
	if name, ok := known[toolType]; ok && !strings.HasSuffix(toolType, "*") {
		return name, nil
	}
	undated := dateSuffix.ReplaceAllLiteralString(toolType, "")
	if name, ok := known[undated+"_*"]; ok && undated != toolType {
		return name, nil
	}
	// These three names describe features, so a rule for them must not allow an unknown tool.
	if !validToolName.MatchString(undated) || undated == Connector || undated == Stored || undated == Background {
		return "", errToolType
	}
	return undated, nil
}

// RequireTool adds the named provider tool to the request's Tools.
func (w *Walker) RequireTool(name string) error {
	switch {
	case name == ClientSide, slices.Contains(w.request.Tools, name):
		return nil
	case len(w.request.Tools) == model.MaxTools:
		return model.TooLarge(model.MaxTools, "kinds of provider-side tool")
	}
	w.request.Tools = append(w.request.Tools, name)
	return nil
}

// RequireToolFor requires the provider tool that a tool definition stands for. A definition
// without a type is one of the client's own functions.
func (w *Walker) RequireToolFor(tool *Object, known ToolTypes) error {
	if !tool.Has(HasType) {
		return nil
	}
	name, err := known.ruleName(tool.Type)
	if err != nil {
		return err
	}
	return w.RequireTool(name)
}

// OfferTool adds a tool definition that has just ended to the request's Offered.
func (w *Walker) OfferTool(tool *Object) {
	offered := w.request.Offered
	if tool.Type == "namespace" {
		// The namespace's members ended before it, so they are in the list already.
		for i := tool.firstOffered; i < len(offered); i++ {
			qualified := tool.toolName + "." + offered[i]
			offered[i] = qualified[:min(len(qualified), model.MaxToolNameLength)]
		}
		return
	}
	name := tool.toolName
	if tool.Has(HasNestedFunction) || tool.Has(HasType) && tool.Type != "function" && tool.Type != "custom" {
		name = "type:" + tool.Type
	}
	switch {
	case len(offered) < model.MaxOffered:
		w.request.Offered = append(w.request.Offered, name)
	case len(offered) == model.MaxOffered:
		w.request.Offered = append(w.request.Offered, "too many to be listed")
	}
}

func recordToolName(w *Walker, tool *Object) error {
	text := w.lexer.Text
	tool.toolName = string(text[:min(len(text), model.MaxToolNameLength)])
	return nil
}
