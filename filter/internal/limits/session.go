package limits

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"github.com/sandstile/sandstile/filter/internal/lifecycle"
	"github.com/sandstile/sandstile/filter/internal/quota"
)

const (
	// freeConnectionsRatio lets a session have that many times the connections that are still
	// free. So it can take most of them, but never the last.
	freeConnectionsRatio = 16
	// maxUnaccounted is how many HTTP/2 requests of a session may be open without a reservation.
	maxUnaccounted = 64
)

// A Session counts what one session has open.
type Session struct {
	pool      *Pool
	ctx       context.Context
	closeIdle func()

	maxConnections atomic.Int64
	connections    atomic.Int64
	conns          connSet
	unaccounted    atomic.Int64

	memory     quota.Quota
	buffers    quota.Quota // what its listener buffers for it, which counts only against the total
	atOwnLimit atomic.Bool // the last failure came from the session's limit, not from the total
}

// NewSession adds a session that lasts as long as ctx. When memory runs short, closeIdle is
// called first, to close the session's idle connections to origins.
func (p *Pool) NewSession(ctx context.Context, closeIdle func()) *Session {
	s := &Session{pool: p, ctx: ctx, closeIdle: closeIdle}
	s.memory.Parent, s.buffers.Parent = &p.memory, &p.memory
	s.buffers.SetLimit(math.MaxInt64)
	p.sessions.Store(s, nil)
	context.AfterFunc(ctx, func() { p.sessions.Delete(s) })
	return s
}

// Configure sets the limits of the session and of its pool. What is open stays open.
func (s *Session) Configure(config Config) {
	s.maxConnections.Store(int64(config.Connections))
	s.memory.SetLimit(config.Memory)
	s.pool.totalMemory.Store(config.TotalMemory)
	s.pool.memory.SetLimit(config.sharedMemory())
}

// Context returns a context that ends with the session.
func (s *Session) Context() context.Context { return s.ctx }

// Memory returns the session's quota. Taking from it directly never makes room, so it suits
// optional memory such as larger buffers.
func (s *Session) Memory() *quota.Quota { return &s.memory }

// Take takes n bytes of [Session.Memory], which the caller must give back. It makes room if it
// may, which can take a moment. Otherwise it fails with an [*Error].
func (s *Session) Take(n int64) error {
	if !s.takeFrom(&s.memory, n) {
		return s.outOfMemory()
	}
	return nil
}

// takeFrom takes n bytes from one of the session's quotas. While it waits for room, it waits for
// no lock of another session.
func (s *Session) takeFrom(q *quota.Quota, n int64) bool {
	if q.Take(n) {
		return true
	}
	s.closeIdle()
	if q.Take(n) {
		return true
	}

	// The bytes are taken before room is made, so that no other session gets that room.
	usedBefore, withinOwnLimit := q.Overdraw(n)
	s.atOwnLimit.Store(!withinOwnLimit)
	if !withinOwnLimit {
		return false
	}
	shared, deadline := &s.pool.memory, time.Now().Add(reclaimTimeout)
	for shared.Used() > max(usedBefore, shared.Limit()) {
		if s.ctx.Err() != nil || time.Now().After(deadline) || !s.pool.reclaimFor(s) {
			q.Give(n)
			return false
		}
		lifecycle.Sleep(s.ctx, reclaimInterval)
	}
	return true
}

// outOfMemory returns the error for the limit that the session last ran into.
func (s *Session) outOfMemory() *Error {
	if s.atOwnLimit.Load() {
		return &Error{SessionMemory, s.memory.Limit()}
	}
	return &Error{TotalMemory, s.pool.totalMemory.Load()}
}

// usage returns all that the session has of the shared memory.
func (s *Session) usage() int64 { return s.memory.Used() + s.buffers.Used() }

// addConnection counts a connection, and fails if it is one too many. In both cases
// removeConnection must follow.
func (s *Session) addConnection() error {
	own := s.connections.Add(1)
	free := s.pool.maxConnections - s.pool.connections.Add(1)
	switch limit := s.maxConnections.Load(); {
	case own > limit:
		return &Error{Connections, limit}
	case own-1 > free*freeConnectionsRatio:
		return &Error{Resource: Descriptors}
	}
	return nil
}

func (s *Session) removeConnection() {
	s.connections.Add(-1)
	s.pool.connections.Add(-1)
}

// AddUnaccounted counts HTTP/2 requests that hold memory which no reservation covers: those that
// are being refused for lack of memory, and those that the client has reset.
func (s *Session) AddUnaccounted(delta int64) { s.unaccounted.Add(delta) }

// TooManyUnaccounted reports whether the session's HTTP/2 connections must stop reading for now.
func (s *Session) TooManyUnaccounted() bool { return s.unaccounted.Load() > maxUnaccounted }
