package filter_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// outputTokens is the output that each reply in this file reports.
const outputTokens = 7

// completedEventWith returns the event that ends the response id, and reports that many input
// tokens.
func completedEventWith(id string, input int) string {
	return fmt.Sprintf(`{"type":"response.completed","response":{"id":%q,"usage":{"input_tokens":%d,"output_tokens":%d}}}`,
		id, input, outputTokens)
}

// A budgetSandbox has a token budget, and an Anthropic that bills each request by its size. That
// provider finishes a reply when it receives from proceed. If the request's query is "early", it
// reports the input tokens before it waits.
type budgetSandbox struct {
	*modelSandbox
	proceed chan struct{}
	billed  atomic.Int64 // input tokens
}

// newBudgetSandbox starts a filter, and opens a session with a budget of 100,000 tokens.
func newBudgetSandbox(t *testing.T, bytesPerToken int64) *budgetSandbox {
	f := newFixture(t, withMemory(256<<20))
	s := &budgetSandbox{modelSandbox: &modelSandbox{sandbox: f.newCredentialSandbox(f.claude)}, proceed: make(chan struct{})}
	s.Account.SetBudget(new(int64(100_000)))
	f.HTTPS(anthropicHost, func(w http.ResponseWriter, req *http.Request) {
		size, _ := io.Copy(io.Discard, req.Body)
		s.billed.Add(size / bytesPerToken)
		s.received.Add(1)
		fmt.Fprintf(w, `data: {"type":"message_start","message":{"usage":{"input_tokens":%d}}}`+"\n\n", size/bytesPerToken)
		if req.URL.RawQuery == "early" {
			_ = http.NewResponseController(w).Flush()
		}
		select {
		case <-s.proceed:
			_, _ = io.WriteString(w, messageEnd)
		case <-req.Context().Done():
		}
	})
	return s
}

// startPost sends a model request in the background.
func (s *budgetSandbox) startPost(ctx context.Context, url, body string) <-chan response {
	done := make(chan response, 1)
	client := s.newHTTP1Client()
	client.Timeout = 10 * assert.Timeout
	go func() {
		done <- readResponse(client.Do(s.newModelRequest(url, strings.NewReader(body)).WithContext(ctx)))
	}()
	return done
}

func (s *budgetSandbox) waitForReceived(count int64) {
	s.fixture.t.Helper()
	assert.Eventually(s.fixture.t, fmt.Sprint(count, " requests at the provider"), func() bool { return s.received.Load() == count })
}

// waitForBudgetQueue waits until exactly count requests are recorded as waiting for the token
// budget.
func (f *fixture) waitForBudgetQueue(count int) {
	f.t.Helper()
	assert.Eventually(f.t, fmt.Sprint(count, " waiting requests"), func() bool {
		waiting := 0
		for _, record := range f.allRecords() {
			if record.Outcome == filter.Pending && strings.Contains(record.Detail, "token budget") {
				waiting++
			}
		}
		return waiting == count
	})
}

func TestBudgetRefusesRequestThatDoesNotFit(t *testing.T) {
	s := newModelSandbox(t, 0)
	s.Account.SetBudget(new(int64(150)))
	s.post(messagesURL, "{}").wantStatus(t, http.StatusOK)
	s.post(messagesURL, promptOfSize(100)).
		wantRefusal(t, http.StatusServiceUnavailable, filter.Limit, "about 28 tokens", "only 12 of 150 left")
	s.post(responsesURL, "{}").wantStatus(t, http.StatusOK)
	if got, want := s.Account.Usage(), (inject.Usage{Input: 17, Output: 14, CacheRead: 105, CacheWrite: 20}); got != want {
		t.Errorf("spent %+v, want %+v", got, want)
	}
	refused := s.post(messagesURL, "{}").
		wantRefusal(t, http.StatusServiceUnavailable, filter.Limit, "156 of 150", "session set box1 --token-budget")
	assert.Contains(t, refused.Header.Get("X-Should-Retry"), "false")
	s.post(messagesURL+"/count_tokens", "{}").wantStatus(t, http.StatusOK)
	s.Account.SetBudget(new(int64(157)))
	s.post(messagesURL, "{}").wantStatus(t, http.StatusOK)
	s.wantReceived(4)
}

