package anthropic_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/inject/internal/anthropic"
	"github.com/sandstile/sandstile/inject/internal/model"
	"github.com/sandstile/sandstile/inject/internal/model/modeltest"
	"github.com/sandstile/sandstile/inject/internal/model/reply"
)

const (
	messageStart = `{"type":"message_start","message":{"id":"r1","type":"message","model":"m","content":[],` +
		`"usage":{"input_tokens":11,"output_tokens":1,"cache_read_input_tokens":5,"cache_creation_input_tokens":3}}}`
	textDelta    = `{"type":"content_block_delta","delta":{"type":"text_delta","text":"twenty bytes \u00e9 text"}}`
	messageDelta = `{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"input_tokens":null,"output_tokens":7}}`
	messageStop  = `{"type":"message_stop"}`
)

var (
	startCounts = reply.Counts{reply.Input: 11, reply.Output: 1, reply.CacheRead: 5, reply.CacheWrite: 3}
	finalCounts = reply.Counts{reply.Input: 11, reply.Output: 7, reply.CacheRead: 5, reply.CacheWrite: 3}

	messageStream = modeltest.SSE(messageStart, `{"type":"ping"}`, textDelta, messageDelta, messageStop)
)

var replyTests = map[string]struct {
	text string
	want modeltest.ReplyResult
}{
	"messages":           {messageStream, modeltest.Succeeded(finalCounts)},
	"CRLF":               {strings.ReplaceAll(messageStream, "\n", "\r\n"), modeltest.Succeeded(finalCounts)},
	"CR":                 {strings.ReplaceAll(messageStream, "\n", "\r"), modeltest.Succeeded(finalCounts)},
	"data on many lines": {strings.ReplaceAll(messageStream, `,"`, ",\r\n: "+messageStop+"\r\ndata\r\ndata:\""), modeltest.Succeeded(finalCounts)},
	"a byte order mark":  {"\ufeffdata:" + messageStart + "\n\n" + modeltest.SSE(messageDelta), modeltest.Succeeded(finalCounts)},
	"other fields":       {": " + messageStop + "\ndatax: " + messageStop + "\n" + messageStop + "\n\n" + messageStream, modeltest.Succeeded(finalCounts)},
	"a broken event":     {modeltest.SSE(`{"a":[{"b":"c`) + messageStream, modeltest.Succeeded(finalCounts)},
	"a tool's input":     {modeltest.SSE(messageStart, `{"type":"content_block_start","content_block":{"id":"t","input":`+modeltest.Forgery+`}}`, messageDelta), modeltest.Succeeded(finalCounts)},
	"a message":          {` {"id":"r1","type":"message","model":"m","usage":{"input_tokens":11,"output_tokens":7},"content":[{"input":` + modeltest.DeepForgery + `}]}`, modeltest.Succeeded(reply.Counts{reply.Input: 11, reply.Output: 7})},
	"compaction": {
		modeltest.SSE(messageStart, `{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":7,"iterations":[`+
			`{"input_tokens":100,"output_tokens":20,"type":"compaction"},{"type":"message","input_tokens":11,"output_tokens":7}]}}`),
		modeltest.Succeeded(reply.Counts{reply.Input: 111, reply.Output: 27, reply.CacheRead: 5, reply.CacheWrite: 3}),
	},
	"a gateway that counts at the end": {
		modeltest.SSE(`{"type":"message_start","message":{"id":"r1","model":"m","usage":{"input_tokens":0,"output_tokens":0}}}`, textDelta,
			`{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"input_tokens":11,"output_tokens":7,"cost":0.1}}`, messageStop, "[DONE]"),
		modeltest.Succeeded(reply.Counts{reply.Input: 11, reply.Output: 7}),
	},
	"a gateway that has no counts": {
		modeltest.SSE(`{"type":"message_start","message":{"id":"r1","model":"m"}}`, textDelta, `{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"input_tokens":0,"output_tokens":0}}`),
		modeltest.ReplyResult{ID: "r1", Model: "m", Done: true, Started: true, Estimate: reply.Counts{reply.Input: 1000, reply.Output: 5}},
	},
	"a gateway's error halfway": {
		modeltest.SSE(messageStart, textDelta, `{"error":{"message":"no","code":"500"}}`),
		modeltest.ReplyResult{ID: "r1", Model: "m", Reported: startCounts, Done: true, Failed: true, Started: true, Estimate: reply.Counts{reply.Input: 11, reply.Output: 5, reply.CacheRead: 5, reply.CacheWrite: 3}},
	},
	"a count of tokens": {`{"input_tokens":11}`, modeltest.ReplyResult{Done: true}},
	"a refusal":         {`{"type":"error","error":{"message":"no"}}`, modeltest.ReplyResult{Done: true, Failed: true}},
	"an error halfway": {
		modeltest.SSE(messageStart, textDelta, `{"type":"error"}`),
		modeltest.ReplyResult{ID: "r1", Model: "m", Reported: startCounts, Done: true, Failed: true, Started: true, Estimate: reply.Counts{reply.Input: 11, reply.Output: 5, reply.CacheRead: 5, reply.CacheWrite: 3}},
	},
	"cut in a delta": {
		modeltest.SSE(messageStart, textDelta) + `data: {"delta":{"thinking":"12345678`,
		modeltest.ReplyResult{ID: "r1", Model: "m", Reported: startCounts, Started: true, Estimate: finalCounts},
	},
	"cut in a body": {`{"id":"r1","content":[{"text":"12345678`, modeltest.ReplyResult{Started: true, Estimate: reply.Counts{reply.Input: 1000, reply.Output: 3}}},
	"only a ping":   {modeltest.SSE(`{"type":"ping"}`), modeltest.ReplyResult{Estimate: reply.Counts{reply.Input: 1000}}},
}

func TestRepliesGiveTheSameResultAtEverySplit(t *testing.T) {
	for name, test := range replyTests {
		t.Run(name, func(t *testing.T) { modeltest.WantReply(t, anthropic.Replies, test.text, test.want) })
	}
}

func FuzzReplySplit(f *testing.F) {
	for _, test := range replyTests {
		f.Add(test.text, uint8(2))
	}
	f.Fuzz(func(t *testing.T, text string, chunkSize uint8) {
		modeltest.CheckAnyReply(t, anthropic.Replies, text, int(chunkSize)+1)
	})
}

// FuzzReplyForgery lets the model write any text and any tool input. Neither may change the result.
func FuzzReplyForgery(f *testing.F) {
	f.Add(modeltest.Forgery)
	f.Add(modeltest.DeepForgery)
	f.Add("\"}}\n\n" + modeltest.SSE(messageStop))
	f.Fuzz(func(t *testing.T, written string) {
		text := model.QuoteJSON(written)
		input, err := json.Marshal(json.RawMessage(written))
		if err != nil {
			input = []byte(text)
		}
		stream := modeltest.SSE(messageStart, `{"type":"content_block_start","content_block":{"input":`+string(input)+`}}`,
			`{"type":"content_block_delta","delta":{"text":`+text+`}}`)
		if got := modeltest.ReadReply(t, anthropic.Replies, stream); got.Done || got.ID != "r1" || got.Reported != startCounts {
			t.Errorf("got %+v", got)
		}
	})
}
