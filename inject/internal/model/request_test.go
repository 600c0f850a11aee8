package model

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func read(t testing.TB, p Provider, body string) (Request, error) {
	return ReadRequest(t.Context(), p, strings.NewReader(body), "")
}

func mustRead(t testing.TB, p Provider, body string) Request {
	t.Helper()
	request, err := read(t, p, body)
	if err != nil {
		t.Fatalf("%.200s: %v", body, err)
	}
	return request
}

func describe(f Fetch) string {
	scheme := "http"
	if f.Secure {
		scheme = "https"
	}
	return fmt.Sprintf("%s %s://%s%s", f.Method, scheme, f.Target, f.Path)
}

// reach lists a request's fetches, and then its tools in sorted order.
func reach(r Request) string {
	var all []string
	for _, f := range r.Fetches {
		all = append(all, describe(f))
	}
	return strings.Join(append(all, slices.Sorted(slices.Values(r.Tools))...), ", ")
}

func isMalformed(err error) bool {
	return err != nil && !errors.Is(err, ErrTooLarge) && !errors.Is(err, ErrUnreadable)
}

func inBlocks(s string) string { return `{"messages":[{"role":"user","content":[` + s + `]}]}` }
func inItems(s string) string  { return `{"input":[` + s + `]}` }
func inParts(s string) string  { return inItems(`{"role":"user","content":[` + s + `]}`) }
func inTools(s string) string  { return `{"tools":[` + s + `]}` }

const (
	link = `"https://a.example/x"`
	get  = "GET https://a.example:443/x"
	post = "POST https://a.example:443/x"

	image = `{"type":"image","source":{"type":"url","url":` + link + `}}`
	// bait is free-form data with all that would matter anywhere else.
	bait = `{"type":"url","url":` + link + `,"URL":1,"file_id":"f","tools":[{"type":"web_search"},7],"content":[` + image + `]}`
)

