// Package gemini describes the wire format of Google's Gemini API: its requests, its replies and its
// errors. Start with request.go, which lists the provider's tools and says where a request can name a URL
// or a stored object.
package gemini

import (
	"regexp"
	"strings"

	"github.com/sandstile/sandstile/inject/internal/model/schema"
)

// requests describes a request for content, for a token count or for embeddings, alone or in a batch.
var requests = newSchema()

// toolTypes has the keys of a tool in snake_case. Any other key is a provider tool of that name.
var toolTypes = schema.ToolTypes{
	"computer_use": schema.ClientSide,

	"google_search":           schema.WebSearch,
	"google_search_retrieval": schema.WebSearch,
	"enterprise_web_search":   schema.WebSearch,
	"url_context":             schema.WebFetch,
	"code_execution":          schema.CodeExecution,
}

var (
	// uploadedFile matches the name and the URI that the Files API gives a file.
	uploadedFile = regexp.MustCompile(`^(https://generativelanguage\.googleapis\.com/v1[a-z0-9]{0,10}/)?files/[\w-]{1,200}$`)
	wordStart    = regexp.MustCompile(`([a-z0-9])([A-Z])`)
)

func message(fields schema.Fields) *schema.Node { return schema.Message(schema.Node{Fields: fields}) }

func newSchema() *schema.Schema {
	call := message(schema.Fields{"args": schema.Opaque})
	result := message(schema.Fields{"response": schema.Opaque})
	fileURI := &schema.Node{String: recordFileURI}
	return schema.NewProtoJSON(schema.Fields{
		"model": {String: schema.RecordSameModel},
		"parts": message(schema.Fields{
			"inlineData":       message(schema.Fields{"data": schema.Media}),
			"thoughtSignature": schema.Ciphertext,
			"functionCall":     call,
			"functionResponse": result,
			"toolCall":         call,
			"toolResponse":     result,
			"partMetadata":     schema.Opaque,
		}),
		"tools": newTool(),
		"generationConfig": message(schema.Fields{
			"responseSchema":     schema.Opaque,
			"responseJsonSchema": schema.Opaque,
			"responseFormat":     message(schema.Fields{"text": message(schema.Fields{"schema": schema.Opaque})}),
		}),
		"labels": schema.Opaque,

		"fileUri":              fileURI,
		"uri":                  fileURI,
		"webhookConfig":        message(schema.Fields{"uris": schema.ArrayOf(&schema.Node{String: schema.RecordServerURL}), "userMetadata": schema.Opaque}),
		"cachedContent":        schema.StoredID,
		"fileName":             schema.StoredID, // the input of a batch
		"fileSearchStoreNames": {String: schema.Ignore, Items: schema.Any, Requires: schema.Stored},
	})
}

// newTool returns the node for a tool. Its keys say what kind it is, and it may be of several kinds at once.
func newTool() *schema.Node {
	function := schema.Message(schema.Node{
		Fields: schema.Fields{
			"name":                 schema.ToolName,
			"parameters":           schema.Opaque,
			"parametersJsonSchema": schema.Opaque,
			"response":             schema.Opaque,
			"responseJsonSchema":   schema.Opaque,
		},
		End: endFunction,
	})
	transport := schema.Message(schema.Node{
		Fields: schema.Fields{"url": {String: schema.RecordServerURL}, "headers": schema.Opaque},
		End:    endTransport,
	})
	server := schema.Message(schema.Node{Fields: schema.Fields{"streamableHttpTransport": transport}, End: endServer})
	return schema.Message(schema.Node{Fields: schema.Fields{"functionDeclarations": function, "mcpServers": server}, OtherField: builtInTool})
}

// builtInTool returns the node for the settings of the tool that key names.
func builtInTool(key string) *schema.Node {
	tool := &schema.Object{Type: strings.ToLower(wordStart.ReplaceAllString(key, "${1}_$2")), Flags: schema.HasType}
	return &schema.Node{Fields: schema.Fields{}, End: func(w *schema.Walker, _, _ *schema.Object) error {
		w.OfferTool(tool)
		return w.RequireToolFor(tool, toolTypes)
	}}
}

func endFunction(w *schema.Walker, function, _ *schema.Object) error {
	w.OfferTool(function)
	return nil
}

func endTransport(_ *schema.Walker, transport, server *schema.Object) error {
	server.Flags |= transport.Flags & schema.HasServerURL
	return nil
}

// endServer treats an MCP server that is not identified by its URL as a connector.
func endServer(w *schema.Walker, server, _ *schema.Object) error {
	w.OfferTool(&schema.Object{Type: "mcp", Flags: schema.HasType})
	if server.Has(schema.HasServerURL) {
		return nil
	}
	return w.RequireTool(schema.Connector)
}

func recordFileURI(w *schema.Walker, parent *schema.Object) error {
	if uploadedFile.Match(w.Text()) {
		return w.RequireTool(schema.Stored)
	}
	return schema.RecordURL(w, parent)
}
