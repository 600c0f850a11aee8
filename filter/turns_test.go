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
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

const (
	plainTurn  = `{"type":"response.create","model":"m"}`
	searchTurn = `{"type":"response.create","input":[{"type":"additional_tools","tools":[{"type":"web_search"}]}]}`
	created    = `{"type":"response.created","response":{"id":"resp_1"}}`
)

var turnUsage = inject.Usage{Input: 6, Output: 7, CacheRead: 5}

func say(t *testing.T, conn *websocket.Conn, parts ...string) {
	t.Helper()
	w := testnet.Must(conn.Writer(t.Context(), websocket.MessageText))(t)
	for _, part := range parts {
		testnet.Must(io.WriteString(w, part))(t)
	}
	testnet.Check(t, w.Close())
}

func wantEvent(t *testing.T, conn *websocket.Conn, phrases ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testnet.Patience)
	defer cancel()
	_, got, err := conn.Read(ctx)
	testnet.Check(t, err)
	testnet.WantText(t, string(got), phrases...)
}

func TestEachTurnOnAWebSocketIsJudgedAndRecorded(t *testing.T) {
	got := make(chan string, 10)
	s, conn := socketTo(t, func(ctx context.Context, conn *websocket.Conn) {
		for _, message, err := conn.Read(ctx); err == nil; _, message, err = conn.Read(ctx) {
			got <- string(message)
			_ = conn.Write(ctx, websocket.MessageText, []byte(completed))
		}
	})
	turn := func(parts ...string) {
		t.Helper()
		wantEvent(t, conn, completed)
		if message := testnet.Receive(t, "the message", got); message != strings.Join(parts, "") {
			t.Errorf("the provider got %q", message)
		}
	}
	say(t, conn, plainTurn)
	turn(plainTurn)
	say(t, conn, `{"type":"response.create","previous_response_id":"resp_1"}`)
	turn(`{"type":"response.create","previous_response_id":"resp_1"}`)

	s.add("!evil.test")
	say(t, conn, `{"type":"response.create","tools":[{"type":"mcp","server_`, `url":"https://ev`, `il.test/"}]}`)
	wantEvent(t, conn, `{"type":"error","status":400,"error":{`, "evil.test:443 is denied")
	say(t, conn, plainTurn, searchTurn)
	wantEvent(t, conn, "malformed")

	say(t, conn, searchTurn)
	testnet.Eventually(t, "an entry", func() bool { return len(s.Rules.Pending()) == 1 })
	s.add("tool:web_search")
	turn(searchTurn)

	s.Account.SetBudget(new(3 * turnUsage.Total()))
	for _, message := range []string{plainTurn, `{"type":"response.steer"}`} {
		say(t, conn, message)
		wantEvent(t, conn, `"status":400`, "token budget")
	}
	testnet.Check(t, conn.Close(websocket.StatusNormalClosure, ""))

	records := s.rig.wantRecords("", "", "", filter.Denied, filter.Denied, filter.Malformed, "", filter.Limit, filter.Limit)
	if r := records[1]; r.Method != allowlist.WebSocket || r.Model != "m" || r.Usage != turnUsage || r.Credential != "codex" || r.Status != http.StatusOK ||
		r.BytesReceived != int64(len(completed)) || records[0].Usage.Total() != 0 {
		t.Errorf("recorded %+v", records[:2])
	}
}

func TestARefusalWaitsForTheEndOfTheProvidersMessage(t *testing.T) {
	finish, filler := make(chan struct{}), strings.Repeat(" ", 1<<16)
	s, conn := socketTo(t, func(ctx context.Context, conn *websocket.Conn) {
		_, _, _ = conn.Read(ctx)
		w, _ := conn.Writer(ctx, websocket.MessageText)
		_, _ = io.WriteString(w, completed[:20])
		_, _ = io.WriteString(w, completed[20:len(completed)-1]+filler)
		<-finish
		_, _ = io.WriteString(w, "}")
		_ = w.Close()
		_, _, _ = conn.Read(ctx)
	})
	say(t, conn, plainTurn)
	_, half, err := conn.Reader(t.Context())
	testnet.Check(t, err)
	say(t, conn, "no JSON")
	testnet.Eventually(t, "the refusal", func() bool { all := s.rig.all(); return len(all) == 3 && !all[2].Open })
	close(finish)
	if whole := string(testnet.Must(io.ReadAll(half))(t)); strings.ReplaceAll(whole, " ", "") != completed {
		t.Errorf("got %.200q", whole)
	}
	wantEvent(t, conn, "malformed")
}

