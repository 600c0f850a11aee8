package networklist

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/internal/server/store"
)

// The interval between two runs of the expiry is the retention, within these bounds.
const (
	minExpireInterval = time.Second
	maxExpireInterval = 10 * time.Minute
)

// expireLoop deletes old records at once, then regularly and after each change of the limits.
func (l *List) expireLoop(ctx context.Context) {
	failedBefore := false
	for {
		l.mu.Lock()
		retention := l.retention
		l.mu.Unlock()
		now := time.Now()
		l.dropOldSummaries(now)
		err := l.store.Expire(ctx, now.Add(-retention), now, firstQuotaHour(store.HourOf(now)))
		alreadyLogged := failedBefore || l.lastWriteError() != nil
		if err != nil && ctx.Err() == nil && !alreadyLogged {
			l.logger.Warn("old records cannot be deleted", zap.Error(err))
		}
		failedBefore = err != nil
		select {
		case <-time.After(min(max(retention, minExpireInterval), maxExpireInterval)):
		case <-l.limitsChanged:
		case <-ctx.Done():
			return
		}
	}
}
