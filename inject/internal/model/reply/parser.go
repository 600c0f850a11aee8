package reply

import "github.com/sandstile/sandstile/inject/internal/model/jsonlex"

// A parser fills in an Event as its tokens arrive. Outside the nodes of its tree it only counts
// brackets, so no size or depth of output can hide the token counts. It trusts the provider to send
// valid JSON, and does not check the grammar.
type parser struct {
	root  *Node
	lexer jsonlex.Lexer
	event Event

	stack     []container // the open objects and arrays that have a node
	node      *Node       // for the next value; nil if that value is of no interest
	expectKey bool
	skipDepth int // open objects and arrays that are being skipped
}

type container struct {
	node     *Node
	isObject bool
}

// reset prepares the parser for the next event.
func (p *parser) reset() {
	p.lexer.Reset()
	p.event = Event{}
	p.stack, p.node, p.expectKey, p.skipDepth = p.stack[:0], nil, false, 0
}

// parse consumes tokens until the event is complete or the input is used up. It reports whether
// the event is complete.
func (p *parser) parse() bool {
	for {
		switch t := p.lexer.Next(); {
		case t == jsonlex.None:
			return false
		case p.skipDepth > 0:
			p.skip(t)
		case t == '{', t == '[':
			p.push(t == '{')
		case len(p.stack) == 0: // Tokens between events are ignored.
		case t == '}', t == ']':
			p.pop()
			if len(p.stack) == 0 {
				return true
			}
		case t == ',':
			p.expectElement()
		case t == jsonlex.String, t == jsonlex.Literal:
			p.handleScalar(t)
		}
	}
}

func (p *parser) skip(t jsonlex.Token) {
	switch {
	case t == '{', t == '[':
		p.skipDepth++
	case t == '}', t == ']':
		p.skipDepth--
	case t == jsonlex.String && p.inOutput():
		p.event.outputBytes += int64(p.lexer.Size)
	}
}

func (p *parser) push(isObject bool) {
	if len(p.stack) == 0 {
		p.node = p.root
	}
	if p.node == nil || isObject && p.node.fields == nil || !isObject && p.node.items == nil {
		p.skipDepth = 1
		return
	}
	p.stack = append(p.stack, container{p.node, isObject})
	p.expectElement()
}

func (p *parser) pop() {
	closed := p.top()
	p.stack = p.stack[:len(p.stack)-1]
	p.node, p.expectKey = nil, false
	if closed.node.onEnd != nil {
		closed.node.onEnd(&p.event)
	}
}

func (p *parser) top() container { return p.stack[len(p.stack)-1] }

// expectElement prepares for the next member of an object or the next item of an array.
func (p *parser) expectElement() {
	if top := p.top(); top.isObject {
		p.node, p.expectKey = nil, true
	} else {
		p.node, p.expectKey = top.node.items, false
	}
}

func (p *parser) handleScalar(t jsonlex.Token) {
	switch {
	case p.expectKey:
		p.node, p.expectKey = p.top().node.fields[string(p.lexer.Text)], false
	case p.node == nil:
	case t == jsonlex.String && p.node.isOutput:
		p.event.outputBytes += int64(p.lexer.Size)
	case t == jsonlex.String && p.node.onString != nil:
		p.node.onString(&p.event, &p.lexer)
	case t == jsonlex.Literal && p.node.onLiteral != nil:
		p.node.onLiteral(&p.event, &p.lexer)
	}
}

func (p *parser) inOutput() bool { return p.node != nil && p.node.isOutput }

// unfinishedOutputBytes returns the size of the generated text in an event that is not complete.
func (p *parser) unfinishedOutputBytes() int64 {
	if p.lexer.Unfinished() == jsonlex.String && p.inOutput() {
		return p.event.outputBytes + int64(p.lexer.Size)
	}
	return p.event.outputBytes
}