var reachTests = []struct {
	provider   Provider
	body, want string
}{
	{Anthropic, inBlocks(image + "," + image), get},
	{Anthropic, inBlocks(`{"type":"image","sourc\u0065":{"\u0075rl":"https:\/\/a\u002eexample/x"}}`), get},
	{Anthropic, inBlocks(`{"type":"tool_result","content":[{"type":"document","source":{"type":"content","content":[` + image + `]}}]}`), get},
	{Anthropic, inBlocks(`{"type":"web_fetch_tool_result","content":{"type":"web_fetch_result","url":"https://b.example","content":{"type":"document","source":{"type":"url","url":` + link + `}}}}`), get},
	{Anthropic, `{"system":[` + image + `]}`, get},
	{Anthropic, `{"new":[[{"metadata":{"input":{"input_schema":` + image + `}}}]]}`, get},
	{Anthropic, `{"requests":[{"params":` + inBlocks(image) + `},{"params":{"metadata":` + bait + `,"container":"c"}}]}`, get + ", stored"},
	{Anthropic, `{"mcp_servers":[{"type":"url","url":` + link + `}],"tools":[{"type":"mcp_toolset","configs":{"url":{}},"tools":[{"input_schema":` + bait + `}]}]}`, post},
	{Anthropic, `{"mcp_servers":[{"name":"mail"}]}`, "connector"},
	{Anthropic, `{"mcp_servers":[{"type":"tunnel","url":` + link + `}]}`, post + ", connector"},
	{Anthropic, inTools(`{"type":"web_search_20250305"},{"type":"web_search_20260318"}`), "web_search"},
	{Anthropic, inTools(`{"type":"web_fetch_20260318","url_sources":{"client_tool_results":{"tools":[{"type":"tool_reference"}]}}}`), "web_fetch"},
	{Anthropic, inTools(`{"type":"code_execution_20260521"},{"type":"bash_code_execution_20250825"}`), "code_execution"},
	{Anthropic, inTools(`{"type":"tool_search_tool_bm25"},{"type":"tool_search_tool_regex_20251119"}`), "tool_search"},
	{Anthropic, inTools(`{"type":"advisor_20260301"},{"type":"bash_remote_20270101"},{"type":"custom_20270101"},{"type":"function"}`), "advisor, bash_remote, custom, function"},
	{Anthropic, inBlocks(`{"type":"compaction","tool_changes":[{"type":"tool_addition","tool":{"type":"tool_definition","definition":{"type":"web_fetch_20250910"}}}]}`), "web_fetch"},
	{Anthropic, inBlocks(`{"type":"document","source":{"type":"file","file_id":"f"}}`), "stored"},
	{Anthropic, inBlocks(`{"type":"container_upload","file_id":"f"}`), "stored"},
	{Anthropic, `{"container":{"id":"c"}}`, "stored"},
	{Anthropic, `{"container":{"skills":[{"type":"anthropic"}]}}`, "stored"},
	{Anthropic, `{"requests":[{"params":{"thread":{"previous_message_id":"a"}}},{"params":{"thread":{"previous_message_id":"b"}}}]}`, "stored"},

	{Anthropic, `{"container":null,"tools":null,"mcp_servers":[],"diagnostics":{"previous_message_id":"m"}}`, ""},
	{Anthropic, inTools(`{"name":"a","input_schema":` + bait + `,"input_examples":[` + bait + `]},{"type":"custom"},{"type":null}`), ""},
	{Anthropic, inTools(`{"type":"bash_20250124"},{"type":"text_editor_20250728"},{"type":"computer_20251124"},{"type":"memory_20250818"},{"type":"browser_toolset_20260801","configs":{"type":{}}}`), ""},
	{Anthropic, inBlocks(`{"type":"tool_use","input":` + bait + `},{"type":"server_tool_use","input":` + bait + `},{"type":"mcp_tool_use","input":` + bait + `}`), ""},
	{Anthropic, inBlocks(`{"type":"text","text":"see https://a.example \ud83d","citations":[` + bait + `]}`), ""},
	{Anthropic, inBlocks(`{"type":"web_search_tool_result","content":[{"type":"web_search_result","url":"not a URL"}]}`), ""},
	{Anthropic, inBlocks(`{"type":"tool_result","content":[{"type":"search_result","source":` + link + `},{"type":"browser_state","tabs":[{"url":"about:blank"}]}]}`), ""},
	{Anthropic, inBlocks(`{"type":"document","citations":{"enabled":true},"source":{"type":"base64","data":"AAAA"}},{"type":"new_tool_use","input":{"path":"a"}}`), ""},
	{Anthropic, `{"metadata":` + bait + `,"output_config":{"format":{"schema":` + bait + `}},"safeguards":[{"classifier_context":` + bait + `}]}`, ""},

	{OpenAI, inParts(`{"type":"input_image","image_url":` + link + `,"file_id":null}`), get},
	{OpenAI, inParts(`{"type":"input_audio","audio_url":` + link + `}`), get},
	{OpenAI, inItems(`{"type":"function_call_output","output":[{"type":"input_file","file_url":` + link + `}]}`), get},
	{OpenAI, inItems(`{"type":"computer_call_output","output":{"type":"computer_screenshot","image_url":` + link + `}}`), get},
	{OpenAI, inBlocks(`{"type":"image_url","image_url":{"url":` + link + `}}`), get},
	{OpenAI, `{"prompt":{"id":"p","variables":{"url":"text","metadata":{"type":"input_image","image_url":` + link + `}}}}`, get + ", stored"},
	{OpenAI, inTools(`{"type":"image_generation","background":"auto","input_image_mask":{"image_url":` + link + `}}`), get + ", image_generation"},
	{OpenAI, inTools(`{"type":"mcp","server_url":` + link + `,"headers":{"URL":"a"}}`), post},
	{OpenAI, inTools(`{"type":"mcp","server_url":` + link + `,"tunnel_id":"t"}`), post + ", connector"},
	{OpenAI, inTools(`{"type":"mcp","connector_id":"connector_mail"}`), "connector"},
	{OpenAI, inTools(`{"type":"mcp","server_label":"mail"}`), "connector"},
	{OpenAI, inTools(`{"type":"web_search_preview_2025_03_11"},{"type":"web_search","execution":"client"}`), "web_search"},
	{OpenAI, inItems(`{"type":"additional_tools","tools":[{"type":"namespace","tools":[{"type":"web_search"}]}]}`), "web_search"},
	{OpenAI, inItems(`{"type":"tool_search_output","tools":[{"type":"mcp","server_url":` + link + `}]}`), post},
	{OpenAI, `{"type":"response.create","response":` + inTools(`{"type":"web_search"}`) + `}`, "web_search"},
	{OpenAI, `{"web_search_options":{}}`, "web_search"},
	{OpenAI, `{"model":"gpt-5-search-api"}`, "web_search"},
	{OpenAI, inTools(`{"type":"code_interpreter","container":{"type":"auto","file_ids":[]}}`), "code_execution"},
	{OpenAI, inTools(`{"type":"code_interpreter","container":"c"}`), "code_execution, stored"},
	{OpenAI, inTools(`{"type":"shell","execution":"client"}`), "code_execution"},
	{OpenAI, inTools(`{"type":"shell","environment":{"type":"container_auto","skills":[{"skill_id":"s"}]}}`), "code_execution, stored"},
	{OpenAI, inTools(`{"type":"tool_search","execution":"server"},{"type":"bash_20250124"}`), "bash, tool_search"},
	{OpenAI, inTools(`{"type":"file_search","vector_store_ids":["v"]}`), "stored"},
	{OpenAI, `{"conversation":{"id":"c"},"background":true}`, "background, stored"},
	{OpenAI, inItems(`{"type":"item_reference","id":"i"}`), "stored"},
	{OpenAI, inItems(`{"id":"i"}`), "stored"},
	{OpenAI, inItems(`{"id":"i","type":null,"role":"user"}`), "stored"},
	{OpenAI, inItems(`{"type":"reasoning","id":"i","content":[],"encrypted_content":""}`), "stored"},
	{OpenAI, inItems(`{"type":"image_generation_call","id":"i"}`), "stored"},
	{OpenAI, inItems(`{"type":"code_interpreter_call","container_id":"c"}`), "stored"},
	{OpenAI, inBlocks(`{"type":"file","file":{"file_id":"f"}}`), "stored"},
	{OpenAI, `{"messages":[{"role":"assistant","audio":{"id":"a"}}]}`, "stored"},

	{OpenAI, `{"model":"o3-deep-research","input":` + link + `,"background":false,"conversation":null,"store":true}`, ""},
	{OpenAI, inParts(`{"type":"input_image","image_url":"DATA:image/png;base64,AA AA"}`), ""},
	{OpenAI, inTools(`{"type":"function","parameters":` + bait + `,"output_schema":` + bait + `},{"type":"function","function":{"parameters":` + bait + `}},{"type":"custom","format":{"type":"grammar","definition":"a"}}`), ""},
	{OpenAI, inTools(`{"type":"local_shell"},{"type":"apply_patch"},{"type":"tool_search","execution":"client"},{"type":"shell","environment":{"type":"local"}},{"type":"computer_use_preview","environment":"linux"}`), ""},
	{OpenAI, inItems(`{"type":"tool_search_call","arguments":` + bait + `},{"type":"local_shell_call","action":{"env":{"URL":"a"}}},{"type":"web_search_call","id":"w","action":{"type":"open_page","url":` + link + `}}`), ""},
	{OpenAI, inItems(`{"type":"mcp_list_tools","tools":[{"input_schema":` + bait + `,"annotations":` + bait + `}]},{"type":"file_search_call","results":[` + bait + `]}`), ""},
	{OpenAI, inItems(`{"id":"m","role":"assistant","content":[{"type":"output_text","annotations":[` + bait + `]}]},{"type":"reasoning","id":"r","content":null,"encrypted_content":"AAAA"}`), ""},
	{OpenAI, `{"client_metadata":` + bait + `,"text":{"format":{"schema":` + bait + `}},"tool_choice":{"type":"allowed_tools","tools":[{"type":"mcp","server_label":"a"}]}}`, ""},
}

