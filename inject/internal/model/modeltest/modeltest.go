// Package modeltest has the helpers that the tests of the wire formats share. This file builds and
// summarises requests, oracle.go checks a schema against encoding/json, and reply.go feeds replies
// to a reader.
package modeltest

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/sandstile/sandstile/inject/internal/model"
	"github.com/sandstile/sandstile/inject/internal/model/schema"
)

const (
	// URL is a JSON string with a URL. [Summary] shows a fetch of it as Get or Post.
	URL = `"https://a.example/x"`
	// Get is the summary of a download of URL.
	Get = "GET https://a.example:443/x"
	// Post is the summary of an MCP server at URL.
	Post = "POST https://a.example:443/x"

	// ImageBlock is a content block that makes the provider download URL.
	ImageBlock = `{"type":"image","source":{"type":"url","url":` + URL + `}}`
	// Decoy is free-form data with keys that would matter anywhere else in a request.
	Decoy = `{"type":"url","url":` + URL + `,"URL":1,"file_id":"f","tools":[{"type":"web_search"},7],"content":[` + ImageBlock + `]}`
)

// WithBlocks returns a request with one message, whose content is the given blocks.
func WithBlocks(blocks string) string {
	return `{"messages":[{"role":"user","content":[` + blocks + `]}]}`
}

// WithItems returns a request to the Responses API with the given input items.
func WithItems(items string) string { return `{"input":[` + items + `]}` }

// WithParts returns a request to the Responses API with one message, whose content is the given parts.
func WithParts(parts string) string { return WithItems(`{"role":"user","content":[` + parts + `]}`) }

// WithTools returns a request with the given tool definitions.
func WithTools(tools string) string { return `{"tools":[` + tools + `]}` }

// Numbered joins n copies of format with commas, and formats each with its index.
func Numbered(n int, format string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(items, ",")
}

const toolSchema = `{"type":"object","properties":{"url":{"type":"string","description":"What to fetch"}},"required":["url"]}`

var toolOutput = strings.Repeat(`    12→\tif err := fetch(ctx, \"https://a.example/\"); err != nil { // try once more\n`, 12)

// AnthropicConversation returns a coding agent's request of at least size bytes, with many short messages.
func AnthropicConversation(size int) string {
	start := `{"model":"m","tools":[` + Numbered(20, `{"name":"t%d","input_schema":`+toolSchema+`}`) + `],"messages":[`
	toolCall := `{"role":"assistant","content":[{"type":"text","text":"I will read the file first."},` +
		`{"type":"tool_use","id":"toolu_01","name":"Read","input":{"file_path":"/src/main.go","limit":12}}]},` +
		`{"role":"user","content":[{"tool_use_id":"toolu_01","type":"tool_result","content":"` + toolOutput + `"}]},`
	return conversation(start, toolCall, size)
}

// OpenAIConversation is like [AnthropicConversation] for the Responses API.
func OpenAIConversation(size int) string {
	start := `{"model":"m","input":[{"type":"additional_tools","tools":[` + Numbered(20, `{"type":"function","name":"t%d","parameters":`+toolSchema+`}`) + `]},`
	toolCall := `{"type":"reasoning","id":"rs_1","summary":[],"encrypted_content":"` + strings.Repeat("gAAA", 100) + `"},` +
		`{"type":"function_call","call_id":"call_1","name":"exec","arguments":"{\"cmd\":\"cat main.go\"}"},` +
		`{"type":"function_call_output","call_id":"call_1","output":"` + toolOutput + `"},`
	return conversation(start, toolCall, size)
}

func conversation(start, toolCall string, size int) string {
	return start + strings.Repeat(toolCall, (size-len(start))/len(toolCall)+1) + `{"role":"user","content":"Go on."}]}`
}

// Compress returns src in a content coding. For a coding other than gzip and zstd, it returns src as it is.
func Compress(t testing.TB, coding string, src io.Reader, options ...zstd.EOption) string {
	t.Helper()
	var out strings.Builder
	var w io.WriteCloser
	var err error
	switch coding {
	case "gzip":
		w, err = gzip.NewWriterLevel(&out, gzip.BestSpeed)
	case "zstd":
		w, err = zstd.NewWriter(&out, append(options, zstd.WithEncoderConcurrency(1))...)
	default:
		_, err = io.Copy(&out, src)
	}
	if w != nil {
		_, err = io.Copy(w, src)
		err = errors.Join(err, w.Close())
	}
	if err != nil {
		t.Fatal(err)
	}
	return out.String()
}

// Read reads an uncompressed request.
func Read(t testing.TB, s *schema.Schema, body string) (model.Request, error) {
	return s.Read(t.Context(), strings.NewReader(body), "")
}

// MustRead is like [Read], but ends the test after an error.
func MustRead(t testing.TB, s *schema.Schema, body string) model.Request {
	t.Helper()
	request, err := Read(t, s, body)
	if err != nil {
		t.Fatalf("%.200s: %v", body, err)
	}
	return request
}

// Summary lists a request's fetches in their order, followed by its provider tools in sorted order.
func Summary(r model.Request) string {
	var fetches []string
	for _, f := range r.Fetches {
		scheme := "http"
		if f.Secure {
			scheme = "https"
		}
		fetches = append(fetches, fmt.Sprintf("%s %s://%s%s", f.Method, scheme, f.Target, f.Path))
	}
	return strings.Join(append(fetches, slices.Sorted(slices.Values(r.Tools))...), ", ")
}

// WantSummary checks the summary of a request, both as it is and with "type" as the last key of
// each object.
func WantSummary(t testing.TB, s *schema.Schema, body, want string) {
	t.Helper()
	for _, body := range []string{body, mustParse(t, body).withTypeLast()} {
		if got := Summary(MustRead(t, s, body)); got != want {
			t.Errorf("%s:\ngot  %q\nwant %q", body, got, want)
		}
	}
}

// IsMalformed reports whether err says that a request is malformed.
func IsMalformed(err error) bool {
	return err != nil && !errors.Is(err, model.ErrTooLarge) && !errors.Is(err, model.ErrUnreadable)
}
