//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/sandstile/sandstile/internal/testutil/testcloud"
)

var (
	awsKeys = testcloud.AWSKeys{ID: "ID" + realKey, Secret: realKey, SessionToken: "session/" + realKey + "+="}

	bedrockProviders = []providerCase{
		bedrockProvider("bedrock-key", "us-east-1", "file: ~/key", func(r *http.Request, _ string) bool {
			return r.Header.Get("Authorization") == "Bearer "+realKey
		}),
		// With a named profile, the SDK never goes on to ask for instance metadata.
		bedrockProvider("bedrock-signed", "eu-west-1", "aws_profile: work", func(r *http.Request, body string) bool {
			return awsKeys.Verify(r, body, "eu-west-1") == nil
		}),
	}
)

func bedrockProvider(name, region, source string, authorized func(r *http.Request, body string) bool) providerCase {
	runtime := "bedrock-runtime." + region + ".amazonaws.com"
	return providerCase{
		name: name, credential: "profile: claude-bedrock, region: " + region + ", " + source,
		setUp: func(p *fakeProvider) {
			p.machine.writeFile(".aws/credentials", awsKeys.File("work"))
			for _, host := range []string{runtime, "bedrock." + region + ".amazonaws.com"} {
				p.machine.serveHTTPS(host, func(w http.ResponseWriter, r *http.Request) { p.serveBedrock(w, r, authorized) })
			}
		},
		modelURL: "https://" + runtime + "/model/anthropic.claude-m-v1%3A0/invoke", toolBody: anthropicToolBody, urlBody: anthropicURLBody,
	}
}

// serveBedrock answers like Bedrock's runtime and its control plane.
func (p *fakeProvider) serveBedrock(w http.ResponseWriter, r *http.Request, authorized func(r *http.Request, body string) bool) {
	s, body := p.begin(r), p.readBody(r)
	w.Header().Set("Content-Type", "application/json")
	switch {
	case r.Context().Err() != nil, int64(len(body)) < r.ContentLength: // Claude Code abandons the probes that it no longer needs.
	case !authorized(r, body):
		p.machine.t.Errorf("Bedrock refused %s with %v", r.RequestURI, r.Header)
		w.Header().Set("X-Amzn-ErrorType", "UnrecognizedClientException")
		w.WriteHeader(http.StatusForbidden)
	case r.URL.Path == "/inference-profiles":
		_, _ = io.WriteString(w, `{"inferenceProfileSummaries":[]}`)
	case strings.HasSuffix(r.URL.Path, "/invoke"):
		_, _ = io.WriteString(w, s.anthropicMessage(body))
	case strings.HasSuffix(r.URL.Path, "/invoke-with-response-stream") && hasVersion(body, "bedrock-2023-05-31"):
		w.Header().Set("Content-Type", testcloud.StreamType)
		for _, event := range s.anthropicEvents(body) {
			_, _ = w.Write(testcloud.EventFrame(event))
			_ = http.NewResponseController(w).Flush()
		}
	default:
		http.NotFound(w, r)
	}
}

func hasVersion(body, version string) bool {
	var request struct {
		Version string `json:"anthropic_version"`
	}
	return json.Unmarshal([]byte(body), &request) == nil && request.Version == version
}

// anthropicMessage returns a reply that is not streamed. At a cloud, Claude Code asks for such replies to
// find the models that it may use. It would also fall back on one after a broken stream, so this is not the answer.
func (s replyScript) anthropicMessage(request string) string {
	s.logRequest(request)
	return fmt.Sprintf(`{"type":"message","id":"msg_whole","role":"assistant","model":"mock","content":[{"type":"text","text":%q}],`+
		`"stop_reason":"end_turn","usage":{"input_tokens":11,"output_tokens":7}}`, s.token)
}
