//go:build e2e

package e2e

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// maxMemory is what serve may take under one session's flood, in MiB.
const maxMemory = 300

// A siege is a serve whose default session misbehaves, beside a calm one.
type siege struct {
	*machine
	hostile, calm *http.Transport
	authorization string // the hostile session's header line
	token         string // of the admin API
	maxMemory     int    // in MiB

	mu    sync.Mutex
	conns []net.Conn
}

func newSiege(t *testing.T, ulimit, config string) *siege {
	m := newStoppedMachine(t)
	m.ulimit = ulimit
	m.write(configFile, config)
	m.start()
	return m.besiege()
}

// besiege is for a machine whose serve is running.
func (m *machine) besiege() *siege {
	s := &siege{machine: m, maxMemory: maxMemory}
	s.host("calm.test", testnet.Says("calm"))
	s.run("sandstile session new calm --allow calm.test")
	s.hostile, s.calm = s.transportIn("default"), s.transportIn("calm")
	s.calm.DisableKeepAlives = true
	s.actAs(s.hostile)
	s.token = strings.TrimSpace(s.run("cat .local/state/sandstile/admin-token"))
	s.t.Cleanup(s.hangUp)
	return s
}

// actAs gives the lines that are opened from now on the password of a transport's session.
func (s *siege) actAs(transport *http.Transport) {
	user := assert.Must(transport.Proxy(nil))(s.t).User
	s.authorization = "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(user.String())) + "\r\n"
}

// withstand runs flood, while the calm session and the admin API must keep answering.
// Afterwards serve must have stayed within its memory, and give its descriptors back.
func (s *siege) withstand(flood func()) {
	s.t.Helper()
	before := s.descriptors()
	ctx, stop := context.WithCancel(s.t.Context())
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop()
	var calm, admin []time.Duration
	watching.Go(func() { calm = s.keepAsking(ctx, s.askCalm) })
	watching.Go(func() { admin = s.keepAsking(ctx, s.askAdmin) })
	flood()
	stop()
	watching.Wait()

	peak := s.memory("VmHWM")
	s.t.Logf("peak %d MiB; calm session: median %s, slowest %s; admin API: median %s, slowest %s",
		peak, calm[len(calm)/2], slices.Max(calm), admin[len(admin)/2], slices.Max(admin))
	if peak >= s.maxMemory {
		s.t.Errorf("serve took %d MiB, want under %d", peak, s.maxMemory)
	}
	s.hangUp()
	s.run("sandstile session end default") // which closes its idle connections to origins
	const database = 16                    // its pool may have grown
	assert.Eventually(s.t, "the descriptors to be closed", func() bool { return s.descriptors() <= before+database })
}

// keepAsking asks once more after ctx has ended, and returns the times in order.
func (s *siege) keepAsking(ctx context.Context, ask func() error) (times []time.Duration) {
	for last := false; !last; time.Sleep(20 * time.Millisecond) {
		last = ctx.Err() != nil
		start := time.Now()
		if err := ask(); err != nil {
			s.t.Errorf("a bystander failed: %v", err)
			last = true
		}
		times = append(times, time.Since(start).Round(time.Millisecond))
	}
	slices.Sort(times)
	return times
}

func (s *siege) askCalm() error {
	return wantAnswer(s.send(s.calm, "GET https://calm.test/", nil))(http.StatusOK, "calm")
}

func (s *siege) askAdmin() error {
	res, err := s.send(&http.Transport{DisableKeepAlives: true}, "GET http://127.0.0.1:3129/v1/sessions/calm/requests?limit=1", nil, "Authorization", "Bearer "+s.token)
	return wantAnswer(res, err)(http.StatusOK, "items")
}

// send takes a method and a URL, and headers as names and values in turn.
func (s *siege) send(transport *http.Transport, line string, body io.Reader, headers ...string) (*http.Response, error) {
	method, url, _ := strings.Cut(line, " ")
	req, err := http.NewRequestWithContext(s.t.Context(), method, url, body)
	if err != nil {
		return nil, err
	}
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	return (&http.Client{Transport: transport, Timeout: 3 * assert.Timeout}).Do(req)
}

