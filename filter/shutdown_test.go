package filter_test

import (
	"context"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestShutdownLetsRequestsFinishUntilItsDeadline(t *testing.T) {
	f := newFixture(t)
	f.TCP("example.com", 7, echo)
	proceed := make(chan struct{})
	f.HTTP("example.com", func(w http.ResponseWriter, req *http.Request) {
		_, _ = w.Write([]byte("first "))
		_ = http.NewResponseController(w).Flush()
		if req.URL.Path == "/download" {
			<-proceed
		}
		_, _ = w.Write([]byte("second"))
	})
	s := f.newSandbox("example.com:*")
	idle := s.dial().send(s.formatRequest("GET http://example.com/"))
	idle.response().wantStatus(t, http.StatusOK)
	download := assert.Must(s.newHTTP1Client().Do(s.newRequest(http.MethodGet, "http://example.com/download", nil)))(t)
	endless := s.connect("example.com:7")

	ctx, expireDeadline := context.WithCancel(t.Context())
	stopped := make(chan error, 1)
	go func() { stopped <- f.filter.Shutdown(ctx) }()
	assert.NoError(t, idle.wantClosed())
	assert.NoError(t, assert.Receive(t, "Serve", f.serveErr))
	if conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", f.address); err == nil {
		t.Errorf("a new connection was accepted (closing it: %v)", conn.Close())
	}
	close(proceed)
	readResponse(download, nil).wantStatus(t, http.StatusOK, "first second")
	endless.send("ping").wantBytes("ping")

	expireDeadline()
	assert.ErrorContains(t, assert.Receive(t, "Shutdown", stopped), "canceled")
	assert.ErrorContains(t, endless.wantClosed())
	f.wantRecords(allowed, allowed, filter.Cut)
}

func TestShutdownClosesIdleFinishesShortAndCutsEndlessRequests(t *testing.T) {
	t.Parallel() // An HTTP/2 server takes a second to close a connection.
	forVariants(t, allVariants, func(t *testing.T, serve serveFunc) {
		proceed := make(chan struct{})
		sc := serve(func(w http.ResponseWriter, req *http.Request) {
			writeAndFlush(w, "first\n")
			if req.URL.Path == "/v1/idle" {
				return
			}
			<-proceed
			writeAndFlush(w, "second\n")
			if req.URL.Path == "/v1/endless" {
				<-t.Context().Done()
			}
		})
		idle := sc
		idle.client = sc.newClientFor(!sc.h2Client)
		idleClosed := idle.notifyOnClose()
		readResponse(idle.startGet("/idle"), nil).wantStatus(t, http.StatusOK)
		short := sc.startGet("/short")
		endless := sc.startGet("/endless")

		ctx, expireDeadline := context.WithCancel(t.Context())
		served := make(chan error, 1)
		stopped := make(chan error, 1)
		listener := sc.fixture.Listen()
		go func() { served <- sc.fixture.filter.Serve(listener) }()
		go func() { stopped <- sc.fixture.filter.Shutdown(ctx) }()
		// A tunnel cannot tell an idle connection from one that waits for a response.
		if sc.isParsed() {
			assert.Receive(t, "the idle connection's end", idleClosed)
		}
		assert.NoError(t, assert.Receive(t, "the end of Serve", served))
		close(proceed)
		readResponse(short, nil).wantStatus(t, http.StatusOK, "first\nsecond\n")
		wantNext(t, endless.Body, "first\nsecond\n")
		assert.Eventually(t, "the short request's record", func() bool {
			records := sc.fixture.allRecords()
			return len(records) == 3 && !records[1].Open
		})

		expireDeadline()
		assert.ErrorContains(t, assert.Receive(t, "Shutdown", stopped), "canceled")
		assert.ErrorContains(t, readResponse(endless, nil).err)
		if sc.isParsed() {
			sc.fixture.wantRecords(allowed, allowed, filter.Cut)
		} else {
			sc.fixture.wantRecords(filter.Cut, allowed, filter.Cut)
		}
	})
}

// notifyOnClose makes the client keep its connection open, and returns a channel that is closed
// along with that connection.
func (sc scenario) notifyOnClose() <-chan struct{} {
	enableKeepAlive(sc.client)
	closed := make(chan struct{})
	transportOf(sc.client).DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := sc.fixture.DialListener(ctx, network, address)
		return closeNotifyingConn{conn, sync.OnceFunc(func() { close(closed) })}, err
	}
	return closed
}

type closeNotifyingConn struct {
	net.Conn
	closed func()
}

func (c closeNotifyingConn) Close() error {
	c.closed()
	return c.Conn.Close()
}

// A slowCloseListener takes a second to close. Like a real listener, it fails a second Close at
// once.
type slowCloseListener struct {
	net.Listener
	closing, closed atomic.Bool
}

func (l *slowCloseListener) Close() error {
	if l.closing.Swap(true) {
		return net.ErrClosed
	}
	err := l.Listener.Close()
	time.Sleep(time.Second)
	l.closed.Store(true)
	return err
}

func TestServeReturnsOnlyAfterListenerIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, inMemory)
		listener := &slowCloseListener{Listener: f.Listen()}
		time.AfterFunc(time.Second, func() { _ = f.filter.Shutdown(t.Context()) })
		assert.NoError(t, f.filter.Serve(listener))
		if !listener.closed.Load() {
			t.Error("the listener is still open")
		}
	})
}