func TestNoReplyOnAWebSocketGoesUncharged(t *testing.T) {
	s, conn := socketTo(t, func(ctx context.Context, conn *websocket.Conn) {
		for _, replies := range [][]string{{created, completed}, {created}, nil} {
			_, _, _ = conn.Read(ctx)
			for _, reply := range replies {
				_ = conn.Write(ctx, websocket.MessageText, []byte(reply))
			}
		}
	})
	say(t, conn, `{"type":"response.of_a_new_kind"}`)
	wantEvent(t, conn, created)
	wantEvent(t, conn, completed)

	s.add("tool:web_search")
	say(t, conn, searchTurn)
	wantEvent(t, conn, created)
	s.Rules.Remove(allowlist.Allow, testnet.Must(allowlist.ParseRule("tool:web_search"))(t))
	if _, _, err := conn.Read(t.Context()); err == nil {
		t.Error("the turn went on without its rule")
	}
	records := s.rig.wantRecords(filter.Cut, "", "", filter.Cut)
	if cut := records[3].Usage; records[2].Usage != turnUsage || !cut.Estimated || cut.Input == 0 || s.Account.Usage().Total() != turnUsage.Total()+cut.Total() {
		t.Errorf("recorded %+v, and charged %+v", records, s.Account.Usage())
	}
}

func TestAFrameThatCouldHideARequestEndsTheWebSocket(t *testing.T) {
	for name, frame := range map[string]string{
		"compressed": "\xC1\x82\x00\x00\x00\x00{}", "unmasked": "\x81\x02{}", "of an unknown kind": "\x83\x82\x00\x00\x00\x00{}",
		"a continuation of nothing": "\x80\x82\x00\x00\x00\x00{}", "a start within a message": "\x01\x81\x00\x00\x00\x00{\x81\x82\x00\x00\x00\x00{}",
	} {
		r := newRig(t)
		r.HTTPS(openAI, func(w http.ResponseWriter, _ *http.Request) {
			conn, buffered, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
			if got, _ := io.ReadAll(buffered); len(got) > 0 {
				t.Errorf("%s: the provider got %q", name, got)
			}
		})
		s := r.sandboxWith(r.codex)
		w := s.connectTLS(openAI).send("GET /v1/responses HTTP/1.1\r\nHost: " + openAI + "\r\nAuthorization: Bearer " + s.standIn() +
			"\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n" + frame)
		_, _ = io.Copy(io.Discard, w)
		r.wantRecords(filter.Malformed)
	}
}

// scriptedSocket answers each message with the next list of events.
func scriptedSocket(t *testing.T, script ...[]string) (_ *sandbox, ask func(message string)) {
	s, conn := socketTo(t, func(ctx context.Context, conn *websocket.Conn) {
		for _, events := range append(script, nil) {
			_, _, _ = conn.Read(ctx)
			for _, event := range events {
				_ = conn.Write(ctx, websocket.MessageText, []byte(event))
			}
		}
	})
	asked := 0
	return s, func(message string) {
		t.Helper()
		say(t, conn, message)
		for _, event := range script[asked] {
			wantEvent(t, conn, event)
		}
		asked++
	}
}

func TestANoticeBetweenTurnsIsNoReply(t *testing.T) {
	s, ask := scriptedSocket(t, []string{created, completed, `{"type":"response.steer.pending","steer":{"id":"steer_1"}}`}, []string{created, completed})
	ask(plainTurn)
	ask(plainTurn)
	if r := s.rig.all(); len(r) != 3 || r[2].Open || r[2].Usage != turnUsage {
		t.Errorf("recorded %+v", r)
	}
}

