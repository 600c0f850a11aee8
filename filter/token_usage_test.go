package filter_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestUsageEstimateIsRecordedBeforeReplyBegins(t *testing.T) {
	f := newFixture(t)
	f.HTTPS(anthropicHost, func(http.ResponseWriter, *http.Request) {
		if got := f.allRecords()[0]; got.Usage != (inject.Usage{Input: 3, Estimated: true}) {
			t.Errorf("a crash would leave %+v", got)
		}
	})
	s := &modelSandbox{sandbox: f.newCredentialSandbox(f.claude)}
	s.post(messagesURL, `{"model":"m"}`).wantStatus(t, http.StatusOK)
}

func TestCutReplyIsChargedEstimateAndErrorIsFree(t *testing.T) {
	f := newFixture(t)
	arrived := make(chan struct{}, 1)
	f.HTTPS(anthropicHost, func(w http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body)
		switch req.URL.RawQuery {
		case "error":
			w.WriteHeader(http.StatusTooManyRequests)
			return
		case "stream":
			fmt.Fprint(w, messageStart, `data: {"type":"content_block_delta","delta":{"type":"text_delta","text":"`,
				strings.Repeat("word", 500), `"}}`, "\n\n")
			_ = http.NewResponseController(w).Flush()
		}
		arrived <- struct{}{}
		<-req.Context().Done()
	})
	s := &modelSandbox{sandbox: f.newCredentialSandbox(f.claude)}
	body := `{"model":"asked","system":"` + strings.Repeat("word", 1000) + `"}`
	s.post(messagesURL+"?error", body).wantStatus(t, http.StatusTooManyRequests)

	res := assert.Must(s.newClient().Do(s.newModelRequest(messagesURL+"?stream", strings.NewReader(body))))(t)
	assert.Must(io.ReadFull(res.Body, make([]byte, len(messageStart)+2050)))(t) // The filter must not buffer the stream.
	assert.NoError(t, res.Body.Close())
	<-arrived

	ctx, leave := context.WithCancel(t.Context())
	go func() {
		<-arrived
		leave()
	}()
	readResponse(s.newClient().Do(s.newModelRequest(messagesURL, strings.NewReader(body)).WithContext(ctx)))

	records := f.wantRecords(allowed, filter.Cut, filter.Cut)
	failed, streamed, unanswered := records[0].Usage, records[1].Usage, records[2].Usage
	if failed != (inject.Usage{}) {
		t.Errorf("the error response cost %+v, want nothing", failed)
	}
	if !streamed.Estimated || streamed.Input != 11 || streamed.Output < 400 || streamed.Output > 700 {
		t.Errorf("the reply that was cut cost %+v, want the reported input and an estimate of the output", streamed)
	}
	if !unanswered.Estimated || unanswered.Input < 900 || records[2].Model != "asked" {
		t.Errorf("the request without a reply is recorded as %+v", records[2])
	}
	if s.Account.Usage().Total() != streamed.Total()+unanswered.Total() {
		t.Errorf("recorded %+v, and charged %+v", records, s.Account.Usage())
	}
}

func TestUnsolicitedAndCutWebSocketRepliesAreCharged(t *testing.T) {
	s, conn := dialModelSocket(t, func(ctx context.Context, conn *websocket.Conn) {
		for _, replies := range [][]string{{createdEvent, completedEvent}, {createdEvent}, nil} {
			_, _, _ = conn.Read(ctx)
			for _, reply := range replies {
				_ = conn.Write(ctx, websocket.MessageText, []byte(reply))
			}
		}
	})
	sendMessage(t, conn, `{"type":"response.of_a_new_kind"}`)
	wantEvent(t, conn, createdEvent)
	wantEvent(t, conn, completedEvent)

	s.addRules("tool:web_search")
	sendMessage(t, conn, searchTurn)
	wantEvent(t, conn, createdEvent)
	s.removeAllowRule("tool:web_search")
	if _, _, err := conn.Read(t.Context()); err == nil {
		t.Error("the turn went on without its rule")
	}
	records := s.fixture.wantRecords(filter.Cut, allowed, allowed, filter.Cut)
	cut := records[3].Usage
	if records[2].Usage != turnUsage || !cut.Estimated || cut.Input == 0 || s.Account.Usage().Total() != turnUsage.Total()+cut.Total() {
		t.Errorf("recorded %+v, and charged %+v", records, s.Account.Usage())
	}
}

func TestNoticeBetweenTurnsIsNotCountedAsReply(t *testing.T) {
	s, exchange := dialScriptedSocket(t,
		[]string{createdEvent, completedEvent, `{"type":"response.steer.pending","steer":{"id":"steer_1"}}`},
		[]string{createdEvent, completedEvent},
	)
	exchange(plainTurn)
	exchange(plainTurn)
	if r := s.fixture.allRecords(); len(r) != 3 || r[2].Open || r[2].Usage != turnUsage {
		t.Errorf("recorded %+v", r)
	}
}

func TestTurnWithoutReportedUsageIsFreeOnlyIfWarmUp(t *testing.T) {
	const delta, end = `{"type":"response.output_text.delta","delta":"12345678"}`, `{"type":"response.completed"}`
	s, exchange := dialScriptedSocket(t,
		[]string{createdEvent, end},
		[]string{createdEvent, delta, end},
		[]string{createdEvent, `{"type":"response.incomplete"}`},
	)
	// A warm-up is a turn that completes with no output.
	for i, want := range []inject.Usage{{}, {Input: 9, Output: 2, Estimated: true}, {Input: 9, Estimated: true}} {
		exchange(plainTurn)
		if got := s.fixture.allRecords()[i+1].Usage; got != want {
			t.Errorf("turn %d cost %+v, want %+v", i, got, want)
		}
	}
}

func TestErrorAboutOtherMessageDoesNotMakeTurnFree(t *testing.T) {
	s, exchange := dialScriptedSocket(t, nil, []string{`{"type":"error","error":{}}`})
	exchange(turnOfSize(40_000, ""))
	exchange(`{"type":"response.cancel"}`)
	if got := s.Account.Usage(); got.Input < 10_000 || !got.Estimated {
		t.Errorf("charged %+v", got)
	}
}
