package openai_test

import (
	"encoding/json"
	"runtime"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/inject/internal/model"
	"github.com/sandstile/sandstile/inject/internal/model/modeltest"
	"github.com/sandstile/sandstile/inject/internal/model/reply"
	"github.com/sandstile/sandstile/inject/internal/openai"
)

const (
	responseCreated   = `{"type":"response.created","response":{"id":"r1","model":"m","error":null,"usage":null}}`
	outputDelta       = `{"type":"response.output_text.delta","delta":"twenty bytes of text"}`
	responseUsage     = `"usage":{"input_tokens":19,"input_tokens_details":{"cached_tokens":5,"cache_write_tokens":3},"output_tokens":7,"output_tokens_details":{"reasoning_tokens":2}}`
	responseCompleted = `{"response":{"output":[` + modeltest.Forgery + `],` + responseUsage + `,"metadata":` + modeltest.Forgery + `},"type":"response.completed"}`

	chatChunk = `{"id":"r1","model":"m","choices":[{"delta":{"content":"twenty bytes of text"}}],"usage":null}`
	chatUsage = `"usage":{"prompt_tokens":19,"completion_tokens":7,"prompt_tokens_details":{"cached_tokens":5,"cache_write_tokens":3}}`
)

var finalCounts = reply.Counts{reply.Input: 11, reply.Output: 7, reply.CacheRead: 5, reply.CacheWrite: 3}

var replyTests = map[string]struct {
	text string
	want modeltest.ReplyResult
}{
	"responses":     {modeltest.SSE(responseCreated, outputDelta, responseCompleted), modeltest.Succeeded(finalCounts)},
	"a gateway":     {": OPENROUTER PROCESSING\n\n" + modeltest.SSE(responseCreated, outputDelta, strings.Replace(responseCompleted, ".completed", ".done", 1)), modeltest.Succeeded(finalCounts)},
	"a WebSocket":   {`{"type":"codex.rate_limits"}` + responseCreated + `{"type":"response.steer.failed","error":{}}` + outputDelta + responseCompleted, modeltest.Succeeded(finalCounts)},
	"after the end": {responseCreated + responseCompleted + `{"type":"error"}`, modeltest.Succeeded(finalCounts)},
	"a response":    {`{"id":"r1","model":"m","error":null,"output":[` + modeltest.Forgery + `],` + responseUsage + `}`, modeltest.Succeeded(finalCounts)},
	"incomplete": {
		responseCreated + `{"type":"response.incomplete","response":{` + responseUsage + `}}`,
		modeltest.ReplyResult{ID: "r1", Model: "m", Reported: finalCounts, Done: true, Failed: true, Started: true, Estimate: finalCounts},
	},
	"failed": {
		responseCreated + `{"type":"response.failed","response":{` + responseUsage + `}}`,
		modeltest.ReplyResult{ID: "r1", Model: "m", Reported: finalCounts, Done: true, Failed: true, Started: true, Estimate: finalCounts},
	},
	"an error body": {`{"error":{"message":"no"}}`, modeltest.ReplyResult{Done: true, Failed: true}},
	"cut before usage": {
		responseCreated + outputDelta + `{"type":"response.output_item.done","item":` + modeltest.Forgery + `}` + responseCompleted[:len(responseCompleted)-1],
		modeltest.ReplyResult{ID: "r1", Model: "m", Started: true, Estimate: reply.Counts{reply.Input: 1000, reply.Output: 5}},
	},
	"absurd counts": {
		`{"id":"r1","model":"m","usage":{"input_tokens":2.0,"output_tokens":1e999,"input_tokens_details":{"cached_tokens":5,"cache_write_tokens":-3}}}`,
		modeltest.Succeeded(reply.Counts{reply.Output: reply.MaxCount, reply.CacheRead: 5}),
	},
	"two ids":   {`{"id":"r1","model":"m","id":"",` + responseUsage + `}`, modeltest.Succeeded(finalCounts)},
	"a long id": {`{"id":"` + strings.Repeat("a", model.MaxIDLength+1) + `"}`, modeltest.ReplyResult{Done: true}},

	"chunks":       {modeltest.SSE(chatChunk, `{"choices":[],`+chatUsage+`}`, "[DONE]"), modeltest.Succeeded(finalCounts)},
	"a completion": {`{"id":"r1","model":"m","choices":[{"message":` + modeltest.Forgery + `}],` + chatUsage + `}`, modeltest.Succeeded(finalCounts)},
	"chunks without usage": {
		modeltest.SSE(chatChunk, chatChunk, "[DONE]"),
		modeltest.ReplyResult{ID: "r1", Model: "m", Done: true, Started: true, Estimate: reply.Counts{reply.Input: 1000, reply.Output: 10}},
	},
}