func TestOnlyAWarmUpIsFreeWithoutUsage(t *testing.T) {
	const delta, end = `{"type":"response.output_text.delta","delta":"12345678"}`, `{"type":"response.completed"}`
	s, ask := scriptedSocket(t, []string{created, end}, []string{created, delta, end}, []string{created, `{"type":"response.incomplete"}`})
	for i, want := range []inject.Usage{{}, {Input: 9, Output: 2, Estimated: true}, {Input: 9, Estimated: true}} {
		ask(plainTurn)
		if got := s.rig.all()[i+1].Usage; got != want {
			t.Errorf("turn %d cost %+v, want %+v", i, got, want)
		}
	}
}

func TestATurnCanBeStoppedOnceTheBudgetIsSpent(t *testing.T) {
	s, ask := scriptedSocket(t, []string{created}, []string{`{"type":"response.interrupt.accepted"}`}, []string{completed})
	ask(plainTurn)
	s.Account.SetBudget(new(int64(0)))
	ask(`{"type":"response.interrupt","response_id":"resp_1"}`)
	ask(`{"type":"response.cancel"}`)
}

func TestEachOfTwoRepliesSideBySideCanBeContinued(t *testing.T) {
	second := func(event string) string { return strings.Replace(event, "resp_1", "resp_2", 1) }
	s, ask := scriptedSocket(t, []string{created}, []string{second(created), second(completed), completed}, []string{created})
	ask(`{"type":"response.create","stream_id":"a"}`)
	ask(`{"type":"response.create","stream_id":"b"}`)
	s.add("!tool:stored")
	ask(`{"type":"response.create","previous_response_id":"resp_2"}`)
	if got := s.Account.Usage().Total(); got != 2*turnUsage.Total() {
		t.Errorf("charged %d", got)
	}
}

func TestAHeldTurnIsNotSentOnceItsClientHasLeft(t *testing.T) {
	for name, leave := range map[string]func(*websocket.Conn){
		"with a close frame": func(conn *websocket.Conn) { _ = conn.Close(websocket.StatusGoingAway, "") },
		"without a word":     func(conn *websocket.Conn) { _ = conn.CloseNow() },
	} {
		s, conn := socketTo(t, func(ctx context.Context, conn *websocket.Conn) {
			if _, message, err := conn.Read(ctx); err == nil {
				t.Errorf("%s: the provider got %s", name, message)
			}
		})
		say(t, conn, searchTurn)
		testnet.Eventually(t, "an entry", func() bool { return len(s.Rules.Pending()) == 1 })
		say(t, conn, plainTurn)
		leave(conn)
		testnet.Eventually(t, "the socket's end", func() bool { return !s.rig.all()[0].Open })
		s.add("tool:web_search")
	}
}

func TestAHeldTurnWithMuchBehindItIsSentOnlyIfItsClientIsStillThere(t *testing.T) {
	for _, stays := range []bool{true, false} {
		s, conn := socketTo(t, func(ctx context.Context, conn *websocket.Conn) {
			for _, message, err := conn.Read(ctx); err == nil; _, message, err = conn.Read(ctx) {
				if _ = conn.Write(ctx, websocket.MessageText, []byte(completed)); !stays {
					t.Errorf("the provider got %.100s", message)
				}
			}
		})
		say(t, conn, searchTurn)
		testnet.Eventually(t, "an entry", func() bool { return len(s.Rules.Pending()) == 1 })
		say(t, conn, turnOf(20_000, ""))
		if !stays {
			_ = conn.CloseNow()
		}
		if s.add("tool:web_search"); stays {
			wantEvent(t, conn, completed)
			wantEvent(t, conn, completed)
			_ = conn.CloseNow()
		}
		testnet.Eventually(t, "the socket's end", func() bool { return !s.rig.all()[0].Open })
	}
}

func TestARemovedCredentialStartsNoTurnOnAnOpenWebSocket(t *testing.T) {
	s, conn := socketTo(t, func(ctx context.Context, conn *websocket.Conn) {
		if _, message, err := conn.Read(ctx); err == nil {
			t.Errorf("the provider got %s", message)
		}
	})
	testnet.Check(t, os.Remove(s.rig.codex.Source().File))
	say(t, conn, plainTurn)
	wantEvent(t, conn, `"type":"error"`, "cannot be read from its source")
}
