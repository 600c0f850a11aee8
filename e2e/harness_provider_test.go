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

	"github.com/klauspost/compress/zstd"
)

const (
	accountID = "made-up-account"
	// toolOutput is printed by every command that the provider has an agent run. The command
	// computes it, so it appears in a request only if the command has really run.
	toolOutput = "ran-42"
)

var standInPattern = regexp.MustCompile(`sandstile_[a-z2-7]{26}`)

var providerHosts = []string{"api.anthropic.com", "api.openai.com", "chatgpt.com"}

// A fakeProvider plays the APIs of Anthropic and OpenAI. It accepts only the real token, and
// repeats the token in its answers, so that tests can check that it is masked.
type fakeProvider struct {
	machine *machine

	// A test accesses the fields below through withLock.
	mu            sync.Mutex
	token         string
	command       string     // a shell command that the agent is told to run before each answer
	fetchURL      string     // a URL that Claude Code is told to fetch
	webSearch     bool       // whether Claude Code is told to search the web
	toolCalls     []toolCall // the calls in the first reply of each turn
	noWebSocket   bool       // whether WebSocket upgrades are refused
	replyEncoding string     // the Content-Encoding of event streams

	modelRequests  []modelRequest
	toolCallBodies []string // the bodies of the model requests that came while toolCalls was set
	requestLines   []string // all requests, like "POST chatgpt.com/backend-api/codex/responses zstd"
}

// A modelRequest is a request's body or a WebSocket message, with the URL and headers of the
// request that carried it.
type modelRequest struct {
	url    string
	header http.Header
	body   string
}

// A toolCall is a call that the provider makes, whether or not the agent offered that tool.
type toolCall struct {
	server string // the MCP server, or empty for a built-in tool
	name   string
	input  string // JSON, or free text for Codex's exec and apply_patch
}

// startFakeProvider serves all of providerHosts on the machine's network.
func startFakeProvider(m *machine) *fakeProvider {
	p := &fakeProvider{machine: m, token: realKey}
	for _, host := range providerHosts {
		m.serveHTTPS(host, p.serve)
	}
	return p
}

// withLock calls access, which may read and write the provider's fields.
func (p *fakeProvider) withLock(access func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	access()
}

// assertReceived checks that one of the provider's requestLines ends with suffix.
func (p *fakeProvider) assertReceived(suffix string) {
	p.machine.t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.ContainsFunc(p.requestLines, func(line string) bool { return strings.HasSuffix(line, suffix) }) {
		p.machine.t.Errorf("the provider saw %q, want %q among them", p.requestLines, suffix)
	}
}

func (p *fakeProvider) logToolCallBody(body string) {
	p.withLock(func() { p.toolCallBodies = append(p.toolCallBodies, body) })
}

// bodiesContaining returns those of toolCallBodies that contain the phrase, one on each line.
func (p *fakeProvider) bodiesContaining(phrase string) (bodies string) {
	p.withLock(func() {
		for _, body := range p.toolCallBodies {
			if strings.Contains(body, phrase) {
				bodies += body + "\n"
			}
		}
	})
	return bodies
}

// begin logs a request to any of the provider's hosts, and returns the script for its reply.
func (p *fakeProvider) begin(r *http.Request) replyScript {
	p.mu.Lock()
	s := replyScript{token: p.token, command: p.command, fetchURL: p.fetchURL, webSearch: p.webSearch, toolCalls: p.toolCalls, logToolCallBody: p.logToolCallBody}
	p.requestLines = append(p.requestLines, strings.TrimSpace(r.Method+" "+r.Host+r.URL.Path+" "+r.Header.Get("Upgrade")+r.Header.Get("Content-Encoding")))
	p.mu.Unlock()
	s.logRequest = func(body string) {
		p.withLock(func() { p.modelRequests = append(p.modelRequests, modelRequest{r.Host + r.RequestURI, r.Header, body}) })
	}

	if header := fmt.Sprint(r.Header); standInPattern.MatchString(header) || strings.Contains(header, refreshToken) {
		p.machine.t.Errorf("the provider got a stand-in or the refresh token: %s", header)
	}
	return s
}

// serve answers like the APIs of Anthropic and OpenAI, under any base path.
func (p *fakeProvider) serve(w http.ResponseWriter, r *http.Request) {
	s := p.begin(r)
	p.mu.Lock()
	noWebSocket, encoding := p.noWebSocket, p.replyEncoding
	p.mu.Unlock()
	if !s.authorized(r) {
		http.Error(w, `{"type":"error","error":{"type":"authentication_error","message":"the mock rejects this token"}}`, http.StatusUnauthorized)
		return
	}
	switch name := r.URL.Path[strings.LastIndexByte(r.URL.Path, '/')+1:]; {
	case name == "messages":
		streamEvents(w, s.anthropicEvents(p.readBody(r)), encoding)
	case name == "responses" && r.Method == http.MethodPost:
		streamEvents(w, s.openAIEvents(p.readBody(r)), encoding)
	case name == "responses" && noWebSocket:
		w.WriteHeader(http.StatusUpgradeRequired)
	case name == "responses":
		serveWebSocket(w, r, s.openAIEvents)
	case staticResponses[name] != "":
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, staticResponses[name])
	default:
		http.NotFound(w, r)
	}
}

// staticResponses has the responses to the agents' other requests, by the last segment of the path.
var staticResponses = map[string]string{
	"check":         `{"accounts":[{"id":"` + accountID + `","workspace_backend_origin":"NO_CONSTRAINT","account_routing_override":"NO_CONSTRAINT"}]}`,
	"models":        `{"models":[],"data":[]}`,
	"policy_limits": `{"restrictions":{}}`,
	"domain_info":   `{"can_fetch":true}`,
	"bundle":        `{}`,
}

// readBody returns a request's body, decompressed.
func (p *fakeProvider) readBody(r *http.Request) string {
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
	content, _ := io.ReadAll(body) // A client that is killed may send only a part of it.
	return string(content)
}

// streamEvents responds with server-sent events, compressed with the encoding unless that is empty.
func streamEvents(w http.ResponseWriter, events []string, encoding string) {
	w.Header().Set("Content-Type", "text/event-stream")
	var out io.Writer = w
	if encoding != "" { // The proxy asks for no compression, but must cope with it.
		w.Header().Set("Content-Encoding", encoding)
		var compressor io.WriteCloser = gzip.NewWriter(w)
		if encoding == "zstd" {
			compressor, _ = zstd.NewWriter(w)
		}
		defer compressor.Close()
		out = compressor
	}
	for _, event := range events {
		var fields struct{ Type string }
		_ = json.Unmarshal([]byte(event), &fields)
		fmt.Fprintf(out, "event: %s\ndata: %s\n\n", fields.Type, event)
		_ = http.NewResponseController(w).Flush()
	}
}