func TestRepliesGiveTheSameResultAtEverySplit(t *testing.T) {
	for name, test := range replyTests {
		t.Run(name, func(t *testing.T) { modeltest.WantReply(t, openai.Replies, test.text, test.want) })
	}
}

func FuzzReplySplit(f *testing.F) {
	for _, test := range replyTests {
		f.Add(test.text, uint8(2))
	}
	f.Fuzz(func(t *testing.T, text string, chunkSize uint8) {
		modeltest.CheckAnyReply(t, openai.Replies, text, int(chunkSize)+1)
	})
}

// FuzzReplyForgery lets the model write any output, and the sandbox any metadata. Neither may change the result.
func FuzzReplyForgery(f *testing.F) {
	f.Add(modeltest.Forgery)
	f.Add(modeltest.DeepForgery)
	f.Add("\"}}\n\n" + modeltest.SSE(`{"type":"message_stop"}`))
	f.Fuzz(func(t *testing.T, written string) {
		value, err := json.Marshal(json.RawMessage(written))
		if err != nil {
			value = []byte(model.QuoteJSON(written))
		}
		body := `{"id":"r1","model":"m","output":[` + string(value) + `],` + responseUsage + `,"metadata":` + string(value) + `}`
		if got := modeltest.ReadReply(t, openai.Replies, body); got != modeltest.Succeeded(finalCounts) {
			t.Errorf("got %+v", got)
		}
	})
}

func TestMediaRepliesCountEachImageOfAStream(t *testing.T) {
	const completed = `{"type":"image_generation.completed","b64_json":"AAAA","usage":{"input_tokens":5,"output_tokens":70}}`
	got := modeltest.ReadReply(t, openai.MediaReplies, modeltest.SSE(`{"type":"image_generation.partial_image"}`, completed, completed))
	if got.Estimate != (reply.Counts{reply.Input: 10, reply.Output: 140}) || !got.Done {
		t.Errorf("got %+v", got)
	}
}

func TestReplyIsReadInConstantMemory(t *testing.T) {
	const n = 1 << 20
	stream := []byte(modeltest.SSE(responseCreated, `{"type":"response.completed","`+strings.Repeat("k", n)+`":`+strings.Repeat("1", n)+
		`,"response":{"output":`+strings.Repeat("[", n)+`"`+strings.Repeat(`a\n`, n)+`"`+strings.Repeat("]", n)+`,`+responseUsage+`}}`))

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	r := reply.NewReader(openai.Replies)
	_, _ = r.Write(stream)
	runtime.ReadMemStats(&after)

	if used := after.TotalAlloc - before.TotalAlloc; used > 16<<10 || r.Reported != finalCounts {
		t.Errorf("allocated %d bytes to find %+v", used, r.Reported)
	}
}

func BenchmarkReply(b *testing.B) {
	for name, stream := range map[string]string{
		"deltas":    modeltest.SSE(responseCreated) + strings.Repeat(modeltest.SSE(outputDelta), 10_000) + modeltest.SSE(responseCompleted),
		"one-event": modeltest.SSE(`{"type":"response.completed","response":{"output":` + modeltest.OpenAIConversation(1<<20) + `,` + responseUsage + `}}`),
	} {
		b.Run(name, func(b *testing.B) {
			p := []byte(stream)
			b.SetBytes(int64(len(p)))
			b.ReportAllocs()
			for b.Loop() {
				r := reply.NewReader(openai.Replies)
				_, _ = r.Write(p)
				if r.Reported != finalCounts {
					b.Fatalf("got %+v", r.Reported)
				}
			}
		})
	}
}