// wantAnswer returns a check of an answer's status, and of a phrase in its body.
func wantAnswer(res *http.Response, err error) func(status int, phrase string) error {
	return func(status int, phrase string) error {
		if err != nil {
			return err
		}
		defer res.Body.Close()
		body, err := io.ReadAll(res.Body)
		if err == nil && (res.StatusCode != status || !strings.Contains(string(body), phrase)) {
			err = fmt.Errorf("got %d %.300q, want %d and %q", res.StatusCode, body, status, phrase)
		}
		return err
	}
}

// times calls work with each number below count, several at once.
func (s *siege) times(count int, work func(i int) error) {
	s.t.Helper()
	group, ctx := errgroup.WithContext(s.t.Context())
	group.SetLimit(32)
	for i := 0; i < count && ctx.Err() == nil; i++ {
		group.Go(func() error { return work(i) })
	}
	assert.NoError(s.t, group.Wait())
}

// A line is a connection of the hostile sandbox. After an error it does nothing.
type line struct {
	net.Conn
	err error
}

// dial connects to a port of serve, from another address than the bystanders'.
func (s *siege) dial(port string) *line {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}}
	conn, err := dialer.DialContext(s.t.Context(), "tcp", "127.0.0.1:"+port)
	if err != nil {
		return &line{err: err}
	}
	_ = conn.(*net.TCPConn).SetLinger(0)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conns = append(s.conns, conn)
	return &line{conn, conn.SetDeadline(time.Now().Add(6 * assert.Timeout))}
}

func (s *siege) hangUp() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, conn := range s.conns {
		_ = conn.Close()
	}
	s.conns = nil
}

// ask sends a head with the hostile session's password on a new connection.
func (s *siege) ask(requestLine string) *line {
	return s.dial("3128").say(requestLine + " HTTP/1.1\r\nHost: ignored.test\r\n" + s.authorization + "\r\n")
}

func (s *siege) connect(authority string) *line {
	const established = "HTTP/1.1 200 Connection established\r\n\r\n"
	return s.ask("CONNECT " + authority).hear(established)
}

func (l *line) say(text string) *line {
	if l.err == nil {
		_, l.err = io.WriteString(l.Conn, text)
	}
	return l
}

func (l *line) hear(want string) *line {
	if l.err == nil {
		got := make([]byte, len(want))
		if _, l.err = io.ReadFull(l.Conn, got); l.err == nil && string(got) != want {
			l.err = fmt.Errorf("read %.200q, want %.200q", got, want)
		}
	}
	return l
}

func (l *line) want(status int, phrase string) *line {
	if l.err == nil {
		l.err = wantAnswer(http.ReadResponse(bufio.NewReader(l.Conn), nil))(status, phrase)
	}
	return l
}

// connectTLS returns an intercepted connection on which a protocol has been agreed.
func (s *siege) connectTLS(host, protocol string) *line {
	l := s.connect(host + ":443")
	if l.err == nil {
		secure := tls.Client(l.Conn, &tls.Config{ServerName: host, RootCAs: s.hostile.TLSClientConfig.RootCAs, NextProtos: []string{protocol}})
		l.Conn, l.err = secure, secure.HandshakeContext(s.t.Context())
	}
	return l
}

// tcp serves a port of origin.test.
func (s *siege) tcp(port string, handle func(net.Conn)) {
	listener := assert.Must(new(net.ListenConfig).Listen(s.t.Context(), "tcp", s.Addr("origin.test").String()+":"+port))(s.t)
	s.t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
}

func echoBytes(conn net.Conn) {
	_, _ = io.CopyBuffer(struct{ io.Writer }{conn}, struct{ io.Reader }{conn}, make([]byte, 16<<10))
}

// awaitStandstill returns once progress has begun and then stopped.
func (s *siege) awaitStandstill(progress *atomic.Int64) {
	assert.Eventually(s.t, "the flood to begin", func() bool { return progress.Load() > 0 })
	for last := int64(0); last != progress.Load(); time.Sleep(500 * time.Millisecond) {
		last = progress.Load()
	}
}
