package schema_test

import (
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/sandstile/sandstile/inject/internal/anthropic"
	"github.com/sandstile/sandstile/inject/internal/model"
	"github.com/sandstile/sandstile/inject/internal/model/modeltest"
	"github.com/sandstile/sandstile/inject/internal/model/schema"
	"github.com/sandstile/sandstile/inject/internal/openai"
)

var malformedTests = []struct {
	schema *schema.Schema
	body   string
	want   error
}{
	{openai.Requests, ``, schema.ErrNotObject},
	{openai.Requests, `null`, schema.ErrNotObject},
	{openai.Requests, `[{}]`, schema.ErrNotObject},
	{openai.Requests, "\ufeff{}", schema.ErrNotObject},
	{openai.Requests, `{}{}`, schema.ErrTrailingData},
	{openai.Requests, `{} x`, schema.ErrTrailingData},
	{openai.Requests, `{} "`, schema.ErrTrailingData},
	{openai.Requests, `{"a":1`, schema.ErrSyntax},
	{openai.Requests, `{"a":1,}`, schema.ErrSyntax},
	{openai.Requests, `{"a":[1,]}`, schema.ErrSyntax},
	{openai.Requests, `{"a":[1}}`, schema.ErrSyntax},
	{openai.Requests, `{"a" 1}`, schema.ErrSyntax},
	{openai.Requests, `{"a":01}`, schema.ErrSyntax},
	{openai.Requests, `{"a":1e+}`, schema.ErrSyntax},
	{openai.Requests, `{"a":-0.5E-3,"b":1.}`, schema.ErrSyntax},
	{openai.Requests, `{"a":NaN}`, schema.ErrSyntax},
	{openai.Requests, `{"a":"\x"}`, schema.ErrSyntax},
	{openai.Requests, `{"a":"\u12"}`, schema.ErrSyntax},
	{openai.Requests, "{\"a\":\"a line\nbreak in a string\"}", schema.ErrSyntax},
	{openai.Requests, "{\"metadata\":\"\xed\xa0\x80\"}", schema.ErrSyntax},
	{openai.Requests, "{\"\xc3\":1}", schema.ErrSyntax},

	{openai.Requests, `{"tools":[],"b":{"tools":[]},"t\u006fols":[]}`, schema.ErrDuplicateKey},
	{openai.Requests, `{"metadata":{"😀":1,"\ud83d\ude00":2}}`, schema.ErrDuplicateKey},

	{openai.Requests, `{"Tools":[]}`, schema.ErrLookalikeKey},
	{openai.Requests, `{"toolſ":[]}`, schema.ErrLookalikeKey},
	{openai.Requests, `{"bac\u212Aground":true}`, schema.ErrLookalikeKey},
	{openai.Requests, `{"too\ud800ls":[]}`, schema.ErrLookalikeKey},
	{openai.Requests, `{"tools\u0000":[]}`, schema.ErrLookalikeKey},
	{anthropic.Requests, modeltest.WithBlocks(`{"type":"tool_use","Type":"image"}`), schema.ErrLookalikeKey},
	{anthropic.Requests, modeltest.WithBlocks(`{"source":{"URL":` + modeltest.URL + `}}`), schema.ErrLookalikeKey},

	{openai.Requests, `{"tools":{"type":"web_search"}}`, schema.ErrWrongType},
	{openai.Requests, modeltest.WithTools(`"web_search"`), schema.ErrWrongType},
	{openai.Requests, modeltest.WithTools(`[{"type":"web_search"}]`), schema.ErrWrongType},
	{openai.Requests, modeltest.WithTools(`{"type":["web_search"]}`), schema.ErrWrongType},
	{openai.Requests, `{"background":"true"}`, schema.ErrWrongType},
	{openai.Requests, `{"background":1}`, schema.ErrWrongType},
	{openai.Requests, `{"previous_response_id":{}}`, schema.ErrWrongType},
	{openai.Requests, `{"model":false}`, schema.ErrWrongType},
	{openai.Requests, modeltest.WithParts(`{"image_url":[` + modeltest.URL + `]}`), schema.ErrWrongType},

	{anthropic.Requests, modeltest.WithBlocks(`{"input":` + modeltest.ImageBlock + `,"type":"tool_result"}`), schema.ErrMisplaced},
	{anthropic.Requests, modeltest.WithBlocks(`{"citations":[{"URL":` + modeltest.URL + `}]}`), schema.ErrMisplaced},
	{anthropic.Requests, modeltest.WithBlocks(`{"type":"image","source":` + modeltest.URL + `}`), schema.ErrMisplaced},
	{anthropic.Requests, modeltest.WithBlocks(`{"type":"image","url":` + modeltest.URL + `}`), schema.ErrMisplaced},
	{openai.Requests, modeltest.WithItems(`{"type":"new_call","action":{"url":` + modeltest.URL + `}}`), schema.ErrMisplaced},

	{openai.Requests, modeltest.WithTools(`{"type":""}`), schema.ErrToolType},
	{openai.Requests, modeltest.WithTools(`{"type":"Function"}`), schema.ErrToolType},
	{openai.Requests, modeltest.WithTools(`{"type":"stored_20270101"}`), schema.ErrToolType},
	{openai.Requests, modeltest.WithTools(`{"type":"function` + strings.Repeat("a", 57) + `"}`), schema.ErrToolType},
	{openai.Requests, modeltest.WithTools(`{"type":"function` + strings.Repeat("a", model.MaxTypeLength) + `"}`), schema.ErrToolType},
	{anthropic.Requests, modeltest.WithTools(`{"type":"bash_*"}`), schema.ErrToolType},

	{openai.Requests, modeltest.WithItems(`{"type":"item_\udc00reference"}`), schema.ErrUnprintable},
	{openai.Requests, `{"model":"\u001b[2J"}`, schema.ErrUnprintable},
	{openai.Requests, modeltest.WithParts(`{"file_url":"https://a.example/\ud800"}`), schema.ErrUnprintable},
}

