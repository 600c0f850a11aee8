package filter

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/panics"
	"github.com/sandstile/sandstile/filter/internal/relay"
	"github.com/sandstile/sandstile/inject"
)

// A refusal is why a request was not carried, or not to its end. This file has
// every one of them, and so with status.go all that the filter says to a sandbox.
type refusal struct {
	reason  Reason
	status  int
	kind    string     // a proxy error type of RFC 9209, section 2.3
	text    string     // for the sandbox: what, why, and whether its user can help
	cause   error      // for the record and the log only
	lasting bool       // though its reason mostly passes
	socks   socksReply // if not the one that follows from the status
}

func (r *refusal) Error() string {
	if r.cause == nil {
		return r.text
	}
	return r.text + " (" + r.cause.Error() + ")"
}

func (r *refusal) because(cause error) *refusal {
	r.cause = cause
	return r
}

func forbidden(reason Reason, format string, args ...any) *refusal {
	return &refusal{reason: reason, status: http.StatusForbidden, kind: "http_request_denied", text: fmt.Sprintf(format, args...)}
}

func badGateway(reason Reason, kind, format string, args ...any) *refusal {
	return &refusal{reason: reason, status: http.StatusBadGateway, kind: kind, text: fmt.Sprintf(format, args...)}
}

func overLimit(kind, format string, args ...any) *refusal {
	return &refusal{reason: Limit, status: http.StatusServiceUnavailable, kind: kind, text: fmt.Sprintf(format, args...)}
}

// timedOut turns a 502 into a 504 if its cause is a time-out.
func (r *refusal) timedOut(kind string) *refusal {
	if isTimeout(r.cause) {
		r.status, r.kind = http.StatusGatewayTimeout, kind
	}
	return r
}

func isTimeout(err error) bool {
	var timeout interface{ Timeout() bool }
	return errors.As(err, &timeout) && timeout.Timeout()
}

func unidentified() *refusal {
	return &refusal{
		status: http.StatusProxyAuthRequired, kind: "http_request_denied",
		text: "This proxy needs the password of an open session. Use the proxy URL that `sandstile env` prints.",
	}
}

// sessionEnded is for a listener whose one session is not open.
func sessionEnded() *refusal {
	return forbidden("", "This sandbox's session has ended, so nothing may leave. Only your user can open a new one.")
}

func onlyTheProvider() *refusal {
	return forbidden(ReadOnlySession, "This session is read-only: it reaches nothing but its model, and the provider runs and fetches nothing for it. Your user cannot allow more.")
}

func toolNotListed(tool string) *refusal {
	return forbidden(ReadOnlySession, "This session is read-only, and the request offers the model a tool that is not on its list. Your user cannot allow it.").
		because(fmt.Errorf("the tool is %+.80q", tool))
}

// malformed takes a problem whose text repeats nothing from the request.
func malformed(problem error) *refusal {
	return &refusal{
		reason: Malformed, status: http.StatusBadRequest, kind: "http_request_error",
		text: fmt.Sprintf("The request is malformed: %v. Correct it; your user cannot allow it.", problem),
	}
}

func headTooLarge() *refusal {
	return &refusal{
		reason: Limit, status: http.StatusRequestHeaderFieldsTooLarge, kind: "http_request_error",
		text: fmt.Sprintf("The request's head is over %d KiB. Send fewer or shorter headers; your user cannot allow more.", maxHeadSize>>10),
	}
}

func helloOverLimit() *refusal {
	return overLimit("http_request_error", "No TLS hello arrived within %s and %d KiB.", headTimeout, maxHeadSize>>10)
}

func tooManyConnections(limit int) *refusal {
	return overLimit("connection_limit_reached",
		"This session has reached its limit of %d open connections. Close some, or ask your user to raise limits.connections.", limit)
}

func outOfDescriptors() *refusal {
	return overLimit("connection_limit_reached",
		"The proxy is short of file descriptors, and this session has its share of them. Close some connections, or ask your user to raise its limit of open files.")
}

func outOfMemory(limit int64) *refusal {
	return overLimit("connection_limit_reached",
		"This session's open connections and requests take all of its %s of the proxy's memory. Let some finish, or ask your user to raise limits.memory.",
		humanize.IBytes(uint64(limit)))
}

