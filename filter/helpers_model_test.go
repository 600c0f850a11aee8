package filter_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// These are a request and the events of a streamed reply in Anthropic's Messages API.
const (
	webSearchRequest = `{"model":"m","tools":[{"type":"web_search_20250305","name":"web_search"}]}`
	messageStart     = `data: {"type":"message_start","message":{"id":"msg_1","model":"answering","usage":` +
		`{"input_tokens":11,"output_tokens":1,"cache_read_input_tokens":100,"cache_creation_input_tokens":20}}}` + "\n\n"
	messageEnd = `data: {"type":"message_delta","usage":{"output_tokens":7}}` + "\n\n" + `data: {"type":"message_stop"}` + "\n\n"
)

// These are requests and events in OpenAI's Responses API. On a WebSocket, that API calls one
// request with its reply a turn.
const (
	plainTurn      = `{"type":"response.create","model":"m"}`
	searchTurn     = `{"type":"response.create","input":[{"type":"additional_tools","tools":[{"type":"web_search"}]}]}`
	createdEvent   = `{"type":"response.created","response":{"id":"resp_1"}}`
	completedEvent = `{"type":"response.completed","response":{"id":"resp_1","usage":` +
		`{"input_tokens":11,"input_tokens_details":{"cached_tokens":5},"output_tokens":7}}}`
)

var (
	// messageUsage is what messageStart and messageEnd report.
	messageUsage = inject.Usage{Input: 11, Output: 7, CacheRead: 100, CacheWrite: 20}
	// turnUsage is what completedEvent reports.
	turnUsage = inject.Usage{Input: 6, Output: 7, CacheRead: 5}
)

// requestWithImages returns a Messages request that would make the provider fetch the URLs.
func requestWithImages(urls ...string) string {
	var blocks []string
	for _, url := range urls {
		blocks = append(blocks, `{"type":"image","source":{"type":"url","url":"`+url+`"}}`)
	}
	return `{"model":"m","messages":[{"role":"user","content":[{"type":"tool_result","content":[` + strings.Join(blocks, ",") + `]}]}]}`
}

// promptOfSize returns a Messages request of about size bytes, which counts as size/4 tokens.
func promptOfSize(size int) string { return `{"system":"` + strings.Repeat("the ", size/4) + `"}` }

// turnOfSize is like promptOfSize, for a Responses request that continues the response previousID.
func turnOfSize(size int, previousID string) string {
	return fmt.Sprintf(`{"type":"response.create","previous_response_id":%q,"input":%q}`, previousID, strings.Repeat("the ", size/4))
}

// A modelSandbox is a sandbox that sends model requests with its stand-ins.
type modelSandbox struct {
	*sandbox
	received atomic.Int64 // requests that have reached a provider
}

// newModelSandbox starts a filter and both providers, and opens a session with a credential for
// each. A provider puts the SHA-256 and the Content-Encoding of the body it got in the header X-Got.
func newModelSandbox(t *testing.T, hold time.Duration, rules ...string) *modelSandbox {
	f := newFixture(t)
	s := &modelSandbox{sandbox: f.openSession(hold, newKeyring(f.claude, f.codex), rules...)}
	for host, reply := range map[string]string{anthropicHost: messageStart + messageEnd, openAIHost: completedEvent} {
		f.HTTPS(host, func(w http.ResponseWriter, req *http.Request) {
			s.received.Add(1)
			hash := sha256.New()
			_, _ = io.Copy(hash, req.Body)
			w.Header().Set("X-Got", fmt.Sprintf("%x %s", hash.Sum(nil), req.Header.Get("Content-Encoding")))
			_, _ = io.WriteString(w, reply)
		})
	}
	return s
}

// newModelRequest returns a POST with the session's last stand-in for OpenAI, and its first otherwise.
func (s *modelSandbox) newModelRequest(url string, body io.Reader, headers ...string) *http.Request {
	key := s.Keys[0]
	if strings.Contains(url, openAIHost) {
		key = s.Keys[len(s.Keys)-1]
	}
	return s.newRequest(http.MethodPost, url, body, append(headers, "Authorization: Bearer "+string(key.StandIn))...)
}

func (s *modelSandbox) post(url, body string, headers ...string) response {
	return readResponse(s.newClient().Do(s.newModelRequest(url, strings.NewReader(body), headers...)))
}

