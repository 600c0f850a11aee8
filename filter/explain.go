package filter

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/inject"
)

// Explain returns the record with which a request of session would begin, or be refused. It sends
// nothing, looks nothing up, records nothing and asks nobody.
//
// target is an http or https URL, or the host:port of a CONNECT. The method may be
// [allowlist.WebSocket]. On a credential's host, the request gets the stand-in that serves it best.
func (f *Filter) Explain(ctx context.Context, session Session, method, target string) Record {
	s := &activeSession{Session: session, generation: f.shared.generations.current()}
	header := http.Header{}
	if method == allowlist.WebSocket {
		method, header = http.MethodGet, http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}}
	}
	r := newConnectRequest(wireHTTP, target, nil)
	if strings.Contains(target, "://") {
		r = newURLRequest(method, target, header)
	}
	if r.kind == KindHTTP {
		return dryRun(ctx, s, r).record
	}

	// An https URL is two requests: a CONNECT and, if that is intercepted, the request inside.
	connect := dryRun(ctx, s, r.asConnect())
	switch isURL := r.kind == KindIntercepted; {
	case connect.decision.deferred && !isURL:
		// The filter would wait for the requests inside. Without one, the rules for the whole host answer.
		connect.record.Kind = KindIntercepted
		connect.decision.deferred = false
		connect.conclude(connect.verdictError())
		return connect.record
	case connect.record.Outcome != Allowed, !connect.intercepts() && (!connect.inspects() || !isURL):
		// The CONNECT is stopped or becomes a tunnel, so no request inside is ever seen.
		return connect.record
	case !isURL:
		// The CONNECT is intercepted, but there is no request inside to decide.
		connect.record.Kind = KindIntercepted
		return connect.record
	}

	return dryRunWithBestKey(ctx, s, r)
}

// dryRunWithBestKey tries r as it is, and then with each stand-in for its target. If the keyring refuses
// them all, it returns the record for the first stand-in.
func dryRunWithBestKey(ctx context.Context, s *activeSession, r request) Record {
	records := []Record{dryRun(ctx, s, r).record}
	for _, key := range s.Keys {
		if (inject.Keyring{key}).HasTarget(r.target) {
			withStandIn := r
			withStandIn.header = r.header.Clone()
			withStandIn.header.Set("Authorization", "Bearer "+string(key.StandIn))
			records = append(records, dryRun(ctx, s, withStandIn).record)
		}
	}
	for _, record := range records {
		if record.Outcome == Allowed || record.Outcome == Pending || record.Reason == CredentialError {
			return record
		}
	}
	return records[min(1, len(records)-1)]
}

// ExplainTool is like [Filter.Explain], for a tool that the provider would run.
func (f *Filter) ExplainTool(session Session, tool string) Record {
	s := &activeSession{Session: session, generation: f.shared.generations.current()}
	p := newPrediction(s, request{kind: KindIntercepted})
	p.conclude(p.decideTool(tool))
	return p.record
}

// A prediction is the result of a dry run.
type prediction struct {
	evaluation
	record Record
}

func newPrediction(s *activeSession, r request) *prediction {
	return &prediction{evaluation: evaluation{session: s, request: r}, record: newEntry(s, r).Record}
}

// dryRun applies the pipeline's policy to r.
func dryRun(ctx context.Context, s *activeSession, r request) *prediction {
	p := newPrediction(s, r)
	err := pipeline.policy.evaluate(ctx, &p.evaluation)
	if swap := p.decision.swap; err == nil && swap != nil && swap.Tool() != "" {
		err = p.decideTool(swap.Tool())
	}
	p.conclude(err)
	return p
}

func (p *prediction) decideTool(name string) error {
	d := &p.decision
	d.query = allowlist.Query{Target: p.request.target, Tool: name}
	if err := checkReadOnly(p.session, d.query); err != nil {
		return err
	}
	d.verdict = p.session.Rules.Decide(d.query)
	return p.verdictError()
}

func (p *prediction) verdictError() error {
	switch d := p.decision; {
	case !d.verdict.Decided():
		return errWouldHold
	case d.verdict.Action == allowlist.Deny:
		return denied(d.query, d.verdict.Rule)
	}
	return nil
}

// conclude fills in the record for a dry run that ended with err.
func (p *prediction) conclude(err error) {
	p.decision.describe(&p.record)
	switch {
	case errors.Is(err, errWouldHold):
		p.record.Outcome, p.record.NeededRule = Pending, p.decision.verdict.Rule.String()
	case err != nil:
		setRefusal(&p.record, refusalOf(p.session.Name, err), nil)
	default:
		p.record.Outcome = Allowed
		if swap := p.decision.swap; swap != nil {
			p.record.Credential = swap.Credential()
		}
	}
}
