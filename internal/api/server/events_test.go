package server

import (
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// A pipeListener has one connection, with no buffer.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, ok := <-l; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (pipeListener) Close() error   { return nil }
func (pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

func TestAStalledReaderIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		feed := NewFeed()
		defer feed.Close()
		near, far := net.Pipe()
		defer near.Close()
		listener, dropped := make(pipeListener, 1), make(chan time.Time, 1)
		listener <- far
		close(listener)
		server := http.Server{Handler: &eventStream{feed: feed, lastID: feed.latest()}, ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				dropped <- time.Now()
			}
		}}
		_ = server.Serve(listener) // which returns once it has the connection
		testnet.Must(io.WriteString(near, "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"))(t)
		testnet.Must(near.Read(make([]byte, 4096)))(t)

		time.Sleep(stallTimeout + time.Second) // with nothing to read, it has not stalled
		start := time.Now()
		for range 3 {
			feed.RecordsWritten(make([]filter.Record, feedLength))
			synctest.Wait()
		}
		if time.Since(start) > 0 {
			t.Error("the writer waited for the reader")
		}
		if after := testnet.Receive(t, "the reader to be dropped", dropped).Sub(start); after != stallTimeout {
			t.Errorf("it was dropped after %s, want %s", after, stallTimeout)
		}
	})
}
