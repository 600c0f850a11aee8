package relay

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// halfCloseSilence is how long one side may stay silent after the other has
// finished sending.
const halfCloseSilence = 30 * time.Second

// ErrIdleTimeout is the cause with which a meter's silence ends a request.
var ErrIdleTimeout = errors.New("it was silent for too long")

// A Meter counts the bytes of one request and notices when they stop.
type Meter struct {
	sent, received atomic.Int64
	start          time.Time
	lastByte       atomic.Int64 // as a time.Duration since start
	onSilence      func()

	mu    sync.Mutex
	limit time.Duration
	timer *time.Timer // nil once stopped
}

// NewMeter returns a meter that calls onSilence when no byte has moved for limit.
func NewMeter(limit time.Duration, onSilence func()) *Meter {
	m := &Meter{start: time.Now(), limit: limit, onSilence: onSilence}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.timer = time.AfterFunc(limit, m.check)
	return m
}

// AddSent counts bytes from the sandbox to the origin. A negative count moves them to another meter.
func (m *Meter) AddSent(n int) { m.count(&m.sent, n) }

// AddReceived counts bytes from the origin to the sandbox.
func (m *Meter) AddReceived(n int) { m.count(&m.received, n) }

// Stop ends the watch and returns the totals.
func (m *Meter) Stop() (sent, received int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.timer != nil {
		m.timer.Stop()
		m.timer = nil
	}
	return max(m.sent.Load(), 0), max(m.received.Load(), 0)
}

func (m *Meter) count(total *atomic.Int64, n int) {
	total.Add(int64(n))
	m.lastByte.Store(int64(time.Since(m.start)))
}

// HalfClosed lowers the limit, counting from now, since one side has finished.
func (m *Meter) HalfClosed() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.timer != nil && halfCloseSilence < m.limit {
		m.limit = halfCloseSilence
		m.timer.Reset(m.limit)
	}
}

func (m *Meter) check() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.timer == nil {
		return
	}
	silence := time.Since(m.start) - time.Duration(m.lastByte.Load())
	if silence < m.limit {
		m.timer.Reset(m.limit - silence)
		return
	}
	m.onSilence()
}
