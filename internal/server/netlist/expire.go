package netlist

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/internal/server/store"
)

// Old records are deleted at start, and then as often as the retention passes,
// within these bounds.
const (
	minExpireInterval = time.Second
	maxExpireInterval = 10 * time.Minute
)

func (l *List) expireRegularly(ctx context.Context) {
	for failing := false; ; {
		l.mu.Lock()
		retention := l.retention
		l.mu.Unlock()
		now := time.Now()
		l.forgetOverflows(now)
		err := l.store.Expire(ctx, now.Add(-retention), now, firstQuotaHour(store.HourOf(now)))
		if err != nil && ctx.Err() == nil && !failing && l.writeFailure() == nil { // or the log says why already
			l.options.Logger.Warn("old records cannot be deleted", zap.Error(err))
		}
		failing = err != nil
		select {
		case <-time.After(min(max(retention, minExpireInterval), maxExpireInterval)):
		case <-l.limited:
		case <-ctx.Done():
			return
		}
	}
}
