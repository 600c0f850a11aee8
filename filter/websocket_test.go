package filter_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func wantMessage(t *testing.T, conn *websocket.Conn, kind websocket.MessageType, want []byte) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), assert.Timeout)
	defer cancel()
	if gotKind, got, err := conn.Read(ctx); err != nil || gotKind != kind || !bytes.Equal(got, want) {
		t.Fatalf("got %v %.100q, %v, want %v %.100q", gotKind, got, err, kind, want)
	}
}

func TestWebSocketGetsCredentialAndKeyIsMaskedInFrames(t *testing.T) {
	large := []byte(`{"type":"response.cancel","x":"` + strings.Repeat(rand.Text(), 1<<19) + `"}`)
	s, conn := dialModelSocket(t, func(ctx context.Context, conn *websocket.Conn) {
		for range 2 {
			kind, message, _ := conn.Read(ctx)
			_ = conn.Write(ctx, kind, append(message, realKey...))
		}
		fragments, _ := conn.Writer(ctx, websocket.MessageText)
		for i := range len(realKey) {
			_, _ = io.WriteString(fragments, realKey[i:i+1])
		}
		_ = fragments.Close()
		// Only the client can answer this ping.
		if err := conn.Ping(conn.CloseRead(ctx)); err != nil {
			t.Error(err)
		}
		_ = conn.Close(4001, realKey)
	})

	for kind, message := range map[websocket.MessageType][]byte{
		websocket.MessageText:   []byte(`{"type":"response.cancel","x":"` + s.standIn() + `"}`),
		websocket.MessageBinary: large,
	} {
		assert.NoError(t, conn.Write(t.Context(), kind, message))
		wantMessage(t, conn, kind, append(message, maskedKey...))
	}
	wantMessage(t, conn, websocket.MessageText, []byte(maskedKey))
	_, _, err := conn.Read(t.Context())
	if websocket.CloseStatus(err) != 4001 {
		t.Errorf("the WebSocket ended with %v", err)
	}
	assert.ErrorContains(t, err, maskedKey)
	record := s.fixture.wantRecords(allowed, allowed, allowed)[0]
	if record.Status != http.StatusSwitchingProtocols || record.Credential != "codex" ||
		record.BytesSent > 1000 || record.BytesReceived < int64(len(large)) {
		t.Errorf("recorded %+v", record)
	}
}

func TestDenyRuleCutsWebSocket(t *testing.T) {
	s, conn := dialModelSocket(t, func(ctx context.Context, conn *websocket.Conn) { _, _, _ = conn.Read(ctx) })
	s.addRules("!" + openAIHost)
	if _, _, err := conn.Read(t.Context()); err == nil || websocket.CloseStatus(err) != -1 {
		t.Errorf("got %v, want a cut", err)
	}
	s.fixture.wantRecords(filter.Cut)
}

func TestProviderClosingMidMessageIsRecordedAsCut(t *testing.T) {
	s, conn := dialModelSocket(t, func(ctx context.Context, conn *websocket.Conn) {
		_, _, _ = conn.Read(ctx)
		fragments, _ := conn.Writer(ctx, websocket.MessageText)
		_, _ = fragments.Write(make([]byte, 1<<20))
	})
	assert.NoError(t, conn.Write(t.Context(), websocket.MessageText, []byte("{}")))
	if _, _, err := conn.Read(t.Context()); err == nil {
		t.Error("half a message looked complete")
	}
	s.fixture.wantRecords(filter.Cut, filter.Cut)
}

func TestConnectionStaysCheckedAfterDeclinedWebSocketHandshake(t *testing.T) {
	f := newFixture(t)
	f.HTTPS(openAIHost, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, realKey, http.StatusUpgradeRequired) })
	s := f.newCredentialSandbox(f.codex)
	conn := s.connectTLS(openAIHost).send(s.formatSocketHandshake("/v1/responses") + "\r\n" +
		s.formatSocketHandshake("/v1/files") + "\r\n" +
		s.formatSocketHandshake("/v1/responses") + "Content-Length: 1\r\n\r\nx")
	conn.response().wantStatus(t, http.StatusUpgradeRequired, maskedKey)
	conn.response().wantRefusal(t, http.StatusForbidden, filter.RouteNotListed)
	conn.response().wantRefusal(t, http.StatusForbidden, filter.RouteNotListed, "Upgrade")
}

func TestWebSocketRuleDoesNotAllowPlainResponse(t *testing.T) {
	f := newFixture(t)
	f.HTTPS("example.com", testnet.TextHandler("a page"))
	s := f.newSandbox("WEBSOCKET example.com/*", "GET example.com/open")
	handshake := func(path string) response {
		return s.doRaw("GET https://example.com"+path, "Connection: Upgrade", "Upgrade: websocket")
	}
	handshake("/open").wantStatus(t, http.StatusOK, "a page")
	handshake("/closed").wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "'GET example.com/closed'")
}
