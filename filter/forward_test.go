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

	"github.com/google/go-cmp/cmp"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestPathAndQueryAreForwardedUnchanged(t *testing.T) {
	forVariants(t, allVariants, func(t *testing.T, serve serveFunc) {
		sc := serve(func(w http.ResponseWriter, req *http.Request) { writeAndFlush(w, "<"+req.RequestURI+">") })
		for _, c := range []struct{ path, query string }{{"/v1/@scope%2fname/{x}", "a=1;b=%zz&c"}, {"/v1//a|b", ""}} {
			req := sc.newRequest(http.MethodGet, "/", nil)
			req.URL.Opaque = c.path
			req.URL.RawQuery = c.query
			req.URL.ForceQuery = true
			if req.URL.Scheme == "http" {
				req.URL.Opaque = "//example.com" + c.path
			}
			readResponse(sc.client.Do(req)).wantStatus(t, http.StatusOK, "<"+c.path+"?"+c.query+">")
		}
	})
}

func TestPathWithTwoLeadingSlashesKeepsEscapes(t *testing.T) {
	f := newFixture(t)
	f.HTTP("example.com", describeRequest)
	f.newSandbox("example.com").doRaw("GET http://example.com//a%2fb%41/{x}").wantStatus(t, http.StatusOK, "//a%2fb%41/%7Bx%7D")
}

func TestPlainHTTPChangesOnlyHopByHopHeaders(t *testing.T) {
	f := newFixture(t)
	f.TCP("example.com", 80, func(conn *net.TCPConn) {
		req, err := http.ReadRequest(bufio.NewReader(conn))
		if err != nil {
			return
		}
		want := http.Header{"Accept-Encoding": {"br"}, "X-Forwarded-For": {"1.2.3.4"}, "Cookie": {"a=b"}, "Authorization": {"theirs"}}
		if diff := cmp.Diff(want, req.Header); diff != "" || req.Host != "example.com" || req.RequestURI != "//a" {
			t.Errorf("the origin got %s%s (-want +got):\n%s", req.Host, req.RequestURI, diff)
		}
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nContent-Length: 6\r\nSet-Cookie: c=d\r\nKeep-Alive: timeout=1\r\n\r\n<html>")
	})
	res := f.newSandbox("example.com").doRaw("GET http://example.com//a",
		"Accept-Encoding: br", "X-Forwarded-For: 1.2.3.4", "Cookie: a=b", "Authorization: theirs",
		"Proxy-Connection: keep-alive", "Connection: X-Hop, Upgrade, HTTP2-Settings", "X-Hop: 1", "Upgrade: h2c", "HTTP2-Settings: AA").
		wantStatus(t, http.StatusOK)
	if diff := cmp.Diff(http.Header{"Content-Length": {"6"}, "Set-Cookie": {"c=d"}}, res.Header); diff != "" {
		t.Errorf("the client got (-want +got):\n%s", diff)
	}
}

func TestGzippedRequestBodyIsForwardedUnchanged(t *testing.T) {
	var zipped bytes.Buffer
	zw := gzip.NewWriter(&zipped)
	assert.Must(io.WriteString(zw, strings.Repeat("0032want\n", 100)))(t)
	assert.NoError(t, zw.Close())
	forVariants(t, allVariants, func(t *testing.T, serve serveFunc) {
		sc := serve(func(w http.ResponseWriter, req *http.Request) {
			fmt.Fprintln(w, req.Header["Content-Encoding"], req.ContentLength, digest(req.Body))
		})
		req := sc.newRequest(http.MethodPost, "/", bytes.NewReader(zipped.Bytes()), "Content-Encoding: gzip")
		readResponse(sc.client.Do(req)).
			wantStatus(t, http.StatusOK, fmt.Sprintln("[gzip]", zipped.Len(), digest(bytes.NewReader(zipped.Bytes()))))
	})
}

