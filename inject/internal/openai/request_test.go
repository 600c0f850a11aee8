package openai_test

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/sandstile/sandstile/inject/internal/model/modeltest"
	"github.com/sandstile/sandstile/inject/internal/openai"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// requestTests pairs a request with the summary of its fetches and provider tools.
var requestTests = []struct{ body, want string }{
	{modeltest.WithParts(`{"type":"input_image","image_url":` + modeltest.URL + `,"file_id":null}`), modeltest.Get},
	{modeltest.WithParts(`{"type":"input_audio","audio_url":` + modeltest.URL + `}`), modeltest.Get},
	{modeltest.WithItems(`{"type":"function_call_output","output":[{"type":"input_file","file_url":` + modeltest.URL + `}]}`), modeltest.Get},
	{modeltest.WithItems(`{"type":"computer_call_output","output":{"type":"computer_screenshot","image_url":` + modeltest.URL + `}}`), modeltest.Get},
	{modeltest.WithBlocks(`{"type":"image_url","image_url":{"url":` + modeltest.URL + `}}`), modeltest.Get},
	{`{"prompt":{"id":"p","variables":{"url":"text","metadata":{"type":"input_image","image_url":` + modeltest.URL + `}}}}`, modeltest.Get + ", stored"},
	{modeltest.WithTools(`{"type":"image_generation","background":"auto","input_image_mask":{"image_url":` + modeltest.URL + `}}`), modeltest.Get + ", image_generation"},
	{modeltest.WithTools(`{"type":"mcp","server_url":` + modeltest.URL + `,"headers":{"URL":"a"}}`), modeltest.Post},
	{modeltest.WithTools(`{"type":"mcp","server_url":` + modeltest.URL + `,"tunnel_id":"t"}`), modeltest.Post + ", connector"},
	{modeltest.WithTools(`{"type":"mcp","connector_id":"connector_mail"}`), "connector"},
	{modeltest.WithTools(`{"type":"mcp","server_label":"mail"}`), "connector"},
	{modeltest.WithTools(`{"type":"web_search_preview_2025_03_11"},{"type":"web_search","execution":"client"}`), "web_search"},
	{modeltest.WithItems(`{"type":"additional_tools","tools":[{"type":"namespace","tools":[{"type":"web_search"}]}]}`), "web_search"},
	{modeltest.WithItems(`{"type":"tool_search_output","tools":[{"type":"mcp","server_url":` + modeltest.URL + `}]}`), modeltest.Post},
	{`{"type":"response.create","response":` + modeltest.WithTools(`{"type":"web_search"}`) + `}`, "web_search"},
	{`{"web_search_options":{}}`, "web_search"},
	{`{"model":"gpt-5-search-api"}`, "web_search"},
	{modeltest.WithTools(`{"type":"code_interpreter","container":{"type":"auto","file_ids":[]}}`), "code_execution"},
	{modeltest.WithTools(`{"type":"code_interpreter","container":"c"}`), "code_execution, stored"},
	{modeltest.WithTools(`{"type":"shell","execution":"client"}`), "code_execution"},
	{modeltest.WithTools(`{"type":"shell","environment":{"type":"container_auto","skills":[{"skill_id":"s"}]}}`), "code_execution, stored"},
	{modeltest.WithTools(`{"type":"tool_search","execution":"server"},{"type":"bash_20250124"}`), "bash, tool_search"},
	{modeltest.WithTools(`{"type":"file_search","vector_store_ids":["v"]}`), "stored"},
	{`{"conversation":{"id":"c"},"background":true}`, "background, stored"},
	{modeltest.WithItems(`{"type":"item_reference","id":"i"}`), "stored"},
	{modeltest.WithItems(`{"id":"i"}`), "stored"},
	{modeltest.WithItems(`{"id":"i","type":null,"role":"user"}`), "stored"},
	{modeltest.WithItems(`{"type":"reasoning","id":"i","content":[],"encrypted_content":""}`), "stored"},
	{modeltest.WithItems(`{"type":"image_generation_call","id":"i"}`), "stored"},
	{modeltest.WithItems(`{"type":"code_interpreter_call","container_id":"c"}`), "stored"},
	{modeltest.WithBlocks(`{"type":"file","file":{"file_id":"f"}}`), "stored"},
	{`{"messages":[{"role":"assistant","audio":{"id":"a"}}]}`, "stored"},

	// These requests need no rule.
	{`{"model":"o3-deep-research","input":` + modeltest.URL + `,"background":false,"conversation":null,"store":true}`, ""},
	{modeltest.WithParts(`{"type":"input_image","image_url":"DATA:image/png;base64,AA AA"}`), ""},
	{modeltest.WithTools(`{"type":"function","parameters":` + modeltest.Decoy + `,"output_schema":` + modeltest.Decoy + `},{"type":"function","function":{"parameters":` + modeltest.Decoy + `}},{"type":"custom","format":{"type":"grammar","definition":"a"}}`), ""},
	{modeltest.WithTools(`{"type":"local_shell"},{"type":"apply_patch"},{"type":"tool_search","execution":"client"},{"type":"shell","environment":{"type":"local"}},{"type":"computer_use_preview","environment":"linux"}`), ""},
	{modeltest.WithItems(`{"type":"tool_search_call","arguments":` + modeltest.Decoy + `},{"type":"local_shell_call","action":{"env":{"URL":"a"}}},{"type":"web_search_call","id":"w","action":{"type":"open_page","url":` + modeltest.URL + `}}`), ""},
	{modeltest.WithItems(`{"type":"mcp_list_tools","tools":[{"input_schema":` + modeltest.Decoy + `,"annotations":` + modeltest.Decoy + `}]},{"type":"file_search_call","results":[` + modeltest.Decoy + `]}`), ""},
	{modeltest.WithItems(`{"id":"m","role":"assistant","content":[{"type":"output_text","annotations":[` + modeltest.Decoy + `]}]},{"type":"reasoning","id":"r","content":null,"encrypted_content":"AAAA"}`), ""},
	{`{"client_metadata":` + modeltest.Decoy + `,"text":{"format":{"schema":` + modeltest.Decoy + `}},"tool_choice":{"type":"allowed_tools","tools":[{"type":"mcp","server_label":"a"}]}}`, ""},
}

