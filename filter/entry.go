package filter

import (
	"errors"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/panics"
	"github.com/sandstile/sandstile/filter/internal/statuspage"
	"github.com/sandstile/sandstile/inject"
)

// An entry is a [Record] that is being filled in, on a session's Network list.
type entry struct {
	Record
	session *activeSession
}

// newEntry starts the record of r. Nothing is stored until save is called.
func newEntry(session *activeSession, r request) *entry {
	e := &entry{session: session, Record: Record{
		Session: session.Rules.ID(),
		Time:    time.Now(),
		Kind:    r.kind,
		Method:  sanitizeWord(r.method),
		Path:    sanitizeText(r.path),
		Open:    true,
	}}
	if r.targetErr != nil {
		withoutPassword := r.authority[strings.LastIndexByte(r.authority, '@')+1:]
		e.Host = sanitizeWord(withoutPassword)
	} else {
		e.Host, e.Port = sanitizeWord(r.target.Host.String()), r.target.Port
	}
	return e
}

// save stores the record's present state. If it fails, the request must not leave.
func (e *entry) save() error {
	if account := e.session.Account; account != nil && !e.Open { // A complete record is saved only once.
		account.Attribute(e.Model, e.Usage)
	}
	if err := e.session.shared.recorder.Record(e.session.shared.tasks.Running(), &e.Record); err != nil {
		return notRecorded(err)
	}
	return nil
}

// update is save for a request that has already been recorded, or is over. It is too late to refuse
// then, and a failing recorder reports its own errors.
func (e *entry) update() { _ = e.save() }

// savePending records that the request is held until somebody decides about rule.
func (e *entry) savePending(rule allowlist.Rule) error {
	e.Outcome, e.NeededRule = Pending, rule.String()
	return e.save()
}

// setRefusal sets a record's outcome from r. If swap is not nil, its credential is masked in the detail,
// whose cause may quote the origin.
func setRefusal(record *Record, r *refusal, swap *inject.Swap) {
	record.Outcome, record.Reason, record.Detail = r.reason.outcome(), r.reason, sanitizeText(maskText(r.Error(), swap))
}

func maskText(text string, swap *inject.Swap) string {
	if swap == nil {
		return text
	}
	return swap.MaskText(text)
}

// close marks the request as over, without saving. If r is not nil, it also reports r in the log
// and on the session's status page.
func (e *entry) close(r *refusal, swap *inject.Swap) {
	e.Open, e.Duration = false, time.Since(e.Time)
	if r == nil {
		return
	}
	setRefusal(&e.Record, r, swap)
	e.session.refusals.Add(statuspage.Refusal{
		Time: e.Time.UTC(), Method: e.Method, Host: e.Host, Port: e.Port, Path: e.Path,
		Outcome: string(e.Outcome), Reason: string(e.Reason), Message: sanitizeText(r.text),
	})

	if p, ok := errors.AsType[*panics.Error](r.cause); ok {
		e.session.shared.tasks.LogPanic(maskText(p.Cause, swap), p.Stack)
	}
	level := zap.InfoLevel
	if e.Outcome == Failed && r.reason != Cut {
		level = zap.WarnLevel
	}
	e.session.shared.log.Log(level, "request "+string(e.Outcome), zap.String("session", e.session.Name),
		zap.String("host", e.Host), zap.String("reason", string(r.reason)), zap.String("detail", e.Detail))
}

// refuse closes the entry with r, and saves it.
func (e *entry) refuse(r *refusal) {
	e.close(r, nil)
	e.update()
}
