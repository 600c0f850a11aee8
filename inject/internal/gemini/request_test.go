package gemini_test

import (
	"strings"
	"testing"

	"github.com/sandstile/sandstile/inject/internal/gemini"
	"github.com/sandstile/sandstile/inject/internal/model"
	"github.com/sandstile/sandstile/inject/internal/model/modeltest"
	"github.com/sandstile/sandstile/inject/internal/wire"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

const (
	usualPath = "/v1beta/models/m:generateContent"
	filePart  = `{"fileData":{"fileUri":` + modeltest.URL + `}}`
)

func read(t *testing.T, path, body string) (model.Request, error) {
	return gemini.Format{}.ReadRequest(t.Context(), wire.Request{Path: path}, strings.NewReader(body))
}

func withParts(parts string) string { return `{"contents":[{"role":"user","parts":[` + parts + `]}]}` }

func TestRequestsFindFetchesAndProviderTools(t *testing.T) {
	for _, test := range []struct{ body, want string }{
		{withParts(filePart), modeltest.Get},
		{`{"contents":{"parts":{"file_data":{"file_uri":` + modeltest.URL + `}}}}`, modeltest.Get},
		{`{"system_instruction":{"parts":[[` + filePart + `]]}}`, modeltest.Get},
		{withParts(`{"functionResponse":{"response":{},"parts":[` + filePart + `]}}`), modeltest.Get},
		{withParts(`{"new":{"args":{"imageUrl":` + modeltest.URL + `}}}`), modeltest.Get},
		{withParts(`{"fileData":{"fileUri":"https://generativelanguage.googleapis.com/v1beta/files/a-1"}},{"fileData":{"fileUri":"files/b"}}`), "stored"},
		{withParts(`{"fileData":{"fileUri":"https://generativelanguage.googleapis.com.a.example/v1/files/a"}}`), "GET https://generativelanguage.googleapis.com.a.example:443/v1/files/a"},
		{`{"cached_content":"cachedContents/c"}`, "stored"},
		{modeltest.WithTools(`{"googleSearch":{}},{"google_search_retrieval":{}}`), "web_search"},
		{`{"tools":{"functionDeclarations":{"name":"f"},"url_context":{},"code\u0045xecution":{}}}`, "code_execution, web_fetch"},
		{modeltest.WithTools(`[{"fileSearch":{"file_search_store_names":"s"}}]`), "file_search, stored"},
		{modeltest.WithTools(`{"googleMaps":{}},{"exaAiSearch":{}},{"google_maps":{}}`), "exa_ai_search, google_maps"},
		{modeltest.WithTools(`{"mcpServers":[{"streamableHttpTransport":{"url":` + modeltest.URL + `,"headers":{"url":"x"}}}]}`), modeltest.Post},
		{modeltest.WithTools(`{"mcp_servers":{"name":"mail","streamable_http_transport":{}}}`), "connector"},
		{`{"generateContentRequest":{"model":"models/m","tools":[{"urlContext":{}}],"contents":[{"parts":[` + filePart + `]}]}}`, modeltest.Get + ", web_fetch"},
		{`{"batch":{"inputConfig":{"fileName":"files/a"},"webhookConfig":{"uris":[` + modeltest.URL + `]}}}`, modeltest.Post + ", stored"},

		// These requests need no rule.
		{`{"tools":[{},{"googleSearch":null},{"computerUse":{}}],"cachedContent":null,"labels":{"url":"a"}}`, ""},
		{modeltest.WithTools(`{"functionDeclarations":[{"parameters":` + modeltest.Decoy + `,"parameters_json_schema":` + modeltest.Decoy + `}]}`), ""},
		{withParts(`{"functionCall":{"args":{"a_b":1,"aB":2,"é":` + filePart + `}}},{"function_response":{"response":` + modeltest.Decoy + `}}`), ""},
		{withParts(`{"text":"see https://a.example","thoughtSignature":"AAAA"},{"inlineData":{"mimeType":"image/png","data":"AAAA"}}`), ""},
		{`{"generationConfig":{"responseJsonSchema":` + modeltest.Decoy + `,"thinkingConfig":{"includeThoughts":true},"topK":1}}`, ""},
	} {
		request, err := read(t, usualPath, test.body)
		if got := modeltest.Summary(request); err != nil || got != test.want {
			t.Errorf("%s:\ngot  %q, %v\nwant %q", test.body, got, err, test.want)
		}
	}
}

func TestRequestsThatGoogleMightReadDifferentlyAreMalformed(t *testing.T) {
	for _, body := range []string{
		`{tools:[{googleSearch:{}}]}`,
		`{'tools':[]}`,
		`[{"tools":[]}]`,
		`{"cachedContent":null,"cached_content":null}`,
		`{"toolſ":[{"googleSearch":{}}]}`,
		`{"contents":[{"":{}}]}`,
		modeltest.WithTools(`{"googleSearch":[]}`),
		modeltest.WithTools(`{"googleSearch":true}`),
		modeltest.WithTools(`{"stored":{}}`),
		withParts(`{"fileData":{"fileUri":[` + modeltest.URL + `]}}`),
		withParts(`{"fileData":{"fileUri":"gs://bucket/a"}}`),
		`{"model":"models/other"}`,
		`{"requests":[{"model":"models/other"},{"model":"models/m"}]}`,
	} {
		if _, err := read(t, usualPath, body); !modeltest.IsMalformed(err) {
			t.Errorf("%s: got %v", body, err)
		}
	}
}

func TestModelComesFromThePath(t *testing.T) {
	for path, want := range map[string]string{
		"/v1beta/models/gemini-2.5-pro:streamGenerateContent": "gemini-2.5-pro",
		"/google/v1/models/a/models/b:countTokens":            "a/models/b",
	} {
		assert.Equal(t, assert.Must(read(t, path, `{}`))(t).Model, want)
	}
	assert.Equal(t, assert.Must(read(t, "/v1beta/tunedModels/t:generateContent", `{"model":"m"}`))(t).Model, "")
	for _, name := range []string{"a%2Db", "a:generateContent/models/b", "a;b", strings.Repeat("a", 200)} {
		_, err := read(t, "/v1beta/models/"+name+":generateContent", `{}`)
		assert.ErrorContains(t, err, "plain /models/MODEL:METHOD")
	}
}

func TestRequestsListTheirToolsAndCountMediaAsSuch(t *testing.T) {
	tools := modeltest.WithTools(`{"functionDeclarations":[{"name":"a"},{"name":"b"}],"googleSearch":{}},{"mcpServers":[{}]}`)
	assert.Equal(t, assert.Must(read(t, usualPath, tools))(t).Offered, []string{"a", "b", "type:google_search", "type:mcp"})

	image := assert.Must(read(t, usualPath, withParts(`{"inline_data":{"data":"`+strings.Repeat("Qx7/", 100_000)+`"}}`)))(t)
	if image.Tokens > 2*model.MediaTokens || image.MaxTokens < model.ContextWindow {
		t.Errorf("got an estimate of %d, and at most %d", image.Tokens, image.MaxTokens)
	}
}
