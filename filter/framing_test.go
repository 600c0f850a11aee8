package filter_test

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestRepliesWithoutABodyKeepTheirLengthsAndTheirConnection(t *testing.T) {
	origin := func(w http.ResponseWriter, req *http.Request) {
		status, _ := strconv.Atoi(strings.TrimPrefix(req.URL.Path, "/v1/"))
		if status == http.StatusOK {
			w.Header().Set("Content-Length", "6")
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, "hello\n")
	}
	steps := []struct {
		method       string
		status       int
		length, body string
	}{
		{http.MethodHead, http.StatusOK, "6", ""},
		{http.MethodGet, http.StatusNoContent, "", ""},
		{http.MethodGet, http.StatusNotModified, "", ""},
		{http.MethodGet, http.StatusOK, "6", "hello\n"},
	}
	onEveryPath(t, func(t *testing.T, serve serveFunc) {
		p := serve(origin)
		ask := func(method, rest string) answer { return read(p.client.Do(p.request(method, rest, nil))) }
		if p.h2Client {
			p.keepAlive()
		} else {
			w := p.wire() // on which a stray byte would spoil the next head
			ask = func(method, rest string) answer { return w.send(p.head(method, rest)).answerTo(method) }
			defer func() {
				w.halfClose()
				testnet.Check(t, w.wantClosed())
			}()
		}
		for _, step := range steps {
			a := ask(step.method, fmt.Sprint("/", step.status)).want(t, step.status)
			if a.Header.Get("Content-Length") != step.length || a.body != step.body || len(a.TransferEncoding) > 0 {
				t.Errorf("%+v got %v %v %q", step, a.Header, a.TransferEncoding, a.body)
			}
		}
		if dials := p.rig.Dials(); len(dials) != 1 {
			t.Errorf("dialled %v, want one connection that is used again", dials)
		}
	})
}

func TestA304KeepsTheLengthThatItStates(t *testing.T) {
	onPaths(t, func(w way) bool { return !w.h2Origin }, func(t *testing.T, serve serveFunc) {
		p := serve(answerRaw(func(_ *http.Request, conn net.Conn, _ *bufio.Reader) {
			_, _ = io.WriteString(conn, "HTTP/1.1 304 Not Modified\r\nContent-Length: 6\r\nContent-Type: text/plain\r\n\r\n")
		}))
		res := p.start("/")
		defer res.Body.Close()
		if res.StatusCode != http.StatusNotModified || fmt.Sprint(res.Header) != "map[Content-Length:[6] Content-Type:[text/plain]]" {
			t.Errorf("got %d %v", res.StatusCode, res.Header)
		}
	})
}

func TestPipelinedRequestsAreEachChecked(t *testing.T) {
	onPaths(t, fromH1, func(t *testing.T, serve serveFunc) {
		p := serve(func(w http.ResponseWriter, req *http.Request) { fmt.Fprintln(w, req.URL.Path) })
		w := p.wire().send(p.head(http.MethodGet, "/1") + p.head(http.MethodGet, "/2") + p.headTo("other.test", http.MethodGet, "/3") + p.head(http.MethodGet, "/\x00"))
		w.answer().want(t, http.StatusOK, "/v1/1")
		w.answer().want(t, http.StatusOK, "/v1/2")
		if !p.parsed() {
			w.answer().want(t, http.StatusOK, "/v1/3") // from the allowed host: a tunnel cannot see the name
			return
		}
		third := filter.NameMismatch
		if p.carriage == plain {
			third = filter.NotAllowed
		}
		w.answer().wantRefusal(t, http.StatusForbidden, third)
		w.answer().wantRefusal(t, http.StatusBadRequest, filter.Malformed)
		p.rig.wantRecords("", "", third, filter.Malformed)
	})
}

func TestAGzippedRequestBodyArrivesAsItWasSent(t *testing.T) {
	var zipped bytes.Buffer
	zw := gzip.NewWriter(&zipped)
	testnet.Must(io.WriteString(zw, strings.Repeat("0032want\n", 100)))(t)
	testnet.Check(t, zw.Close())
	onEveryPath(t, func(t *testing.T, serve serveFunc) {
		p := serve(func(w http.ResponseWriter, req *http.Request) {
			fmt.Fprintln(w, req.Header["Content-Encoding"], req.ContentLength, digest(req.Body))
		})
		req := p.request(http.MethodPost, "/", bytes.NewReader(zipped.Bytes()), "Content-Encoding: gzip")
		read(p.client.Do(req)).want(t, http.StatusOK, fmt.Sprintln("[gzip]", zipped.Len(), digest(bytes.NewReader(zipped.Bytes()))))
	})
}

func TestTrailersComeBack(t *testing.T) {
	onEveryPath(t, func(t *testing.T, serve serveFunc) {
		p := serve(func(w http.ResponseWriter, req *http.Request) {
			w.Header().Set("Trailer", "Grpc-Message")
			flush(w, "TE: "+req.Header.Get("Te")+"\n")
			w.Header().Set("Grpc-Message", "announced")
			w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
		})
		a := read(p.client.Do(p.request(http.MethodPost, "/", strings.NewReader("call"), "Te: trailers"))).want(t, http.StatusOK, "TE: trailers")
		if a.Trailer.Get("Grpc-Status") != "0" || a.Trailer.Get("Grpc-Message") != "announced" || (a.ProtoMajor == 2) != p.h2Client {
			t.Errorf("got %s with the trailers %v", a.Proto, a.Trailer)
		}
	})
}

func TestAnH2OnlyCallStreamsBothWaysUntilTheOriginEndsIt(t *testing.T) {
	onFakeClock(t, func(w way) bool { return w.h2Client && w.h2Origin }, func(t *testing.T, serve serveFunc) {
		p := serve(func(w http.ResponseWriter, req *http.Request) {
			flush(w, "")
			for lines := bufio.NewScanner(req.Body); lines.Scan() && lines.Text() != "last"; {
				flush(w, lines.Text()+"\n")
			}
			w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
		})
		transport := p.client.Transport.(*http.Transport)
		transport.Protocols = new(http.Protocols)
		transport.Protocols.SetHTTP2(true)

		body, calls := io.Pipe()
		defer calls.Close()
		start := time.Now()
		res := testnet.Must(p.client.Do(p.request(http.MethodPost, "/", body, "Te: trailers")))(t)
		for _, message := range []string{"one\n", "two\n"} {
			testnet.Must(io.WriteString(calls, message))(t)
			wantNext(t, res.Body, message)
		}
		testnet.Must(io.WriteString(calls, "last\n"))(t) // and the client's side stays open
		if a := read(res, nil).want(t, http.StatusOK); a.Trailer.Get("Grpc-Status") != "0" {
			t.Errorf("trailers: %v", a.Trailer)
		}
		wantElapsed(t, "the call", start, 0)
	})
}
