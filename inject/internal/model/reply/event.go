package reply

import (
	"maps"

	"github.com/sandstile/sandstile/inject/internal/model"
	"github.com/sandstile/sandstile/inject/internal/model/jsonlex"
)

// An Event holds what matters in one top-level JSON value of a reply.
type Event struct {
	// Type is the top-level "type", or "".
	Type string
	// HasStopReason is true if the event's delta says why the model stopped.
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

// A node is a position in an event that the parser follows. No path to an ID or a count leads
// through anything that the model writes, so the model cannot forge them.
type node struct {
	fields    fields
	items     *node
	onString  func(e *Event, l *jsonlex.Lexer)
	onLiteral func(e *Event, l *jsonlex.Lexer)
	onEnd     func(e *Event) // for the end of an object
	isOutput  bool           // true if every string here and below is generated text
}

type fields map[string]*node

// eventRoot describes the events and the whole bodies of all providers. One tree serves them all,
// so tokens are also counted if a gateway reports them under another provider's field names.
var eventRoot = newEventRoot()

func newEventRoot() *node {
	response := fields{
		"id":    {onString: (*Event).recordID},
		"model": {onString: func(e *Event, l *jsonlex.Lexer) { e.model = model.TruncateName(l.Text) }},
		"usage": newUsageNode(),
	}
	output := &node{isOutput: true}
	root := fields{
		"type":     {onString: func(e *Event, l *jsonlex.Lexer) { e.Type = string(l.Text) }},
		"error":    {fields: fields{}, onEnd: func(e *Event) { e.hasError = true }},
		"message":  {fields: response},
		"response": {fields: response},
		"delta": {
			onString: func(e *Event, l *jsonlex.Lexer) { e.outputBytes += int64(l.Size) },
			fields: fields{
				"text":         output,
				"thinking":     output,
				"partial_json": output,
				"content":      output,
				"stop_reason":  {onString: func(e *Event, _ *jsonlex.Lexer) { e.HasStopReason = true }},
			},
		},
		"content": output,
		"output":  output,
		"choices": {items: &node{fields: fields{
			"message": output,
			"delta": {fields: fields{
				"content":    output,
				"refusal":    output,
				"tool_calls": {items: &node{fields: fields{"function": {fields: fields{"arguments": output}}}}},
			}},
		}}},
	}
	maps.Copy(root, response)
	// To the lexer, [DONE] is an array with one literal.
	doneMarker := &node{onLiteral: func(e *Event, l *jsonlex.Lexer) { e.IsDoneMarker = l.TextIs("DONE") }}
	return &node{fields: root, items: doneMarker}
}

func newUsageNode() *node {
	count := func(kind Kind) *node {
		return &node{onLiteral: func(e *Event, l *jsonlex.Lexer) { e.counts.set(kind, l.Text) }}
	}
	iterationCount := func(kind Kind) *node {
		return &node{onLiteral: func(e *Event, l *jsonlex.Lexer) { e.iteration.set(kind, l.Text) }}
	}
	cacheDetails := &node{fields: fields{"cached_tokens": count(CacheRead), "cache_write_tokens": count(CacheWrite)}}
	return &node{fields: fields{
		"input_tokens":  count(Input),
		"output_tokens": count(Output),

		// Anthropic's Messages API.
		"cache_read_input_tokens":     count(CacheRead),
		"cache_creation_input_tokens": count(CacheWrite),
		"iterations": {items: &node{onEnd: (*Event).endIteration, fields: fields{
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