func TestMalformedRequestsAreRefused(t *testing.T) {
	for _, test := range malformedTests {
		if _, err := modeltest.Read(t, test.schema, test.body); !errors.Is(err, test.want) {
			t.Errorf("%q: got %v, want %v", test.body, err, test.want)
		}
	}
}

func TestOnlyUnambiguousURLsAreAccepted(t *testing.T) {
	for url, want := range map[string]string{
		"HTTP://A.Example.":              "GET http://a.example:80/",
		"https://a.example:8443?q=/b#c":  "GET https://a.example:8443/",
		"https://a.example/@b/%2e/é#c?d": "GET https://a.example:443/@b/%2e/é",
		"http://0x7f.1/":                 "GET http://127.0.0.1:80/",
		"http://2130706433":              "GET http://127.0.0.1:80/",
		"https://[::1]/":                 "GET https://[::1]:443/",
	} {
		if got := modeltest.Summary(modeltest.MustRead(t, openai.Requests, modeltest.WithParts(`{"file_url":"`+url+`"}`))); got != want {
			t.Errorf("%s: got %q, want %q", url, got, want)
		}
	}
	for _, url := range []string{
		"", "secret.example", "//secret.example", "https:secret.example", "https:///secret.example", "ftp://secret.example",
		"file:///secret", "httpſ://secret.example", "data://secret.example/", " data:,secret", " https://secret.example",
		"https://a@secret.example", "https://a.example#@secret.example/", "https://a.example?@secret.example",
		`https://a.example\\.secret.example`, `https://secret.example/\\`, `https://secret\t.example`, `https://secret.example/\r\n`,
		`https://secret.example/\u00a0`, "https://sécret.example", "https://secret。example", "https://%73ecret.example",
		"https://[fe80::1%25secret]/", "https://secret.example:", "https://secret.example:0", "https://secret.example:65536",
	} {
		_, err := modeltest.Read(t, openai.Requests, modeltest.WithParts(`{"file_url":"`+url+`"}`))
		if !modeltest.IsMalformed(err) || errors.Is(err, schema.ErrSyntax) || strings.Contains(err.Error(), "cret") {
			t.Errorf("%q: got %v, want an error about the URL that does not repeat it", url, err)
		}
	}
	if _, err := modeltest.Read(t, openai.Requests, modeltest.WithTools(`{"type":"mcp","server_url":"data:,"}`)); !modeltest.IsMalformed(err) {
		t.Errorf("a server at a data URL: got %v", err)
	}
}

func TestTypeModelAndPreviousComeFromTheTopLevel(t *testing.T) {
	long := strings.Repeat("€", 100)
	for _, test := range []struct {
		schema *schema.Schema
		body   string
		want   model.Request
	}{
		{openai.Requests, `{"model":"m","previous_response_id":"r","input":[{"type":"message","model":"n"}],"type":"response.create"}`, model.Request{Type: "response.create", Model: "m", Previous: "r"}},
		{openai.Requests, `{"type":"response.inject","response_id":"r"}`, model.Request{Type: "response.inject", Previous: "r"}},
		{openai.Requests, `{"type":"` + long + `","model":"` + long + `"}`, model.Request{Model: long[:198]}},
		{anthropic.Requests, `{"model":"m","thread":{"type":"continue","previous_message_id":"msg"}}`, model.Request{Model: "m", Previous: "msg"}},
	} {
		if diff := cmp.Diff(test.want, modeltest.MustRead(t, test.schema, test.body), cmpopts.IgnoreFields(model.Request{}, "Tokens", "MaxTokens")); diff != "" {
			t.Errorf("%s: (-want +got)\n%s", test.body, diff)
		}
	}
}

