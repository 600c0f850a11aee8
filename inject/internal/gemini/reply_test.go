package gemini_test

import (
	"testing"

	"github.com/sandstile/sandstile/inject/internal/gemini"
	"github.com/sandstile/sandstile/inject/internal/model/modeltest"
	"github.com/sandstile/sandstile/inject/internal/model/reply"
	"github.com/sandstile/sandstile/inject/internal/wire"
)

func TestRepliesGiveTheSameResultAtEverySplit(t *testing.T) {
	const (
		names = `"modelVersion":"m","responseId":"r1"`
		first = `{"candidates":[{"content":{"parts":[{"text":"twelve bytes"}],"role":"model"}}],"usageMetadata":{"promptTokenCount":16},` + names + `}`
		usage = `"usageMetadata":{"promptTokenCount":16,"cachedContentTokenCount":5,"toolUsePromptTokenCount":2,"candidatesTokenCount":4,` +
			`"thoughtsTokenCount":3,"totalTokenCount":25,"promptTokensDetails":[{"modality":"TEXT","tokenCount":16}]}`
		last    = `{"candidates":[{"finishReason":"STOP"}],` + usage + `,` + names + `}`
		forgery = `{"candidates":[{"content":{"parts":[{"functionCall":{"args":` + last + `}}]}}]}`
	)
	succeeded := modeltest.Succeeded(reply.Counts{reply.Input: 13, reply.Output: 7, reply.CacheRead: 5})
	cut := modeltest.ReplyResult{ID: "r1", Model: "m", Reported: reply.Counts{reply.Input: 16}, Started: true, Estimate: reply.Counts{reply.Input: 16, reply.Output: 3}}
	failed := cut
	failed.Done, failed.Failed = true, true

	format := gemini.Format{}.Replies(wire.Route{})
	for name, test := range map[string]struct {
		text string
		want modeltest.ReplyResult
	}{
		"events":               {"data: " + first + "\r\n\r\ndata: " + last + "\r\n\r\n", succeeded},
		"a body":               {last, succeeded},
		"an array":             {"[" + first + "\n,\r\n" + last + "\n]", succeeded},
		"counts after the end": {modeltest.SSE(first, `{"candidates":[{"finishReason":1}]}`, `{`+usage+`}`), succeeded},
		"a blocked prompt":     {modeltest.SSE(`{"promptFeedback":{"blockReason":"SAFETY"},"usageMetadata":{"promptTokenCount":16},` + names + `}`), modeltest.Succeeded(reply.Counts{reply.Input: 16})},
		"cut events":           {modeltest.SSE(first, `{"candidates":[{"finishReason":0},{"finishReason":null}]}`), cut},
		"a cut array":          {"[" + first + ",", cut},
		"an error halfway":     {"[" + first + `,{"error":{"code":503}}]`, failed},
	} {
		t.Run(name, func(t *testing.T) { modeltest.WantReply(t, format, test.text, test.want) })
	}
	if got := modeltest.ReadReply(t, format, modeltest.SSE(first, forgery)); got.Done || got.Reported != cut.Reported {
		t.Errorf("a function's arguments changed the result to %+v", got)
	}
}
