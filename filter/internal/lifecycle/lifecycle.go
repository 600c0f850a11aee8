// Package lifecycle tracks the proxy's connections, requests and goroutines, so that shutting
// down can stop them and wait for them.
//
// A shutdown has two phases. While the proxy drains, it accepts nothing new and lets running
// requests finish. Then it aborts whatever is left.
package lifecycle

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/filter/internal/panics"
)

// ErrStopping is the cause with which a shutdown ends the contexts of a [Group].
var ErrStopping = errors.New("the proxy is stopping")

// A Group counts tasks. Unlike with a [sync.WaitGroup], tasks may be added during a wait.
type Group struct {
	log *zap.Logger

	accepting, running context.Context
	drain, abort       context.CancelCauseFunc

	mu    sync.Mutex
	count int
	idle  chan struct{} // closed when count reaches zero; nil while nobody waits
}

// NewGroup returns a group that logs its tasks' panics to log.
func NewGroup(log *zap.Logger) *Group {
	g := &Group{log: log}
	g.accepting, g.drain = context.WithCancelCause(context.Background())
	g.running, g.abort = context.WithCancelCause(context.Background())
	return g
}

// Accepting returns a context that ends when the proxy starts to drain.
func (g *Group) Accepting() context.Context { return g.accepting }

// Running returns a context that ends when the proxy aborts. Every task must end with it.
func (g *Group) Running() context.Context { return g.running }

// Drain starts the first phase of a shutdown.
func (g *Group) Drain() { g.drain(ErrStopping) }

// Abort starts the second phase of a shutdown.
func (g *Group) Abort() { g.abort(ErrStopping) }

// Add counts a task, which must call [Group.Done]. The caller must itself be a task.
func (g *Group) Add() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.count++
}

// Enter is [Group.Add] for a caller that is not a task yet. It reports false, and counts nothing,
// if the shutdown may already have stopped waiting.
func (g *Group) Enter() bool {
	g.Add()
	if g.running.Err() != nil {
		g.Done()
		return false
	}
	return true
}

// Done ends a task.
func (g *Group) Done() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.count--
	if g.count == 0 && g.idle != nil {
		close(g.idle)
		g.idle = nil
	}
}

// Go runs work as a task in a new goroutine.
func (g *Group) Go(work func()) { go g.Task(work)() }

// Task counts work as a task now, and returns a function that runs it. That function must be
// called exactly once. It logs a panic instead of ending the process.
func (g *Group) Task(work func()) func() {
	g.Add()
	return func() {
		defer g.Done()
		err := panics.Call(func() error { work(); return nil })
		if p, ok := errors.AsType[*panics.Error](err); ok {
			g.LogPanic(p.Cause, p.Stack)
		}
	}
}

// LogPanic logs a panic that was recovered.
func (g *Group) LogPanic(cause string, stack []byte) {
	g.log.Error("panic while carrying a connection", zap.String("cause", cause), zap.ByteString("stack", stack))
}

// Wait returns nil once no task is left, or the error of ctx if that ends first.
func (g *Group) Wait(ctx context.Context) error {
	g.mu.Lock()
	if g.count > 0 && g.idle == nil {
		g.idle = make(chan struct{})
	}
	idle := g.idle
	g.mu.Unlock()
	if idle == nil {
		return nil
	}
	select {
	case <-idle:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Sleep waits for d, or until ctx ends. It reports whether ctx is still alive.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
