package openai

import (
	"strings"

	"github.com/sandstile/sandstile/inject/internal/model/reply"
)

var (
	// Replies describes a reply of the Responses API or of Chat Completions.
	Replies = reply.Format{HandleEvent: handleEvent, InputIncludesCache: true}
	// MediaReplies describes a reply of the Images or Moderations API.
	MediaReplies = reply.Format{HandleEvent: handleMediaEvent, InputIncludesCache: true}
)

func handleEvent(r *reply.Reader, e *reply.Event) {
	switch e.Type {
	case "":
		handleChatChunk(r, e)
	case "response.completed", "response.incomplete", "response.failed":
		r.Started = true
		r.Failed = e.Type != "response.completed"
		r.EndWith(e)
	case "response.done": // Some gateways end a stream with this name from the Realtime API.
		r.Started = true
		r.EndWith(e)
	default:
		if strings.HasPrefix(e.Type, "response.") {
			r.Started = true
			r.Record(e)
		}
	}
}

// handleChatChunk handles an event of a Chat Completions stream. Those events have no type.
func handleChatChunk(r *reply.Reader, e *reply.Event) {
	if e.IsDoneMarker {
		r.End()
		return
	}
	r.Record(e)
	if e.HasCounts() {
		r.MarkCountsFinal()
	}
}

func handleMediaEvent(r *reply.Reader, e *reply.Event) {
	switch {
	case e.Type == "":
		handleChatChunk(r, e)
	case strings.HasSuffix(e.Type, ".completed") && e.HasCounts():
		r.Accumulate(e) // Each image of a stream ends with its own counts.
		r.MarkCountsFinal()
	}
}
