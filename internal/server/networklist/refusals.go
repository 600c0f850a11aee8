package networklist

import (
	"fmt"
	"maps"
	"time"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/server/store"
)

// A refusalSummary is a single record that counts a session's requests in one hour that could not get
// records of their own. None of those requests was sent.
type refusalSummary struct {
	record filter.Record
	count  int
}

func (s *refusalSummary) isCurrent(now time.Time) bool {
	return store.HourOf(s.record.Time) == store.HourOf(now)
}

// countRefusal counts a request that got no record, given its final state. The caller must hold l.mu.
func (l *List) countRefusal(refused *filter.Record, cause error) {
	now := time.Now()
	summary := l.refusals[refused.Session]
	if summary == nil || !summary.isCurrent(now) {
		l.lastID++
		summary = &refusalSummary{record: filter.Record{
			ID:      l.lastID,
			Session: refused.Session,
			Time:    now,
			Kind:    refused.Kind,
			Method:  refused.Method,
			Host:    refused.Host,
			Port:    refused.Port,
			Status:  refused.Status,
			Outcome: filter.Refused,
			Reason:  filter.Limit,
		}}
		l.refusals[refused.Session] = summary
		l.logger.Warn("a session's requests are refused, and only counted", zap.String("id", refused.Session), zap.Error(cause))
	}
	summary.count++
	summary.record.Duration = now.Sub(summary.record.Time)
	summary.record.Detail = fmt.Sprintf(
		"Requests that were not sent and have no record of their own: %d, of which this is the first. The cause is that %v.", summary.count, cause)
	l.enqueue(&summary.record)
}

// dropOldSummaries forgets the summaries of earlier hours, whose sessions may have ended.
func (l *List) dropOldSummaries(now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.refusals, func(_ string, s *refusalSummary) bool { return !s.isCurrent(now) })
}
