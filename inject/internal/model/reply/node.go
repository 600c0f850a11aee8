package reply

import (
	"github.com/sandstile/sandstile/inject/internal/model"
	"github.com/sandstile/sandstile/inject/internal/model/jsonlex"
)

// A Node is a position in an event that the parser follows. No path to an ID or a count may lead
// through anything that the model writes, because the model could then forge them.
type Node struct {
	fields    Fields
	items     *Node
	onString  func(e *Event, l *jsonlex.Lexer)
	onLiteral func(e *Event, l *jsonlex.Lexer)
	onEnd     func(e *Event) // for the end of an object
	isOutput  bool           // true if every string here and below is generated text
}

// Fields describes an object's members by their keys.
type Fields map[string]*Node

// A format builds its [Format.Event] from these nodes.
var (
	// ID is the response's ID.
	ID = &Node{onString: (*Event).recordID}
	// Model is the name of the model that answers.
	Model = &Node{onString: func(e *Event, l *jsonlex.Lexer) { e.model = model.TruncateName(l.Text) }}
	// Generated is a value whose strings, at any depth, the model has written.
	Generated = &Node{isOutput: true}
	// Error is an object whose presence means that the response has failed.
	Error = &Node{fields: Fields{}, onEnd: func(e *Event) { e.hasError = true }}
	// StopReason says why the model stopped, by a name or by a number other than 0.
	StopReason = &Node{
		onString: func(e *Event, l *jsonlex.Lexer) { e.HasStopReason = e.HasStopReason || l.Size > 0 },
		onLiteral: func(e *Event, l *jsonlex.Lexer) {
			e.HasStopReason = e.HasStopReason || jsonlex.IsNumber(l.Text) && !l.TextIs("0")
		},
	}
)

// ObjectOf returns the node for an object.
func ObjectOf(fields Fields) *Node { return &Node{fields: fields} }

// ArrayOf returns the node for an array.
func ArrayOf(items *Node) *Node { return &Node{items: items} }

// Count returns the node for a number of tokens. The counts of one kind in an event add up.
func Count(kind Kind) *Node {
	return &Node{onLiteral: func(e *Event, l *jsonlex.Lexer) { e.counts.add(kind, l.Text) }}
}
