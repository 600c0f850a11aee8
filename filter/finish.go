package filter

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/filter/internal/panics"
)

// refuse finishes x with err, and returns the answer that the sandbox is to get.
func (x *exchange) refuse(err error) *refusal {
	r := x.explain(err)
	x.record.Status, _ = r.render(x.greeting.to(x.target), http.Header{})
	x.finish(r)
	return r
}

// explain turns any error of the exchange into a refusal.
func (x *exchange) explain(err error) *refusal {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r
	}
	if x.client.lostMemory.Load() {
		return cutForMemory()
	}
	// An error of I/O is only the symptom when the request was cut on purpose.
	if x.ctx != nil {
		err = cmp.Or(context.Cause(x.filter.running), context.Cause(x.ctx), err)
	}
	if errors.Is(err, context.Canceled) {
		err = errClientLeft
	}
	if x.wasCutAsReserved() {
		err = errNowReserved
	}
	return cut(x.target, err)
}

// finishUnlessCarried does nothing unless a panic came between x's start and its end.
func (x *exchange) finishUnlessCarried() {
	if !x.carried {
		x.finish(errUnfinished)
	}
}

// finish completes the record and lets go of all that x holds. Only its first
// call counts.
func (x *exchange) finish(err error) {
	if !x.record.Open {
		return
	}
	x.record.Open, x.record.Duration = false, time.Since(x.record.Time)
	if err != nil {
		x.report(x.explain(err))
	}
	x.endModelCall()
	if x.ctx != nil {
		x.record.BytesSent, x.record.BytesReceived = x.meter.Stop()
		x.unwatch()
		x.cut(nil)
	}
	if x.origin != nil {
		_ = x.origin.Close()
	}
	if err != nil || !x.sendsNothing() || x.record.NeededRule != "" {
		_ = x.save() // it is too late to refuse, and a failing recorder reports itself
	}
}

func (x *exchange) report(r *refusal) {
	detail := r.Error()
	if x.swap != nil {
		detail = x.swap.MaskText(detail) // the cause may quote the origin
	}
	x.record.Outcome, x.record.Reason, x.record.Detail = r.reason.outcome(), r.reason, recordText(detail)

	x.session.refusals.add(x.record, r)

	if p, ok := errors.AsType[*panics.Error](r.cause); ok {
		cause := p.Cause
		if x.swap != nil {
			cause = x.swap.MaskText(cause)
		}
		x.filter.logPanic(cause, p.Stack)
	}
	level := zap.InfoLevel
	if x.record.Outcome == Failed && r.reason != Cut {
		level = zap.WarnLevel
	}
	x.filter.log.Log(level, "request "+string(x.record.Outcome), zap.String("session", x.session.Name),
		zap.String("host", x.record.Host), zap.String("reason", string(r.reason)), zap.String("detail", x.record.Detail))
}
