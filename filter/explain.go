package filter

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/inject"
)

var errWouldWait = errors.New("the request would be held")

// Explain returns the record with which a request of session would begin, or be
// refused. It sends, looks up and records nothing, and asks nobody.
//
// target is an http or https URL, or the host:port of a CONNECT. The method may be
// [allowlist.WebSocket]. On a credential's host, the request has the stand-in that
// serves it best.
func (f *Filter) Explain(ctx context.Context, session Session, method, target string) Record {
	request := greeting{kind: KindTunnel, method: http.MethodConnect, authority: target}
	if strings.Contains(target, "://") {
		request = new(client).splitRequestLine(method, target, "")
	}
	request.header = http.Header{}
	if request.method == allowlist.WebSocket {
		request.method, request.header = http.MethodGet, http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}}
	}
	if request.kind == KindHTTP {
		return f.foresee(ctx, session, request).record
	}

	connect := greeting{kind: KindTunnel, method: http.MethodConnect, authority: request.authority, defaultPort: httpsPort}
	x := f.foresee(ctx, session, connect)
	switch speaksTLS := request.kind == KindIntercepted; {
	case x.deferred && !speaksTLS:
		x.record.Kind = KindIntercepted
		return x.foreseen(x.foreseeVerdict()).record
	case x.record.Outcome != Allowed, !x.intercepts() && (!x.inspects() || !speaksTLS):
		return x.record
	case !speaksTLS:
		x.record.Kind = KindIntercepted
		return x.record
	}

	best := f.foresee(ctx, session, request).record
	for _, key := range session.Keys {
		if (inject.Keyring{key}).HasTarget(x.target) && best.Outcome != Allowed && best.Outcome != Pending && best.Reason != CredentialError {
			request.header.Set("Authorization", "Bearer "+string(key.StandIn))
			best = f.foresee(ctx, session, request).record
		}
	}
	return best
}

// foresee takes the steps of admit that have no effect.
func (f *Filter) foresee(ctx context.Context, session Session, g greeting) *exchange {
	x := newExchange(&client{filter: f}, &activeSession{Session: session, era: f.currentEra()}, g)
	err := x.parse()
	if err == nil {
		err = x.judge(ctx, func(context.Context) (allowlist.Verdict, error) { return x.verdict, errWouldWait })
	}
	if err == nil && x.swap != nil && x.swap.Tool() != "" {
		err = x.foreseeTool(x.swap.Tool())
	}
	return x.foreseen(err)
}

// ExplainTool is like [Filter.Explain], for a tool that the provider would run.
func (f *Filter) ExplainTool(session Session, tool string) Record {
	x := newExchange(&client{filter: f}, &activeSession{Session: session, era: f.currentEra()}, greeting{kind: KindIntercepted})
	return x.foreseen(x.foreseeTool(tool)).record
}

func (x *exchange) foreseeTool(name string) error {
	x.query = allowlist.Query{Target: x.target, Tool: name}
	if err := x.session.ReadOnly.check(x.query); err != nil {
		return err
	}
	x.verdict = x.session.Rules.Decide(x.query)
	return x.foreseeVerdict()
}

func (x *exchange) foreseeVerdict() error {
	if !x.verdict.Decided() {
		return errWouldWait
	}
	return x.accept()
}

func (x *exchange) foreseen(err error) *exchange {
	switch {
	case errors.Is(err, errWouldWait):
		x.record.Outcome, x.record.NeededRule = Pending, x.verdict.Rule.String()
	case err != nil:
		r := x.explain(err)
		x.record.Outcome, x.record.Reason, x.record.Detail = r.reason.outcome(), r.reason, recordText(r.Error())
	default:
		if x.record.Outcome = Allowed; x.swap != nil {
			x.record.Credential = x.swap.Credential()
		}
	}
	return x
}
