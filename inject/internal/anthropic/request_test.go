package anthropic_test

import (
	"testing"

	"github.com/sandstile/sandstile/inject/internal/anthropic"
	"github.com/sandstile/sandstile/inject/internal/model/modeltest"
)

// requestTests pairs a request with the summary of its fetches and provider tools.
var requestTests = []struct{ body, want string }{
	{modeltest.WithBlocks(modeltest.ImageBlock + "," + modeltest.ImageBlock), modeltest.Get},
	{modeltest.WithBlocks(`{"type":"image","sourc\u0065":{"\u0075rl":"https:\/\/a\u002eexample/x"}}`), modeltest.Get},
	{modeltest.WithBlocks(`{"type":"tool_result","content":[{"type":"document","source":{"type":"content","content":[` + modeltest.ImageBlock + `]}}]}`), modeltest.Get},
	{modeltest.WithBlocks(`{"type":"web_fetch_tool_result","content":{"type":"web_fetch_result","url":"https://b.example","content":{"type":"document","source":{"type":"url","url":` + modeltest.URL + `}}}}`), modeltest.Get},
	{`{"system":[` + modeltest.ImageBlock + `]}`, modeltest.Get},
	{`{"new":[[{"metadata":{"input":{"input_schema":` + modeltest.ImageBlock + `}}}]]}`, modeltest.Get},
	{`{"requests":[{"params":` + modeltest.WithBlocks(modeltest.ImageBlock) + `},{"params":{"metadata":` + modeltest.Decoy + `,"container":"c"}}]}`, modeltest.Get + ", stored"},
	{`{"mcp_servers":[{"type":"url","url":` + modeltest.URL + `}],"tools":[{"type":"mcp_toolset","configs":{"url":{}},"tools":[{"input_schema":` + modeltest.Decoy + `}]}]}`, modeltest.Post},
	{`{"mcp_servers":[{"name":"mail"}]}`, "connector"},
	{`{"mcp_servers":[{"type":"tunnel","url":` + modeltest.URL + `}]}`, modeltest.Post + ", connector"},
	{modeltest.WithTools(`{"type":"web_search_20250305"},{"type":"web_search_20260318"}`), "web_search"},
	{modeltest.WithTools(`{"type":"web_fetch_20260318","url_sources":{"client_tool_results":{"tools":[{"type":"tool_reference"}]}}}`), "web_fetch"},
	{modeltest.WithTools(`{"type":"code_execution_20260521"},{"type":"bash_code_execution_20250825"}`), "code_execution"},
	{modeltest.WithTools(`{"type":"tool_search_tool_bm25"},{"type":"tool_search_tool_regex_20251119"}`), "tool_search"},
	{modeltest.WithTools(`{"type":"advisor_20260301"},{"type":"bash_remote_20270101"},{"type":"custom_20270101"},{"type":"function"}`), "advisor, bash_remote, custom, function"},
	{modeltest.WithBlocks(`{"type":"compaction","tool_changes":[{"type":"tool_addition","tool":{"type":"tool_definition","definition":{"type":"web_fetch_20250910"}}}]}`), "web_fetch"},
	{modeltest.WithBlocks(`{"type":"document","source":{"type":"file","file_id":"f"}}`), "stored"},
	{modeltest.WithBlocks(`{"type":"container_upload","file_id":"f"}`), "stored"},
	{`{"container":{"id":"c"}}`, "stored"},
	{`{"container":{"skills":[{"type":"anthropic"}]}}`, "stored"},
	{`{"requests":[{"params":{"thread":{"previous_message_id":"a"}}},{"params":{"thread":{"previous_message_id":"b"}}}]}`, "stored"},

	// These requests need no rule.
	{`{"container":null,"tools":null,"mcp_servers":[],"diagnostics":{"previous_message_id":"m"}}`, ""},
	{modeltest.WithTools(`{"name":"a","input_schema":` + modeltest.Decoy + `,"input_examples":[` + modeltest.Decoy + `]},{"type":"custom"},{"type":null}`), ""},
	{modeltest.WithTools(`{"type":"bash_20250124"},{"type":"text_editor_20250728"},{"type":"computer_20251124"},{"type":"memory_20250818"},{"type":"browser_toolset_20260801","configs":{"type":{}}}`), ""},
	{modeltest.WithBlocks(`{"type":"tool_use","input":` + modeltest.Decoy + `},{"type":"server_tool_use","input":` + modeltest.Decoy + `},{"type":"mcp_tool_use","input":` + modeltest.Decoy + `}`), ""},
	{modeltest.WithBlocks(`{"type":"text","text":"see https://a.example \ud83d","citations":[` + modeltest.Decoy + `]}`), ""},
	{modeltest.WithBlocks(`{"type":"web_search_tool_result","content":[{"type":"web_search_result","url":"not a URL"}]}`), ""},
	{modeltest.WithBlocks(`{"type":"tool_result","content":[{"type":"search_result","source":` + modeltest.URL + `},{"type":"browser_state","tabs":[{"url":"about:blank"}]}]}`), ""},
	{modeltest.WithBlocks(`{"type":"document","citations":{"enabled":true},"source":{"type":"base64","data":"AAAA"}},{"type":"new_tool_use","input":{"path":"a"}}`), ""},
	{`{"metadata":` + modeltest.Decoy + `,"output_config":{"format":{"schema":` + modeltest.Decoy + `}},"safeguards":[{"classifier_context":` + modeltest.Decoy + `}]}`, ""},
}

func TestRequestsFindFetchesAndProviderTools(t *testing.T) {
	for _, test := range requestTests {
		modeltest.WantSummary(t, anthropic.Requests, test.body, test.want)
	}
}

func FuzzRequests(f *testing.F) {
	for _, test := range requestTests {
		f.Add(test.body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		_, _ = modeltest.CompareWithOracle(t, anthropic.Requests, body)
	})
}
