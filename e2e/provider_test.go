//go:build e2e

package e2e

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/coder/websocket"
	"github.com/klauspost/compress/zstd"
)

const (
	accountID = "made-up-account"
	// toolOutput is printed by every tool call, and is in no command as it stands.
	toolOutput = "ran-42"
)

var standIn = regexp.MustCompile(`sandstile_[a-z2-7]{26}`)

var providerHosts = []string{"api.anthropic.com", "api.openai.com", "chatgpt.com"}

// A provider stands in for Anthropic and OpenAI. It accepts only the real token,
// and says it back in its answers.
type provider struct {
	machine *machine

	mu          sync.Mutex
	token       string
	command     string     // if set, each turn has it run before the answer
	fetch       string     // if set, Claude Code is to fetch this URL
	search      bool       // Claude Code is to search the web
	calls       []toolCall // if set, the first reply of each turn makes these
	heard       []string   // the model requests, while there are calls
	noWebSocket bool
	replyCoding string
	asked       []modelRequest
	seen        []string // like "POST chatgpt.com/backend-api/codex/responses zstd"
}

// A modelRequest is a body or a WebSocket's message, with the request that it came in.
type modelRequest struct {
	url    string
	header http.Header
	body   string
}

func newProvider(m *machine) *provider {
	p := &provider{machine: m, token: realKey}
	for _, host := range providerHosts {
		m.host(host, p.serve)
	}
	return p
}

func (p *provider) set(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

func (p *provider) wantSeen(request string) {
	p.machine.t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.ContainsFunc(p.seen, func(seen string) bool { return strings.HasSuffix(seen, request) }) {
		p.machine.t.Errorf("the provider saw %q, want %q among them", p.seen, request)
	}
}

func (p *provider) serve(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	t := turn{token: p.token, command: p.command, fetch: p.fetch, search: p.search, calls: p.calls, hear: p.hear}
	noWebSocket, coding := p.noWebSocket, p.replyCoding
	p.seen = append(p.seen, strings.TrimSpace(r.Method+" "+r.Host+r.URL.Path+" "+r.Header.Get("Upgrade")+r.Header.Get("Content-Encoding")))
	p.mu.Unlock()
	t.note = func(body string) {
		p.set(func() { p.asked = append(p.asked, modelRequest{r.Host + r.RequestURI, r.Header, body}) })
	}

	if header := fmt.Sprint(r.Header); standIn.MatchString(header) || strings.Contains(header, refreshToken) {
		p.machine.t.Errorf("the provider got a stand-in or the refresh token: %s", header)
	}
	if !t.accepts(r) {
		http.Error(w, `{"type":"error","error":{"type":"authentication_error","message":"the mock rejects this token"}}`, http.StatusUnauthorized)
		return
	}
	switch name := r.URL.Path[strings.LastIndexByte(r.URL.Path, '/')+1:]; {
	case name == "messages":
		streamEvents(w, t.anthropicEvents(p.body(r)), coding)
	case name == "responses" && r.Method == http.MethodPost:
		streamEvents(w, t.openAIEvents(p.body(r)), coding)
	case name == "responses" && noWebSocket:
		w.WriteHeader(http.StatusUpgradeRequired)
	case name == "responses":
		t.serveWebSocket(w, r)
	case sideAnswers[name] != "":
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, sideAnswers[name])
	default:
		http.NotFound(w, r)
	}
}

// sideAnswers are by the last segment of their path.
var sideAnswers = map[string]string{
	"check":         `{"accounts":[{"id":"` + accountID + `","workspace_backend_origin":"NO_CONSTRAINT","account_routing_override":"NO_CONSTRAINT"}]}`,
	"models":        `{"models":[],"data":[]}`,
	"policy_limits": `{"restrictions":{}}`,
	"domain_info":   `{"can_fetch":true}`,
	"bundle":        `{}`,
}

func (p *provider) body(r *http.Request) string {
	var body io.Reader = r.Body
	var err error
	switch r.Header.Get("Content-Encoding") {
	case "gzip":
		body, err = gzip.NewReader(body)
	case "zstd":
		body, err = zstd.NewReader(body, zstd.WithDecoderConcurrency(1))
	}
	if err != nil {
		p.machine.t.Errorf("the body of %s: %v", r.URL, err)
		return ""
	}
	content, _ := io.ReadAll(body) // a client that is ended may leave half of it
	return string(content)
}

// A turn is how the provider answers at one moment.
type turn struct {
	token, command, fetch string
	search                bool
	calls                 []toolCall
	hear, note            func(request string)
}

func (t turn) accepts(r *http.Request) bool {
	if strings.HasSuffix(r.URL.Path, "/domain_info") {
		return true
	}
	if strings.HasSuffix(r.URL.Path, "/codex/responses") && r.Header.Get("ChatGPT-Account-ID") != accountID {
		return false
	}
	return r.Header.Get("X-Api-Key") == t.token || r.Header.Get("Authorization") == "Bearer "+t.token
}

