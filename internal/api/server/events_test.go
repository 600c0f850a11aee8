package server

import (
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// A pipeListener accepts the connections that were sent to its channel.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, ok := <-l; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (pipeListener) Close() error   { return nil }
func (pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

func TestEventStreamDisconnectsStalledReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		feed := NewFeed()
		defer feed.Close()
		clientConn, serverConn := net.Pipe()
		defer clientConn.Close()
		listener, dropped := make(pipeListener, 1), make(chan time.Time, 1)
		listener <- serverConn
		close(listener)
		server := http.Server{Handler: &eventStream{feed: feed, lastID: feed.latestID()}, ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				dropped <- time.Now()
			}
		}}
		_ = server.Serve(listener) // Serve returns once it has accepted the only connection.
		assert.Must(io.WriteString(clientConn, "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"))(t)
		assert.Must(clientConn.Read(make([]byte, 4096)))(t)

		time.Sleep(eventStallTimeout + time.Second) // A reader that has nothing to read is not stalled.
		start := time.Now()
		for range 3 {
			feed.RecordsWritten(make([]filter.Record, feedCapacity))
			synctest.Wait()
		}
		if time.Since(start) > 0 {
			t.Error("the writer waited for the reader")
		}
		if after := assert.Receive(t, "the reader to be dropped", dropped).Sub(start); after != eventStallTimeout {
			t.Errorf("the reader was dropped after %s, want %s", after, eventStallTimeout)
		}
	})
}