func TestResponsesWithoutBodyKeepContentLengthAndConnection(t *testing.T) {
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
	forVariants(t, allVariants, func(t *testing.T, serve serveFunc) {
		sc := serve(origin)
		send := func(method, subpath string) response {
			return readResponse(sc.client.Do(sc.newRequest(method, subpath, nil)))
		}
		if sc.h2Client {
			enableKeepAlive(sc.client)
		} else {
			conn := sc.dialHTTP1() // On this connection, one stray byte would corrupt the next response.
			send = func(method, subpath string) response {
				return conn.send(sc.formatRequest(method, subpath)).responseTo(method)
			}
			defer func() {
				conn.halfClose()
				assert.NoError(t, conn.wantClosed())
			}()
		}
		for _, step := range steps {
			res := send(step.method, fmt.Sprint("/", step.status)).wantStatus(t, step.status)
			if res.Header.Get("Content-Length") != step.length || res.body != step.body || len(res.TransferEncoding) > 0 {
				t.Errorf("%+v got %v %v %q", step, res.Header, res.TransferEncoding, res.body)
			}
		}
		if dials := sc.fixture.Dials(); len(dials) != 1 {
			t.Errorf("dialled %v, want one connection that is used again", dials)
		}
	})
}

func TestNotModifiedResponseKeepsContentHeaders(t *testing.T) {
	forVariants(t, http1Origin, func(t *testing.T, serve serveFunc) {
		sc := serve(hijackHandler(func(conn net.Conn, _ *bufio.Reader) {
			_, _ = io.WriteString(conn, "HTTP/1.1 304 Not Modified\r\nContent-Length: 6\r\nContent-Type: text/plain\r\n\r\n")
		}))
		res := sc.startGet("/")
		defer res.Body.Close()
		if res.StatusCode != http.StatusNotModified || fmt.Sprint(res.Header) != "map[Content-Length:[6] Content-Type:[text/plain]]" {
			t.Errorf("got %d %v", res.StatusCode, res.Header)
		}
	})
}

func TestEmptyHTTP2ResponseStaysOneFrame(t *testing.T) {
	f := newFixture(t)
	f.HTTPS(anthropicHost, func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Content-Length"] = nil
		w.Header().Set("Grpc-Status", "5")
	})
	s := f.newCredentialSandbox(f.claude)
	client := s.newClient()
	enableKeepAlive(client)
	for range 200 {
		res := readResponse(client.Do(s.newRequest(http.MethodPost, messagesURL, nil, "X-Api-Key: "+s.standIn())))
		if res.ContentLength != 0 || res.err != nil {
			t.Fatalf("the headers came without the end of the stream: %+v", res)
		}
	}
}

func TestResponseTrailersAreForwarded(t *testing.T) {
	forVariants(t, allVariants, func(t *testing.T, serve serveFunc) {
		sc := serve(func(w http.ResponseWriter, req *http.Request) {
			w.Header().Set("Trailer", "Grpc-Message")
			writeAndFlush(w, "TE: "+req.Header.Get("Te")+"\n")
			w.Header().Set("Grpc-Message", "announced")
			w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
		})
		res := readResponse(sc.client.Do(sc.newRequest(http.MethodPost, "/", strings.NewReader("call"), "Te: trailers"))).
			wantStatus(t, http.StatusOK, "TE: trailers")
		if res.Trailer.Get("Grpc-Status") != "0" || res.Trailer.Get("Grpc-Message") != "announced" || (res.ProtoMajor == 2) != sc.h2Client {
			t.Errorf("got %s with the trailers %v", res.Proto, res.Trailer)
		}
	})
}

func TestPipelinedRequestsAreEachChecked(t *testing.T) {
	forVariants(t, http1Client, func(t *testing.T, serve serveFunc) {
		sc := serve(func(w http.ResponseWriter, req *http.Request) { fmt.Fprintln(w, req.URL.Path) })
		conn := sc.dialHTTP1().send(sc.formatRequest(http.MethodGet, "/1") +
			sc.formatRequest(http.MethodGet, "/2") +
			sc.formatRequestTo("other.test", http.MethodGet, "/3") +
			sc.formatRequest(http.MethodGet, "/\x00"))
		conn.response().wantStatus(t, http.StatusOK, "/v1/1")
		conn.response().wantStatus(t, http.StatusOK, "/v1/2")
		if !sc.isParsed() {
			// The allowed host responds, because a tunnel hides the Host header.
			conn.response().wantStatus(t, http.StatusOK, "/v1/3")
			return
		}
		third := filter.NameMismatch
		if sc.mode == modePlainHTTP {
			third = filter.NotAllowed
		}
		conn.response().wantRefusal(t, http.StatusForbidden, third)
		conn.response().wantRefusal(t, http.StatusBadRequest, filter.Malformed)
		sc.fixture.wantRecords(allowed, allowed, third, filter.Malformed)
	})
}
