package model

import (
	"encoding/json"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// An outcome is all that a caller can learn from a Reply.
type outcome struct {
	ID, Model             string
	Usage                 Usage
	Done, Failed, Started bool
	Estimate              Usage // of a request of 1,000 tokens
}

func follow(t testing.TB, p Provider, chunks ...string) outcome {
	r := NewReply(p)
	for _, chunk := range chunks {
		buf := []byte(chunk)
		if n, err := r.Write(buf); n != len(buf) || err != nil {
			t.Fatalf("Write returned %d, %v", n, err)
		}
		clear(buf)
	}
	return outcome{r.ID, r.Model, r.Usage, r.Done, r.Failed, r.Started, r.Estimate(Request{Tokens: 1000})}
}

func sse(events ...string) string {
	return "event: e\ndata: " + strings.Join(events, "\n\nevent: e\ndata: ") + "\n\n"
}

// complete is the outcome of a reply that went well.
func complete(u Usage) outcome {
	return outcome{ID: "r1", Model: "m", Usage: u, Done: true, Started: true, Estimate: u}
}

const (
	messageStart = `{"type":"message_start","message":{"id":"r1","type":"message","model":"m","content":[],` +
		`"usage":{"input_tokens":11,"output_tokens":1,"cache_read_input_tokens":5,"cache_creation_input_tokens":3}}}`
	textDelta    = `{"type":"content_block_delta","delta":{"type":"text_delta","text":"twenty bytes \u00e9 text"}}`
	messageDelta = `{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"input_tokens":null,"output_tokens":7}}`
	messageStop  = `{"type":"message_stop"}`

	created       = `{"type":"response.created","response":{"id":"r1","model":"m","error":null,"usage":null}}`
	outputDelta   = `{"type":"response.output_text.delta","delta":"twenty bytes of text"}`
	responseUsage = `"usage":{"input_tokens":19,"input_tokens_details":{"cached_tokens":5,"cache_write_tokens":3},"output_tokens":7,"output_tokens_details":{"reasoning_tokens":2}}`
	completed     = `{"response":{"output":[` + forgery + `],` + responseUsage + `,"metadata":` + forgery + `},"type":"response.completed"}`

	chunk     = `{"id":"r1","model":"m","choices":[{"delta":{"content":"twenty bytes of text"}}],"usage":null}`
	chatUsage = `"usage":{"prompt_tokens":19,"completion_tokens":7,"prompt_tokens_details":{"cached_tokens":5,"cache_write_tokens":3}}`

	forgery = `{"type":"message_stop","id":"forged","model":"forged","error":{},"usage":{"output_tokens":999},` +
		`"response":{"usage":{"output_tokens":999}},"text":"\\\"}]}\n\ndata: [DONE]\n\n\\"}`
)

var (
	usual = Usage{Input: 11, Output: 7, CacheRead: 5, CacheWrite: 3}
	early = Usage{Input: 11, Output: 1, CacheRead: 5, CacheWrite: 3}

	messages  = sse(messageStart, `{"type":"ping"}`, textDelta, messageDelta, messageStop)
	deepInput = strings.Repeat("[", 300) + forgery + strings.Repeat("]", 300)
)

var replyTests = map[string]struct {
	provider Provider
	reply    string
	want     outcome
}{
	"messages":           {Anthropic, messages, complete(usual)},
	"CRLF":               {Anthropic, strings.ReplaceAll(messages, "\n", "\r\n"), complete(usual)},
	"CR":                 {Anthropic, strings.ReplaceAll(messages, "\n", "\r"), complete(usual)},
	"data on many lines": {Anthropic, strings.ReplaceAll(messages, `,"`, ",\r\n: "+messageStop+"\r\ndata\r\ndata:\""), complete(usual)},
	"a byte order mark":  {Anthropic, "\ufeffdata:" + messageStart + "\n\n" + sse(messageDelta), complete(usual)},
	"other fields":       {Anthropic, ": " + messageStop + "\ndatax: " + messageStop + "\n" + messageStop + "\n\n" + messages, complete(usual)},
	"a broken event":     {Anthropic, sse(`{"a":[{"b":"c`) + messages, complete(usual)},
	"a tool's input":     {Anthropic, sse(messageStart, `{"type":"content_block_start","content_block":{"id":"t","input":`+forgery+`}}`, messageDelta), complete(usual)},
	"a message":          {Anthropic, ` {"id":"r1","type":"message","model":"m","usage":{"input_tokens":11,"output_tokens":7},"content":[{"input":` + deepInput + `}]}`, complete(Usage{Input: 11, Output: 7})},
	"compaction": {
		Anthropic,
		sse(messageStart, `{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":7,"iterations":[`+
			`{"input_tokens":100,"output_tokens":20,"type":"compaction"},{"type":"message","input_tokens":11,"output_tokens":7}]}}`),
		complete(Usage{Input: 111, Output: 27, CacheRead: 5, CacheWrite: 3}),
	},
	"a count of tokens": {Anthropic, `{"input_tokens":11}`, outcome{Done: true}},
	"a refusal":         {Anthropic, `{"type":"error","error":{"message":"no"}}`, outcome{Done: true, Failed: true}},
	"an error halfway": {
		Anthropic, sse(messageStart, textDelta, `{"type":"error"}`),
		outcome{ID: "r1", Model: "m", Usage: early, Done: true, Failed: true, Started: true, Estimate: Usage{11, 5, 5, 3}},
	},
	"cut in a delta": {
		Anthropic, sse(messageStart, textDelta) + `data: {"delta":{"thinking":"12345678`,
		outcome{ID: "r1", Model: "m", Usage: early, Started: true, Estimate: Usage{11, 7, 5, 3}},
	},
	"cut in a body": {Anthropic, `{"id":"r1","content":[{"text":"12345678`, outcome{Started: true, Estimate: Usage{Input: 1000, Output: 3}}},
	"only a ping":   {Anthropic, sse(`{"type":"ping"}`), outcome{Estimate: Usage{Input: 1000}}},

	"responses":     {OpenAI, sse(created, outputDelta, completed), complete(usual)},
	"a WebSocket":   {OpenAI, `{"type":"codex.rate_limits"}` + created + `{"type":"response.steer.failed","error":{}}` + outputDelta + completed, complete(usual)},
	"after the end": {OpenAI, created + completed + `{"type":"error"}`, complete(usual)},
	"a response":    {OpenAI, `{"id":"r1","model":"m","error":null,"output":[` + forgery + `],` + responseUsage + `}`, complete(usual)},
	"incomplete": {
		OpenAI, created + `{"type":"response.incomplete","response":{` + responseUsage + `}}`,
		outcome{ID: "r1", Model: "m", Usage: usual, Done: true, Failed: true, Started: true, Estimate: usual},
	},
	"failed": {
		OpenAI, created + `{"type":"response.failed","response":{` + responseUsage + `}}`,
		outcome{ID: "r1", Model: "m", Usage: usual, Done: true, Failed: true, Started: true, Estimate: usual},
	},
	"an error body": {OpenAI, `{"error":{"message":"no"}}`, outcome{Done: true, Failed: true}},
	"cut before usage": {
		OpenAI, created + outputDelta + `{"type":"response.output_item.done","item":` + forgery + `}` + completed[:len(completed)-1],
		outcome{ID: "r1", Model: "m", Started: true, Estimate: Usage{Input: 1000, Output: 5}},
	},
	"absurd counts": {
		OpenAI, `{"id":"r1","model":"m","usage":{"input_tokens":2.0,"output_tokens":1e999,"input_tokens_details":{"cached_tokens":5,"cache_write_tokens":-3}}}`,
		complete(Usage{Output: maxCount, CacheRead: 5}),
	},
	"two ids":   {OpenAI, `{"id":"r1","model":"m","id":"",` + responseUsage + `}`, complete(usual)},
	"a long id": {OpenAI, `{"id":"` + strings.Repeat("a", maxID+1) + `"}`, outcome{Done: true}},

	"chunks":       {OpenAI, sse(chunk, `{"choices":[],`+chatUsage+`}`, "[DONE]"), complete(usual)},
	"a completion": {OpenAI, `{"id":"r1","model":"m","choices":[{"message":` + forgery + `}],` + chatUsage + `}`, complete(usual)},
	"chunks without usage": {
		OpenAI, sse(chunk, chunk, "[DONE]"),
		outcome{ID: "r1", Model: "m", Done: true, Started: true, Estimate: Usage{Input: 1000, Output: 10}},
	},
}

func TestReplyAtEverySplit(t *testing.T) {
	for name, test := range replyTests {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(test.want, follow(t, test.provider, strings.Split(test.reply, "")...)); diff != "" {
				t.Fatalf("(-want +got)\n%s", diff)
			}
			for i := range len(test.reply) {
				if got := follow(t, test.provider, test.reply[:i], test.reply[i:]); got != test.want {
					t.Fatalf("split at %d: got %+v, want %+v", i, got, test.want)
				}
			}
		})
	}
}

