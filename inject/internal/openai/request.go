// Package openai describes the wire format of OpenAI's Responses, Chat Completions, Images and
// Moderations APIs: their requests, their replies and their errors. Start with [Requests] in
// request.go, which lists the provider's tools and says where a request can name a URL or a stored
// object.
package openai

import (
	"bytes"
	"strings"

	"github.com/sandstile/sandstile/inject/internal/model"
	"github.com/sandstile/sandstile/inject/internal/model/schema"
)

var (
	// Requests describes a request to the Responses API, over HTTP or a WebSocket, or to Chat Completions.
	Requests = newSchema()
	// MediaRequests describes a JSON request to the Images or Moderations API.
	MediaRequests = newMediaSchema()
)

var toolTypes = schema.ToolTypes{
	"function":             schema.ClientSide,
	"custom":               schema.ClientSide,
	"namespace":            schema.ClientSide, // Its members are checked one by one.
	"local_shell":          schema.ClientSide,
	"apply_patch":          schema.ClientSide,
	"computer":             schema.ClientSide,
	"computer_use":         schema.ClientSide,
	"computer_use_preview": schema.ClientSide,

	"web_search":                schema.WebSearch,
	"web_search_*":              schema.WebSearch,
	"web_search_preview":        schema.WebSearch,
	"web_search_preview_*":      schema.WebSearch,
	"code_interpreter":          schema.CodeExecution,
	"code_interpreter_*":        schema.CodeExecution,
	"programmatic_tool_calling": schema.CodeExecution,
	"file_search":               schema.Stored,

	// endTool makes exceptions for these three.
	"shell":       schema.CodeExecution,
	"tool_search": schema.ToolSearch,
	"mcp":         schema.Connector,
}

// These flags record what an object has been seen to contain. They use the bits that package schema
// leaves to a provider.
const (
	hasID = schema.FirstProviderFlag << iota
	hasRole
	hasContent
	hasCiphertext
	hasLocalEnvironment
	hasClientExecution
)

var toolNode = &schema.Node{
	Fields: schema.Fields{
		"type":        schema.Type,
		"name":        schema.ToolName,
		"model":       schema.OtherModel, // of image generation
		"execution":   {String: recordExecution},
		"environment": {String: schema.Ignore, Fields: schema.Fields{"type": schema.Type}, End: endEnvironment},
		"container":   {String: schema.Require(schema.Stored), Fields: schema.Fields{}},

		"parameters":    schema.Opaque,
		"output_schema": schema.Opaque,
		"headers":       schema.Opaque,

		// Chat Completions nests the definition of a function.
		"function": {Fields: schema.Fields{"parameters": schema.Opaque}, Sets: schema.HasNestedFunction},

		// The tools in an mcp_list_tools item have these two.
		"input_schema": schema.Opaque,
		"annotations":  schema.Opaque,
	},
	End: endTool,
}

