package modeltest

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
	"github.com/sandstile/sandstile/inject/internal/model"
	"github.com/sandstile/sandstile/inject/internal/model/schema"
)

// CompareWithOracle reads body, which may be anything, and returns the result. The test fails if
// reading it byte by byte gives another result, if invalid JSON is accepted, or if the result lacks a
// URL or a tool that an independent search of the decoded JSON finds.
func CompareWithOracle(t *testing.T, s *schema.Schema, body string) (model.Request, error) {
	got, err := Read(t, s, body)
	bytewise, bytewiseErr := s.Read(t.Context(), iotest.DataErrReader(iotest.OneByteReader(strings.NewReader(body))), "")
	if (err == nil) != (bytewiseErr == nil) || Summary(got) != Summary(bytewise) || got.Model != bytewise.Model {
		t.Fatalf("got %v, %v; but byte by byte %v, %v", got, err, bytewise, bytewiseErr)
	}
	if err != nil {
		return got, err
	}
	if !utf8.ValidString(body) {
		t.Fatal("accepted invalid UTF-8")
	}
	oracle{t, got}.walk(mustParse(t, body), "")
	return got, nil
}

// A jsonValue is a JSON value as encoding/json reads it.
type jsonValue struct {
	raw     string
	text    *string
	items   []jsonValue
	members map[string]jsonValue
}

func mustParse(t testing.TB, body string) jsonValue {
	var root jsonValue
	if err := json.Unmarshal([]byte(body), &root); err != nil {
		t.Fatalf("%s: %v", body, err)
	}
	return root
}

func (v *jsonValue) UnmarshalJSON(p []byte) error {
	v.raw = string(p)
	switch p[0] {
	case '"':
		return json.Unmarshal(p, &v.text)
	case '[':
		return json.Unmarshal(p, &v.items)
	case '{':
		return json.Unmarshal(p, &v.members)
	}
	return nil
}

func (v jsonValue) typeName() string {
	if text := v.members["type"].text; text != nil {
		return *text
	}
	return ""
}

// withTypeLast encodes v with "type" as the last key of each object.
func (v jsonValue) withTypeLast() string {
	var elements []string
	switch {
	case v.items != nil:
		for _, item := range v.items {
			elements = append(elements, item.withTypeLast())
		}
		return "[" + strings.Join(elements, ",") + "]"
	case v.members != nil:
		for _, key := range slices.Sorted(maps.Keys(v.members)) {
			if key != "type" {
				elements = append(elements, `"`+key+`":`+v.members[key].withTypeLast())
			}
		}
		if typeValue, ok := v.members["type"]; ok {
			elements = append(elements, `"type":`+typeValue.withTypeLast())
		}
		return "{" + strings.Join(elements, ",") + "}"
	}
	return v.raw
}

// An oracle walks a decoded request and reports what is missing from got. It deliberately shares no
// table with the schemas.
type oracle struct {
	t   *testing.T
	got model.Request
}

func (o oracle) walk(v jsonValue, path string) {
	for _, item := range v.items {
		o.walk(item, path)
	}
	for key, member := range v.members {
		if isOpaque(v.typeName(), key, path) {
			continue
		}
		if path != "/prompt/variables" { // The user chooses the keys of that object.
			o.checkMember(strings.Map(foldCase, key), member, path)
		}
		o.walk(member, path+"/"+key)
	}
}

// isOpaque reports whether a member of an object with the given type and path is free-form data.
func isOpaque(objectType, key, path string) bool {
	switch key {
	case "metadata", "client_metadata":
		return path == "" || path == "/requests/params"
	case "input_schema", "input_examples", "parameters", "output_schema", "headers", "configs", "url_sources":
		return slices.ContainsFunc([]string{"/tools", "/definition", "/function", "/functions"}, func(end string) bool { return strings.HasSuffix(path, end) })
	case "schema", "classifier_context", "internal_chat_message_metadata_passthrough":
		return path != ""
	case "annotations":
		return objectType == "output_text" || path == "/messages" || strings.HasSuffix(path, "/tools")
	case "input":
		return path != "" && (strings.HasSuffix(objectType, "tool_use") || objectType == "custom_tool_call")
	case "citations":
		return objectType == "text"
	case "tabs", "state_changes":
		return objectType == "browser_state"
	case "arguments", "action", "results", "outputs", "error":
		return path != "" && (strings.HasSuffix(objectType, "_call") || objectType == "mcp_approval_request")
	case "url":
		return objectType == "web_search_result" || objectType == "web_fetch_result"
	}
	return false
}

func (o oracle) checkMember(key string, value jsonValue, path string) {
	isString := value.text != nil
	switch key {
	case "url", "image_url", "file_url", "audio_url", "server_url":
		if isString && !strings.HasPrefix(strings.ToLower(*value.text), "data:") {
			o.wantFetch(*value.text)
		}
	case "file_id", "container_id", "skill_id":
		o.wantToolIf(isString, "stored")
	case "connector_id":
		o.wantToolIf(isString, "connector")
	case "tools":
		if strings.HasPrefix(path, "/tool_choice") {
			return
		}
		for _, tool := range value.items {
			toolType := tool.typeName()
			o.wantToolIf(toolType == "web_search" || toolType == "web_search_20250305", "web_search")
			o.wantToolIf(toolType == "web_fetch_20250910", "web_fetch")
			if len(o.got.Tools) == 0 && !mayRunOnClient(toolType) {
				o.t.Errorf("missed the tool %q", toolType)
			}
		}
	}
}

// foldCase returns the lower-case ASCII letter that encoding/json takes r for, or else r.
func foldCase(r rune) rune {
	for c := 'a'; c <= 'z'; c++ {
		if strings.EqualFold(string(r), string(c)) {
			return c
		}
	}
	return r
}

func mayRunOnClient(toolType string) bool {
	return slices.Contains([]string{
		"", "custom", "function", "namespace", "local_shell", "apply_patch", "shell", "tool_search", "mcp", "mcp_toolset",
		"bash", "text_editor", "memory", "computer", "computer_use", "computer_use_preview", "computer_toolset", "browser_toolset",
	}, strings.TrimRight(toolType, "_0123456789"))
}

func (o oracle) wantToolIf(needed bool, name string) {
	if needed && !slices.Contains(o.got.Tools, name) {
		o.t.Errorf("missed the tool %s", name)
	}
}

func (o oracle) wantFetch(text string) {
	u, err := url.Parse(text)
	if err != nil { // net/url is stricter about a percent sign after the host.
		u, err = url.Parse(strings.ReplaceAll(text, "%", "%25"))
	}
	if err != nil {
		o.t.Fatalf("accepted the URL %q: %v", text, err)
	}
	host, err := allowlist.ParseHost(u.Hostname())
	matches := func(f model.Fetch) bool { return f.Target.Host == host && f.Secure == (u.Scheme == "https") }
	if err != nil || !slices.ContainsFunc(o.got.Fetches, matches) {
		o.t.Errorf("missed the URL %q", text)
	}
}
