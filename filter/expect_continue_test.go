package filter_test

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// A trackedBody remembers whether the client has started to send it.
type trackedBody struct {
	io.Reader
	wasRead atomic.Bool
}

func (b *trackedBody) Read(p []byte) (int, error) {
	b.wasRead.Store(true)
	return b.Reader.Read(p)
}

// postWithExpect sends a POST with "Expect: 100-continue". It returns the final response, the 1xx
// statuses before it, and whether the client sent the body.
func (sc scenario) postWithExpect(text string) (res response, interim []int, sent bool) {
	body := &trackedBody{Reader: strings.NewReader(text)}
	req := sc.newRequest(http.MethodPost, "/", body, "Expect: 100-continue")
	req.ContentLength = int64(len(text))
	ctx := httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{
		Got1xxResponse: func(status int, _ textproto.MIMEHeader) error {
			interim = append(interim, status)
			return nil
		},
	})
	res = readResponse(sc.client.Do(req.WithContext(ctx)))
	synctest.Wait()
	return res, interim, body.wasRead.Load()
}

func TestClientGets100ContinueWhenOriginSendsIt(t *testing.T) {
	forVariantsOnFakeClock(t, allVariants, func(t *testing.T, serve serveFunc) {
		const originDelay = 100 * time.Millisecond
		sc := serve(func(w http.ResponseWriter, req *http.Request) {
			time.Sleep(originDelay)
			echoBody(w, req)
		})
		start := time.Now()
		res, interim, _ := sc.postWithExpect("wanted")
		res.wantStatus(t, http.StatusOK, "wanted")
		if !slices.Equal(interim, []int{http.StatusContinue}) {
			t.Errorf("got the 1xx statuses %v, want one 100", interim)
		}
		wantElapsedAtMost(t, "the upload", start, originDelay)
	})
}

func TestOriginCanRejectBodyBeforeItIsSent(t *testing.T) {
	for _, errorBody := range []string{"", "too large\n"} {
		forVariantsOnFakeClock(t, allVariants, func(t *testing.T, serve serveFunc) {
			sc := serve(func(w http.ResponseWriter, _ *http.Request) {
				// During this pause, the client would act on a 100 that the filter made up.
				time.Sleep(100 * time.Millisecond)
				w.WriteHeader(http.StatusRequestEntityTooLarge)
				_, _ = io.WriteString(w, errorBody)
			})
			res, interim, sent := sc.postWithExpect("unwanted")
			res.wantStatus(t, http.StatusRequestEntityTooLarge, errorBody)
			if sent || len(interim) > 0 {
				t.Errorf("got the 1xx statuses %v, and body sent = %t; want none and false", interim, sent)
			}
		})
	}
}

func TestBodyIsNotSentAfterRejectionThatKeepsConnectionOpen(t *testing.T) {
	forVariantsOnFakeClock(t, parsedWithHTTP1Origin, func(t *testing.T, serve serveFunc) {
		sc := serve(hijackHandler(func(conn net.Conn, _ *bufio.Reader) {
			_, _ = io.WriteString(conn, "HTTP/1.1 413 No\r\nContent-Length: 10\r\n\r\n")
			time.Sleep(5 * time.Second)
			_, _ = io.WriteString(conn, "too large\n")
		}))
		res, interim, sent := sc.postWithExpect("unwanted")
		res.wantStatus(t, http.StatusRequestEntityTooLarge, "too large")
		if sent || len(interim) > 0 {
			t.Errorf("got the 1xx statuses %v, and body sent = %t; want none and false", interim, sent)
		}
	})
}

func TestOriginThatIgnoresExpectGetsBodyAfterOneSecond(t *testing.T) {
	forVariantsOnFakeClock(t, parsedWithHTTP1Origin, func(t *testing.T, serve serveFunc) {
		sc := serve(hijackHandler(func(conn net.Conn, in *bufio.Reader) {
			_, _ = io.WriteString(conn, "HTTP/1.1 103 Hints\r\n\r\n")
			body, _ := in.ReadString('\n')
			_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\n"+body)
		}))
		start := time.Now()
		res, interim, _ := sc.postWithExpect("wanted\n")
		res.wantStatus(t, http.StatusOK, "wanted")
		if !slices.Equal(interim, []int{http.StatusContinue}) {
			t.Errorf("got the 1xx statuses %v, want one 100", interim)
		}
		wantElapsedAtMost(t, "the upload", start, time.Second)
	})
}
