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
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

const outputTokens = 7

func promptOf(bytes int) string { return `{"system":"` + strings.Repeat("the ", bytes/4) + `"}` }

func turnOf(bytes int, previous string) string {
	return fmt.Sprintf(`{"type":"response.create","previous_response_id":%q,"input":%q}`, previous, strings.Repeat("the ", bytes/4))
}

func completedWith(id string, input int) string {
	return fmt.Sprintf(`{"type":"response.completed","response":{"id":%q,"usage":{"input_tokens":%d,"output_tokens":%d}}}`, id, input, outputTokens)
}

// A meteredBox has an Anthropic that bills by size. It answers each request once it gets a value
// from proceed, and with the query "early" it reports the input before that.
type meteredBox struct {
	*modelBox
	proceed chan struct{}
	billed  atomic.Int64 // the input
}

// newMeteredBox gives its session a budget of 100,000 tokens.
func newMeteredBox(t *testing.T, bytesPerToken int64) *meteredBox {
	r := newRig(t, func(_ *rig, c *filter.Config) { c.Limits.Memory = 256 << 20 })
	s := &meteredBox{modelBox: &modelBox{sandbox: r.sandboxWith(r.claude)}, proceed: make(chan struct{})}
	s.Account.SetBudget(new(int64(100_000)))
	r.HTTPS(anthropic, func(w http.ResponseWriter, req *http.Request) {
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

func (s *meteredBox) start(ctx context.Context, url, body string) <-chan answer {
	answered, client := make(chan answer, 1), s.client(true)
	client.Timeout = 10 * testnet.Patience
	go func() { answered <- read(client.Do(s.modelRequest(url, strings.NewReader(body)).WithContext(ctx))) }()
	return answered
}

func (s *meteredBox) awaitReceived(count int64) {
	s.rig.t.Helper()
	testnet.Eventually(s.rig.t, fmt.Sprint(count, " requests at the provider"), func() bool { return s.received.Load() == count })
}

// awaitWaiting waits until that many requests are on the list as waiting for the budget.
func (r *rig) awaitWaiting(count int) {
	r.t.Helper()
	testnet.Eventually(r.t, fmt.Sprint(count, " waiting requests"), func() bool {
		waiting := 0
		for _, record := range r.all() {
			if record.Outcome == filter.Pending && strings.Contains(record.Detail, "token budget") {
				waiting++
			}
		}
		return waiting == count
	})
}

func TestABudgetRefusesWhatCannotFit(t *testing.T) {
	s := newModelBox(t, 0)
	s.Account.SetBudget(new(int64(150)))
	s.post(messages, "{}").want(t, http.StatusOK)
	s.post(messages, promptOf(100)).wantRefusal(t, http.StatusServiceUnavailable, filter.Limit, "about 28 tokens", "only 12 of 150 left")
	s.post(responses, "{}").want(t, http.StatusOK)
	if got, want := s.Account.Usage(), (inject.Usage{Input: 17, Output: 14, CacheRead: 105, CacheWrite: 20}); got != want {
		t.Errorf("spent %+v, want %+v", got, want)
	}
	refused := s.post(messages, "{}").wantRefusal(t, http.StatusServiceUnavailable, filter.Limit, "156 of 150", "session set box1 --token-budget")
	testnet.WantText(t, refused.Header.Get("X-Should-Retry"), "false")
	s.post(messages+"/count_tokens", "{}").want(t, http.StatusOK)
	s.Account.SetBudget(new(int64(157)))
	s.post(messages, "{}").want(t, http.StatusOK)
	s.wantReceived(4)
}

func TestParallelRequestsStayWithinTheBudget(t *testing.T) {
	const requests, budget = 200, 100_000
	for name, c := range map[string]struct {
		bytes                      int
		bytesPerToken, first, want int64 // how many leave at once, and in all
	}{
		"each of the whole budget":         {399_000, 4, 1, 1},
		"each of a thirtieth":              {12_000, 4, 8, 33},
		"four times as dense as they look": {12_000, 1, 8, 8},
	} {
		t.Run(name, func(t *testing.T) {
			s := newMeteredBox(t, c.bytesPerToken)
			var answers []<-chan answer
			body := promptOf(c.bytes)
			for i := range requests {
				answers = append(answers, s.start(t.Context(), messages, body))
				testnet.Eventually(t, "its record", func() bool { return len(s.rig.all()) > i })
			}
			s.rig.awaitWaiting(requests - int(c.first))
			s.awaitReceived(c.first)
			close(s.proceed)

			var served int64
			for _, answered := range answers {
				if got := testnet.Receive(t, "an answer", answered); got.StatusCode == http.StatusOK {
					served++
				} else {
					got.wantRefusal(t, http.StatusServiceUnavailable, filter.Limit, "token budget")
				}
			}
			if spent := s.Account.Usage().Total(); served != c.want || s.billed.Load() > budget || spent != s.billed.Load()+served*outputTokens {
				t.Errorf("%d were served, with %d tokens of input, and %d were charged", served, s.billed.Load(), spent)
			}
		})
	}
}

func TestAWaitingRequestGoesOnceThereIsRoom(t *testing.T) {
	body := promptOf(60_000)
	for name, makeRoom := range map[string]func(s *meteredBox, cutFirst func()){
		"the first ends":       func(s *meteredBox, _ func()) { s.proceed <- struct{}{} },
		"the first is cut":     func(_ *meteredBox, cutFirst func()) { cutFirst() },
		"the budget is raised": func(s *meteredBox, _ func()) { s.Account.SetBudget(new(int64(200_000))) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newMeteredBox(t, 4)
			ctx, cutFirst := context.WithCancel(t.Context())
			defer cutFirst()
			s.start(ctx, messages, body)
			s.awaitReceived(1)
			second := s.start(t.Context(), messages, body)
			s.rig.awaitWaiting(1)
			makeRoom(s, cutFirst)
			s.awaitReceived(2)
			close(s.proceed)
			testnet.Receive(t, "the answer", second).want(t, http.StatusOK)
			if got := s.rig.complete(2)[1]; got.Outcome != filter.Allowed || got.Detail != "" {
				t.Errorf("recorded %+v", got)
			}
		})
	}
}

func TestAReportedInputFreesTheRestOfItsReservation(t *testing.T) {
	s := newMeteredBox(t, 4)
	for range 3 {
		s.start(t.Context(), messages+"?early", promptOf(60_000))
	}
	s.awaitReceived(3)
}

func TestAWaitEndsWithItsClientItsSessionOrTheFilter(t *testing.T) {
	for name, end := range map[string]func(s *meteredBox, leave func()){
		"client":  func(_ *meteredBox, leave func()) { leave() },
		"session": func(s *meteredBox, _ func()) { s.Rules.End() },
		"filter":  func(s *meteredBox, _ func()) { go func() { _ = s.rig.filter.Shutdown(s.rig.t.Context()) }() },
	} {
		t.Run(name, func(t *testing.T) {
			s := newMeteredBox(t, 4)
			s.start(t.Context(), messages, promptOf(60_000))
			s.awaitReceived(1)
			ctx, leave := context.WithCancel(t.Context())
			defer leave()
			s.start(ctx, messages, promptOf(60_000))
			s.rig.awaitWaiting(1)
			end(s, leave)
			s.rig.awaitWaiting(0)
			close(s.proceed)
			s.rig.complete(2)
			s.wantReceived(1)
		})
	}
}

func TestTheHistoryBehindAResponseCountsAsInput(t *testing.T) {
	s, ask := scriptedSocket(t, []string{created, `{"type":"response.completed"}`}, []string{completedWith("resp_2", 60_000)}, []string{created})
	s.Account.SetBudget(new(int64(100_000)))
	ask(turnOf(200_000, "")) // a warm-up, which costs nothing yet
	box := &modelBox{sandbox: s}
	box.post(responses, turnOf(210_000, "resp_1")).wantRefusal(t, http.StatusServiceUnavailable, filter.Limit, "about 1025")
	ask(turnOf(0, "resp_1"))
	box.post(responses, turnOf(0, "resp_2")).wantRefusal(t, http.StatusServiceUnavailable, filter.Limit, "about 600", "only 39993")

	s.Account.SetBudget(nil)
	ask(turnOf(0, "resp_2"))
	s.Rules.End()
	if cut := s.rig.complete(6)[5].Usage; !cut.Estimated || cut.Input < 60_007 {
		t.Errorf("the turn that was cut cost %+v", cut)
	}
}

func TestTurnsOnManyWebSocketsStayWithinTheBudget(t *testing.T) {
	const sockets, budget, history = 20, 100_000, 30_000
	r := newRig(t)
	s, proceed := r.sandboxWith(r.codex), make(chan struct{})
	s.Account.SetBudget(new(int64(budget)))
	var billed atomic.Int64
	r.HTTPS(openAI, func(w http.ResponseWriter, req *http.Request) {
		conn := testnet.Must(websocket.Accept(w, req, nil))(t)
		defer func() { _ = conn.CloseNow() }()
		for _, _, err := conn.Read(t.Context()); err == nil; _, _, err = conn.Read(t.Context()) {
			if billed.Add(history) > history {
				<-proceed
			}
			_ = conn.Write(t.Context(), websocket.MessageText, []byte(completedWith("resp_1", history)))
		}
	})
	client := s.client(false)
	client.Timeout = 0
	var reading sync.WaitGroup
	for i := range sockets {
		conn, _, err := websocket.Dial(t.Context(), responses, &websocket.DialOptions{HTTPClient: client, HTTPHeader: http.Header{"Authorization": {"Bearer " + s.standIn()}}})
		testnet.Check(t, err)
		t.Cleanup(func() { _ = conn.CloseNow() })
		if i == 0 {
			say(t, conn, plainTurn)
			wantEvent(t, conn, "resp_1")
		}
		say(t, conn, turnOf(0, "resp_1"))
		reading.Go(func() {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			if _, event, err := conn.Read(ctx); !strings.Contains(string(event), "resp_1") && !strings.Contains(string(event), "token budget") {
				t.Errorf("got %s, %v", event, err)
			}
		})
	}
	r.awaitWaiting(sockets - 2)
	close(proceed)
	reading.Wait()
	if billed.Load() != 3*history {
		t.Errorf("the provider billed %d tokens of input", billed.Load())
	}
}

func TestAMessageThatSteersATurnCountsUntilALaterReplyIsBilled(t *testing.T) {
	const accepted = `{"type":"steer.accepted"}`
	s, ask := scriptedSocket(t, []string{created}, []string{accepted, completed}, []string{created, completed})
	s.Account.SetBudget(new(int64(100_000)))
	box, large := &modelBox{sandbox: s}, strings.Replace(turnOf(240_000, ""), "create", "steer", 1)
	ask(plainTurn)
	ask(large)
	box.post(responses, large).wantRefusal(t, http.StatusServiceUnavailable, filter.Limit, "token budget has only 39")
	ask(plainTurn)
	box.post(responses, turnOf(500_000, "")).wantRefusal(t, http.StatusServiceUnavailable, filter.Limit, "token budget has only 99964")
}

func TestAnErrorAboutAnotherMessageDoesNotMakeATurnFree(t *testing.T) {
	s, ask := scriptedSocket(t, nil, []string{`{"type":"error","error":{}}`})
	ask(turnOf(40_000, ""))
	ask(`{"type":"response.cancel"}`)
	if got := s.Account.Usage(); got.Input < 10_000 || !got.Estimated {
		t.Errorf("charged %+v", got)
	}
}