func TestParallelRequestsStayWithinBudget(t *testing.T) {
	const requests, budget = 200, 100_000
	for name, c := range map[string]struct {
		bytes         int
		bytesPerToken int64
		sentAtOnce    int64 // requests that are sent before any reply has ended
		sentInTotal   int64
	}{
		"each needs the whole budget":        {399_000, 4, 1, 1},
		"each needs a thirtieth":             {12_000, 4, 8, 33},
		"each costs four times the estimate": {12_000, 1, 8, 8},
	} {
		t.Run(name, func(t *testing.T) {
			s := newBudgetSandbox(t, c.bytesPerToken)
			var results []<-chan response
			body := promptOfSize(c.bytes)
			for i := range requests {
				results = append(results, s.startPost(t.Context(), messagesURL, body))
				assert.Eventually(t, "the request's record", func() bool { return len(s.fixture.allRecords()) > i })
			}
			s.fixture.waitForBudgetQueue(requests - int(c.sentAtOnce))
			s.waitForReceived(c.sentAtOnce)
			close(s.proceed)

			var served int64
			for _, done := range results {
				if got := assert.Receive(t, "a response", done); got.StatusCode == http.StatusOK {
					served++
				} else {
					got.wantRefusal(t, http.StatusServiceUnavailable, filter.Limit, "token budget")
				}
			}
			spent := s.Account.Usage().Total()
			if served != c.sentInTotal || s.billed.Load() > budget || spent != s.billed.Load()+served*outputTokens {
				t.Errorf("%d were served, with %d tokens of input, and %d were charged", served, s.billed.Load(), spent)
			}
		})
	}
}

func TestQueuedRequestIsSentWhenBudgetHasRoom(t *testing.T) {
	body := promptOfSize(60_000)
	for name, makeRoom := range map[string]func(s *budgetSandbox, cutFirst func()){
		"the first ends":       func(s *budgetSandbox, _ func()) { s.proceed <- struct{}{} },
		"the first is cut":     func(_ *budgetSandbox, cutFirst func()) { cutFirst() },
		"the budget is raised": func(s *budgetSandbox, _ func()) { s.Account.SetBudget(new(int64(200_000))) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newBudgetSandbox(t, 4)
			ctx, cutFirst := context.WithCancel(t.Context())
			defer cutFirst()
			s.startPost(ctx, messagesURL, body)
			s.waitForReceived(1)
			second := s.startPost(t.Context(), messagesURL, body)
			s.fixture.waitForBudgetQueue(1)
			makeRoom(s, cutFirst)
			s.waitForReceived(2)
			close(s.proceed)
			assert.Receive(t, "the response", second).wantStatus(t, http.StatusOK)
			if got := s.fixture.waitForRecords(2)[1]; got.Outcome != filter.Allowed || got.Detail != "" {
				t.Errorf("recorded %+v", got)
			}
		})
	}
}

func TestReportedInputShrinksReservation(t *testing.T) {
	s := newBudgetSandbox(t, 4)
	for range 3 {
		s.startPost(t.Context(), messagesURL+"?early", promptOfSize(60_000))
	}
	s.waitForReceived(3)
}

func TestQueuedRequestEndsWithClientSessionOrFilter(t *testing.T) {
	for name, end := range map[string]func(s *budgetSandbox, leave func()){
		"client":  func(_ *budgetSandbox, leave func()) { leave() },
		"session": func(s *budgetSandbox, _ func()) { s.Rules.End() },
		"filter":  func(s *budgetSandbox, _ func()) { go func() { _ = s.fixture.filter.Shutdown(s.fixture.t.Context()) }() },
	} {
		t.Run(name, func(t *testing.T) {
			s := newBudgetSandbox(t, 4)
			s.startPost(t.Context(), messagesURL, promptOfSize(60_000))
			s.waitForReceived(1)
			ctx, leave := context.WithCancel(t.Context())
			defer leave()
			s.startPost(ctx, messagesURL, promptOfSize(60_000))
			s.fixture.waitForBudgetQueue(1)
			end(s, leave)
			s.fixture.waitForBudgetQueue(0)
			close(s.proceed)
			s.fixture.waitForRecords(2)
			s.wantReceived(1)
		})
	}
}