func (t turn) answer() string { return quoted("MOCK-OK key=" + t.token + "=") }

func (t turn) script() string { return t.command + "; echo ran-$((6*7))" }

func (t turn) anthropicEvents(request string) []string {
	t.note(request)
	if t.isToCall(request) {
		return anthropicCalls(t.calls)
	}
	block, delta, stop := `{"type":"text","text":""}`, `{"type":"text_delta","text":`+t.answer()+`}`, "end_turn"
	if t.fetch != "" && !strings.Contains(request, `"tool_result"`) {
		block, stop = `{"type":"tool_use","id":"toolu_1","name":"WebFetch","input":{}}`, "tool_use"
		delta = `{"type":"input_json_delta","partial_json":` + quoted(`{"prompt":"read it","url":`+quoted(t.fetch)+`}`) + `}`
	}
	if t.search && !strings.Contains(request, `"tool_result"`) && !strings.Contains(request, `"web_search_`) {
		block, stop = `{"type":"tool_use","id":"toolu_1","name":"WebSearch","input":{}}`, "tool_use"
		delta = `{"type":"input_json_delta","partial_json":` + quoted(`{"query":"anything"}`) + `}`
	}
	if t.command != "" && !strings.Contains(request, toolOutput) {
		block, stop = `{"type":"tool_use","id":"toolu_1","name":"Bash","input":{}}`, "tool_use"
		delta = `{"type":"input_json_delta","partial_json":` + quoted(`{"command":`+quoted(t.script())+`}`) + `}`
		if strings.Contains(request, `"tool_result"`) {
			return []string{`{"type":"error","error":{"type":"invalid_request_error","message":"the tool call failed"}}`}
		}
	}
	return []string{
		`{"type":"message_start","message":{"id":"msg_` + stop + `","type":"message","role":"assistant","model":"mock","content":[],"usage":{"input_tokens":11,"output_tokens":1}}}`,
		`{"type":"content_block_start","index":0,"content_block":` + block + `}`,
		`{"type":"content_block_delta","index":0,"delta":` + delta + `}`,
		`{"type":"content_block_stop","index":0}`,
		`{"type":"message_delta","delta":{"stop_reason":"` + stop + `"},"usage":{"output_tokens":7}}`,
		`{"type":"message_stop"}`,
	}
}

func (t turn) openAIEvents(request string) []string {
	t.note(request)
	const created = `{"type":"response.created","response":{"id":"resp_1"}}`
	const completed = `{"type":"response.completed","response":{"id":"resp_1","usage":{"input_tokens":11,"output_tokens":7,"total_tokens":18}}}`
	item := `{"type":"message","id":"msg_1","role":"assistant","content":[{"type":"output_text","text":` + t.answer() + `}]}`
	switch {
	case strings.Contains(request, `"generate":false`): // a warm-up
		return []string{created, completed}
	case t.isToCall(request):
		return slices.Concat([]string{created}, openAICalls(t.calls), []string{completed})
	case t.command == "", strings.Contains(request, toolOutput):
	case strings.Contains(request, `"custom_tool_call_output"`):
		return []string{created, `{"type":"response.failed","response":{"id":"resp_1","error":{"code":"invalid_prompt","message":"the tool call failed"}}}`}
	default:
		code := `text(JSON.stringify(await tools.exec_command({cmd:` + quoted(t.script()) + `})))`
		item = `{"type":"custom_tool_call","call_id":"call_1","name":"exec","input":` + quoted(code) + `}`
	}
	return []string{created, `{"type":"response.output_item.done","item":` + item + `}`, completed}
}

// serveWebSocket would compress if it were offered that.
func (t turn) serveWebSocket(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{CompressionMode: websocket.CompressionContextTakeover})
	if err != nil {
		return
	}
	defer func() { _ = conn.CloseNow() }()
	conn.SetReadLimit(-1)
	for {
		_, request, err := conn.Read(r.Context())
		if err != nil {
			return
		}
		for _, event := range t.openAIEvents(string(request)) {
			_ = conn.Write(r.Context(), websocket.MessageText, []byte(event))
		}
	}
}

func streamEvents(w http.ResponseWriter, events []string, coding string) {
	w.Header().Set("Content-Type", "text/event-stream")
	var out io.Writer = w
	if coding != "" { // though the filter asks for none
		w.Header().Set("Content-Encoding", coding)
		var compressor io.WriteCloser = gzip.NewWriter(w)
		if coding == "zstd" {
			compressor, _ = zstd.NewWriter(w)
		}
		defer compressor.Close()
		out = compressor
	}
	for _, event := range events {
		var head struct{ Type string }
		_ = json.Unmarshal([]byte(event), &head)
		fmt.Fprintf(out, "event: %s\ndata: %s\n\n", head.Type, event)
		_ = http.NewResponseController(w).Flush()
	}
}

func quoted(text string) string {
	encoded, _ := json.Marshal(text)
	return string(encoded)
}
