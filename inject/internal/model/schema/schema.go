// Package schema reads a model request in JSON, and finds the URLs, provider tools and stored
// objects that the request would make the provider use.
//
// A provider describes its format as a tree of [Node] values, which [New] turns into a [Schema].
// [Schema.Read] walks a request along that tree in one pass and in bounded memory (walker.go). It
// refuses a request that the provider's parser might read differently, such as one with duplicate
// keys. Start with [Node]; handlers.go has the nodes and handlers that the providers share.
package schema

import (
	"context"
	"io"

	"github.com/sandstile/sandstile/inject/internal/model"
	"github.com/sandstile/sandstile/inject/internal/model/decode"
)

// A Schema describes the requests of one API.
type Schema struct {
	root *Node
	// global has the keys that are recognised in every object that is not opaque, unless the
	// object's own node has the same key. So a part of an API that is unknown here hides nothing.
	global Fields
	// foldsKeys is true for a schema from [NewProtoJSON].
	foldsKeys bool
}

// New returns the schema for requests with the given top-level fields. The node tool describes one
// tool definition, and applies to the items of every "tools" array.
func New(root Fields, tool *Node) *Schema {
	return &Schema{root: ObjectOf(withGatewayFields(root)), global: globalFields(tool)}
}

// Read reads a whole request, whose Content-Encoding is coding. See [decode.Request] for what it
// requires of body, and [model.ErrTooLarge] for its errors.
func (s *Schema) Read(ctx context.Context, body io.Reader, coding string) (model.Request, error) {
	return decode.Request(ctx, body, coding, s.parse)
}

// A Node says which JSON types a value may have at one position in a request, and what to do with
// each. A value of a type that the node does not mention makes the request malformed. Null is
// always treated as an absent value.
type Node struct {
	// String, if set, accepts and handles a string.
	String Handler
	// True, if set, accepts a boolean and handles true.
	True Handler
	// Number accepts a number.
	Number bool
	// Items, if set, accepts an array and describes its items.
	Items *Node
	// Fields, if not nil, accepts an object and describes its members.
	Fields Fields
	// AllFields, if set, describes every member of an object whose keys the user chooses.
	AllFields *Node
	// OtherField, if set, returns the node for a key that Fields lacks, even if the key is a global one.
	// Only a schema from [NewProtoJSON] uses it.
	OtherField func(key string) *Node
	// Rest, if set, describes the members that are neither in Fields nor global. It replaces [Any].
	Rest *Node
	// End, if set, is called after the last member of an object. Checks that depend on an
	// object's type belong here, because "type" may be its last key.
	End EndHandler

	// Requires names a provider tool that any value here requires.
	Requires string
	// Sets is set on the enclosing object by any value here except an empty string.
	Sets Flag

	// opaque marks free-form data, in which nothing is searched for. If opaqueIn is set, that
	// applies only where the enclosing object has one of those types.
	opaque   bool
	opaqueIn []string
}

// Fields describes an object's members by their keys, which are in lower case.
type Fields map[string]*Node

// ObjectOf returns a node that accepts only an object.
func ObjectOf(fields Fields) *Node { return &Node{Fields: fields} }

// ArrayOf returns a node that accepts only an array.
func ArrayOf(items *Node) *Node { return &Node{Items: items} }

// OpaqueIn returns a node that is [Opaque] in objects of the given types. In an object of another
// type, the request is malformed if the value has a key that could name a URL, a tool or a file.
func OpaqueIn(types ...string) *Node { return &Node{opaque: true, opaqueIn: types} }

// A Handler processes the value that the walker has just read inside the object parent.
type Handler func(w *Walker, parent *Object) error

// An EndHandler processes the object o, which has just ended inside the object parent.
type EndHandler func(w *Walker, o, parent *Object) error

// An Object holds what the walker remembers about a JSON object until the object ends.
type Object struct {
	// Type is the value of "type". It is empty if that is absent or longer than any known type.
	Type  string
	Flags Flag
	// Payload is set by [RecordPayload].
	Payload Payload

	// allowedTypes has a list for each member that is harmless only in some types of object. The
	// request is malformed unless Type is in every list.
	allowedTypes [][]string
	toolName     string
	firstOffered int // the length of Request.Offered when the object began
}

// Has reports whether o has all the given flags.
func (o *Object) Has(flags Flag) bool { return o.Flags&flags == flags }

// A Flag records a fact about an object for its [EndHandler].
type Flag uint16

const (
	// HasType means that the object has a "type".
	HasType Flag = 1 << iota
	// HasServerURL means that the object has the URL of an MCP server.
	HasServerURL
	// HasNestedFunction means that a tool is defined in a nested object, whose name is not read.
	HasNestedFunction
	// hasModel means that the object has an [OtherModel].
	hasModel
	// FirstProviderFlag and the bits above it are free for a provider's own use.
	FirstProviderFlag
)
