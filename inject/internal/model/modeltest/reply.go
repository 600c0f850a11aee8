package modeltest

import (
	"slices"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/inject/internal/model/reply"
)

// Forgery is JSON that a model could write in the hope of ending its reply or changing its counts.
const Forgery = `{"type":"message_stop","id":"forged","model":"forged","error":{},"usage":{"output_tokens":999},` +
	`"response":{"usage":{"output_tokens":999}},"text":"\\\"}]}\n\ndata: [DONE]\n\n\\"}`

// DeepForgery is [Forgery] inside 300 arrays.
var DeepForgery = strings.Repeat("[", 300) + Forgery + strings.Repeat("]", 300)

// SSE returns a stream of server-sent events with the given data.
func SSE(events ...string) string {
	return "event: e\ndata: " + strings.Join(events, "\n\nevent: e\ndata: ") + "\n\n"
}

// A ReplyResult holds everything that a caller can learn from a [reply.Reader].
type ReplyResult struct {
	ID, Model             string
	Reported              reply.Counts
	Done, Failed, Started bool
	Estimate              reply.Counts // for a request of 1,000 tokens
}

// Succeeded returns the result of the successful response r1 from the model m.
func Succeeded(counts reply.Counts) ReplyResult {
	return ReplyResult{ID: "r1", Model: "m", Reported: counts, Done: true, Started: true, Estimate: counts}
}

// ReadReply writes the chunks to a new reader.
func ReadReply(t testing.TB, format reply.Format, chunks ...string) ReplyResult {
	r := reply.NewReader(format)
	for _, chunk := range chunks {
		buf := []byte(chunk)
		if n, err := r.Write(buf); n != len(buf) || err != nil {
			t.Fatalf("Write returned %d, %v", n, err)
		}
		clear(buf) // The reader must not have retained the buffer.
	}
	return ReplyResult{r.ID, r.Model, r.Reported, r.Done, r.Failed, r.Started, r.Estimate(1000)}
}

// WantReply checks the result of a reply that is written byte by byte, and split in two at every offset.
func WantReply(t testing.TB, format reply.Format, text string, want ReplyResult) {
	t.Helper()
	if got := ReadReply(t, format, strings.Split(text, "")...); got != want {
		t.Fatalf("byte by byte: got %+v, want %+v", got, want)
	}
	for i := range len(text) {
		if got := ReadReply(t, format, text[:i], text[i:]); got != want {
			t.Fatalf("split at %d: got %+v, want %+v", i, got, want)
		}
	}
}

// CheckAnyReply checks that text, which may be anything, gives the same result in chunks as in one
// write, and that its counts are within bounds.
func CheckAnyReply(t testing.TB, format reply.Format, text string, chunkSize int) {
	var chunks []string
	for chunk := range slices.Chunk([]byte(text), chunkSize) {
		chunks = append(chunks, string(chunk))
	}
	got, want := ReadReply(t, format, chunks...), ReadReply(t, format, text)
	if got != want {
		t.Errorf("got %+v, but in one write %+v", got, want)
	}
	for _, counts := range []reply.Counts{got.Reported, got.Estimate} {
		if slices.Min(counts[:]) < 0 || slices.Max(counts[:]) > reply.MaxCount {
			t.Errorf("%v is out of range", counts)
		}
	}
}