func TestRequestsFindFetchesAndProviderTools(t *testing.T) {
	for _, test := range requestTests {
		modeltest.WantSummary(t, openai.Requests, test.body, test.want)
	}
}

func TestMediaRequestsFindFetchesAndStoredFiles(t *testing.T) {
	for body, want := range map[string]string{
		`{"prompt":"see https://a.example/x","n":2}`:                                 "",
		`{"input":["a","https://a.example/x"]}`:                                      "",
		`{"images":[{"image_url":` + modeltest.URL + `}],"mask":{"file_id":"f"}}`:    modeltest.Get + ", stored",
		`{"image":[` + modeltest.URL + `]}`:                                          modeltest.Get,
		`{"input":[{"type":"image_url","image_url":{"url":` + modeltest.URL + `}}]}`: modeltest.Get,
		`{"images":[{"image_url":"data:image/png;base64,AAAA"}],"stream":true}`:      "",
	} {
		if got := modeltest.Summary(modeltest.MustRead(t, openai.MediaRequests, body)); got != want {
			t.Errorf("%s: got %q, want %q", body, got, want)
		}
	}
}

func FuzzRequests(f *testing.F) {
	for _, test := range requestTests {
		f.Add(test.body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		got, err := modeltest.CompareWithOracle(t, openai.Requests, body)
		if err != nil {
			return
		}
		var members map[string]json.RawMessage
		assert.NoError(t, json.Unmarshal([]byte(body), &members))
		if background := string(members["background"]) == "true"; background != slices.Contains(got.Tools, "background") {
			t.Errorf("got the tools %v, but background is %t", got.Tools, background)
		}
	})
}