func newSchema() *schema.Schema {
	part := schema.ObjectOf(schema.Fields{
		"type":        schema.Type,
		"file_data":   schema.Media,
		"file":        schema.ObjectOf(schema.Fields{"file_data": schema.Media}),
		"input_audio": schema.ObjectOf(schema.Fields{"data": schema.Media}),
		"annotations": schema.OpaqueIn("output_text"),
	})
	parts := &schema.Node{String: schema.Ignore, Items: part, Fields: part.Fields}

	item := &schema.Node{
		Fields: schema.Fields{
			"type":              schema.Type,
			"id":                {String: schema.Ignore, Sets: hasID},
			"role":              {String: schema.Ignore, Sets: hasRole},
			"encrypted_content": {String: schema.RecordCiphertext, Sets: hasCiphertext},
			"result":            {String: schema.RecordPayload, Items: schema.Any, Fields: schema.Fields{}},
			"content":           {String: schema.Ignore, Items: part, Sets: hasContent},
			"output":            parts,
			"text":              {String: schema.Ignore, Fields: schema.OutputFormat.Fields},

			"arguments": schema.OpaqueIn("function_call", "tool_search_call", "mcp_call", "mcp_approval_request"),
			"input":     schema.OpaqueIn("custom_tool_call"),
			"action":    schema.OpaqueIn("web_search_call", "local_shell_call"),
			"results":   schema.OpaqueIn("web_search_call", "file_search_call"),
			"outputs":   schema.OpaqueIn("code_interpreter_call"),
			"error":     schema.OpaqueIn("mcp_call"),

			"internal_chat_message_metadata_passthrough": schema.Opaque, // sent by Codex
		},
		End: endItem,
	}
	items := &schema.Node{String: schema.Ignore, Items: item}

	// The "tools" in a tool_choice refer to tools, and define none.
	toolReferences := schema.ArrayOf(schema.ObjectOf(schema.Fields{}))
	toolChoice := schema.Fields{"tools": toolReferences, "allowed_tools": schema.ObjectOf(schema.Fields{"tools": toolReferences})}
	storedObject := schema.Fields{"id": schema.StoredID}

	return schema.New(schema.Fields{
		"type":                 schema.Type,
		"model":                {String: recordModel},
		"input":                items,
		"instructions":         items,
		"previous_response_id": schema.PreviousID,
		"response_id":          schema.PreviousID, // in response.inject
		"background":           {True: schema.Require(schema.Background)},
		"conversation":         {Requires: schema.Stored, String: schema.Ignore, Fields: schema.Fields{}},
		"prompt":               {Requires: schema.Stored, Fields: schema.Fields{"variables": {Fields: schema.Fields{}, AllFields: parts}}},
		"tool_choice":          {String: schema.Ignore, Fields: toolChoice},
		"text":                 schema.OutputFormat,
		"metadata":             schema.Opaque,
		"client_metadata":      schema.Opaque,

		// The remaining keys belong to Chat Completions.
		"messages":           schema.ArrayOf(schema.ObjectOf(schema.Fields{"content": parts, "audio": schema.ObjectOf(storedObject), "annotations": schema.Opaque})),
		"functions":          schema.ArrayOf(&schema.Node{Fields: schema.Fields{"parameters": schema.Opaque, "name": schema.ToolName}, End: endFunction}),
		"web_search_options": {Requires: schema.WebSearch, Fields: schema.Fields{}},
		"audio":              schema.ObjectOf(schema.Fields{"voice": {String: schema.Ignore, Fields: storedObject}}),
		"response_format":    schema.ObjectOf(schema.Fields{"json_schema": schema.ObjectOf(schema.Fields{"schema": schema.Opaque})}),
	}, toolNode)
}

// newMediaSchema relies on the schema's global keys, which are checked at any depth, to find most URLs and stored files. The other members of
// these requests are settings.
func newMediaSchema() *schema.Schema {
	image := &schema.Node{String: schema.RecordURL, Fields: schema.Fields{}}
	image.Items = image
	return schema.New(schema.Fields{"model": {String: schema.RecordModel}, "image": image, "images": image, "mask": image}, toolNode)
}

// recordModel also requires web search for models such as gpt-5-search-api, which search the web
// without being given a tool.
func recordModel(w *schema.Walker, request *schema.Object) error {
	if err := schema.RecordModel(w, request); err != nil {
		return err
	}
	if bytes.Contains(bytes.ToLower(w.Text()), []byte("-search")) {
		return w.RequireTool(schema.WebSearch)
	}
	return nil
}

func recordExecution(w *schema.Walker, tool *schema.Object) error {
	if string(w.Text()) == "client" {
		tool.Flags |= hasClientExecution
	}
	return nil
}

func endEnvironment(_ *schema.Walker, environment, tool *schema.Object) error {
	if environment.Type == "local" {
		tool.Flags |= hasLocalEnvironment
	}
	return nil
}

func endFunction(w *schema.Walker, function, _ *schema.Object) error {
	w.OfferTool(function)
	return nil
}

func endTool(w *schema.Walker, tool, _ *schema.Object) error {
	w.OfferTool(tool)
	switch {
	case tool.Type == "shell" && tool.Has(hasLocalEnvironment), tool.Type == "tool_search" && tool.Has(hasClientExecution):
		return nil // The client runs it.
	case tool.Type == "mcp" && tool.Has(schema.HasServerURL):
		return nil // Its URL is checked as a fetch.
	}
	return w.RequireToolFor(tool, toolTypes)
}

// endItem detects an input item that is only an ID, whose content the provider would load from its store.
func endItem(w *schema.Walker, item, _ *schema.Object) error {
	var isReference bool
	switch item.Type {
	case "item_reference":
		isReference = true
	case "", "message":
		isReference = item.Has(hasID) && !item.Has(hasRole|hasContent)
	case "reasoning", "compaction":
		isReference = item.Has(hasID) && !item.Has(hasCiphertext)
	case "image_generation_call":
		isReference = item.Has(hasID) && item.Payload.Size == 0
		w.CountAsMedia(item.Payload)
	}
	if isReference {
		return w.RequireTool(schema.Stored)
	}
	return nil
}

// classifyMessage notes what a client's WebSocket message does to a response that is already under way.
func classifyMessage(request *model.Request) {
	request.Steers = strings.HasPrefix(request.Type, "response.") && request.Type != "response.create"
	request.Cancels = request.Type == "response.cancel" || request.Type == "response.interrupt"
}
