package inject

import (
	"cmp"
	"io"

	"github.com/sandstile/sandstile/inject/internal/model/reply"
	"github.com/sandstile/sandstile/inject/internal/openai"
	"github.com/sandstile/sandstile/inject/internal/wire"
)

// Usage counts the tokens of one or more model requests. No token is in more than one count, so
// Input excludes the cached input.
type Usage struct {
	Input      int64 `json:"input_tokens"`
	Output     int64 `json:"output_tokens"`
	CacheRead  int64 `json:"cache_read_tokens"`
	CacheWrite int64 `json:"cache_write_tokens"`
	// Estimated is true if some of the counts are estimates, because the provider did not report them.
	Estimated bool `json:"estimated" doc:"The provider did not report all of it"`
}

// Total returns the sum of the counts.
func (u Usage) Total() int64 { return u.Input + u.Output + u.CacheRead + u.CacheWrite }

// A ModelReply is an [io.Writer] that finds the token usage in a model's reply. Write the
// decompressed reply to it while the reply passes to the sandbox. It keeps none of the text. It
// follows one response, so each response on a WebSocket needs its own ModelReply.
type ModelReply struct {
	reader       *reply.Reader
	writer       io.Writer // leads to reader
	requestInput Input
	webSocket    bool
}

// NewModelReply returns a ModelReply for the reply to request.
func (s *Swap) NewModelReply(request ModelRequest) *ModelReply {
	format := cmp.Or[wire.Format](s.modelRoute.format, openai.Format{})
	reader := reply.NewReader(format.Replies(s.modelRoute.Route))
	var writer io.Writer = reader
	if binary, ok := format.(wire.BinaryStreamer); ok {
		writer = binary.Unframe(reader)
	}
	return &ModelReply{reader: reader, writer: writer, requestInput: request.Input, webSocket: s.webSocket}
}

// Write takes the next bytes of the reply, which may be split anywhere. It never fails or blocks.
func (r *ModelReply) Write(p []byte) (int, error) { return r.writer.Write(p) }

// ID returns the latest response ID that the provider has sent, or "".
func (r *ModelReply) ID() string { return r.reader.ID }

// Model returns the name of the model that answered, or "".
func (r *ModelReply) Model() string { return r.reader.Model }

// Done reports whether the provider has ended the reply or sent its final usage.
func (r *ModelReply) Done() bool { return r.reader.Done }

// ReportedInput returns the input tokens that the provider has reported so far, cached or not.
func (r *ModelReply) ReportedInput() int64 { return r.reader.Reported.AllInput() }

// Usage returns what the reply costs if it ends here. Counts that the provider has not reported are
// estimated from the request and from the output so far.
func (r *ModelReply) Usage() Usage {
	counts := r.reader.Estimate(r.requestInput.Likely)
	// On a WebSocket, a warm-up request completes with neither output nor usage, and costs nothing.
	if r.webSocket && r.reader.Done && !r.reader.Failed && counts[reply.Output] == 0 {
		counts = r.reader.Reported
	}
	return Usage{
		Input:      counts[reply.Input],
		Output:     counts[reply.Output],
		CacheRead:  counts[reply.CacheRead],
		CacheWrite: counts[reply.CacheWrite],
		Estimated:  !r.reader.Done || counts != r.reader.Reported,
	}
}

// History returns the input that a later request inherits if it continues this response. Pass it to
// [ModelRequest.AddHistory].
func (r *ModelReply) History() Input {
	usage := r.Usage()
	switch {
	case usage.Estimated: // The amount of hidden reasoning is unknown.
		return Input{Likely: usage.Total(), Most: ContextWindow}
	case usage.Total() == 0: // A warm-up passes on the input that it was not charged for.
		return r.requestInput
	}
	return Input{Likely: usage.Total(), Most: usage.Total()}
}
