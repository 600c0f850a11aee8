package filter_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// recordCount returns how many records that many requests on one connection produce.
func (sc scenario) recordCount(requests int) int {
	if sc.isParsed() {
		return requests
	}
	return 1
}

func TestClientGetsResponseAfterHalfClose(t *testing.T) {
	test := func(originDelay time.Duration) func(*testing.T, serveFunc) {
		return func(t *testing.T, serve serveFunc) {
			closed := make(chan struct{})
			sc := serve(func(w http.ResponseWriter, req *http.Request) {
				body, _ := io.ReadAll(req.Body)
				<-closed
				for _, part := range []string{req.Method + " ", string(body) + "\n"} {
					time.Sleep(originDelay)
					writeAndFlush(w, part)
				}
			})
			conn := sc.dialHTTP1().send(sc.formatRequest(http.MethodPost, "/", "Content-Length: 4") + "body" +
				sc.formatRequest(http.MethodGet, "/"))
			assert.NoError(t, conn.SetDeadline(time.Now().Add(assert.Timeout+4*originDelay)))
			conn.halfClose()
			close(closed)
			conn.response().wantStatus(t, http.StatusOK, "POST body\n")
			conn.response().wantStatus(t, http.StatusOK, "GET \n")
			assert.NoError(t, conn.wantClosed())
			for _, record := range sc.fixture.waitForRecords(sc.recordCount(2)) {
				if record.Outcome != filter.Allowed {
					t.Errorf("recorded %+v", record)
				}
			}
		}
	}
	t.Run("over sockets", func(t *testing.T) { forVariants(t, http1Client, test(20*time.Millisecond)) })
	t.Run("with a slow origin", func(t *testing.T) { forVariantsOnFakeClock(t, http1Client, test(29*time.Second)) })
}

func TestHalfCloseDuringResponseDoesNotCutActiveStream(t *testing.T) {
	forVariantsOnFakeClock(t, http1Client, func(t *testing.T, serve serveFunc) {
		sc := serve(func(w http.ResponseWriter, _ *http.Request) {
			for range 10 {
				writeAndFlush(w, sseEvent)
				time.Sleep(time.Second)
			}
		})
		conn := sc.dialHTTP1().send(sc.formatRequest(http.MethodGet, "/"))
		res := assert.Must(http.ReadResponse(conn.reader, nil))(t)
		conn.halfClose()
		readResponse(res, nil).wantStatus(t, http.StatusOK, strings.Repeat(sseEvent, 10))
	})
}

func TestHalfCloseAfterEarlyHintsStillGetsResponse(t *testing.T) {
	forVariantsOnFakeClock(t, http1BothSides, func(t *testing.T, serve serveFunc) {
		sc := serve(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusEarlyHints)
			time.Sleep(5 * time.Second)
			writeAndFlush(w, "late\n")
		})
		conn := sc.dialHTTP1().send(sc.formatRequest(http.MethodGet, "/"))
		conn.response().wantStatus(t, http.StatusEarlyHints)
		conn.halfClose()
		conn.response().wantStatus(t, http.StatusOK, "late")
	})
}

func TestHalfClosedConnectionTimesOutWhenOriginIsSilent(t *testing.T) {
	forVariantsOnFakeClock(t, http1Client, func(t *testing.T, serve serveFunc) {
		sc := serve(func(http.ResponseWriter, *http.Request) { <-t.Context().Done() })
		sc.dialHTTP1().send(sc.formatRequest(http.MethodGet, "/")).halfClose()
		time.Sleep(29 * time.Second)
		if records := sc.fixture.allRecords(); len(records) != 1 || !records[0].Open {
			t.Errorf("recorded %+v, want it still open", records)
		}
		time.Sleep(2 * time.Second)
		if records := sc.fixture.allRecords(); records[0].Open {
			t.Errorf("recorded %+v, want it closed", records)
		}
	})
}

func TestClientDisconnectCancelsOriginRequest(t *testing.T) {
	for name, c := range map[string]struct {
		first  string
		within time.Duration
	}{
		"before the reply": {"", 10 * time.Millisecond},
		"within the reply": {sseEvent, 2 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			forVariantsOnFakeClock(t, allVariants, func(t *testing.T, serve serveFunc) {
				left := make(chan struct{})
				sc := serve(func(w http.ResponseWriter, req *http.Request) {
					_, _ = io.ReadAll(req.Body)
					if c.first != "" {
						writeAndFlush(w, c.first)
					}
					<-req.Context().Done()
					close(left)
				})
				ctx, disconnect := context.WithCancel(t.Context())
				go func() {
					req := sc.newRequest(http.MethodPost, "/", strings.NewReader("prompt"), "Expect: 100-continue")
					readResponse(sc.client.Do(req.WithContext(ctx)))
				}()
				synctest.Wait()
				start := time.Now()
				disconnect()
				assert.Receive(t, "the origin", left)
				wantElapsedAtMost(t, "telling the origin", start, c.within)
				record := sc.fixture.waitForRecords(1)[0]
				if sc.isParsed() {
					assert.Contains(t, record.Detail, "the client hung up")
				}
			})
		})
	}
}

func TestHalfCloseDuringRequestBodyIsCut(t *testing.T) {
	forVariants(t, http1Client, func(t *testing.T, serve serveFunc) {
		arrived := make(chan struct{})
		ended := make(chan error, 1)
		sc := serve(func(_ http.ResponseWriter, req *http.Request) {
			close(arrived)
			_, err := io.ReadAll(req.Body)
			ended <- err
		})
		conn := sc.dialHTTP1().send(sc.formatRequest(http.MethodPost, "/", "Transfer-Encoding: chunked") + "4\r\nhalf\r\n")
		assert.Receive(t, "the request", arrived)
		conn.halfClose()
		assert.ErrorContains(t, assert.Receive(t, "the origin", ended))
		if sc.isParsed() {
			assert.Contains(t, sc.fixture.wantRecords(filter.Cut)[0].Detail, "the client hung up")
		}
	})
}
