package relay

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// halfClosedTimeout is the idle timeout after one side has finished sending.
const halfClosedTimeout = 30 * time.Second

// ErrIdleTimeout is the cause with which a request is cancelled when its [Meter] finds it idle.
var ErrIdleTimeout = errors.New("it was silent for too long")

// A Meter counts the bytes of one request, and enforces its idle timeout.
type Meter struct {
	sent, received atomic.Int64
	start          time.Time
	lastActivity   atomic.Int64 // a time.Duration since start
	onIdle         func()

	mu      sync.Mutex
	timeout time.Duration
	timer   *time.Timer // nil after Stop
}

// NewMeter returns a meter that calls onIdle when no byte has moved in either direction for
// timeout. The meter must be stopped.
func NewMeter(timeout time.Duration, onIdle func()) *Meter {
	m := &Meter{start: time.Now(), timeout: timeout, onIdle: onIdle}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.timer = time.AfterFunc(timeout, m.checkIdle)
	return m
}

// AddSent counts n bytes from the sandbox to the origin. n is negative for bytes that the caller
// moves to another meter.
func (m *Meter) AddSent(n int) { m.add(&m.sent, n) }

// AddReceived is like [Meter.AddSent], for bytes from the origin to the sandbox.
func (m *Meter) AddReceived(n int) { m.add(&m.received, n) }

func (m *Meter) add(total *atomic.Int64, n int) {
	total.Add(int64(n))
	m.lastActivity.Store(int64(time.Since(m.start)))
}

// HalfClosed tells the meter that one side has finished sending. The meter restarts the idle
// timeout with a shorter duration, unless it is short already.
func (m *Meter) HalfClosed() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.timer != nil && halfClosedTimeout < m.timeout {
		m.timeout = halfClosedTimeout
		m.timer.Reset(m.timeout)
	}
}

// Stop cancels the idle timeout and returns the totals. It may be called more than once.
func (m *Meter) Stop() (sent, received int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.timer != nil {
		m.timer.Stop()
		m.timer = nil
	}
	return max(m.sent.Load(), 0), max(m.received.Load(), 0)
}

// checkIdle runs when the timer fires. Counting bytes does not touch the timer, so checkIdle sets
// it again if there has been activity.
func (m *Meter) checkIdle() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.timer == nil {
		return
	}
	idle := time.Since(m.start) - time.Duration(m.lastActivity.Load())
	if idle < m.timeout {
		m.timer.Reset(m.timeout - idle)
		return
	}
	m.onIdle()
}