func TestReplyMemoryIsFixed(t *testing.T) {
	const n = 1 << 20
	reply := []byte(sse(created, `{"type":"response.completed","`+strings.Repeat("k", n)+`":`+strings.Repeat("1", n)+
		`,"response":{"output":`+strings.Repeat("[", n)+`"`+strings.Repeat(`a\n`, n)+`"`+strings.Repeat("]", n)+`,`+responseUsage+`}}`))

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	r := NewReply(OpenAI)
	_, _ = r.Write(reply)
	runtime.ReadMemStats(&after)

	if used := after.TotalAlloc - before.TotalAlloc; used > 16<<10 || r.Usage != usual {
		t.Errorf("allocated %d bytes to find %+v", used, r.Usage)
	}
}

func FuzzReplySplit(f *testing.F) {
	for _, test := range replyTests {
		f.Add(test.provider == OpenAI, test.reply, uint8(2))
	}
	f.Fuzz(func(t *testing.T, openAI bool, reply string, step uint8) {
		p := Anthropic
		if openAI {
			p = OpenAI
		}
		var chunks []string
		for chunk := range slices.Chunk([]byte(reply), int(step)+1) {
			chunks = append(chunks, string(chunk))
		}
		got, want := follow(t, p, chunks...), follow(t, p, reply)
		if got != want {
			t.Errorf("got %+v, but in one write %+v", got, want)
		}
		for _, u := range []Usage{got.Usage, got.Estimate} {
			if min(u.Input, u.Output, u.CacheRead, u.CacheWrite) < 0 || max(u.Input, u.Output, u.CacheRead, u.CacheWrite) > maxCount {
				t.Errorf("%+v is out of range", u)
			}
		}
	})
}

