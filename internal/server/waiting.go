package server

import (
	"context"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	// maxWaiting is how many connections of one listener may be without a call.
	maxWaiting = 256
	// waitingGrace is how long each of them is kept, however many others come.
	waitingGrace = 100 * time.Millisecond
)

// A waitingRoom has a server's connections that no handler is busy with. It makes
// room by closing the oldest, since to refuse the newest would lock the user out.
type waitingRoom struct {
	mu      sync.Mutex
	waiting []waiter // oldest first
}

type waiter struct {
	conn  net.Conn
	since time.Time
}

type connKey struct{}

// limitWaiting gives server a waiting room.
func limitWaiting(server *http.Server) {
	room, handler := new(waitingRoom), server.Handler
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		for !room.makeRoom() {
			time.Sleep(time.Millisecond) // in the accept loop, so the next ones stay in the system's queue
		}
		room.enter(conn)
		return context.WithValue(ctx, connKey{}, conn)
	}
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn := r.Context().Value(connKey{}).(net.Conn)
		room.leave(conn)
		defer room.enter(conn)
		handler.ServeHTTP(w, r)
	})
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateClosed {
			room.leave(conn)
		}
	}
}

// makeRoom reports whether one more may enter.
func (r *waitingRoom) makeRoom() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(r.waiting) >= maxWaiting && time.Since(r.waiting[0].since) >= waitingGrace {
		_ = r.waiting[0].conn.Close()
		r.waiting = slices.Delete(r.waiting, 0, 1)
	}
	return len(r.waiting) < maxWaiting
}

func (r *waitingRoom) enter(conn net.Conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waiting = append(r.waiting, waiter{conn, time.Now()})
}

func (r *waitingRoom) leave(conn net.Conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waiting = slices.DeleteFunc(r.waiting, func(w waiter) bool { return w.conn == conn })
}