func TestHistoryOfPreviousResponseCountsAsInput(t *testing.T) {
	s, exchange := dialScriptedSocket(t,
		[]string{createdEvent, `{"type":"response.completed"}`},
		[]string{completedEventWith("resp_2", 60_000)},
		[]string{createdEvent},
	)
	s.Account.SetBudget(new(int64(100_000)))
	exchange(turnOfSize(200_000, "")) // This turn is a warm-up, which costs nothing yet.
	httpSandbox := &modelSandbox{sandbox: s}
	httpSandbox.post(responsesURL, turnOfSize(210_000, "resp_1")).wantRefusal(t, http.StatusServiceUnavailable, filter.Limit, "about 1025")
	exchange(turnOfSize(0, "resp_1"))
	httpSandbox.post(responsesURL, turnOfSize(0, "resp_2")).
		wantRefusal(t, http.StatusServiceUnavailable, filter.Limit, "about 600", "only 39993")

	s.Account.SetBudget(nil)
	exchange(turnOfSize(0, "resp_2"))
	s.Rules.End()
	if cut := s.fixture.waitForRecords(6)[5].Usage; !cut.Estimated || cut.Input < 60_007 {
		t.Errorf("the turn that was cut cost %+v", cut)
	}
}

func TestTurnsOnManyWebSocketsStayWithinBudget(t *testing.T) {
	const sockets, budget, history = 20, 100_000, 30_000
	f := newFixture(t)
	s := f.newCredentialSandbox(f.codex)
	proceed := make(chan struct{})
	s.Account.SetBudget(new(int64(budget)))
	var billed atomic.Int64
	f.HTTPS(openAIHost, func(w http.ResponseWriter, req *http.Request) {
		conn := assert.Must(websocket.Accept(w, req, nil))(t)
		defer func() { _ = conn.CloseNow() }()
		forEachMessage(t.Context(), conn, func([]byte) {
			if billed.Add(history) > history {
				<-proceed
			}
			_ = conn.Write(t.Context(), websocket.MessageText, []byte(completedEventWith("resp_1", history)))
		})
	})
	client := s.newClient()
	client.Timeout = 0
	var reading sync.WaitGroup
	for i := range sockets {
		conn, _, err := websocket.Dial(t.Context(), responsesURL, &websocket.DialOptions{
			HTTPClient: client,
			HTTPHeader: http.Header{"Authorization": {"Bearer " + s.standIn()}},
		})
		assert.NoError(t, err)
		t.Cleanup(func() { _ = conn.CloseNow() })
		if i == 0 {
			sendMessage(t, conn, plainTurn)
			wantEvent(t, conn, "resp_1")
		}
		sendMessage(t, conn, turnOfSize(0, "resp_1"))
		reading.Go(func() {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			_, event, err := conn.Read(ctx)
			if !strings.Contains(string(event), "resp_1") && !strings.Contains(string(event), "token budget") {
				t.Errorf("got %s, %v", event, err)
			}
		})
	}
	f.waitForBudgetQueue(sockets - 2)
	close(proceed)
	reading.Wait()
	if billed.Load() != 3*history {
		t.Errorf("the provider billed %d tokens of input", billed.Load())
	}
}

func TestSteeringMessageIsReservedUntilLaterReplyIsBilled(t *testing.T) {
	const accepted = `{"type":"steer.accepted"}`
	s, exchange := dialScriptedSocket(t, []string{createdEvent}, []string{accepted, completedEvent}, []string{createdEvent, completedEvent})
	s.Account.SetBudget(new(int64(100_000)))
	httpSandbox := &modelSandbox{sandbox: s}
	large := strings.Replace(turnOfSize(240_000, ""), "create", "steer", 1)
	exchange(plainTurn)
	exchange(large)
	httpSandbox.post(responsesURL, large).wantRefusal(t, http.StatusServiceUnavailable, filter.Limit, "token budget has only 39")
	exchange(plainTurn)
	httpSandbox.post(responsesURL, turnOfSize(500_000, "")).
		wantRefusal(t, http.StatusServiceUnavailable, filter.Limit, "token budget has only 99964")
}

func TestTurnCanBeCancelledAfterBudgetIsSpent(t *testing.T) {
	s, exchange := dialScriptedSocket(t,
		[]string{createdEvent},
		[]string{`{"type":"response.interrupt.accepted"}`},
		[]string{completedEvent},
	)
	exchange(plainTurn)
	s.Account.SetBudget(new(int64(0)))
	exchange(`{"type":"response.interrupt","response_id":"resp_1"}`)
	exchange(`{"type":"response.cancel"}`)
}