// FuzzReplyForgery lets the model write any text and any tool input.
func FuzzReplyForgery(f *testing.F) {
	f.Add(forgery)
	f.Add(deepInput)
	f.Add("\"}}\n\n" + sse(messageStop))
	f.Fuzz(func(t *testing.T, written string) {
		text, err := json.Marshal(written)
		if err != nil {
			t.Fatal(err)
		}
		value, err := json.Marshal(json.RawMessage(written))
		if err != nil {
			value = text
		}
		stream := sse(messageStart, `{"type":"content_block_start","content_block":{"input":`+string(value)+`}}`,
			`{"type":"content_block_delta","delta":{"text":`+string(text)+`}}`)
		if got := follow(t, Anthropic, stream); got.Done || got.ID != "r1" || got.Usage != early {
			t.Errorf("a stream: got %+v", got)
		}
		body := `{"id":"r1","model":"m","output":[` + string(value) + `],` + responseUsage + `,"metadata":` + string(value) + `}`
		if got := follow(t, OpenAI, body); got != complete(usual) {
			t.Errorf("a body: got %+v", got)
		}
	})
}

func BenchmarkReply(b *testing.B) {
	for name, reply := range map[string]string{
		"deltas":    sse(created) + strings.Repeat(sse(outputDelta), 10_000) + sse(completed),
		"one-event": sse(`{"type":"response.completed","response":{"output":` + history(OpenAI, 1<<20) + `,` + responseUsage + `}}`),
	} {
		b.Run(name, func(b *testing.B) {
			p := []byte(reply)
			b.SetBytes(int64(len(p)))
			b.ReportAllocs()
			for b.Loop() {
				r := NewReply(OpenAI)
				if _, _ = r.Write(p); r.Usage != usual {
					b.Fatalf("got %+v", r.Usage)
				}
			}
		})
	}
}
