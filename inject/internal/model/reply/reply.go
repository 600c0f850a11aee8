// Package reply finds the response ID, the model and the token counts in a provider's reply while
// the reply streams to the sandbox. It keeps none of the text, and needs only a few KiB of memory.
//
// Start with [Reader]. It extracts the JSON from server-sent events (sse.go), reduces each JSON
// value to an [Event] (parser.go, node.go, event.go), and lets the provider's [Format] interpret it.
package reply

import (
	"cmp"

	"github.com/sandstile/sandstile/inject/internal/model"
	"github.com/sandstile/sandstile/inject/internal/model/jsonlex"
)

// A Format describes the replies of one API.
type Format struct {
	// Event describes the fields of an event or a whole body. Nil stands for those of Anthropic and OpenAI.
	Event *Node
	// HandleEvent interprets one event by calling the reader's methods. The reader itself handles
	// errors, and JSON bodies that have no "type".
	HandleEvent func(r *Reader, e *Event)
	// InputIncludesCache is true if the API's count of input tokens includes the cached ones.
	InputIncludesCache bool
}

// A Reader follows one response. Its exported fields are up to date after each Write. It ignores
// whatever follows the end of the response, so each response on a WebSocket needs its own Reader.
type Reader struct {
	// ID and Model are the latest that were seen. On a WebSocket, responses can overlap.
	ID, Model string
	// Reported holds the tokens that the provider has reported so far.
	Reported Counts
	// Started is true once part of a response has been seen. An error, a ping and a notice about
	// rate limits do not count.
	Started bool
	// Done is true once the final counts have been seen, or the provider has ended the reply on
	// purpose: with a terminal event, an error or a complete JSON body.
	Done bool
	// Failed is true if the reply ended with an error, or as failed or incomplete.
	Failed bool

	format Format
	framer framer
	parser parser

	latest      optionalCounts // the latest value of each count
	additional  Counts         // billed tokens that latest does not include
	outputBytes int64          // generated text in the events so far
	countsFinal bool
	ended       bool
}

// NewReader returns a Reader for a reply in the given format.
func NewReader(format Format) *Reader {
	return &Reader{format: format, parser: parser{root: cmp.Or(format.Event, eventRoot), lexer: jsonlex.Lexer{MaxText: model.MaxIDLength}}}
}

// Write takes the next bytes of the reply, which may be split anywhere. The reply may consist of
// server-sent events, of one JSON body, of a JSON array of events, or of a WebSocket's messages one
// after another. Write never fails or blocks.
func (r *Reader) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0 && !r.ended; {
		var data []byte
		var eventEnds bool
		data, eventEnds, rest = r.framer.next(rest)

		r.parser.lexer.Feed(data)
		r.handleEvents()
		if eventEnds {
			r.parser.reset()
		}
	}
	r.parser.lexer.Feed(nil) // An io.Writer must not retain p.
	return len(p), nil
}

// Estimate returns the tokens to charge if the reply ends here. With the final counts, that is
// Reported. Without them, it fills in the input from inputTokens and the output from the text that
// was seen. Final counts are missing if a reply is cut or fails halfway, and in a Chat Completions
// stream that did not ask for them.
func (r *Reader) Estimate(inputTokens int64) Counts {
	counts := r.Reported
	// Some gateways report zeros if their provider gave them no counts.
	isPlaceholder := counts == Counts{} && r.outputBytes > 0
	if r.countsFinal && !isPlaceholder || r.Done && !r.Started {
		return counts
	}
	if counts.AllInput() == 0 {
		counts[Input] = min(max(inputTokens, 0), MaxCount)
	}
	outputBytes := r.outputBytes + r.parser.unfinishedOutputBytes()
	outputTokens := (outputBytes + model.BytesPerToken - 1) / model.BytesPerToken
	counts[Output] = min(max(counts[Output], outputTokens), MaxCount)
	return counts
}

func (r *Reader) handleEvents() {
	for !r.ended {
		complete := r.parser.parse()
		e := &r.parser.event
		if e.id != "" { // A long body has started before it is complete.
			r.Started = true
		}
		if !complete {
			return
		}
		switch {
		case e.Type == "error", e.Type == "" && e.hasError:
			r.Failed = true
			r.EndWith(e)
		case e.Type == "" && r.framer.isBareJSON():
			r.EndWith(e)
		default:
			r.format.HandleEvent(r, e)
		}
		r.parser.reset()
	}
}

// Record takes the ID, the model, the output and the counts from e. Its counts replace earlier ones.
func (r *Reader) Record(e *Event) {
	r.ID = cmp.Or(e.id, r.ID)
	r.Model = cmp.Or(e.model, r.Model)
	r.outputBytes += e.outputBytes
	if e.outputBytes > 0 || e.HasCounts() {
		r.Started = true
	}
	if !e.HasCounts() {
		return
	}

	r.latest.update(e.counts)
	if e.additional != (Counts{}) {
		r.additional = e.additional
	}
	counts := r.latest.values
	if r.format.InputIncludesCache {
		counts[Input] = max(0, counts[Input]-counts[CacheRead]-counts[CacheWrite])
	}
	r.Reported = counts.plus(r.additional)
}

// Accumulate is like [Reader.Record], but adds the counts of e to the earlier ones.
func (r *Reader) Accumulate(e *Event) {
	e.additional = r.Reported
	r.Record(e)
}

// MarkCountsFinal declares that Reported is complete. The reader goes on reading events.
func (r *Reader) MarkCountsFinal() { r.Done, r.countsFinal = true, true }

// End ends the response.
func (r *Reader) End() { r.Done, r.ended = true, true }

// EndWith records e and ends the response. If e has counts, they are final.
func (r *Reader) EndWith(e *Event) {
	r.Record(e)
	if e.HasCounts() {
		r.MarkCountsFinal()
	}
	r.End()
}
