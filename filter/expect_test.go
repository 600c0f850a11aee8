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

// A spiedBody tells whether a client has started to send it.
type spiedBody struct {
	io.Reader
	touched atomic.Bool
}

func (b *spiedBody) Read(p []byte) (int, error) {
	b.touched.Store(true)
	return b.Reader.Read(p)
}

// expecting posts a body that waits for a 100. It returns the answer, the
// informational statuses before it, and whether the body was sent.
func (p path) expecting(text string) (a answer, interim []int, sent bool) {
	body := &spiedBody{Reader: strings.NewReader(text)}
	req := p.request(http.MethodPost, "/", body, "Expect: 100-continue")
	req.ContentLength = int64(len(text))
	a = read(p.client.Do(req.WithContext(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{
		Got1xxResponse: func(status int, _ textproto.MIMEHeader) error {
			interim = append(interim, status)
			return nil
		},
	}))))
	synctest.Wait()
	return a, interim, body.touched.Load()
}

func echoBody(w http.ResponseWriter, req *http.Request) {
	body, _ := io.ReadAll(req.Body)
	_, _ = w.Write(body)
}

func TestAClientThatExpects100GetsOneWhenTheOriginSendsIt(t *testing.T) {
	onFakeClock(t, anyWay, func(t *testing.T, serve serveFunc) {
		const thought = 100 * time.Millisecond
		p := serve(func(w http.ResponseWriter, req *http.Request) {
			time.Sleep(thought)
			echoBody(w, req)
		})
		start := time.Now()
		a, interim, _ := p.expecting("wanted")
		if a.want(t, http.StatusOK, "wanted"); !slices.Equal(interim, []int{http.StatusContinue}) {
			t.Errorf("before the answer came %v, want one 100", interim)
		}
		wantElapsed(t, "the upload", start, thought)
	})
}

func TestAnOriginCanRefuseABodyBeforeItIsSent(t *testing.T) {
	for _, excuse := range []string{"", "too large\n"} {
		onFakeClock(t, anyWay, func(t *testing.T, serve serveFunc) {
			p := serve(func(w http.ResponseWriter, _ *http.Request) {
				time.Sleep(100 * time.Millisecond) // in which a 100 that is not the origin's would be acted on
				w.WriteHeader(http.StatusRequestEntityTooLarge)
				_, _ = io.WriteString(w, excuse)
			})
			a, interim, sent := p.expecting("unwanted")
			if a.want(t, http.StatusRequestEntityTooLarge, excuse); sent || len(interim) > 0 {
				t.Errorf("before the answer came %v, and that the body was sent is %t", interim, sent)
			}
		})
	}
}

// answerRaw has an HTTP/1 origin write to its connection by hand.
func answerRaw(answer func(req *http.Request, conn net.Conn, in *bufio.Reader)) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		if conn, buffered, err := http.NewResponseController(w).Hijack(); err == nil {
			defer conn.Close()
			answer(req, conn, buffered.Reader)
		}
	}
}

func parsedToH1(w way) bool { return w.parsed() && !w.h2Origin }

func TestARefusalThatKeepsItsConnectionInvitesNoBody(t *testing.T) {
	onFakeClock(t, parsedToH1, func(t *testing.T, serve serveFunc) {
		p := serve(answerRaw(func(_ *http.Request, conn net.Conn, _ *bufio.Reader) {
			_, _ = io.WriteString(conn, "HTTP/1.1 413 No\r\nContent-Length: 10\r\n\r\n")
			time.Sleep(5 * time.Second)
			_, _ = io.WriteString(conn, "too large\n")
		}))
		a, interim, sent := p.expecting("unwanted")
		if a.want(t, http.StatusRequestEntityTooLarge, "too large"); sent || len(interim) > 0 {
			t.Errorf("before the answer came %v, and that the body was sent is %t", interim, sent)
		}
	})
}

func TestAnOriginThatIgnoresExpectGetsTheBodyAfterASecond(t *testing.T) {
	onFakeClock(t, parsedToH1, func(t *testing.T, serve serveFunc) {
		p := serve(answerRaw(func(_ *http.Request, conn net.Conn, in *bufio.Reader) {
			_, _ = io.WriteString(conn, "HTTP/1.1 103 Hints\r\n\r\n")
			body, _ := in.ReadString('\n')
			_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\n"+body)
		}))
		start := time.Now()
		a, interim, _ := p.expecting("wanted\n")
		if a.want(t, http.StatusOK, "wanted"); !slices.Equal(interim, []int{http.StatusContinue}) {
			t.Errorf("before the answer came %v, want one 100", interim)
		}
		wantElapsed(t, "the upload", start, time.Second)
	})
}
