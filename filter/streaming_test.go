package filter_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestHeadersAndEachWriteArriveAtOnce(t *testing.T) {
	forVariantsOnFakeClock(t, allVariants, func(t *testing.T, serve serveFunc) {
		proceed := make(chan struct{})
		sc := serve(func(w http.ResponseWriter, req *http.Request) {
			if req.URL.Path == "/v1/sized" {
				w.Header().Set("Content-Length", fmt.Sprint(3*len(sseEvent))) // A known length tempts a proxy to buffer.
			}
			writeAndFlush(w, "")
			for range 3 {
				select {
				case <-proceed:
					writeAndFlush(w, sseEvent)
				case <-req.Context().Done():
				}
			}
		})
		for subpath, headerDelay := range map[string]time.Duration{"/sized": time.Millisecond, "/chunked": 0} {
			start := time.Now()
			res := sc.startGet(subpath)
			wantElapsedAtMost(t, "the headers", start, headerDelay)
			start = time.Now()
			for range 3 {
				proceed <- struct{}{}
				wantNext(t, res.Body, sseEvent)
			}
			readResponse(res, nil).wantStatus(t, http.StatusOK)
			wantElapsedAtMost(t, "streaming", start, 0)
		}
	})
}

func TestStreamSurvivesLongPauses(t *testing.T) {
	forVariantsOnFakeClock(t, allVariants, func(t *testing.T, serve serveFunc) {
		sc := serve(func(w http.ResponseWriter, req *http.Request) {
			// Together, the pauses exceed the idle timeout.
			for range 5 {
				select {
				case <-time.After(15 * time.Minute):
					writeAndFlush(w, sseEvent)
				case <-req.Context().Done():
				}
			}
		})
		readResponse(sc.client.Do(sc.newRequest(http.MethodPost, "/", strings.NewReader("prompt")))).
			wantStatus(t, http.StatusOK, strings.Repeat(sseEvent, 5))
		sc.fixture.wantRecords(allowed)
	})
}

func TestHTTP2CallStreamsInBothDirections(t *testing.T) {
	forVariantsOnFakeClock(t, func(v variant) bool { return v.h2Client && v.h2Origin }, func(t *testing.T, serve serveFunc) {
		sc := serve(func(w http.ResponseWriter, req *http.Request) {
			writeAndFlush(w, "")
			for lines := bufio.NewScanner(req.Body); lines.Scan() && lines.Text() != "last"; {
				writeAndFlush(w, lines.Text()+"\n")
			}
			w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
		})
		transport := transportOf(sc.client)
		transport.Protocols = new(http.Protocols)
		transport.Protocols.SetHTTP2(true)

		body, bodyWriter := io.Pipe()
		defer bodyWriter.Close()
		start := time.Now()
		res := assert.Must(sc.client.Do(sc.newRequest(http.MethodPost, "/", body, "Te: trailers")))(t)
		for _, message := range []string{"one\n", "two\n"} {
			assert.Must(io.WriteString(bodyWriter, message))(t)
			wantNext(t, res.Body, message)
		}
		assert.Must(io.WriteString(bodyWriter, "last\n"))(t) // The request's body stays open.
		if got := readResponse(res, nil).wantStatus(t, http.StatusOK); got.Trailer.Get("Grpc-Status") != "0" {
			t.Errorf("trailers: %v", got.Trailer)
		}
		wantElapsedAtMost(t, "the call", start, 0)
	})
}

func TestACutLooksLikeACut(t *testing.T) {
	for name, fail := range map[string]func(socket *net.TCPConn){
		"aborts the handler": func(*net.TCPConn) { panic(http.ErrAbortHandler) },
		"closes":             func(socket *net.TCPConn) { _ = socket.Close() },
		"resets": func(socket *net.TCPConn) {
			_ = socket.SetLinger(0)
			_ = socket.Close()
		},
	} {
		t.Run(name, func(t *testing.T) {
			forVariants(t, allVariants, func(t *testing.T, serve serveFunc) {
				started := make(chan struct{})
				sc := serve(func(w http.ResponseWriter, req *http.Request) {
					writeAndFlush(w, "half\n")
					<-started
					fail(testnet.RequestConn(req))
				})
				res := sc.startGet("/")
				wantNext(t, res.Body, "half\n")
				close(started)
				assert.ErrorContains(t, readResponse(res, nil).err)
				// To a tunnel, only a reset differs from a clean end.
				if sc.isParsed() || name == "resets" {
					sc.fixture.wantRecords(filter.Cut)
				}
			})
		})
	}
}

func TestCutResponseIsErrorForHTTP10Client(t *testing.T) {
	f := newFixture(t)
	f.HTTP("example.com", func(w http.ResponseWriter, _ *http.Request) {
		writeAndFlush(w, "half\n")
		panic(http.ErrAbortHandler)
	})
	s := f.newSandbox("example.com")
	request := strings.Replace(s.formatRequest("GET http://example.com/"), "HTTP/1.1", "HTTP/1.0", 1)
	assert.ErrorContains(t, s.dial().send(request).response().err)
}

func TestStreamResetAfterEmptyResponseHeadersIsCut(t *testing.T) {
	forVariantsOnFakeClock(t, func(v variant) bool { return v.isParsed() && v.h2Origin }, func(t *testing.T, serve serveFunc) {
		sc := serve(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "0")
			writeAndFlush(w, "")
			time.Sleep(time.Second)
			panic(http.ErrAbortHandler)
		})
		assert.ErrorContains(t, readResponse(sc.client.Do(sc.newRequest(http.MethodPost, "/", nil))).err)
		sc.fixture.wantRecords(filter.Cut)
	})
}

func TestDisconnectAfterLastByteIsNotRecordedAsCut(t *testing.T) {
	t.Parallel() // The test waits in real time until the client counts as gone.
	f := newFixture(t)
	// Over HTTP/2, the end of the stream is separate from the last byte.
	f.HTTPS("example.com", func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Content-Length", "5")
		writeAndFlush(w, "whole")
		<-req.Context().Done()
	})
	s := f.newSandbox("example.com")
	conn := s.dial().send(s.formatRequest("GET https://example.com/"))
	conn.response().wantStatus(t, http.StatusOK, "whole")
	assert.NoError(t, conn.Close())
	f.wantRecords(allowed)
}
