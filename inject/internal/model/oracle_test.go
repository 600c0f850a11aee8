package model

import (
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/sandstile/sandstile/allowlist"
)

// A node is a JSON value as encoding/json reads it.
type node struct {
	raw     string
	text    *string
	items   []node
	members map[string]node
}

func (n *node) UnmarshalJSON(p []byte) error {
	n.raw = string(p)
	switch p[0] {
	case '"':
		return json.Unmarshal(p, &n.text)
	case '[':
		return json.Unmarshal(p, &n.items)
	case '{':
		return json.Unmarshal(p, &n.members)
	}
	return nil
}

func (n node) str(key string) string {
	if text := n.members[key].text; text != nil {
		return *text
	}
	return ""
}

// withTypeLast rewrites body so that each object ends with its type.
func withTypeLast(t *testing.T, body string) string {
	var root node
	if err := json.Unmarshal([]byte(body), &root); err != nil {
		t.Fatalf("%s: %v", body, err)
	}
	var write func(n node) string
	write = func(n node) string {
		var parts []string
		for _, item := range n.items {
			parts = append(parts, write(item))
		}
		if n.members == nil && parts == nil {
			return n.raw
		} else if n.members == nil {
			return "[" + strings.Join(parts, ",") + "]"
		}
		for _, key := range slices.Sorted(maps.Keys(n.members)) {
			if key != "type" {
				parts = append(parts, `"`+key+`":`+write(n.members[key]))
			}
		}
		if typ, ok := n.members["type"]; ok {
			parts = append(parts, `"type":`+write(typ))
		}
		return "{" + strings.Join(parts, ",") + "}"
	}
	return write(root)
}

// An oracle walks a whole tree, with its own idea of what is data, and reports what
// a Request lacks.
type oracle struct {
	*testing.T
	got Request
}

func (o oracle) isData(n node, key, path string) bool {
	typ := n.str("type")
	switch key {
	case "metadata", "client_metadata":
		return path == "" || path == "/requests/params"
	case "input_schema", "input_examples", "parameters", "output_schema", "headers", "configs", "url_sources":
		return slices.ContainsFunc([]string{"/tools", "/definition", "/function", "/functions"}, func(end string) bool { return strings.HasSuffix(path, end) })
	case "schema", "classifier_context", "internal_chat_message_metadata_passthrough":
		return path != ""
	case "annotations":
		return typ == "output_text" || path == "/messages" || strings.HasSuffix(path, "/tools")
	case "input":
		return path != "" && (strings.HasSuffix(typ, "tool_use") || typ == "custom_tool_call")
	case "citations":
		return typ == "text"
	case "tabs", "state_changes":
		return typ == "browser_state"
	case "arguments", "action", "results", "outputs", "error":
		return path != "" && (strings.HasSuffix(typ, "_call") || typ == "mcp_approval_request")
	case "url":
		return typ == "web_search_result" || typ == "web_fetch_result"
	}
	return false
}

func (o oracle) walk(n node, path string) {
	for _, item := range n.items {
		o.walk(item, path)
	}
	for key, value := range n.members {
		if o.isData(n, key, path) {
			continue
		}
		if path != "/prompt/variables" { // whose keys are the user's names
			o.check(strings.Map(foldCase, key), value, path)
		}
		o.walk(value, path+"/"+key)
	}
}

func (o oracle) check(key string, value node, path string) {
	switch key {
	case "url", "image_url", "file_url", "audio_url", "server_url":
		if value.text != nil && !strings.HasPrefix(strings.ToLower(*value.text), "data:") {
			o.wantFetch(*value.text)
		}
	case "file_id", "container_id", "skill_id":
		o.wantTool(value.text != nil, "stored")
	case "connector_id":
		o.wantTool(value.text != nil, "connector")
	case "tools":
		for _, tool := range value.items {
			if typ := tool.str("type"); !strings.HasPrefix(path, "/tool_choice") {
				o.wantTool(typ == "web_search" || typ == "web_search_20250305", "web_search")
				o.wantTool(typ == "web_fetch_20250910", "web_fetch")
				if len(o.got.Tools) == 0 && !mayRunOnClient(typ) {
					o.Errorf("missed the tool %q", typ)
				}
			}
		}
	}
}

