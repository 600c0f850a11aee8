package filter_test

import (
	"bufio"
	"crypto/tls"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// oddReplies are what an origin answers, by the request's X-Reply, before it has
// read any of the body. KEY is the request's Authorization.
var oddReplies = []string{
	"",
	"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok",
	"HTTP/1.1 200 OK\r\nContent-Length: 200\r\n\r\nKEY",
	"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nLink: KEY\r\n\r\nHTTP/1.1 204 None\r\n\r\n",
	"HTTP/1.1 101 Switch\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nKEY",
	"HTTP/1.1 413 No\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\nX-Late: KEY\r\n\r\n",
	"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nKEY\r\n",
	"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\nKEY",
	"HTTP/1.1 200 OK\r\nContent-Encoding: zstd\r\n\r\nKEY",
}

func answerOddly(conn net.Conn) {
	req, err := http.ReadRequest(bufio.NewReader(conn))
	if err != nil {
		return
	}
	i, _ := strconv.Atoi(req.Header.Get("X-Reply"))
	_, _ = io.WriteString(conn, strings.ReplaceAll(oddReplies[i], "KEY", req.Header.Get("Authorization")))
	_ = conn.SetDeadline(time.Now().Add(5 * time.Millisecond))
	_, _ = io.Copy(io.Discard, conn)
}

// Odd clients meet odd origins in seeded combinations. The rig and the race
// detector look for what must never follow: a panic, a race, a leaked goroutine,
// a record left open or the real key on show.
func TestOddClientsAndOriginsTogether(t *testing.T) {
	const workers, rounds = 8, 60
	r := newRig(t)
	config := &tls.Config{Certificates: []tls.Certificate{r.CA.Issue("api.example.com")}}
	r.TCP("example.com", 80, func(conn *net.TCPConn) { answerOddly(conn) })
	r.TCP("api.example.com", 443, func(conn *net.TCPConn) { answerOddly(tls.Server(conn, config)) })
	s := r.sandboxWith(r.search, "example.com")

	var running sync.WaitGroup
	for seed := range uint64(workers) {
		random := rand.New(rand.NewPCG(seed, 0))
		pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
		running.Go(func() {
			for range rounds {
				request := s.head(pick("GET", "HEAD", "POST")+" "+pick("http://example.com/", "https://api.example.com/v1/"),
					"Authorization: Bearer "+s.standIn(),
					"X-Reply: "+strconv.Itoa(random.IntN(len(oddReplies))),
					pick("X-A: 1", "X-A: 1", "Connection: close", "Connection: Upgrade\r\nUpgrade: websocket"),
					pick("X-B: 1", "Expect: 100-continue"),
					pick("X-C: 1", "Content-Length: 6", "Content-Length: 600", "Transfer-Encoding: chunked"),
				) + pick("", "1\r\nx\r\n", "0\r\n\r\n\n", strings.Repeat("1\r\nx\r\n", 2000))
				if got := exchangeBriefly(t, r.address, request, time.Duration(random.IntN(30))*time.Millisecond); strings.Contains(got, realKey) {
					t.Errorf("%.300q got %q", request, got)
				}
			}
		})
	}
	running.Wait()
	testnet.Eventually(t, "every request to be recorded", func() bool { return len(r.all()) >= workers*rounds })
}

// exchangeBriefly sends a request and returns what has come back after a while.
func exchangeBriefly(t *testing.T, address, request string, while time.Duration) string {
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
	if err != nil {
		t.Error(err)
		return ""
	}
	defer conn.Close()
	_, _ = io.WriteString(conn, request)
	_ = conn.SetDeadline(time.Now().Add(while))
	got, _ := io.ReadAll(conn)
	return string(got)
}