// startHeldPost sends a Messages request in the background, and returns once the session has that
// many pending entries.
func (s *modelSandbox) startHeldPost(body string, pending int) <-chan response {
	done := make(chan response, 1)
	go func() { done <- s.post(messagesURL, body) }()
	s.waitForPending(pending)
	return done
}

func (s *modelSandbox) wantReceived(count int64) {
	s.fixture.t.Helper()
	if got := s.received.Load(); got != count {
		s.fixture.t.Errorf("the providers got %d requests, want %d", got, count)
	}
}

// dialModelSocket starts a filter, and opens a WebSocket through it to an OpenAI that accepts only
// the real key and then calls provider. Both ends offer compression, which the filter must remove.
func dialModelSocket(t *testing.T, provider func(context.Context, *websocket.Conn)) (*sandbox, *websocket.Conn) {
	f := newFixture(t)
	s := f.openSession(assert.Timeout, newKeyring(f.codex))
	f.HTTPS(openAIHost, func(w http.ResponseWriter, req *http.Request) {
		if req.Header.Get("Authorization") != "Bearer "+realKey {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		w.Header().Set("X-Echo", realKey)
		conn, err := websocket.Accept(w, req, &websocket.AcceptOptions{
			Subprotocols:    []string{"turns"},
			CompressionMode: websocket.CompressionContextTakeover,
		})
		if err != nil {
			t.Error(err)
			return
		}
		defer func() { _ = conn.CloseNow() }()
		conn.SetReadLimit(-1)
		provider(t.Context(), conn)
	})

	client := s.newClient()
	client.Timeout = 0
	conn, res, err := websocket.Dial(t.Context(), responsesURL, &websocket.DialOptions{
		HTTPClient:      client,
		HTTPHeader:      http.Header{"Authorization": {"Bearer " + s.standIn()}},
		Subprotocols:    []string{"turns"},
		CompressionMode: websocket.CompressionContextTakeover,
	})
	assert.NoError(t, err)
	t.Cleanup(func() { _ = conn.CloseNow() })
	conn.SetReadLimit(-1)
	if res.Header.Get("X-Echo") != maskedKey || conn.Subprotocol() != "turns" || res.Header.Get("Sec-WebSocket-Extensions") != "" {
		t.Errorf("the handshake's response has the headers %v", res.Header)
	}
	return s, conn
}

// dialScriptedSocket is like dialModelSocket, but the provider answers each message with the next
// list of events in script. The function exchange sends a message, and checks that those events arrive.
func dialScriptedSocket(t *testing.T, script ...[]string) (_ *sandbox, exchange func(message string)) {
	s, conn := dialModelSocket(t, func(ctx context.Context, conn *websocket.Conn) {
		for _, events := range script {
			_, _, _ = conn.Read(ctx)
			for _, event := range events {
				_ = conn.Write(ctx, websocket.MessageText, []byte(event))
			}
		}
		_, _, _ = conn.Read(ctx) // This keeps the connection open.
	})
	sent := 0
	return s, func(message string) {
		t.Helper()
		sendMessage(t, conn, message)
		for _, event := range script[sent] {
			wantEvent(t, conn, event)
		}
		sent++
	}
}

// forEachMessage calls handle with each message that arrives on conn, until a read fails.
func forEachMessage(ctx context.Context, conn *websocket.Conn, handle func(message []byte)) {
	for {
		_, message, err := conn.Read(ctx)
		if err != nil {
			return
		}
		handle(message)
	}
}

// sendMessage sends one text message, with a frame for each part.
func sendMessage(t *testing.T, conn *websocket.Conn, parts ...string) {
	t.Helper()
	w := assert.Must(conn.Writer(t.Context(), websocket.MessageText))(t)
	for _, part := range parts {
		assert.Must(io.WriteString(w, part))(t)
	}
	assert.NoError(t, w.Close())
}

// wantEvent checks that the next message contains every phrase.
func wantEvent(t *testing.T, conn *websocket.Conn, phrases ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), assert.Timeout)
	defer cancel()
	_, got, err := conn.Read(ctx)
	assert.NoError(t, err)
	assert.Contains(t, string(got), phrases...)
}

// formatSocketHandshake returns the HTTP/1.1 request that opens a WebSocket to OpenAI. It lacks
// the final empty line.
func (s *sandbox) formatSocketHandshake(path string) string {
	return "GET " + path + " HTTP/1.1\r\nHost: " + openAIHost + "\r\nAuthorization: Bearer " + s.standIn() +
		"\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
}
