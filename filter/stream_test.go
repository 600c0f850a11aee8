package filter_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

const event = "data: {\"n\":1}\n\n"

func TestHeadersAndEachWriteArriveAtOnce(t *testing.T) {
	onFakeClock(t, anyWay, func(t *testing.T, serve serveFunc) {
		proof := make(chan struct{})
		p := serve(func(w http.ResponseWriter, req *http.Request) {
			if req.URL.Path == "/v1/sized" {
				w.Header().Set("Content-Length", fmt.Sprint(3*len(event))) // which invites buffering
			}
			flush(w, "")
			for range 3 {
				select {
				case <-proof:
					flush(w, event)
				case <-req.Context().Done():
				}
			}
		})
		for rest, headWaits := range map[string]time.Duration{"/sized": time.Millisecond, "/chunked": 0} {
			start := time.Now()
			res := p.start(rest)
			wantElapsed(t, "the head", start, headWaits)
			start = time.Now()
			for range 3 {
				proof <- struct{}{}
				wantNext(t, res.Body, event)
			}
			read(res, nil).want(t, http.StatusOK)
			wantElapsed(t, "streaming", start, 0)
		}
	})
}

func TestAStreamOutlastsALongSilence(t *testing.T) {
	onFakeClock(t, anyWay, func(t *testing.T, serve serveFunc) {
		p := serve(func(w http.ResponseWriter, req *http.Request) {
			for range 5 { // which add up to more than the idle limit
				select {
				case <-time.After(15 * time.Minute):
					flush(w, event)
				case <-req.Context().Done():
				}
			}
		})
		read(p.client.Do(p.request(http.MethodPost, "/", strings.NewReader("prompt")))).want(t, http.StatusOK, strings.Repeat(event, 5))
		p.rig.wantRecords("")
	})
}

func TestACutLooksLikeACut(t *testing.T) {
	for name, die := range map[string]func(socket *net.TCPConn){
		"gives up": func(*net.TCPConn) { panic(http.ErrAbortHandler) },
		"closes":   func(socket *net.TCPConn) { _ = socket.Close() },
		"resets": func(socket *net.TCPConn) {
			_ = socket.SetLinger(0)
			_ = socket.Close()
		},
	} {
		t.Run(name, func(t *testing.T) {
			onEveryPath(t, func(t *testing.T, serve serveFunc) {
				started := make(chan struct{})
				p := serve(func(w http.ResponseWriter, req *http.Request) {
					flush(w, "half\n")
					<-started
					die(testnet.SocketOf(req))
				})
				res := p.start("/")
				wantNext(t, res.Body, "half\n")
				close(started)
				testnet.WantError(t, read(res, nil).err)
				if p.parsed() || name == "resets" { // inside TLS, any other end looks clean
					p.rig.wantRecords(filter.Cut)
				}
			})
		})
	}
}

// Here no TLS and no framing would give a clean end away.
func TestACutOfAnOpaqueTunnelIsAReset(t *testing.T) {
	r := newRig(t)
	r.TCP("example.com", 22, func(conn *net.TCPConn) {
		_, _ = conn.Read(make([]byte, 1))
		_ = conn.SetLinger(0)
	})
	testnet.WantError(t, r.sandbox("example.com:22").connect("example.com:22").send("x").wantClosed())
	r.wantRecords(filter.Cut)
}

func TestACutLooksLikeACutToHTTP10(t *testing.T) {
	r := newRig(t)
	r.HTTP("example.com", func(w http.ResponseWriter, _ *http.Request) {
		flush(w, "half\n")
		panic(http.ErrAbortHandler)
	})
	s := r.sandbox("example.com")
	testnet.WantError(t, s.dial().send(strings.Replace(s.head("GET http://example.com/"), "HTTP/1.1", "HTTP/1.0", 1)).answer().err)
}

func TestAClientThatHasEveryByteWasNotCut(t *testing.T) {
	t.Parallel() // it waits until the client counts as gone
	r := newRig(t)
	r.HTTPS("example.com", func(w http.ResponseWriter, req *http.Request) { // over h2, whose end of stream comes apart
		w.Header().Set("Content-Length", "5")
		flush(w, "whole")
		<-req.Context().Done()
	})
	s := r.sandbox("example.com")
	w := s.dial().send(s.head("GET https://example.com/"))
	w.answer().want(t, http.StatusOK, "whole")
	testnet.Check(t, w.Close())
	r.wantRecords("")
}

func TestShutdownClosesTheIdleFinishesTheShortAndCutsTheEndless(t *testing.T) {
	t.Parallel() // an h2 server takes a second to close a connection
	onEveryPath(t, func(t *testing.T, serve serveFunc) {
		proceed := make(chan struct{})
		p := serve(func(w http.ResponseWriter, req *http.Request) {
			flush(w, "first\n")
			if req.URL.Path == "/v1/idle" {
				return
			}
			<-proceed
			if flush(w, "second\n"); req.URL.Path == "/v1/endless" {
				<-t.Context().Done()
			}
		})
		idle := p
		idle.client = p.sandbox.client(!p.h2Client)
		idleClosed := idle.watchClose()
		read(idle.start("/idle"), nil).want(t, http.StatusOK)
		short, endless := p.start("/short"), p.start("/endless")

		ctx, deadline := context.WithCancel(t.Context())
		served, stopped := make(chan error, 1), make(chan error, 1)
		listener := p.rig.Listen()
		go func() { served <- p.rig.filter.Serve(listener) }()
		go func() { stopped <- p.rig.filter.Shutdown(ctx) }()
		if p.parsed() { // a tunnel cannot tell an idle connection from a wait for a reply
			testnet.Receive(t, "the idle connection's end", idleClosed)
		}
		testnet.Check(t, testnet.Receive(t, "the end of Serve", served))
		close(proceed)
		read(short, nil).want(t, http.StatusOK, "first\nsecond\n")
		wantNext(t, endless.Body, "first\nsecond\n")
		testnet.Eventually(t, "the short one's record", func() bool { return len(p.rig.all()) == 3 && !p.rig.all()[1].Open })

		deadline()
		testnet.WantError(t, testnet.Receive(t, "Shutdown", stopped), "canceled")
		testnet.WantError(t, read(endless, nil).err)
		if p.parsed() {
			p.rig.wantRecords("", "", filter.Cut)
		} else {
			p.rig.wantRecords(filter.Cut, "", filter.Cut)
		}
	})
}

// watchClose has the client keep its one connection, and tells when it is closed.
func (p path) watchClose() <-chan struct{} {
	p.keepAlive()
	closed := make(chan struct{})
	p.client.Transport.(*http.Transport).DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := p.rig.DialListener(ctx, network, address)
		return closeSpy{conn, sync.OnceFunc(func() { close(closed) })}, err
	}
	return closed
}

type closeSpy struct {
	net.Conn
	closed func()
}

func (c closeSpy) Close() error {
	c.closed()
	return c.Conn.Close()
}

func TestAResetInPlaceOfAnEmptyBodyIsACut(t *testing.T) {
	onFakeClock(t, func(w way) bool { return w.parsed() && w.h2Origin }, func(t *testing.T, serve serveFunc) {
		p := serve(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "0")
			flush(w, "")
			time.Sleep(time.Second)
			panic(http.ErrAbortHandler)
		})
		testnet.WantError(t, read(p.client.Do(p.request(http.MethodPost, "/", nil))).err)
		p.rig.wantRecords(filter.Cut)
	})
}