func outOfTotalMemory(total int64) *refusal {
	return overLimit("connection_limit_reached",
		"All sessions together have filled the proxy's %s of memory, and this one has its share. Let some connections and requests finish, or ask your user to raise limits.total_memory.",
		humanize.IBytes(uint64(total)))
}

func cutForMemory() *refusal {
	return badGateway(Cut, "connection_terminated",
		"The connection was cut, because the proxy ran out of memory and this session was keeping more than its share. See limits.memory and limits.total_memory.")
}

func tooMuchHeld() *refusal {
	return overLimit("connection_limit_reached",
		"This session's uploads that wait for a decision take too much of the proxy's memory. Send fewer at once, or ask your user to decide, or to raise limits.memory and limits.total_memory.")
}

func notForStatus() *refusal {
	return malformed(fmt.Errorf("%s answers only GET and HEAD, on ports 80 and 443", ownHost))
}

func notRecorded(err error) *refusal {
	return overLimit("proxy_internal_error", "The request was not sent because it cannot be recorded: %v. Tell your user.", err)
}

// reserved is for an error of the guard, about host itself or its addresses.
func reserved(host allowlist.Host, err error) *refusal {
	e, ok := errors.AsType[*allowlist.ReservedError](err)
	if !ok {
		return badGateway(ConnectError, "proxy_internal_error",
			"The proxy cannot tell which addresses are its own, so nothing may leave. Tell your user.").because(err)
	}
	r := forbidden(ReservedAddress, "%v. That is always refused, and your user cannot allow it.", e)
	if e.Host != host.String() {
		r = forbidden(ReservedAddress, "%s resolves into the reserved range %s (%s), which your user cannot allow. "+
			"If it is a public host and a VPN or a local resolver answers for it, they can set dns.servers.", host, e.Range, e.Purpose).because(e)
	}
	r.kind = "destination_ip_prohibited"
	return r
}

// subject is what a sentence about q starts with.
func subject(q allowlist.Query) string {
	switch q.Tool {
	case "":
		return q.Target.String()
	case storedTool:
		return "Using what the provider has stored"
	case "background":
		return "A run in the provider's background"
	}
	return "The provider's tool " + q.Tool
}

func denied(q allowlist.Query, rule allowlist.Rule) *refusal {
	return forbidden(Denied, "%s is denied by the rule %s. Your user chose that, and only removing the rule would change it.", subject(q), rule)
}

// howToAllow completes "Ask your user to".
func howToAllow(session string, rule allowlist.Rule) string {
	word := rule.String()
	if strings.ContainsAny(word, " /[") {
		word = "'" + word + "'" // or a shell would act on it
	}
	return fmt.Sprintf("run `sandstile allow %s --session %s`", word, session)
}

// howToTunnel is the advice for a connection that works only without inspection.
func howToTunnel(session string, rule allowlist.Rule) string {
	return "To have it pass uninspected, ask your user to " + howToAllow(session, rule) + "."
}

func nothingAsked(target allowlist.Target) *refusal {
	return forbidden(NotAllowed, "%s is not allowed. The client opened a connection for it but sent no request, so nobody was asked.", target)
}

func notAsked(session string, target allowlist.Target, rule allowlist.Rule) *refusal {
	return forbidden(NotAllowed, "%s is not allowed, and nobody is asked about it, since the request looks like an agent's side traffic. "+
		"If you need it, ask your user to %s.", target, howToAllow(session, rule))
}

// undecided is for an error of [allowlist.Session.Await], and the rule that it offered.
func undecided(session string, q allowlist.Query, rule allowlist.Rule, err error) *refusal {
	what, ask := subject(q), howToAllow(session, rule)
	switch {
	case rule.HasPath() && !rule.CoversAllReads():
		what = "This method and path on " + what
	case q.Tool == "" && inject.IsAIHost(q.Target.Host):
		ask = "give the session a credential for it, or, to let any key reach it unchecked, to " + ask
	case q.Inspected && !q.Read:
		what = "Writing to " + what
	}
	switch {
	case errors.Is(err, allowlist.ErrAmbiguous):
		return malformed(fmt.Errorf("only some paths are allowed on this host, and %w", err))
	case errors.Is(err, allowlist.ErrTooManyPending):
		return overLimit("http_request_denied",
			"%s is not allowed, and this session has too many requests waiting for a decision. Ask your user to %s.", what, ask)
	case errors.Is(err, allowlist.ErrDismissed):
		return forbidden(NotAllowed, "%s is not allowed, and your user dismissed the question. If you need it, explain why and ask them to %s.", what, ask)
	case errors.Is(err, allowlist.ErrSessionEnded), errors.Is(err, errStopping):
		return forbidden(NotAllowed, "%s is not allowed, and %v.", what, err)
	case errors.Is(err, context.Canceled):
		return forbidden(NotAllowed, "%s is not allowed yet, and the client stopped waiting. Ask your user to %s, then try again.", what, ask)
	}
	return forbidden(NotAllowed, "%s is not allowed yet. Ask your user to %s, then try again.", what, ask)
}

