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
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// socketTo opens a WebSocket, on which both sides would compress, to a provider
// that accepts only the real key.
func socketTo(t *testing.T, provider func(context.Context, *websocket.Conn)) (*sandbox, *websocket.Conn) {
	r := newRig(t)
	s := r.open(testnet.Patience, inject.Keyring{{Credential: r.codex, StandIn: inject.NewStandIn()}})
	r.HTTPS(openAI, func(w http.ResponseWriter, req *http.Request) {
		if req.Header.Get("Authorization") != "Bearer "+realKey {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		w.Header().Set("X-Echo", realKey)
		conn, err := websocket.Accept(w, req, &websocket.AcceptOptions{Subprotocols: []string{"turns"}, CompressionMode: websocket.CompressionContextTakeover})
		if err != nil {
			t.Error(err)
			return
		}
		defer func() { _ = conn.CloseNow() }()
		conn.SetReadLimit(-1)
		provider(t.Context(), conn)
	})

	client := s.client(false)
	client.Timeout = 0
	conn, res, err := websocket.Dial(t.Context(), responses, &websocket.DialOptions{
		HTTPClient: client, HTTPHeader: http.Header{"Authorization": {"Bearer " + s.standIn()}},
		Subprotocols: []string{"turns"}, CompressionMode: websocket.CompressionContextTakeover,
	})
	testnet.Check(t, err)
	t.Cleanup(func() { _ = conn.CloseNow() })
	conn.SetReadLimit(-1)
	if res.Header.Get("X-Echo") != stars || conn.Subprotocol() != "turns" || res.Header.Get("Sec-WebSocket-Extensions") != "" {
		t.Errorf("the handshake's answer is %v", res.Header)
	}
	return s, conn
}

func wantMessage(t *testing.T, conn *websocket.Conn, kind websocket.MessageType, want []byte) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testnet.Patience)
	defer cancel()
	if gotKind, got, err := conn.Read(ctx); err != nil || gotKind != kind || !bytes.Equal(got, want) {
		t.Fatalf("got %v %.100q, %v, want %v %.100q", gotKind, got, err, kind, want)
	}
}

func TestAWebSocketGetsTheCredentialAndItsFramesAreMasked(t *testing.T) {
	large := []byte(`{"type":"response.cancel","x":"` + strings.Repeat(rand.Text(), 1<<19) + `"}`)
	s, conn := socketTo(t, func(ctx context.Context, conn *websocket.Conn) {
		for range 2 {
			kind, message, _ := conn.Read(ctx)
			_ = conn.Write(ctx, kind, append(message, realKey...))
		}
		fragments, _ := conn.Writer(ctx, websocket.MessageText)
		for i := range len(realKey) {
			_, _ = io.WriteString(fragments, realKey[i:i+1])
		}
		_ = fragments.Close()
		if err := conn.Ping(conn.CloseRead(ctx)); err != nil { // only the client can answer
			t.Error(err)
		}
		_ = conn.Close(4001, realKey)
	})

	for kind, message := range map[websocket.MessageType][]byte{websocket.MessageText: []byte(`{"type":"response.cancel","x":"` + s.standIn() + `"}`), websocket.MessageBinary: large} {
		testnet.Check(t, conn.Write(t.Context(), kind, message))
		wantMessage(t, conn, kind, append(message, stars...))
	}
	wantMessage(t, conn, websocket.MessageText, []byte(stars))
	if _, _, err := conn.Read(t.Context()); websocket.CloseStatus(err) != 4001 {
		t.Errorf("it ended with %v", err)
	} else {
		testnet.WantError(t, err, stars)
	}
	record := s.rig.wantRecords("", "", "")[0]
	if record.Status != http.StatusSwitchingProtocols || record.Credential != "codex" || record.BytesSent > 1000 || record.BytesReceived < int64(len(large)) {
		t.Errorf("recorded %+v", record)
	}
}

func TestADenyCutsAWebSocket(t *testing.T) {
	s, conn := socketTo(t, func(ctx context.Context, conn *websocket.Conn) { _, _, _ = conn.Read(ctx) })
	s.add("!" + openAI)
	if _, _, err := conn.Read(t.Context()); err == nil || websocket.CloseStatus(err) != -1 {
		t.Errorf("got %v, want a cut", err)
	}
	s.rig.wantRecords(filter.Cut)
}

func TestAProviderThatDiesWithinAMessageIsACut(t *testing.T) {
	s, conn := socketTo(t, func(ctx context.Context, conn *websocket.Conn) {
		_, _, _ = conn.Read(ctx)
		fragments, _ := conn.Writer(ctx, websocket.MessageText)
		_, _ = fragments.Write(make([]byte, 1<<20))
	})
	testnet.Check(t, conn.Write(t.Context(), websocket.MessageText, []byte("{}")))
	if _, _, err := conn.Read(t.Context()); err == nil {
		t.Error("half a message looked complete")
	}
	s.rig.wantRecords(filter.Cut, filter.Cut)
}

func TestAHandshakeThatIsDeclinedLeavesAnOrdinaryConnection(t *testing.T) {
	r := newRig(t)
	r.HTTPS(openAI, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, realKey, http.StatusUpgradeRequired) })
	s := r.sandboxWith(r.codex)
	head := " HTTP/1.1\r\nHost: " + openAI + "\r\nAuthorization: Bearer " + s.standIn() + "\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
	w := s.connectTLS(openAI).send("GET /v1/responses" + head + "\r\nGET /v1/files" + head + "\r\nGET /v1/responses" + head + "Content-Length: 1\r\n\r\nx")
	w.answer().want(t, http.StatusUpgradeRequired, stars)
	w.answer().wantRefusal(t, http.StatusForbidden, filter.RouteNotListed)
	w.answer().wantRefusal(t, http.StatusForbidden, filter.RouteNotListed, "Upgrade")
}
