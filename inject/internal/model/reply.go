package model

import "strings"

// maxCount bounds each count of tokens, so that millions of them can be added up.
const maxCount = 1 << 40

// Usage counts tokens. No token is in two counts, and no count is negative.
type Usage struct{ Input, Output, CacheRead, CacheWrite int64 }

func (u Usage) plus(v Usage) Usage {
	return Usage{
		Input:      min(u.Input+v.Input, maxCount),
		Output:     min(u.Output+v.Output, maxCount),
		CacheRead:  min(u.CacheRead+v.CacheRead, maxCount),
		CacheWrite: min(u.CacheWrite+v.CacheWrite, maxCount),
	}
}

// A Reply follows one response as its bytes are written, in a few KiB of memory.
// Its fields are current after each Write. It ignores what follows the response's
// end, so each turn on a WebSocket needs its own.
type Reply struct {
	// ID and Model are the last that were seen. On a WebSocket, responses can overlap.
	ID, Model string
	// Usage is what the provider has reported so far.
	Usage Usage
	// Done says that the final usage has been seen, or that the reply has ended as
	// the provider meant it to: with a terminal event, an error or a whole JSON body.
	Done bool
	// Failed says that it ended with an error, response.failed or response.incomplete.
	Failed bool
	// Started says that some of a response has been seen. An error, a ping or a
	// notice of rate limits is none.
	Started bool

	provider Provider
	framer   framer
	parser   eventParser

	counts    counts // the last value of each
	extra     Usage  // what the provider leaves out of counts
	generated int64  // bytes of output in the events so far
	final     bool   // Usage is complete
	ended     bool
}

// NewReply returns a Reply that has seen nothing.
func NewReply(p Provider) *Reply {
	return &Reply{provider: p, parser: eventParser{lexer: lexer{keep: maxID}}}
}

// Write takes the next bytes of the reply, split anywhere: server-sent events, a
// JSON body, or a WebSocket's messages one after another. It never fails or blocks.
func (r *Reply) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0 && !r.ended; {
		var payload []byte
		var boundary bool
		payload, boundary, rest = r.framer.next(rest)

		r.parser.feed(payload)
		r.takeEvents()
		if boundary {
			r.parser.reset()
		}
	}
	r.parser.feed(nil) // p is the caller's again
	return len(p), nil
}

// Estimate returns what to charge for a reply that lacks its final usage: what was
// reported, filled up from the request and from the output that was seen. That is
// a cut reply, but also one that failed halfway, or a Chat Completions stream that
// did not ask for usage. For any other it returns Usage.
func (r *Reply) Estimate(request Request) Usage {
	u := r.Usage
	if r.final || r.Done && !r.Started {
		return u
	}
	if u.Input+u.CacheRead+u.CacheWrite == 0 {
		u.Input = min(max(request.Tokens, 0), maxCount)
	}
	generated := r.generated + r.parser.generatedSoFar()
	u.Output = min(max(u.Output, (generated+bytesPerToken-1)/bytesPerToken), maxCount)
	return u
}

func (r *Reply) takeEvents() {
	for !r.ended {
		whole := r.parser.parse()
		r.Started = r.Started || r.parser.event.id != "" // a long body counts before it ends
		if !whole {
			return
		}
		r.take(&r.parser.event)
		r.parser.reset()
	}
}

// take applies a whole event.
func (r *Reply) take(e *event) {
	switch {
	case e.typ == "error", e.typ == "" && e.hasError:
		r.note(e)
		r.Failed = true
		r.end(e.hasUsage())
	case e.typ == "" && r.framer.plain(), r.provider == Anthropic && e.typ == "message":
		r.note(e)
		r.end(e.hasUsage())
	case r.provider == Anthropic:
		r.takeAnthropic(e)
	default:
		r.takeOpenAI(e)
	}
}

func (r *Reply) takeAnthropic(e *event) {
	switch e.typ {
	case "message_start", "content_block_start", "content_block_delta":
		r.Started = true
		r.note(e)
	case "message_delta":
		r.Started = true
		r.note(e)
		if e.stopped && e.hasUsage() {
			r.Done, r.final = true, true
		}
	case "message_stop":
		r.end(r.final)
	}
}

func (r *Reply) takeOpenAI(e *event) {
	switch {
	case e.last:
		r.end(r.final)
	case e.typ == "": // a chunk of Chat Completions
		r.note(e)
		if e.hasUsage() {
			r.Done, r.final = true, true
		}
	case r.provider == OpenAIMedia: // each image of a stream ends with its own usage
		if strings.HasSuffix(e.typ, ".completed") && e.hasUsage() {
			e.extra = r.Usage
			r.note(e)
			r.Done, r.final = true, true
		}
	case strings.HasPrefix(e.typ, "response."):
		r.Started = true
		r.note(e)
		switch e.typ {
		case "response.completed", "response.incomplete", "response.failed":
			r.Failed = e.typ != "response.completed"
			r.end(e.hasUsage())
		}
	}
}

func (r *Reply) end(final bool) {
	r.Done, r.ended = true, true
	r.final = r.final || final
}

// note keeps what an event says about the response.
func (r *Reply) note(e *event) {
	if e.id != "" {
		r.ID = e.id
	}
	if e.model != "" {
		r.Model = e.model
	}
	r.generated += e.generated
	r.Started = r.Started || e.generated > 0 || e.hasUsage()
	if !e.hasUsage() {
		return
	}

	r.counts.update(e.counts)
	if e.extra != (Usage{}) {
		r.extra = e.extra
	}
	u := r.counts.usage()
	if r.provider != Anthropic {
		u.Input = max(0, u.Input-u.CacheRead-u.CacheWrite)
	}
	r.Usage = u.plus(r.extra)
}
