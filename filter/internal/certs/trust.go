package certs

import (
	"sync"
	"time"

	"github.com/sandstile/sandstile/allowlist"
)

// maxClosedTargets is how many targets a [TrustLog] remembers after their connections have closed.
const maxClosedTargets = 256

// A TrustLog knows when a session last had a connection to each target on which its client had
// accepted the proxy's certificate. Its zero value is empty.
type TrustLog struct {
	mu      sync.Mutex
	targets map[allowlist.Target]trustedConns
}

type trustedConns struct {
	open       int
	lastChange time.Time
}

// Add counts such a connection until closed is called.
func (l *TrustLog) Add(target allowlist.Target) (closed func()) {
	l.count(target, +1)
	return func() { l.count(target, -1) }
}

func (l *TrustLog) count(target allowlist.Target, delta int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.targets == nil {
		l.targets = map[allowlist.Target]trustedConns{}
	}
	open := l.targets[target].open + delta
	if open == 0 && len(l.targets) > maxClosedTargets {
		delete(l.targets, target)
	} else {
		l.targets[target] = trustedConns{open, time.Now()}
	}
}

// TrustedSince reports whether such a connection to target has been open at any time since start.
func (l *TrustLog) TrustedSince(target allowlist.Target, start time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	conns := l.targets[target]
	return conns.open > 0 || !conns.lastChange.Before(start)
}
