package anthropic

import "github.com/sandstile/sandstile/inject/internal/model/reply"

// Replies describes a message, either streamed or as one JSON body.
var Replies = reply.Format{HandleEvent: handleEvent}

func handleEvent(r *reply.Reader, e *reply.Event) {
	switch e.Type {
	case "message":
		r.EndWith(e)
	case "message_start", "content_block_start", "content_block_delta", "message_delta":
		r.Started = true
		r.Record(e)
		if e.Type == "message_delta" && e.HasStopReason && e.HasCounts() {
			r.MarkCountsFinal()
		}
	case "message_stop":
		r.End()
	}
}
