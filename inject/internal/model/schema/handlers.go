package schema

import (
	"errors"

	"github.com/sandstile/sandstile/inject/internal/model"
)

var errUnprintable = errors.New("a type, model, id or URL has a character that cannot be printed")

// These nodes occur in the requests of more than one provider.
var (
	// Opaque accepts free-form data, such as a JSON schema, and searches it for nothing.
	Opaque = &Node{opaque: true}
	// Any accepts every value, and still recognises the global keys inside it. Unknown keys lead here.
	Any = newAnyNode()

	// Type is an object's "type".
	Type = &Node{String: recordType}
	// ToolName is the name in a tool definition.
	ToolName = &Node{String: recordToolName}
	// PreviousID is the ID of the response that a request continues.
	PreviousID = &Node{String: recordPreviousID}
	// StoredID is the ID of something that the provider has stored, such as a file.
	StoredID = &Node{String: Require(Stored)}
	// Media is an inline image or file.
	Media = &Node{String: recordMedia}
	// Ciphertext is like Any, but treats a string as [RecordCiphertext] does.
	Ciphertext = &Node{String: RecordCiphertext, True: Ignore, Number: true, Items: Any, Fields: Fields{}}
	// OutputFormat is an object whose "format" may hold a JSON schema.
	OutputFormat = ObjectOf(Fields{"format": ObjectOf(Fields{"schema": Opaque})})
)

func newAnyNode() *Node {
	node := &Node{String: Ignore, True: Ignore, Number: true, Fields: Fields{}}
	node.Items = node
	return node
}

// globalFields returns the keys that are recognised in every object. Each provider's keys are also
// recognised in the requests of the others.
func globalFields(tool *Node) Fields {
	url := &Node{String: RecordURL}
	mediaURL := &Node{String: RecordURL, Fields: Fields{}} // Chat Completions nests it as {"url": …}.
	serverURL := &Node{String: RecordServerURL}
	connectorID := &Node{String: Require(Connector)}
	connectors := ArrayOf(&Node{Requires: Connector, String: Ignore, Fields: Fields{}})
	s3Location := &Node{Requires: Stored, String: Ignore, Fields: Fields{}}
	return Fields{
		"url":       url,
		"file_url":  url,
		"image_url": mediaURL,
		"audio_url": mediaURL,

		"tools":        ArrayOf(tool),
		"mcp_servers":  ArrayOf(&Node{Fields: Fields{"type": Type, "url": serverURL}, End: endMCPServer}),
		"server_url":   serverURL,
		"connector_id": connectorID,
		"tunnel_id":    connectorID,

		"file_id":          StoredID,
		"file_ids":         ArrayOf(StoredID),
		"vector_store_ids": ArrayOf(StoredID),
		"container_id":     StoredID,
		"skill_id":         StoredID,

		// Bedrock reads these from S3 with the caller's permissions.
		"s3Location": s3Location, "s3_location": s3Location, "s3Uri": StoredID, "s3_uri": StoredID,

		// GitHub Copilot resolves these with the user's GitHub token.
		"copilot_references":      connectors,
		"copilot_skills":          connectors,
		"copilot_knowledge_bases": connectors,
		"copilot_confirmations":   connectors,
		"copilot_thread_id":       StoredID,
	}
}

// endMCPServer treats an MCP server that is not identified by its URL as a connector.
func endMCPServer(w *Walker, server, _ *Object) error {
	if server.Has(HasServerURL) && (server.Type == "url" || !server.Has(HasType)) {
		return nil
	}
	return w.RequireTool(Connector)
}

// Ignore accepts a value and does nothing with it.
func Ignore(*Walker, *Object) error { return nil }

// Require returns a handler that requires the named provider tool.
func Require(tool string) Handler {
	return func(w *Walker, _ *Object) error { return w.RequireTool(tool) }
}

// TextIn returns a handler for a string that is plain text in objects of the given types. In an
// object of any other type, the string makes the request malformed.
func TextIn(types ...string) Handler {
	return func(_ *Walker, parent *Object) error {
		parent.allowedTypes = append(parent.allowedTypes, types)
		return nil
	}
}

// RecordModel handles the model's name.
func RecordModel(w *Walker, _ *Object) error {
	w.request.Model = model.TruncateName(w.lexer.Text)
	return w.checkPrintable()
}

// RecordSameModel is like [RecordModel] for a request that may name its model more than once.
func RecordSameModel(w *Walker, parent *Object) error {
	if w.request.Model != "" && !w.lexer.TextIs(w.request.Model) {
		return errors.New("it names more than one model")
	}
	return RecordModel(w, parent)
}

func recordType(w *Walker, parent *Object) error {
	parent.Flags |= HasType
	if w.lexer.Size > model.MaxTypeLength {
		return nil
	}
	parent.Type = string(w.lexer.Text)
	return w.checkPrintable()
}

func recordPreviousID(w *Walker, _ *Object) error {
	switch {
	case w.lexer.Size > model.MaxIDLength:
		return model.TooLarge(model.MaxIDLength, "bytes in the id of a reply")
	case w.request.Previous == "":
		w.request.Previous = string(w.lexer.Text)
	case !w.lexer.TextIs(w.request.Previous):
		// The caller can check only one ID, so a second one counts as any stored object does.
		return w.RequireTool(Stored)
	}
	return w.checkPrintable()
}

// checkPrintable refuses the latest string if it has a character that another parser might drop or
// stop at. It is applied only to strings that a decision depends on. Ordinary text may have a lone
// surrogate, because JavaScript leaves one when it cuts a string.
func (w *Walker) checkPrintable() error {
	if w.lexer.LoneSurrogates > 0 || !model.IsPrintable(w.lexer.Text) {
		return errUnprintable
	}
	return nil
}
