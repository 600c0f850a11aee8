package filter_test

import (
	"bufio"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"net/http"
	"testing"
	"time"
)

// sseEvent is one server-sent event.
const sseEvent = "data: {\"n\":1}\n\n"

// switchingProtocols starts the response to a WebSocket handshake. It lacks the final empty line.
const switchingProtocols = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"

// echo sends back all that arrives on a TCP connection.
func echo(conn *net.TCPConn) {
	_, _ = io.Copy(conn, struct{ io.Reader }{conn}) // The wrapper keeps io.Copy from splicing.
}

// echoBody responds with the request's body.
func echoBody(w http.ResponseWriter, req *http.Request) {
	body, _ := io.ReadAll(req.Body)
	_, _ = w.Write(body)
}

// echoAPIKey responds with the request's X-Api-Key header.
func echoAPIKey(w http.ResponseWriter, req *http.Request) {
	_, _ = io.WriteString(w, req.Header.Get("X-Api-Key"))
}

// echoProtocol responds with the request's HTTP version, such as "HTTP/2.0".
func echoProtocol(w http.ResponseWriter, req *http.Request) { _, _ = io.WriteString(w, req.Proto) }

// describeRequest responds with the request's method, target and Upgrade header.
func describeRequest(w http.ResponseWriter, req *http.Request) {
	fmt.Fprintf(w, "got %s %s upgrade=%q", req.Method, req.RequestURI, req.Header.Get("Upgrade"))
}

// discardBody reads the request's body, and responds with an empty 200.
func discardBody(_ http.ResponseWriter, req *http.Request) { _, _ = io.Copy(io.Discard, req.Body) }

// endlessStream sends one event, and keeps the response open until the client leaves.
func endlessStream(w http.ResponseWriter, req *http.Request) {
	writeAndFlush(w, sseEvent)
	<-req.Context().Done()
}

// failIfReached returns the handler of an origin that no request may reach.
func failIfReached(t *testing.T) http.HandlerFunc {
	return func(_ http.ResponseWriter, req *http.Request) {
		t.Errorf("%s got %s %s", req.Host, req.Method, req.RequestURI)
	}
}

// hijackHandler returns a handler that lets handle write an HTTP/1 origin's bytes itself. The
// reader has what follows the request's headers.
func hijackHandler(handle func(conn net.Conn, in *bufio.Reader)) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		conn, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer conn.Close()
		handle(conn, buffered.Reader)
	}
}

func writeAndFlush(w http.ResponseWriter, text string) {
	_, _ = io.WriteString(w, text)
	_ = http.NewResponseController(w).Flush()
}

// flushHeadersFirst sends the headers, and pauses so that ReverseProxy's timer can pass them on.
// An origin needs that if its client stalls on the fake clock. Otherwise the timer waits for a mutex
// behind the stalled write, and the clock does not advance while a goroutine waits for a mutex.
func flushHeadersFirst(w http.ResponseWriter) {
	writeAndFlush(w, "")
	time.Sleep(10 * time.Millisecond)
}

// digest reads r to its end, and returns a text with the length, the checksum and the read error.
func digest(r io.Reader) string {
	sum := crc32.NewIEEE()
	n, err := io.Copy(sum, r)
	return fmt.Sprintf("%d %x %v", n, sum.Sum32(), err)
}
