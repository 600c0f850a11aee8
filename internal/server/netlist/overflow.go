package netlist

import (
	"fmt"
	"maps"
	"time"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/server/store"
)

// An overflow is one record that counts a session's requests for which there was no room.
// None of those has left. Each hour has a new one.
type overflow struct {
	record filter.Record
	count  int
}

// countOverflow needs l.mu. It takes the last state of a request that got no record.
func (l *List) countOverflow(refused *filter.Record, cause error) {
	now := time.Now()
	o := l.overflows[refused.Session]
	if o == nil || store.HourOf(o.record.Time) != store.HourOf(now) {
		l.lastID++
		o = &overflow{record: filter.Record{
			ID: l.lastID, Session: refused.Session, Time: now, Kind: refused.Kind, Method: refused.Method, Host: refused.Host, Port: refused.Port,
			Status: refused.Status, Outcome: filter.Refused, Reason: filter.Limit,
		}}
		l.overflows[refused.Session] = o
		l.options.Logger.Warn("a session's requests are refused, and only counted", zap.String("id", refused.Session), zap.Error(cause))
	}
	o.count++
	o.record.Duration = now.Sub(o.record.Time)
	o.record.Detail = fmt.Sprintf("Requests that were not sent and have no record of their own: %d, of which this is the first. The cause is that %v.", o.count, cause)
	l.enqueue(&o.record)
}

// forgetOverflows drops those of earlier hours, whose sessions may have ended.
func (l *List) forgetOverflows(now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.overflows, func(_ string, o *overflow) bool { return store.HourOf(o.record.Time) != store.HourOf(now) })
}