func notAWebSocket(session string, target allowlist.Target, get allowlist.Rule) *refusal {
	return forbidden(NotAllowed, "%s answered the WebSocket's handshake like a plain GET, which is not allowed there, so the reply was dropped. "+
		"If you need it, ask your user to %s.", target, howToAllow(session, get))
}

func nameMismatch(target allowlist.Target, problem string) *refusal {
	return forbidden(NameMismatch, "The connection is for %s, but %s. Open one connection for each host; your user cannot allow this.", target, problem)
}

func notOverTLS(target allowlist.Target) *refusal {
	return forbidden(RouteNotListed,
		"This session has a credential for %s, so it is reached only over HTTPS on the credential's port. No allow rule changes that.", target.Host)
}

func notForProvider(target allowlist.Target) *refusal {
	return forbidden(RouteNotListed, "This session has a credential for %s, so only that credential's routes reach it. Your user cannot allow more.", target.Host)
}

var errModelRequestSize = fmt.Errorf("%w: it is over %d MiB", inject.ErrRequestTooLarge, inject.MaxModelRequest>>20)

func modelRequestTooLarge(problem error) *refusal {
	return &refusal{
		reason: Limit, status: http.StatusRequestEntityTooLarge, kind: "http_request_error", lasting: true,
		text: fmt.Sprintf("The model request was not sent: %v. Send less; your user cannot allow more.", problem),
	}
}

func notSpooled(err error) *refusal {
	return overLimit("proxy_internal_error", "The model request was not sent, since there is no room to keep it while it is read. Try again, or tell your user.").because(err)
}

func tooManyTurns() *refusal {
	return overLimit("http_request_denied", "Too many requests on this WebSocket are waiting for their answers. Read those first.")
}

func budgetSpent(session string, spent, budget int64) *refusal {
	r := overLimit("http_request_denied", "This session has spent its token budget (%d of %d), so the model gets no more requests. "+
		"Your user can raise it with `sandstile session set %s --token-budget TOKENS`.", spent, budget, session)
	r.lasting = true
	return r
}

func budgetTooSmall(session string, needed, left, budget int64) *refusal {
	r := overLimit("http_request_denied", "This request has about %d tokens of input, but the session's token budget has only %d of %d left. "+
		"Your user can raise it with `sandstile session set %s --token-budget TOKENS`.", needed, left, budget, session)
	r.lasting = true
	return r
}

// keyRefused is for an error of [inject.Keyring.Check].
func keyRefused(target allowlist.Target, err error) *refusal {
	if unhealthy, ok := errors.AsType[*inject.UnhealthyError](err); ok {
		r := badGateway(CredentialError, "proxy_configuration_error", "Nothing was sent to %s, because %v. Tell your user.", target, err)
		if unhealthy.Health == inject.Failed {
			r.cause = errors.New(unhealthy.Detail)
		}
		return r
	}
	if unlisted, ok := errors.AsType[*inject.UnlistedRouteError](err); ok && unlisted.Route != "" {
		return forbidden(RouteNotListed, "%s was refused: %v. No allow rule opens it; if your user trusts the route, "+
			"they can add this to the credential %s in the configuration, and run `sandstile reload`: routes: [%q]", target, err, unlisted.Credential, unlisted.Route)
	}
	switch {
	case errors.Is(err, inject.ErrClosedRoute):
		return forbidden(RouteNotListed, "%s was refused: %v. Your user cannot allow it.", target, err)
	case errors.Is(err, allowlist.ErrAmbiguous):
		return malformed(err)
	case errors.Is(err, inject.ErrRouteNotListed):
		return forbidden(RouteNotListed, "%s was refused: %v. No allow rule opens it; your user could add it to the credential's routes.", target, err)
	case errors.Is(err, inject.ErrMissingCredential):
		return badGateway(CredentialError, "proxy_configuration_error",
			"%s cannot be reached: %v. Ask your user to configure it again.", target, err)
	}
	return forbidden(ForeignCredential, "%s was refused: %v. Use the stand-in from your environment; your user cannot allow another key.", target, err)
}

