package filter_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestAClientThatHalfClosesGetsItsAnswer(t *testing.T) {
	test := func(thought time.Duration) func(*testing.T, serveFunc) {
		return func(t *testing.T, serve serveFunc) {
			closed := make(chan struct{})
			p := serve(func(w http.ResponseWriter, req *http.Request) {
				body, _ := io.ReadAll(req.Body)
				<-closed
				for _, part := range []string{req.Method + " ", string(body) + "\n"} {
					time.Sleep(thought)
					flush(w, part)
				}
			})
			w := p.wire().send(p.head(http.MethodPost, "/", "Content-Length: 4") + "body" + p.head(http.MethodGet, "/"))
			testnet.Check(t, w.SetDeadline(time.Now().Add(testnet.Patience+4*thought)))
			w.halfClose()
			close(closed)
			w.answer().want(t, http.StatusOK, "POST body\n")
			w.answer().want(t, http.StatusOK, "GET \n")
			testnet.Check(t, w.wantClosed())
			for _, record := range p.rig.complete(p.records(2)) {
				if record.Outcome != filter.Allowed {
					t.Errorf("recorded %+v", record)
				}
			}
		}
	}
	t.Run("over sockets", func(t *testing.T) { onPaths(t, fromH1, test(20*time.Millisecond)) })
	t.Run("however late", func(t *testing.T) { onFakeClock(t, fromH1, test(29*time.Second)) })
}

// records returns how many records there are for so many requests on one connection.
func (p path) records(requests int) int {
	if p.parsed() {
		return requests
	}
	return 1
}

func TestAHalfCloseWithinAReplyDoesNotCutWhatFlows(t *testing.T) {
	onFakeClock(t, fromH1, func(t *testing.T, serve serveFunc) {
		p := serve(func(w http.ResponseWriter, _ *http.Request) {
			for range 10 {
				flush(w, event)
				time.Sleep(time.Second)
			}
		})
		w := p.wire().send(p.head(http.MethodGet, "/"))
		res := testnet.Must(http.ReadResponse(w.reader, nil))(t)
		w.halfClose()
		read(res, nil).want(t, http.StatusOK, strings.Repeat(event, 10))
	})
}

func TestSilenceAfterAHalfCloseHasALimit(t *testing.T) {
	onFakeClock(t, fromH1, func(t *testing.T, serve serveFunc) {
		p := serve(func(http.ResponseWriter, *http.Request) { <-t.Context().Done() })
		p.wire().send(p.head(http.MethodGet, "/")).halfClose()
		time.Sleep(29 * time.Second)
		if records := p.rig.all(); len(records) != 1 || !records[0].Open {
			t.Errorf("recorded %+v, want it still open", records)
		}
		time.Sleep(2 * time.Second)
		if records := p.rig.all(); records[0].Open {
			t.Errorf("recorded %+v, want it closed", records)
		}
	})
}

func TestTheOriginLearnsThatTheClientLeft(t *testing.T) {
	for name, c := range map[string]struct {
		first  string
		within time.Duration
	}{
		"before the reply": {"", 10 * time.Millisecond},
		"within the reply": {event, 2 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, anyWay, func(t *testing.T, serve serveFunc) {
				left := make(chan struct{})
				p := serve(func(w http.ResponseWriter, req *http.Request) {
					if _, _ = io.ReadAll(req.Body); c.first != "" {
						flush(w, c.first)
					}
					<-req.Context().Done()
					close(left)
				})
				ctx, hangUp := context.WithCancel(t.Context())
				go func() {
					read(p.client.Do(p.request(http.MethodPost, "/", strings.NewReader("prompt"), "Expect: 100-continue").WithContext(ctx)))
				}()
				synctest.Wait()
				start := time.Now()
				hangUp()
				testnet.Receive(t, "the origin", left)
				wantElapsed(t, "telling the origin", start, c.within)
				if record := p.rig.complete(1)[0]; p.parsed() {
					testnet.WantText(t, record.Detail, "the client hung up")
				}
			})
		})
	}
}

func TestABodyThatItsClientGaveUpIsCut(t *testing.T) {
	onPaths(t, fromH1, func(t *testing.T, serve serveFunc) {
		arrived, ended := make(chan struct{}), make(chan error, 1)
		p := serve(func(_ http.ResponseWriter, req *http.Request) {
			close(arrived)
			_, err := io.ReadAll(req.Body)
			ended <- err
		})
		w := p.wire().send(p.head(http.MethodPost, "/", "Transfer-Encoding: chunked") + "4\r\nhalf\r\n")
		testnet.Receive(t, "the request", arrived)
		w.halfClose()
		if testnet.WantError(t, testnet.Receive(t, "the origin", ended)); p.parsed() {
			testnet.WantText(t, p.rig.wantRecords(filter.Cut)[0].Detail, "the client hung up")
		}
	})
}

