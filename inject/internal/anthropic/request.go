// Package anthropic describes the wire format of Anthropic's Messages API: its requests, its
// replies and its errors. Start with [Requests] in request.go, which lists the provider's tools and
// says where a request can name a URL or a stored object.
package anthropic

import (
	"maps"

	"github.com/sandstile/sandstile/inject/internal/model/schema"
)

// Requests describes a request for a message, for a token count or for a batch of messages.
var Requests = newSchema()

var toolTypes = schema.ToolTypes{
	"custom":             schema.ClientSide,
	"bash_*":             schema.ClientSide,
	"text_editor_*":      schema.ClientSide,
	"memory_*":           schema.ClientSide,
	"computer_*":         schema.ClientSide,
	"computer_toolset_*": schema.ClientSide,
	"browser_toolset_*":  schema.ClientSide,
	"mcp_toolset":        schema.ClientSide, // It only configures an item of mcp_servers.

	"web_search_*":                 schema.WebSearch,
	"web_fetch_*":                  schema.WebFetch,
	"code_execution_*":             schema.CodeExecution,
	"bash_code_execution_*":        schema.CodeExecution,
	"text_editor_code_execution_*": schema.CodeExecution,
	"tool_search_tool_bm25":        schema.ToolSearch,
	"tool_search_tool_bm25_*":      schema.ToolSearch,
	"tool_search_tool_regex":       schema.ToolSearch,
	"tool_search_tool_regex_*":     schema.ToolSearch,
}

func newSchema() *schema.Schema {
	tool := &schema.Node{
		Fields: schema.Fields{
			"type":           schema.Type,
			"name":           schema.ToolName,
			"model":          schema.OtherModel, // of the advisor
			"input_schema":   schema.Opaque,
			"input_examples": schema.Opaque,
			"configs":        schema.Opaque, // keyed by tool name
			"url_sources":    schema.Opaque, // lists of tool names
		},
		End: endTool,
	}
	blocks := newContentBlocks(tool)

	// A batch has the same parameters for each of its requests.
	params := schema.Fields{
		"system":   blocks,
		"messages": schema.ArrayOf(schema.ObjectOf(schema.Fields{"content": blocks, "output_config": schema.OutputFormat})),
		"container": {
			String: schema.Require(schema.Stored),
			Fields: schema.Fields{
				"id":     schema.StoredID,
				"skills": schema.ArrayOf(&schema.Node{Fields: schema.Fields{}, Requires: schema.Stored}),
			},
		},
		"thread": schema.ObjectOf(schema.Fields{"previous_message_id": schema.PreviousID}),

		"metadata":      schema.Opaque,
		"safeguards":    schema.ArrayOf(schema.ObjectOf(schema.Fields{"classifier_context": schema.Opaque})), // Claude Code's auto mode
		"output_config": schema.OutputFormat,
		"output_format": schema.ObjectOf(schema.Fields{"schema": schema.Opaque}),
		"fallbacks":     schema.Fallbacks,
	}
	batchParams := &schema.Node{Fields: schema.Fields{"model": schema.OtherModel}, End: schema.RequireModel}
	maps.Copy(batchParams.Fields, params)
	root := schema.Fields{
		"type":     schema.Type,
		"model":    {String: schema.RecordModel},
		"requests": schema.ArrayOf(schema.ObjectOf(schema.Fields{"params": batchParams})),
	}
	maps.Copy(root, params)
	return schema.New(root, tool)
}

// newContentBlocks returns the node for content, which is a string or an array of blocks.
func newContentBlocks(tool *schema.Node) *schema.Node {
	block := &schema.Node{}
	blocks := &schema.Node{String: schema.Ignore, Items: block}
	block.Fields = schema.Fields{
		"type": schema.Type,
		"source": {
			String: schema.TextIn("search_result"),
			Fields: schema.Fields{"type": schema.Type, "content": blocks, "data": {String: schema.RecordPayload}},
			End:    endSource,
		},
		"tool":         schema.ObjectOf(schema.Fields{"definition": tool}),
		"tool_changes": schema.ArrayOf(block),

		"signature":         schema.Ciphertext,
		"data":              schema.Ciphertext, // redacted thinking
		"encrypted_content": schema.Ciphertext,

		"input":         schema.OpaqueIn("tool_use", "server_tool_use", "mcp_tool_use"),
		"citations":     schema.OpaqueIn("text"),
		"url":           {String: schema.TextIn("web_search_result", "web_fetch_result")},
		"tabs":          schema.OpaqueIn("browser_state"),
		"state_changes": schema.OpaqueIn("browser_state"),
	}
	// The result of a provider tool holds a single block instead of an array.
	block.Fields["content"] = &schema.Node{String: schema.Ignore, Items: block, Fields: block.Fields}
	return blocks
}

func endTool(w *schema.Walker, tool, _ *schema.Object) error {
	w.OfferTool(tool)
	return w.RequireToolFor(tool, toolTypes)
}

func endSource(w *schema.Walker, source, _ *schema.Object) error {
	if source.Type == "base64" {
		w.CountAsMedia(source.Payload)
	}
	return nil
}
