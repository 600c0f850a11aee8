package netlist

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/internal/store"
)

// Old records are deleted at start, and then as often as the retention passes,
// within these bounds.
const (
	minExpireInterval = time.Second
	maxExpireInterval = 10 * time.Minute
)

func (l *List) expireRegularly(ctx context.Context) {
	ticker := time.NewTicker(min(max(l.options.Retention, minExpireInterval), maxExpireInterval))
	defer ticker.Stop()
	for {
		now := time.Now()
		err := l.store.Expire(ctx, now.Add(-l.options.Retention), now, firstQuotaHour(store.HourOf(now)))
		if err != nil && ctx.Err() == nil {
			l.options.Logger.Warn("old records cannot be deleted", zap.Error(err))
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}
