package gemini

import "github.com/sandstile/sandstile/inject/internal/model/reply"

// replies describes a whole response, and each chunk of a streamed one. A chunk has the counts so far.
var replies = reply.Format{
	Event: reply.ObjectOf(reply.Fields{
		"responseId":   reply.ID,
		"modelVersion": reply.Model,
		"error":        reply.Error,
		"candidates": reply.ArrayOf(reply.ObjectOf(reply.Fields{
			"content": reply.ObjectOf(reply.Fields{"parts": reply.ArrayOf(reply.ObjectOf(reply.Fields{
				"text":           reply.Generated,
				"functionCall":   reply.Generated,
				"executableCode": reply.Generated,
			}))}),
			"finishReason": reply.StopReason,
		})),
		"promptFeedback": reply.ObjectOf(reply.Fields{"blockReason": reply.StopReason}),
		// Google's total is the sum of these counts, but for the cached tokens, which are a part of the prompt.
		"usageMetadata": reply.ObjectOf(reply.Fields{
			"promptTokenCount":        reply.Count(reply.Input),
			"toolUsePromptTokenCount": reply.Count(reply.Input),
			"cachedContentTokenCount": reply.Count(reply.CacheRead),
			"candidatesTokenCount":    reply.Count(reply.Output),
			"thoughtsTokenCount":      reply.Count(reply.Output),
		}),
	}),
	HandleEvent:        handleChunk,
	InputIncludesCache: true,
}

// handleChunk reads on after a stop reason, because no event ends a stream. Other candidates may follow,
// and a gateway may send the counts in a chunk of their own.
func handleChunk(r *reply.Reader, e *reply.Event) {
	r.Record(e)
	if e.HasStopReason {
		r.Started, r.Done = true, true
	}
	if r.Done && e.HasCounts() {
		r.MarkCountsFinal()
	}
}