func unmaskable(target allowlist.Target, err error) *refusal {
	return badGateway(CredentialError, "http_response_content_coding",
		"The reply from %s was dropped, since it is not safe to pass on: %v. Tell your user.", target, err)
}

func notResolved(host allowlist.Host, err error) *refusal {
	return badGateway(DNSError, "dns_error", "%s is allowed, but its name did not resolve. Check the spelling, or try again later.", host).
		because(err).timedOut("dns_timeout")
}

func notConnected(target allowlist.Target, err error) *refusal {
	kind, problem := "destination_unavailable", "no connection to it could be made. Try again, or tell your user, whose log has the cause."
	switch {
	case errors.Is(err, errUpstreamPassword):
		kind, problem = "proxy_configuration_error", "the upstream proxy behind this one asked for another password (over HTTP, its 407). "+
			"Yours is right; ask your user to check upstream.proxy."
	case errors.Is(err, errUpstreamPolicy):
		problem = "the upstream proxy behind this one refused it (its 403). Trying again will not help; tell your user."
	case errors.Is(err, errUpstream):
		problem = "the upstream proxy behind this one made no connection to it. Try again, or tell your user, whose log has the cause."
	}
	return badGateway(ConnectError, kind, "%s is allowed, but %s", target, problem).because(err).timedOut("connection_timeout")
}

func originNotVerified(target allowlist.Target, err error) *refusal {
	advice := "Tell your user, whose log has the cause."
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		advice = "If the host has a private CA, or this network inspects TLS, your user can set upstream.ca_file."
	}
	return badGateway(TLSError, "tls_protocol_error", "No verified TLS connection to %s could be made, so nothing was sent. %s", target, advice).
		because(err).timedOut("connection_timeout")
}

// The next three take the advice of howToTunnel, or "" if the target cannot have a tunnel.

func clientDistrusts(target allowlist.Target, advice string, err error) *refusal {
	return badGateway(TLSError, "tls_protocol_error", "The client gave up the TLS handshake for %s. "+
		"It probably does not trust Sandstile's CA: use the variables from `sandstile env`, or its own option for a CA file.%s", target, spaced(advice)).because(err)
}

func originWantsCertificate(target allowlist.Target, advice string, err error) *refusal {
	return badGateway(TLSError, "tls_protocol_error",
		"%s asks for a client certificate, which an inspected connection cannot carry.%s", target, spaced(advice)).because(err)
}

func notInspectable(target allowlist.Target, problem, advice string) *refusal {
	return &refusal{
		reason: Malformed, status: http.StatusBadRequest, kind: "http_request_error",
		text: fmt.Sprintf("The connection to %s cannot be inspected, since %s.%s", target, problem, spaced(advice)),
	}
}

// spaced returns a sentence with the space that goes before it, or "".
func spaced(sentence string) string { return strings.TrimSuffix(" "+sentence, " ") }

// panicked is for a fault of the filter's own.
func panicked(target allowlist.Target, err error) *refusal {
	return badGateway(Cut, "proxy_internal_error", "The connection to %s was cut: %v. Tell your user, whose log has the cause.", target, errUnfinished).because(err)
}

// cut is for any other error of a request that was allowed.
func cut(target allowlist.Target, err error) *refusal {
	if _, ok := errors.AsType[*panics.Error](err); ok || errors.Is(err, errUnfinished) {
		return panicked(target, err)
	}
	for _, own := range []error{allowlist.ErrRevoked, allowlist.ErrSessionEnded, errCredentialChanged, errNowReserved, errStopping, relay.ErrSilent, errClientLeft, errNotSent, errSocketClosed} {
		if errors.Is(err, own) {
			return badGateway(Cut, "connection_terminated", "The connection to %s was cut: %v.", target, own)
		}
	}
	return badGateway(Cut, "connection_terminated", "%s broke the connection off before its reply was complete. Try again later.", target).because(err)
}