func TestBounds(t *testing.T) {
	letters := func(n int) string { return strings.Repeat("a", n) }
	for name, test := range map[string]struct {
		limit int
		body  func(n int) string
	}{
		"depth": {model.MaxDepth, func(n int) string {
			return `{"metadata":` + strings.Repeat("[", n-1) + strings.Repeat("]", n-1) + `}`
		}},
		"values":  {model.MaxValues, func(n int) string { return `{"a":[0` + strings.Repeat(",0", n-3) + `]}` }},
		"keys":    {model.MaxKeys, func(n int) string { return `{"metadata":{` + modeltest.Numbered(n-1, `"%d":0`) + `}}` }},
		"key":     {model.MaxText, func(n int) string { return `{"` + letters(n) + `":0}` }},
		"number":  {model.MaxText, func(n int) string { return `{"a":` + strings.Repeat("1", n) + `}` }},
		"URL":     {model.MaxText, func(n int) string { return `{"url":"http://a?` + letters(n-len("http://a?")) + `"}` }},
		"fetches": {model.MaxFetches, func(n int) string { return modeltest.WithParts(modeltest.Numbered(n, `{"url":"http://a/%d"}`)) }},
		"paths":   {model.MaxURLBytes >> 10, func(n int) string { return modeltest.WithParts(modeltest.Numbered(n, `{"url":"http://a/%01022d"}`)) }},
		"tools":   {model.MaxTools, func(n int) string { return modeltest.WithTools(modeltest.Numbered(n, `{"type":"t%d"}`)) }},
		"id":      {model.MaxIDLength, func(n int) string { return `{"previous_response_id":"` + letters(n) + `"}` }},
		"size":    {model.MaxSize, func(n int) string { return `{"a":"` + letters(n-len(`{"a":""}`)) + `"}` }},
	} {
		if _, err := modeltest.Read(t, openai.Requests, test.body(test.limit)); err != nil {
			t.Errorf("%s, at the limit: %v", name, err)
		}
		if _, err := modeltest.Read(t, openai.Requests, test.body(test.limit+1)); !errors.Is(err, model.ErrTooLarge) {
			t.Errorf("%s, past the limit: got %v", name, err)
		}
	}
}

func TestConversationReadByteByByteGivesTheSameResult(t *testing.T) {
	for s, body := range map[*schema.Schema]string{
		anthropic.Requests: modeltest.AnthropicConversation(20 << 10),
		openai.Requests:    modeltest.OpenAIConversation(20 << 10),
	} {
		got, err := s.Read(t.Context(), iotest.DataErrReader(iotest.OneByteReader(strings.NewReader(body))), "")
		got.Offered = slices.DeleteFunc(got.Offered, regexp.MustCompile(`^t\d+$`).MatchString)
		whole := modeltest.MustRead(t, s, body)
		want := model.Request{Model: "m", Tokens: whole.Tokens, MaxTokens: whole.MaxTokens, Offered: []string{}}
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%.40s: %v (-want +got)\n%s", body, err, diff)
		}
	}
}

// FuzzRead starts from malformed requests. Each provider's package has a target that starts from valid ones.
func FuzzRead(f *testing.F) {
	for _, test := range malformedTests {
		f.Add(test.schema == openai.Requests, test.body)
	}
	f.Fuzz(func(t *testing.T, isOpenAI bool, body string) {
		s := anthropic.Requests
		if isOpenAI {
			s = openai.Requests
		}
		_, err := modeltest.CompareWithOracle(t, s, body)
		isSyntaxError := errors.Is(err, schema.ErrSyntax) || errors.Is(err, schema.ErrTrailingData)
		if isSyntaxError && json.Valid([]byte(body)) && utf8.ValidString(body) {
			t.Fatalf("got %v for valid JSON", err)
		}
	})
}

func BenchmarkReadMiB(b *testing.B) {
	messages, responses := modeltest.AnthropicConversation(1<<20), modeltest.OpenAIConversation(1<<20)
	for _, test := range []struct {
		name         string
		schema       *schema.Schema
		body, coding string
	}{
		{"messages", anthropic.Requests, messages, ""},
		{"messages-gzip", anthropic.Requests, messages, "gzip"},
		{"responses", openai.Requests, responses, ""},
		{"responses-zstd", openai.Requests, responses, "zstd"},
	} {
		body := modeltest.Compress(b, test.coding, strings.NewReader(test.body))
		b.Run(test.name, func(b *testing.B) {
			b.SetBytes(1 << 20)
			b.ReportAllocs()
			for b.Loop() {
				if _, err := test.schema.Read(b.Context(), strings.NewReader(body), test.coding); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
