package model

import (
	"maps"
	"strconv"
)

// An event is what matters in one JSON value of a reply.
type event struct {
	typ, id, model string
	counts         counts
	extra          Usage // of the iterations that are not in counts
	generated      int64 // bytes of output
	hasError       bool
	stopped        bool // it has a stop reason
	last           bool // it is Chat Completions' [DONE]

	iteration     counts // the one being read
	iterationType string
}

func (e *event) hasUsage() bool { return e.counts != counts{} }

// counts has the tokens that an event reports, each of which it may leave out.
type counts [4]struct {
	n     int64
	given bool
}

const (
	input = iota
	output
	cacheRead
	cacheWrite
)

func (c *counts) set(which int, number []byte) {
	if !isNumber(number) {
		return
	}
	n, _ := strconv.ParseFloat(string(number), 64) // out of range, it is infinite
	c[which].n, c[which].given = int64(min(max(n, 0), maxCount)), true
}

func (c *counts) update(newer counts) {
	for i, count := range newer {
		if count.given {
			c[i] = count
		}
	}
}

func (c *counts) usage() Usage {
	return Usage{Input: c[input].n, Output: c[output].n, CacheRead: c[cacheRead].n, CacheWrite: c[cacheWrite].n}
}

// A spot is a path in an event that is worth following. No path leads through
// anything that the model writes, so the model can forge nothing.
type spot struct {
	members spots
	items   *spot
	text    func(e *event, l *lexer) // takes a string
	word    func(e *event, l *lexer) // takes a number or the like
	closed  func(e *event)           // is called at the end of an object
	output  bool                     // every string here or below counts as output
}

type spots map[string]*spot

// eventSpot has the paths of both providers, in streams and in whole bodies.
var eventSpot = func() *spot {
	count := func(which int) *spot {
		return &spot{word: func(e *event, l *lexer) { e.counts.set(which, l.text) }}
	}
	iterationCount := func(which int) *spot {
		return &spot{word: func(e *event, l *lexer) { e.iteration.set(which, l.text) }}
	}
	details := &spot{members: spots{"cached_tokens": count(cacheRead), "cache_write_tokens": count(cacheWrite)}}
	usage := spots{
		"input_tokens":                count(input),
		"output_tokens":               count(output),
		"cache_read_input_tokens":     count(cacheRead),
		"cache_creation_input_tokens": count(cacheWrite),
		"input_tokens_details":        details,

		"prompt_tokens":         count(input),
		"completion_tokens":     count(output),
		"prompt_tokens_details": details,

		"iterations": {items: &spot{closed: (*event).endIteration, members: spots{
			"type":                        {text: func(e *event, l *lexer) { e.iterationType = string(l.text) }},
			"input_tokens":                iterationCount(input),
			"output_tokens":               iterationCount(output),
			"cache_read_input_tokens":     iterationCount(cacheRead),
			"cache_creation_input_tokens": iterationCount(cacheWrite),
		}}},
	}
	response := spots{
		"id":    {text: (*event).noteID},
		"model": {text: func(e *event, l *lexer) { e.model = modelName(l.text) }},
		"usage": {members: usage},
	}

	generated := &spot{output: true}
	top := spots{
		"type":     {text: func(e *event, l *lexer) { e.typ = string(l.text) }},
		"error":    {members: spots{}, closed: func(e *event) { e.hasError = true }},
		"message":  {members: response},
		"response": {members: response},
		"delta": {
			text: func(e *event, l *lexer) { e.generated += int64(l.size) },
			members: spots{
				"text": generated, "thinking": generated, "partial_json": generated, "content": generated,
				"stop_reason": {text: func(e *event, _ *lexer) { e.stopped = true }},
			},
		},
		"content": generated,
		"output":  generated,
		"choices": {items: &spot{members: spots{
			"message": generated,
			"delta": {members: spots{
				"content": generated, "refusal": generated,
				"tool_calls": {items: &spot{members: spots{"function": {members: spots{"arguments": generated}}}}},
			}},
		}}},
	}
	maps.Copy(top, response)
	return &spot{members: top, items: &spot{word: func(e *event, l *lexer) { e.last = l.is("DONE") }}}
}()

func (e *event) noteID(l *lexer) {
	if e.id == "" && !l.cut() {
		e.id = string(l.text)
	}
}

// endIteration adds up the work that Anthropic bills but leaves out of its totals.
func (e *event) endIteration() {
	if e.iterationType == "compaction" || e.iterationType == "advisor_message" {
		e.extra = e.extra.plus(e.iteration.usage())
	}
	e.iteration, e.iterationType = counts{}, ""
}
