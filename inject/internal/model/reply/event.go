package reply

import (
	"maps"

	"github.com/sandstile/sandstile/inject/internal/model/jsonlex"
)

// An Event holds what matters in one top-level JSON value of a reply.
type Event struct {
	// Type is the top-level "type", or "".
	Type string
	// HasStopReason is true if the event says why the model stopped.
	HasStopReason bool
	// IsDoneMarker is true for the [DONE] that ends a Chat Completions stream.
	IsDoneMarker bool

	id, model   string
	hasError    bool
	outputBytes int64
	counts      optionalCounts
	additional  Counts // billed tokens that counts does not include

	// These describe the item of usage.iterations that is being read.
	iteration     optionalCounts
	iterationType string
}

// HasCounts reports whether the event reports any token count.
func (e *Event) HasCounts() bool { return e.counts != optionalCounts{} }

// eventRoot describes the events and the whole bodies of Anthropic and OpenAI. One tree serves both,
// so tokens are also counted if a gateway reports them under the other provider's field names.
var eventRoot = newEventRoot()

func newEventRoot() *Node {
	response := Fields{
		"id":    ID,
		"model": Model,
		"usage": newUsageNode(),
	}
	root := Fields{
		"type":     {onString: func(e *Event, l *jsonlex.Lexer) { e.Type = string(l.Text) }},
		"error":    Error,
		"message":  {fields: response},
		"response": {fields: response},
		"delta": {
			onString: func(e *Event, l *jsonlex.Lexer) { e.outputBytes += int64(l.Size) },
			fields: Fields{
				"text":         Generated,
				"thinking":     Generated,
				"partial_json": Generated,
				"content":      Generated,
				"stop_reason":  StopReason,
			},
		},
		"content": Generated,
		"output":  Generated,
		"choices": {items: &Node{fields: Fields{
			"message": Generated,
			"delta": {fields: Fields{
				"content":    Generated,
				"refusal":    Generated,
				"tool_calls": {items: &Node{fields: Fields{"function": {fields: Fields{"arguments": Generated}}}}},
			}},
		}}},
	}
	maps.Copy(root, response)
	// To the lexer, [DONE] is an array with one literal.
	doneMarker := &Node{onLiteral: func(e *Event, l *jsonlex.Lexer) { e.IsDoneMarker = l.TextIs("DONE") }}
	return &Node{fields: root, items: doneMarker}
}

func newUsageNode() *Node {
	count := func(kind Kind) *Node {
		return &Node{onLiteral: func(e *Event, l *jsonlex.Lexer) { e.counts.set(kind, l.Text) }}
	}
	iterationCount := func(kind Kind) *Node {
		return &Node{onLiteral: func(e *Event, l *jsonlex.Lexer) { e.iteration.set(kind, l.Text) }}
	}
	cacheDetails := &Node{fields: Fields{"cached_tokens": count(CacheRead), "cache_write_tokens": count(CacheWrite)}}
	return &Node{fields: Fields{
		"input_tokens":  count(Input),
		"output_tokens": count(Output),

		// Anthropic's Messages API.
		"cache_read_input_tokens":     count(CacheRead),
		"cache_creation_input_tokens": count(CacheWrite),
		"iterations": {items: &Node{onEnd: (*Event).endIteration, fields: Fields{
			"type":                        {onString: func(e *Event, l *jsonlex.Lexer) { e.iterationType = string(l.Text) }},
			"input_tokens":                iterationCount(Input),
			"output_tokens":               iterationCount(Output),
			"cache_read_input_tokens":     iterationCount(CacheRead),
			"cache_creation_input_tokens": iterationCount(CacheWrite),
		}}},

		// OpenAI's Responses API.
		"input_tokens_details": cacheDetails,

		// OpenAI's Chat Completions API.
		"prompt_tokens":         count(Input),
		"completion_tokens":     count(Output),
		"prompt_tokens_details": cacheDetails,
	}}
}

func (e *Event) recordID(l *jsonlex.Lexer) {
	if e.id == "" && !l.Truncated() {
		e.id = string(l.Text)
	}
}

// endIteration adds up the iterations that Anthropic bills but leaves out of its totals.
func (e *Event) endIteration() {
	if e.iterationType == "compaction" || e.iterationType == "advisor_message" {
		e.additional = e.additional.plus(e.iteration.values)
	}
	e.iteration, e.iterationType = optionalCounts{}, ""
}