// foldCase gives the ASCII letter that encoding/json takes r for, if any.
func foldCase(r rune) rune {
	for c := 'a'; c <= 'z'; c++ {
		if strings.EqualFold(string(r), string(c)) {
			return c
		}
	}
	return r
}

func mayRunOnClient(typ string) bool {
	return slices.Contains([]string{
		"", "custom", "function", "namespace", "local_shell", "apply_patch", "shell", "tool_search", "mcp", "mcp_toolset",
		"bash", "text_editor", "memory", "computer", "computer_use", "computer_use_preview", "computer_toolset", "browser_toolset",
	}, strings.TrimRight(typ, "_0123456789"))
}

func (o oracle) wantTool(needed bool, name string) {
	if needed && !slices.Contains(o.got.Tools, name) {
		o.Errorf("missed the tool %s", name)
	}
}

func (o oracle) wantFetch(text string) {
	u, err := url.Parse(text)
	if err != nil { // it is stricter about a percent sign after the host
		if u, err = url.Parse(strings.ReplaceAll(text, "%", "%25")); err != nil {
			o.Fatalf("accepted the URL %q: %v", text, err)
		}
	}
	host, err := allowlist.ParseHost(u.Hostname())
	if err != nil || !slices.ContainsFunc(o.got.Fetches, func(f Fetch) bool { return f.Target.Host == host && f.Secure == (u.Scheme == "https") }) {
		o.Errorf("missed the URL %q", text)
	}
}

func FuzzReadRequest(f *testing.F) {
	for _, test := range reachTests {
		f.Add(test.provider == OpenAI, test.body)
	}
	for _, test := range malformedTests {
		f.Add(test.provider == OpenAI, test.body)
	}
	f.Fuzz(func(t *testing.T, openAI bool, body string) {
		p := Anthropic
		if openAI {
			p = OpenAI
		}
		got, err := read(t, p, body)
		slow, slowErr := ReadRequest(t.Context(), p, iotest.DataErrReader(iotest.OneByteReader(strings.NewReader(body))), "")
		if (err == nil) != (slowErr == nil) || reach(got) != reach(slow) || got.Model != slow.Model {
			t.Fatalf("got %v, %v; but byte by byte %v, %v", got, err, slow, slowErr)
		}
		valid := json.Valid([]byte(body)) && utf8.ValidString(body)
		if valid && (err == errSyntax || err == errTrailing) || !valid && err == nil { //nolint:errorlint // they are not wrapped
			t.Fatalf("got %v, but valid is %t", err, valid)
		}
		if err != nil {
			return
		}
		var root node
		if err := json.Unmarshal([]byte(body), &root); err != nil {
			t.Fatal(err)
		}
		oracle{t, got}.walk(root, "")
		if background := root.members["background"].raw == "true"; openAI && background != slices.Contains(got.Tools, "background") {
			t.Errorf("got the tools %v, but background is %t", got.Tools, background)
		}
	})
}

func FuzzString(f *testing.F) {
	for _, seed := range []string{
		`plain text, long enough`, `\"\\\/\b\f\n\r\t\u00e9\u00E9`, `é€😀�`, `\ud83d\ude00`, `\ud83d\ud83d\ude00\ude00`, `\ud83da\ude00`,
		`\ud83d\n`, `\u12g4`, `\q`, "\xe2\x82", "\xf0\x9f\x98a", "0123456\x1f89", "0123456\x7f89",
	} {
		f.Add(seed, uint8(0))
		f.Add(seed, uint8(200))
	}
	f.Fuzz(func(t *testing.T, content string, step uint8) {
		literal := []byte(`"` + content + `"`)
		l := lexer{keep: len(literal) * 3}
		var tokens []token
		for chunk := range slices.Chunk(literal, int(step)+1) {
			l.feed(chunk)
			for tok := l.next(); tok != starved; tok = l.next() {
				tokens = append(tokens, tok)
			}
		}
		accepted := len(tokens) == 1 && l.open == starved && !l.invalid

		var want string
		valid := json.Unmarshal(literal, &want) == nil && utf8.Valid(literal)
		if accepted != valid || valid && (string(l.text) != want || l.size != len(want)) {
			t.Errorf("got %q, accepted %t; want %q, %t", l.text, accepted, want, valid)
		}
	})
}