func TestReach(t *testing.T) {
	for _, test := range reachTests {
		for _, body := range []string{test.body, withTypeLast(t, test.body)} {
			if got := reach(mustRead(t, test.provider, body)); got != test.want {
				t.Errorf("%s:\ngot  %q\nwant %q", body, got, test.want)
			}
		}
	}
}

var malformedTests = []struct {
	provider Provider
	body     string
	want     error
}{
	{OpenAI, ``, errNotObject},
	{OpenAI, `null`, errNotObject},
	{OpenAI, `[{}]`, errNotObject},
	{OpenAI, "\ufeff{}", errNotObject},
	{OpenAI, `{}{}`, errTrailing},
	{OpenAI, `{} x`, errTrailing},
	{OpenAI, `{} "`, errTrailing},
	{OpenAI, `{"a":1`, errSyntax},
	{OpenAI, `{"a":1,}`, errSyntax},
	{OpenAI, `{"a":[1,]}`, errSyntax},
	{OpenAI, `{"a":[1}}`, errSyntax},
	{OpenAI, `{"a" 1}`, errSyntax},
	{OpenAI, `{"a":01}`, errSyntax},
	{OpenAI, `{"a":1e+}`, errSyntax},
	{OpenAI, `{"a":-0.5E-3,"b":1.}`, errSyntax},
	{OpenAI, `{"a":NaN}`, errSyntax},
	{OpenAI, `{"a":"\x"}`, errSyntax},
	{OpenAI, `{"a":"\u12"}`, errSyntax},
	{OpenAI, "{\"a\":\"a line\nbreak in a string\"}", errSyntax},
	{OpenAI, "{\"metadata\":\"\xed\xa0\x80\"}", errSyntax},
	{OpenAI, "{\"\xc3\":1}", errSyntax},

	{OpenAI, `{"tools":[],"b":{"tools":[]},"t\u006fols":[]}`, errDuplicate},
	{OpenAI, `{"metadata":{"😀":1,"\ud83d\ude00":2}}`, errDuplicate},

	{OpenAI, `{"Tools":[]}`, errLookalike},
	{OpenAI, `{"toolſ":[]}`, errLookalike},
	{OpenAI, `{"bac\u212Aground":true}`, errLookalike},
	{OpenAI, `{"too\ud800ls":[]}`, errLookalike},
	{OpenAI, `{"tools\u0000":[]}`, errLookalike},
	{Anthropic, inBlocks(`{"type":"tool_use","Type":"image"}`), errLookalike},
	{Anthropic, inBlocks(`{"source":{"URL":` + link + `}}`), errLookalike},

	{OpenAI, `{"tools":{"type":"web_search"}}`, errWrongType},
	{OpenAI, inTools(`"web_search"`), errWrongType},
	{OpenAI, inTools(`[{"type":"web_search"}]`), errWrongType},
	{OpenAI, inTools(`{"type":["web_search"]}`), errWrongType},
	{OpenAI, `{"background":"true"}`, errWrongType},
	{OpenAI, `{"background":1}`, errWrongType},
	{OpenAI, `{"previous_response_id":{}}`, errWrongType},
	{OpenAI, `{"model":false}`, errWrongType},
	{OpenAI, inParts(`{"image_url":[` + link + `]}`), errWrongType},

	{Anthropic, inBlocks(`{"input":` + image + `,"type":"tool_result"}`), errMisplaced},
	{Anthropic, inBlocks(`{"citations":[{"URL":` + link + `}]}`), errMisplaced},
	{Anthropic, inBlocks(`{"type":"image","source":` + link + `}`), errMisplaced},
	{Anthropic, inBlocks(`{"type":"image","url":` + link + `}`), errMisplaced},
	{OpenAI, inItems(`{"type":"new_call","action":{"url":` + link + `}}`), errMisplaced},

	{OpenAI, inTools(`{"type":""}`), errToolType},
	{OpenAI, inTools(`{"type":"Function"}`), errToolType},
	{OpenAI, inTools(`{"type":"stored_20270101"}`), errToolType},
	{OpenAI, inTools(`{"type":"function` + strings.Repeat("a", 57) + `"}`), errToolType},
	{OpenAI, inTools(`{"type":"function` + strings.Repeat("a", maxType) + `"}`), errToolType},
	{Anthropic, inTools(`{"type":"bash_*"}`), errToolType},

	{OpenAI, inItems(`{"type":"item_\udc00reference"}`), errUnprintable},
	{OpenAI, `{"model":"\u001b[2J"}`, errUnprintable},
	{OpenAI, inParts(`{"file_url":"https://a.example/\ud800"}`), errUnprintable},
}

