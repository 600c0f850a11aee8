package filter_test

import (
	"context"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestEachWebSocketTurnIsCheckedAndRecorded(t *testing.T) {
	got := make(chan string, 10)
	s, conn := dialModelSocket(t, func(ctx context.Context, conn *websocket.Conn) {
		forEachMessage(ctx, conn, func(message []byte) {
			got <- string(message)
			_ = conn.Write(ctx, websocket.MessageText, []byte(completedEvent))
		})
	})
	wantForwarded := func(sent string) {
		t.Helper()
		wantEvent(t, conn, completedEvent)
		if message := assert.Receive(t, "the message", got); message != sent {
			t.Errorf("the provider got %q", message)
		}
	}
	sendMessage(t, conn, plainTurn)
	wantForwarded(plainTurn)
	sendMessage(t, conn, `{"type":"response.create","previous_response_id":"resp_1"}`)
	wantForwarded(`{"type":"response.create","previous_response_id":"resp_1"}`)

	s.addRules("!evil.test")
	sendMessage(t, conn, `{"type":"response.create","tools":[{"type":"mcp","server_`, `url":"https://ev`, `il.test/"}]}`)
	wantEvent(t, conn, `{"type":"error","status":400,"error":{`, "evil.test:443 is denied")
	sendMessage(t, conn, plainTurn, searchTurn)
	wantEvent(t, conn, "malformed")

	sendMessage(t, conn, searchTurn)
	s.waitForPending(1)
	s.addRules("tool:web_search")
	wantForwarded(searchTurn)

	s.Account.SetBudget(new(3 * turnUsage.Total()))
	for _, message := range []string{plainTurn, `{"type":"response.steer"}`} {
		sendMessage(t, conn, message)
		wantEvent(t, conn, `"status":400`, "token budget")
	}
	assert.NoError(t, conn.Close(websocket.StatusNormalClosure, ""))

	records := s.fixture.wantRecords(allowed, allowed, allowed, filter.Denied, filter.Denied, filter.Malformed,
		allowed, filter.Limit, filter.Limit)
	r := records[1]
	if r.Method != allowlist.WebSocket || r.Model != "m" || r.Usage != turnUsage || r.Credential != "codex" || r.Status != http.StatusOK ||
		r.BytesReceived != int64(len(completedEvent)) || records[0].Usage.Total() != 0 {
		t.Errorf("recorded %+v", records[:2])
	}
}

func TestWebSocketRefusalWaitsForEndOfProviderMessage(t *testing.T) {
	finish := make(chan struct{})
	filler := strings.Repeat(" ", 1<<16)
	s, conn := dialModelSocket(t, func(ctx context.Context, conn *websocket.Conn) {
		_, _, _ = conn.Read(ctx)
		w, _ := conn.Writer(ctx, websocket.MessageText)
		_, _ = io.WriteString(w, completedEvent[:20])
		_, _ = io.WriteString(w, completedEvent[20:len(completedEvent)-1]+filler)
		<-finish
		_, _ = io.WriteString(w, "}")
		_ = w.Close()
		_, _, _ = conn.Read(ctx)
	})
	sendMessage(t, conn, plainTurn)
	_, half, err := conn.Reader(t.Context())
	assert.NoError(t, err)
	sendMessage(t, conn, "no JSON")
	assert.Eventually(t, "the refusal", func() bool {
		records := s.fixture.allRecords()
		return len(records) == 3 && !records[2].Open
	})
	close(finish)
	if whole := string(assert.Must(io.ReadAll(half))(t)); strings.ReplaceAll(whole, " ", "") != completedEvent {
		t.Errorf("got %.200q", whole)
	}
	wantEvent(t, conn, "malformed")
}

func TestInvalidFrameClosesModelWebSocket(t *testing.T) {
	for name, frame := range map[string]string{
		"compressed":                "\xC1\x82\x00\x00\x00\x00{}",
		"unmasked":                  "\x81\x02{}",
		"of an unknown kind":        "\x83\x82\x00\x00\x00\x00{}",
		"a continuation of nothing": "\x80\x82\x00\x00\x00\x00{}",
		"a start within a message":  "\x01\x81\x00\x00\x00\x00{\x81\x82\x00\x00\x00\x00{}",
	} {
		f := newFixture(t)
		f.HTTPS(openAIHost, func(w http.ResponseWriter, _ *http.Request) {
			conn, buffered, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			_, _ = io.WriteString(conn, switchingProtocols+"\r\n")
			if got, _ := io.ReadAll(buffered); len(got) > 0 {
				t.Errorf("%s: the provider got %q", name, got)
			}
		})
		s := f.newCredentialSandbox(f.codex)
		conn := s.connectTLS(openAIHost).send(s.formatSocketHandshake("/v1/responses") + "\r\n" + frame)
		_, _ = io.Copy(io.Discard, conn)
		f.wantRecords(filter.Malformed)
	}
}

func TestInterleavedRepliesCanEachBeContinued(t *testing.T) {
	second := func(event string) string { return strings.Replace(event, "resp_1", "resp_2", 1) }
	s, exchange := dialScriptedSocket(t,
		[]string{createdEvent},
		[]string{second(createdEvent), second(completedEvent), completedEvent},
		[]string{createdEvent},
	)
	exchange(`{"type":"response.create","stream_id":"a"}`)
	exchange(`{"type":"response.create","stream_id":"b"}`)
	s.addRules("!tool:stored")
	exchange(`{"type":"response.create","previous_response_id":"resp_2"}`)
	if got := s.Account.Usage().Total(); got != 2*turnUsage.Total() {
		t.Errorf("charged %d", got)
	}
}

func TestHeldTurnIsNotSentAfterClientDisconnects(t *testing.T) {
	for name, leave := range map[string]func(*websocket.Conn){
		"with a close frame":    func(conn *websocket.Conn) { _ = conn.Close(websocket.StatusGoingAway, "") },
		"without a close frame": func(conn *websocket.Conn) { _ = conn.CloseNow() },
	} {
		s, conn := dialModelSocket(t, func(ctx context.Context, conn *websocket.Conn) {
			if _, message, err := conn.Read(ctx); err == nil {
				t.Errorf("%s: the provider got %s", name, message)
			}
		})
		sendMessage(t, conn, searchTurn)
		s.waitForPending(1)
		sendMessage(t, conn, plainTurn)
		leave(conn)
		assert.Eventually(t, "the socket's end", func() bool { return !s.fixture.allRecords()[0].Open })
		s.addRules("tool:web_search")
	}
}

func TestHeldTurnFollowedByLargeMessageIsSentOnlyIfClientStays(t *testing.T) {
	for _, stays := range []bool{true, false} {
		s, conn := dialModelSocket(t, func(ctx context.Context, conn *websocket.Conn) {
			forEachMessage(ctx, conn, func(message []byte) {
				_ = conn.Write(ctx, websocket.MessageText, []byte(completedEvent))
				if !stays {
					t.Errorf("the provider got %.100s", message)
				}
			})
		})
		sendMessage(t, conn, searchTurn)
		s.waitForPending(1)
		sendMessage(t, conn, turnOfSize(20_000, ""))
		if !stays {
			_ = conn.CloseNow()
		}
		s.addRules("tool:web_search")
		if stays {
			wantEvent(t, conn, completedEvent)
			wantEvent(t, conn, completedEvent)
			_ = conn.CloseNow()
		}
		assert.Eventually(t, "the socket's end", func() bool { return !s.fixture.allRecords()[0].Open })
	}
}

func TestRemovedCredentialRefusesTurnsOnOpenWebSocket(t *testing.T) {
	s, conn := dialModelSocket(t, func(ctx context.Context, conn *websocket.Conn) {
		if _, message, err := conn.Read(ctx); err == nil {
			t.Errorf("the provider got %s", message)
		}
	})
	assert.NoError(t, os.Remove(s.fixture.codex.Source().File))
	sendMessage(t, conn, plainTurn)
	wantEvent(t, conn, `"type":"error"`, "cannot be read from its source")
}