// whileHeld runs test in cleartext and intercepted. Its send returns once the POST is held.
func whileHeld(t *testing.T, test func(t *testing.T, s *sandbox, send func(headers, body string) *wire)) {
	for _, scheme := range []string{"http", "https"} {
		t.Run(scheme, func(t *testing.T) {
			r := newRig(t)
			r.HTTP("example.com", echoBody)
			r.HTTPS("example.com", echoBody)
			s := r.open(time.Hour, nil, "GET example.com/*")
			test(t, s, func(headers, body string) (w *wire) {
				if scheme == "http" {
					w = s.dial().send(s.head("POST http://example.com/", headers) + body)
				} else {
					w = s.connectTLS("example.com").send("POST / HTTP/1.1\r\nHost: example.com\r\n" + headers + "\r\n\r\n" + body)
				}
				testnet.Eventually(t, "the entry", func() bool { return len(s.Rules.Pending()) == 1 })
				return w
			})
		})
	}
}

func TestAHeldBodyIsNotSentOnceItsClientHasLeft(t *testing.T) {
	for name, c := range map[string]struct{ headers, body string }{
		"short":   {"Content-Length: 4", "body"},
		"long":    {"Content-Length: 60000", strings.Repeat("x", 60000)},
		"partial": {"Transfer-Encoding: chunked", "4\r\nhalf\r\n"},
		"unsent":  {"Content-Length: 4\r\nExpect: 100-continue", ""},
	} {
		t.Run(name, func(t *testing.T) {
			whileHeld(t, func(t *testing.T, s *sandbox, send func(headers, body string) *wire) {
				testnet.Check(t, send(c.headers, c.body).Close())
				s.rig.wantRecords(filter.NotAllowed)
				s.add("POST example.com/")
				s.rig.WantSilence()
			})
		})
	}
}

func TestAHeldBodyIsNotSentIfItsClientLeftBehindMoreThanIsReadAhead(t *testing.T) {
	for name, c := range map[string]struct{ declared, sent int }{"whole": {70_000, 70_000}, "a part": {100 << 20, 100_000}} {
		t.Run(name, func(t *testing.T) {
			whileHeld(t, func(t *testing.T, s *sandbox, send func(headers, body string) *wire) {
				testnet.Check(t, send(fmt.Sprint("Content-Length: ", c.declared), strings.Repeat("x", c.sent)).Close())
				s.add("POST example.com/")
				if got := s.rig.complete(1)[0]; got.Outcome == filter.Allowed {
					t.Errorf("recorded %+v", got)
				}
				s.rig.WantSilence()
			})
		})
	}
}

func TestAHeldBodyArrivesWholeForAClientThatWaits(t *testing.T) {
	for _, size := range []int{10, 60_000, 70_000} {
		for _, halfCloses := range []bool{false, true} {
			t.Run(fmt.Sprintf("%d bytes, half-closed %t", size, halfCloses), func(t *testing.T) {
				whileHeld(t, func(t *testing.T, s *sandbox, send func(headers, body string) *wire) {
					body := strings.Repeat("0123456789", size/10)
					w := send(fmt.Sprint("Content-Length: ", size), body)
					if halfCloses {
						w.halfClose()
					}
					if halfCloses && size < 64<<10 {
						testnet.Must(w.reader.Peek(1))(t) // the filter has noticed
					}
					s.add("POST example.com/")
					if got := w.answer().want(t, http.StatusOK).body; got != body {
						t.Errorf("%d bytes came back, and they differ", len(got))
					}
				})
			})
		}
	}
}

func TestEarlyHintsDoNotBeginTheReply(t *testing.T) {
	onFakeClock(t, allH1, func(t *testing.T, serve serveFunc) {
		p := serve(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusEarlyHints)
			time.Sleep(5 * time.Second)
			flush(w, "late\n")
		})
		w := p.wire().send(p.head(http.MethodGet, "/"))
		w.answer().want(t, http.StatusEarlyHints)
		w.halfClose()
		w.answer().want(t, http.StatusOK, "late")
	})
}