func TestMalformed(t *testing.T) {
	for _, test := range malformedTests {
		if _, err := read(t, test.provider, test.body); !errors.Is(err, test.want) {
			t.Errorf("%q: got %v, want %v", test.body, err, test.want)
		}
	}
	if _, err := read(t, 0, `{}`); !isMalformed(err) {
		t.Errorf("no provider: got %v", err)
	}
}

func TestURLs(t *testing.T) {
	for url, want := range map[string]string{
		"HTTP://A.Example.":              "GET http://a.example:80/",
		"https://a.example:8443?q=/b#c":  "GET https://a.example:8443/",
		"https://a.example/@b/%2e/é#c?d": "GET https://a.example:443/@b/%2e/é",
		"http://0x7f.1/":                 "GET http://127.0.0.1:80/",
		"http://2130706433":              "GET http://127.0.0.1:80/",
		"https://[::1]/":                 "GET https://[::1]:443/",
	} {
		if got := reach(mustRead(t, OpenAI, inParts(`{"file_url":"`+url+`"}`))); got != want {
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
		_, err := read(t, OpenAI, inParts(`{"file_url":"`+url+`"}`))
		if !isMalformed(err) || errors.Is(err, errSyntax) || strings.Contains(err.Error(), "cret") {
			t.Errorf("%q: got %v, want an error about the URL that does not repeat it", url, err)
		}
	}
	if _, err := read(t, OpenAI, inTools(`{"type":"mcp","server_url":"data:,"}`)); !isMalformed(err) {
		t.Errorf("a server at a data URL: got %v", err)
	}
}

func TestTopLevelFields(t *testing.T) {
	long := strings.Repeat("€", 100)
	for _, test := range []struct {
		provider Provider
		body     string
		want     Request
	}{
		{OpenAI, `{"model":"m","previous_response_id":"r","input":[{"type":"message","model":"n"}],"type":"response.create"}`, Request{Type: "response.create", Model: "m", Previous: "r"}},
		{OpenAI, `{"type":"response.inject","response_id":"r"}`, Request{Type: "response.inject", Previous: "r"}},
		{OpenAI, `{"type":"` + long + `","model":"` + long + `"}`, Request{Model: long[:198]}},
		{Anthropic, `{"model":"m","thread":{"type":"continue","previous_message_id":"msg"}}`, Request{Model: "m", Previous: "msg"}},
	} {
		if diff := cmp.Diff(test.want, mustRead(t, test.provider, test.body), cmpopts.IgnoreFields(Request{}, "Tokens", "MostTokens")); diff != "" {
			t.Errorf("%s: (-want +got)\n%s", test.body, diff)
		}
	}
}

func TestMediaIsNotCountedAsText(t *testing.T) {
	blob := strings.Repeat("A", 1_000_000)
	for _, test := range []struct {
		provider Provider
		body     string
		want     int64
	}{
		{Anthropic, inBlocks(`{"source":{"data":"` + blob + `","type":"base64"}}`), mediaTokens},
		{Anthropic, inBlocks(`{"source":{"data":"` + blob + `","type":"text"}}`), 250_000},
		{OpenAI, inParts(`{"image_url":"data:image/png;base64,` + blob + `"}`), mediaTokens},
		{OpenAI, inParts(`{"file_data":"` + blob + `"}`), mediaTokens},
		{OpenAI, inBlocks(`{"input_audio":{"data":"` + blob + `"}}`), mediaTokens},
		{OpenAI, inItems(`{"result":"` + blob + `","type":"image_generation_call"}`), mediaTokens},
		{OpenAI, inParts(`{"text":"data:` + blob + `"}`), 250_000},
	} {
		if got := mustRead(t, test.provider, test.body).Tokens; got < test.want || got > test.want+50 {
			t.Errorf("%.80s: got %d tokens, want about %d", test.body, got, test.want)
		}
	}
}

// numbered joins n copies of format, each with its own number.
func numbered(n int, format string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(items, ",")
}

func TestBounds(t *testing.T) {
	a := func(n int) string { return strings.Repeat("a", n) }
	for name, test := range map[string]struct {
		bound int
		body  func(n int) string
	}{
		"depth": {maxDepth, func(n int) string {
			return `{"metadata":` + strings.Repeat("[", n-1) + strings.Repeat("]", n-1) + `}`
		}},
		"values":  {maxValues, func(n int) string { return `{"a":[0` + strings.Repeat(",0", n-3) + `]}` }},
		"keys":    {maxKeys, func(n int) string { return `{"metadata":{` + numbered(n-1, `"%d":0`) + `}}` }},
		"key":     {maxText, func(n int) string { return `{"` + a(n) + `":0}` }},
		"number":  {maxText, func(n int) string { return `{"a":` + strings.Repeat("1", n) + `}` }},
		"URL":     {maxText, func(n int) string { return `{"url":"http://a?` + a(n-len("http://a?")) + `"}` }},
		"fetches": {maxFetches, func(n int) string { return inParts(numbered(n, `{"url":"http://a/%d"}`)) }},
		"paths":   {maxURLBytes >> 10, func(n int) string { return inParts(numbered(n, `{"url":"http://a/%01022d"}`)) }},
		"tools":   {maxTools, func(n int) string { return inTools(numbered(n, `{"type":"t%d"}`)) }},
		"id":      {maxID, func(n int) string { return `{"previous_response_id":"` + a(n) + `"}` }},
		"size":    {MaxSize, func(n int) string { return `{"a":"` + a(n-len(`{"a":""}`)) + `"}` }},
	} {
		if _, err := read(t, OpenAI, test.body(test.bound)); err != nil {
			t.Errorf("%s, at the bound: %v", name, err)
		}
		if _, err := read(t, OpenAI, test.body(test.bound+1)); !errors.Is(err, ErrTooLarge) {
			t.Errorf("%s, past the bound: got %v", name, err)
		}
	}
}

func TestHistoryReadByteByByte(t *testing.T) {
	for _, p := range []Provider{Anthropic, OpenAI} {
		body := history(p, 20<<10)
		got, err := ReadRequest(t.Context(), p, iotest.DataErrReader(iotest.OneByteReader(strings.NewReader(body))), "")
		got.Offered = slices.DeleteFunc(got.Offered, regexp.MustCompile(`^t\d+$`).MatchString)
		whole := mustRead(t, p, body)
		if diff := cmp.Diff(Request{Model: "m", Tokens: whole.Tokens, MostTokens: whole.MostTokens, Offered: []string{}}, got); err != nil || diff != "" {
			t.Errorf("provider %d: %v (-want +got)\n%s", p, err, diff)
		}
	}
}

// history returns a coding agent's request of at least size bytes, in many short turns.
func history(p Provider, size int) string {
	code := strings.Repeat(`    12→\tif err := fetch(ctx, \"https://a.example/\"); err != nil { // try once more\n`, 12)
	const schema = `{"type":"object","properties":{"url":{"type":"string","description":"What to fetch"}},"required":["url"]}`
	head := `{"model":"m","tools":[` + numbered(20, `{"name":"t%d","input_schema":`+schema+`}`) + `],"messages":[`
	turn := `{"role":"assistant","content":[{"type":"text","text":"I will read the file first."},` +
		`{"type":"tool_use","id":"toolu_01","name":"Read","input":{"file_path":"/src/main.go","limit":12}}]},` +
		`{"role":"user","content":[{"tool_use_id":"toolu_01","type":"tool_result","content":"` + code + `"}]},`
	if p == OpenAI {
		head = `{"model":"m","input":[{"type":"additional_tools","tools":[` + numbered(20, `{"type":"function","name":"t%d","parameters":`+schema+`}`) + `]},`
		turn = `{"type":"reasoning","id":"rs_1","summary":[],"encrypted_content":"` + strings.Repeat("gAAA", 100) + `"},` +
			`{"type":"function_call","call_id":"call_1","name":"exec","arguments":"{\"cmd\":\"cat main.go\"}"},` +
			`{"type":"function_call_output","call_id":"call_1","output":"` + code + `"},`
	}
	return head + strings.Repeat(turn, (size-len(head))/len(turn)+1) + `{"role":"user","content":"Go on."}]}`
}

func BenchmarkReadMiB(b *testing.B) {
	for _, test := range []struct {
		name     string
		provider Provider
		coding   string
	}{
		{"messages", Anthropic, ""}, {"messages-gzip", Anthropic, "gzip"}, {"responses", OpenAI, ""}, {"responses-zstd", OpenAI, "zstd"},
	} {
		body := encode(b, test.coding, strings.NewReader(history(test.provider, 1<<20)))
		b.Run(test.name, func(b *testing.B) {
			b.SetBytes(1 << 20)
			b.ReportAllocs()
			for b.Loop() {
				if _, err := ReadRequest(b.Context(), test.provider, strings.NewReader(body), test.coding); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
