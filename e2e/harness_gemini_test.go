//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
)

const (
	geminiHost        = "generativelanguage.googleapis.com"
	geminiGatewayHost = "gemini-gateway.example.com"
	geminiRoute       = "/v1beta/models/m:generateContent"
	// searchPrompt has the model call Gemini CLI's search tool.
	searchPrompt = "search-the-web"

	geminiToolBody = `{"tools":[{"googleSearch":{}}]}`
	geminiURLBody  = `{"contents":[{"parts":[{"fileData":{"fileUri":"https://` + unlistedHost + `/a.png"}}]}]}`
)

var (
	geminiProvider = providerCase{
		name: "gemini", credential: "profile: gemini-api-key, file: ~/key",
		setUp:    func(p *fakeProvider) { p.machine.serveHTTPS(geminiHost, p.serveGemini) },
		modelURL: "https://" + geminiHost + geminiRoute, toolBody: geminiToolBody, urlBody: geminiURLBody,
	}
	geminiGatewayProvider = providerCase{
		name: "gemini-gateway", credential: "profile: gemini-api-key, base_url: 'https://" + geminiGatewayHost + "/google', file: ~/key",
		setUp: func(p *fakeProvider) {
			p.machine.serveHTTPS(geminiGatewayHost, http.StripPrefix("/google", http.HandlerFunc(p.serveGemini)).ServeHTTP)
		},
		modelURL: "https://" + geminiGatewayHost + "/google" + geminiRoute, toolBody: geminiToolBody, urlBody: geminiURLBody,
	}
)

// serveGemini answers like the Gemini API.
func (p *fakeProvider) serveGemini(w http.ResponseWriter, r *http.Request) {
	s := p.begin(r)
	w.Header().Set("Content-Type", "application/json")
	if r.Header.Get("X-Goog-Api-Key") != s.token || r.URL.Query().Has("key") {
		w.WriteHeader(http.StatusBadRequest)
		_, _ = io.WriteString(w, `{"error":{"code":400,"message":"API key not valid.","status":"INVALID_ARGUMENT"}}`)
		return
	}
	name, method, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/v1beta/models/"), ":")
	switch {
	case method == "countTokens":
		_, _ = io.WriteString(w, `{"totalTokens":11}`)
	case method == "generateContent":
		_, _ = io.WriteString(w, geminiResponse(name, s.geminiParts(p.readBody(r)), true))
	case method == "streamGenerateContent" && r.URL.Query().Get("alt") == "sse":
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, "data: %s\r\n\r\n", geminiResponse(name, s.geminiParts(p.readBody(r)), false))
		_ = http.NewResponseController(w).Flush()
		fmt.Fprintf(w, "data: %s\r\n\r\n", geminiResponse(name, `{"text":""}`, true))
	default:
		http.NotFound(w, r)
	}
}

// geminiParts returns the parts of the model's reply, separated by commas.
func (s replyScript) geminiParts(request string) string {
	s.logRequest(request)
	if strings.Contains(request, `"responseMimeType":"application/json"`) { // Gemini CLI has a small model choose the model for a turn.
		return `{"text":` + jsonString(`{"complexity_reasoning":"r","complexity_score":1,"reasoning":"r","model_choice":"flash"}`) + `}`
	}
	if strings.Contains(request, searchPrompt) && !strings.Contains(request, `"functionResponse"`) {
		return `{"functionCall":{"name":"google_web_search","args":{"query":"anything"}}}`
	}
	// Clients drop or replace the ID of a call, but they must send its signature back.
	if !strings.Contains(request, `"functionDeclarations"`) || !s.needsToolCalls(request) {
		return `{"text":` + s.answer() + `}`
	}
	var parts []string
	for _, call := range s.toolCalls {
		parts = append(parts, fmt.Sprintf(`{"functionCall":{"name":%q,"args":%s},"thoughtSignature":%q}`, call.name, call.input, callID))
	}
	return strings.Join(parts, ",")
}

// geminiResponse returns a whole response, or a chunk of a streamed one.
func geminiResponse(model, parts string, isLast bool) string {
	finish, usage := "", `"totalTokenCount":11`
	if isLast {
		finish, usage = `,"finishReason":"STOP"`, `"candidatesTokenCount":5,"thoughtsTokenCount":2,"totalTokenCount":18`
	}
	return fmt.Sprintf(`{"candidates":[{"content":{"role":"model","parts":[%s]},"index":0%s}],"usageMetadata":{"promptTokenCount":11,%s},"modelVersion":%q,"responseId":"r1"}`,
		parts, finish, usage, model)
}
