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
	"github.com/sandstile/sandstile/filter/internal/budget"
	"github.com/sandstile/sandstile/filter/internal/httpserver"
	"github.com/sandstile/sandstile/filter/internal/lifecycle"
	"github.com/sandstile/sandstile/filter/internal/limits"
	"github.com/sandstile/sandstile/filter/internal/netconn"
	"github.com/sandstile/sandstile/filter/internal/panics"
	"github.com/sandstile/sandstile/filter/internal/relay"
	"github.com/sandstile/sandstile/filter/internal/sni"
	"github.com/sandstile/sandstile/filter/internal/socks5"
	"github.com/sandstile/sandstile/filter/internal/spool"
	"github.com/sandstile/sandstile/filter/internal/upstream"
	"github.com/sandstile/sandstile/filter/internal/websocket"
	"github.com/sandstile/sandstile/inject"
)

// These are causes for which the filter cuts a request that it had allowed.
var (
	errCredentialChanged = errors.New("the credential for it has changed")
	errNotSent           = errors.New("the model request that named it was not sent")
	errPanicked          = errors.New("the proxy failed while carrying it")
)

// A refusal says why a request was not sent, or did not complete. This file and refusal_dial.go have
// the text of every refusal. Each text says what happened, and whether the sandbox's user can help.
type refusal struct {
	reason    Reason
	status    int
	errorType string       // for the Proxy-Status header (RFC 9209, section 2.3)
	text      string       // for the sandbox
	cause     error        // only for the record and the log
	permanent bool         // retrying will not help, although it does for most refusals with this reason
	socks     socks5.Reply // set if the status does not imply the right one
}

func (r *refusal) Error() string {
	if r.cause == nil {
		return r.text
	}
	return r.text + " (" + r.cause.Error() + ")"
}

func (r *refusal) withCause(cause error) *refusal {
	r.cause = cause
	return r
}

func (r *refusal) asPermanent() *refusal {
	r.permanent = true
	return r
}

// orTimeout turns a 502 into a 504 of that error type if its cause is a timeout.
func (r *refusal) orTimeout(errorType string) *refusal {
	if netconn.IsTimeout(r.cause) {
		r.status, r.errorType = http.StatusGatewayTimeout, errorType
	}
	return r
}

func newRefusal(reason Reason, status int, errorType, format string, args ...any) *refusal {
	return &refusal{reason: reason, status: status, errorType: errorType, text: fmt.Sprintf(format, args...)}
}

func forbidden(reason Reason, format string, args ...any) *refusal {
	return newRefusal(reason, http.StatusForbidden, "http_request_denied", format, args...)
}

func badGateway(reason Reason, errorType, format string, args ...any) *refusal {
	return newRefusal(reason, http.StatusBadGateway, errorType, format, args...)
}

func overLimit(errorType, format string, args ...any) *refusal {
	return newRefusal(Limit, http.StatusServiceUnavailable, errorType, format, args...)
}

// refusalOf returns the refusal that err is or stands for. It returns nil for an error that says
// only that some I/O failed.
func refusalOf(session string, err error) *refusal {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r
	}
	if e, ok := errors.AsType[*limits.Error](err); ok {
		return limitReached(e)
	}
	if e, ok := errors.AsType[*upstream.DialError](err); ok {
		return notDialled(e)
	}
	if e, ok := errors.AsType[*inject.ModelError](err); ok {
		return modelNotAllowed(session, e)
	}
	if e, ok := errors.AsType[*budget.SpentError](err); ok {
		return budgetSpent(session, e)
	}
	if e, ok := errors.AsType[*budget.TooLargeError](err); ok {
		return budgetTooSmall(session, e)
	}
	if e, ok := errors.AsType[*spool.Error](err); ok {
		return notSpooled(e)
	}
	switch {
	case errors.Is(err, spool.ErrTooLarge):
		return modelRequestTooLarge(fmt.Errorf("%w: it is over %d MiB", inject.ErrRequestTooLarge, inject.MaxModelRequest>>20))
	case errors.Is(err, httpserver.ErrBadFraming), errors.Is(err, websocket.ErrInvalidFrame), errors.Is(err, sni.ErrFinalDot):
		return malformed(err)
	case errors.Is(err, websocket.ErrTooManyAnswers):
		return tooManyUnanswered()
	case errors.Is(err, sni.ErrOverLimit):
		return overLimit("http_request_error", "No TLS hello arrived within %s and %d KiB.", limits.HeaderTimeout, limits.MaxHeaderSize>>10)
	}
	return nil
}

// The refusals of a request that has no session, or is not valid, follow.

func passwordRequired() *refusal {
	return newRefusal("", http.StatusProxyAuthRequired, "http_request_denied",
		"This proxy needs the password of an open session. Use the proxy URL that `sandstile env` prints.")
}

// sessionEnded is for a listener whose one session is not open.
func sessionEnded() *refusal {
	return forbidden("", "This sandbox's session has ended, so nothing may leave. Only your user can open a new one.")
}

// malformed takes a problem whose text repeats nothing from the request.
func malformed(problem error) *refusal {
	return newRefusal(Malformed, http.StatusBadRequest, "http_request_error", "The request is malformed: %v. Correct it; your user cannot allow it.", problem)
}

func headersTooLarge() *refusal {
	return newRefusal(Limit, http.StatusRequestHeaderFieldsTooLarge, "http_request_error",
		"The request's head is over %d KiB. Send fewer or shorter headers; your user cannot allow more.", limits.MaxHeaderSize>>10)
}

func nameMismatch(target allowlist.Target, problem string) *refusal {
	return forbidden(NameMismatch, "The connection is for %s, but %s. Open one connection for each host; your user cannot allow this.", target, problem)
}

// The refusals for limits follow.

func limitReached(e *limits.Error) *refusal {
	var text string
	switch size := humanize.IBytes(uint64(e.Limit)); e.Resource {
	case limits.Connections:
		text = fmt.Sprintf("This session has reached its limit of %d open connections. Close some, or ask your user to raise limits.connections.", e.Limit)
	case limits.Descriptors:
		text = "The proxy is short of file descriptors, and this session has its share of them. Close some connections, or ask your user to raise its limit of open files."
	case limits.SessionMemory:
		text = "This session's open connections and requests take all of its " + size + " of the proxy's memory. Let some finish, or ask your user to raise limits.memory."
	case limits.TotalMemory:
		text = "All sessions together have filled the proxy's " + size + " of memory, and this one has its share. " +
			"Let some connections and requests finish, or ask your user to raise limits.total_memory."
	case limits.HeldUploads:
		text = "This session's uploads that wait for a decision take too much of the proxy's memory. " +
			"Send fewer at once, or ask your user to decide, or to raise limits.memory and limits.total_memory."
	}
	return overLimit("connection_limit_reached", "%s", text)
}

func cutForMemory() *refusal {
	return badGateway(Cut, "connection_terminated",
		"The connection was cut, because the proxy ran out of memory and this session was keeping more than its share. See limits.memory and limits.total_memory.")
}

func notRecorded(err error) *refusal {
	return overLimit("proxy_internal_error", "The request was not sent because it cannot be recorded: %v. Tell your user.", err)
}

// The refusals that come from the session's rules follow.

// describeQuery returns the subject of a sentence about q.
func describeQuery(q allowlist.Query) string {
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

// storedTool is how rules name what the provider has stored and a request only refers to.
const storedTool = "stored"

// howToAllow completes the sentence "Ask your user to".
func howToAllow(session string, rule allowlist.Rule) string {
	argument := rule.String()
	if strings.ContainsAny(argument, " /[") {
		argument = "'" + argument + "'" // A shell would act on those characters.
	}
	return fmt.Sprintf("run `sandstile allow %s --session %s`", argument, session)
}

func denied(q allowlist.Query, rule allowlist.Rule) *refusal {
	return forbidden(Denied, "%s is denied by the rule %s. Your user chose that, and only removing the rule would change it.", describeQuery(q), rule)
}

// undecided is for a request that no rule decides. rule is the one that would allow it, and err
// says why its hold ended, as [allowlist.Session.Await] does.
func undecided(session string, q allowlist.Query, rule allowlist.Rule, err error) *refusal {
	what, ask := describeQuery(q), howToAllow(session, rule)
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
	case errors.Is(err, allowlist.ErrSessionEnded), errors.Is(err, lifecycle.ErrStopping):
		return forbidden(NotAllowed, "%s is not allowed, and %v.", what, err)
	case errors.Is(err, context.Canceled):
		return forbidden(NotAllowed, "%s is not allowed yet, and the client stopped waiting. Ask your user to %s, then try again.", what, ask)
	}
	return forbidden(NotAllowed, "%s is not allowed yet. Ask your user to %s, then try again.", what, ask)
}

func noRequestSent(target allowlist.Target) *refusal {
	return forbidden(NotAllowed, "%s is not allowed. The client opened a connection for it but sent no request, so nobody was asked.", target)
}

func sideTraffic(session string, target allowlist.Target, rule allowlist.Rule) *refusal {
	return forbidden(NotAllowed, "%s is not allowed, and nobody is asked about it, since the request looks like an agent's side traffic. "+
		"If you need it, ask your user to %s.", target, howToAllow(session, rule))
}

func notAWebSocket(session string, target allowlist.Target, ruleForGET allowlist.Rule) *refusal {
	return forbidden(NotAllowed, "%s answered the WebSocket's handshake like a plain GET, which is not allowed there, so the reply was dropped. "+
		"If you need it, ask your user to %s.", target, howToAllow(session, ruleForGET))
}

func readOnlySession() *refusal {
	return forbidden(ReadOnlySession, "This session is read-only: it reaches nothing but its model, and the provider runs and fetches nothing for it. Your user cannot allow more.")
}

func toolNotListed(tool string) *refusal {
	return forbidden(ReadOnlySession, "This session is read-only, and the request offers the model a tool that is not on its list. Your user cannot allow it.").
		withCause(fmt.Errorf("the tool is %+.80q", tool))
}

// The refusals for credentials and model requests follow.

// withoutCredential adds a sentence to the refusal of a request that nobody has allowed, if there is a
// credential for its host that a rule would not add. It returns any other error unchanged.
func withoutCredential(err error, s *activeSession, r request) error {
	refused, ok := errors.AsType[*refusal](err)
	if !ok || refused.reason != NotAllowed || inject.IsAIHost(r.target.Host) {
		return err
	}
	switch hasCredential := s.Keys.HasHost(r.target.Host); {
	case hasCredential && r.kind == KindHTTP:
		refused.text += " This session has a credential for the host, but that is sent only over HTTPS."
	case hasCredential && !r.isConnect():
		refused.text += " This session's credential for the host does not cover the request, so it would be sent without that credential. " +
			"If it needs the token, your user can widen the credential's routes or repositories instead."
	case !hasCredential && s.generation.credentialHosts[r.target.Host]:
		refused.text += " If it needs a token, a rule will not help: this session was opened without the host's credential (--credential NAME)."
	}
	return err
}

func notOverTLS(target allowlist.Target) *refusal {
	return forbidden(RouteNotListed,
		"This session has a credential for %s, so it is reached only over HTTPS on the credential's port. No allow rule changes that.", target.Host)
}

func fetchFromCredentialHost(target allowlist.Target) *refusal {
	return forbidden(RouteNotListed, "This session has a credential for %s, so only that credential's routes reach it. Your user cannot allow more.", target.Host)
}

// credentialRefused is for an error of [inject.Keyring.Check].
func credentialRefused(target allowlist.Target, err error) *refusal {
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
		return badGateway(CredentialError, "proxy_configuration_error", "%s cannot be reached: %v. Ask your user to configure it again.", target, err)
	}
	return forbidden(ForeignCredential, "%s was refused: %v. Use the stand-in from your environment; your user cannot allow another key.", target, err)
}

func unmaskable(target allowlist.Target, err error) *refusal {
	return badGateway(CredentialError, "http_response_content_coding",
		"The reply from %s was dropped, since it is not safe to pass on: %v. Tell your user.", target, err)
}

func modelNotAllowed(session string, e *inject.ModelError) *refusal {
	problem := "The model " + sanitizeModel(e.Model) + " is not allowed"
	switch {
	case e.Unread:
		problem = "Requests on this route are not read, so this one could use any model"
	case e.Model == "":
		problem = "The request does not name every model that it could use"
	}
	if e.Credential != "" {
		return forbidden(ModelNotAllowed, "%s. The credential %s allows only: %s. Your user can change its models in the configuration, and run `sandstile reload`.",
			problem, e.Credential, e.Allowed)
	}
	return forbidden(ModelNotAllowed, "%s. This session allows only: %s. Your user can change that with `sandstile session set %s --models PATTERNS`.",
		problem, e.Allowed, session)
}

func modelRequestTooLarge(problem error) *refusal {
	return newRefusal(Limit, http.StatusRequestEntityTooLarge, "http_request_error",
		"The model request was not sent: %v. Send less; your user cannot allow more.", problem).asPermanent()
}

func notSpooled(err error) *refusal {
	return overLimit("proxy_internal_error",
		"The model request was not sent, since there is no room to keep it while it is read. Try again, or tell your user.").withCause(err)
}

func tooManyUnanswered() *refusal {
	return overLimit("http_request_denied", "Too many requests on this WebSocket are waiting for their answers. Read those first.")
}

const howToRaiseBudget = "Your user can raise it with `sandstile session set %s --token-budget TOKENS`."

func budgetSpent(session string, e *budget.SpentError) *refusal {
	return overLimit("http_request_denied", "This session has spent its token budget (%d of %d), so the model gets no more requests. "+howToRaiseBudget,
		e.Spent, e.Budget, session).asPermanent()
}

func budgetTooSmall(session string, e *budget.TooLargeError) *refusal {
	return overLimit("http_request_denied", "This request has about %d tokens of input, but the session's token budget has only %d of %d left. "+howToRaiseBudget,
		e.Needed, e.Left, e.Budget, session).asPermanent()
}

// The refusals for a connection that fails follow. Those for one that cannot be made are in refusal_dial.go.

func originNotVerified(target allowlist.Target, err error) *refusal {
	advice := "Tell your user, whose log has the cause."
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		advice = "If the host has a private CA, or this network inspects TLS, your user can set upstream.ca_file."
	}
	return badGateway(TLSError, "tls_protocol_error", "No verified TLS connection to %s could be made, so nothing was sent. %s", target, advice).
		withCause(err).orTimeout("connection_timeout")
}

// connectionCut is for any other error of a request that was allowed.
func connectionCut(target allowlist.Target, err error) *refusal {
	if _, ok := errors.AsType[*panics.Error](err); ok || errors.Is(err, errPanicked) {
		return badGateway(Cut, "proxy_internal_error", "The connection to %s was cut: %v. Tell your user, whose log has the cause.", target, errPanicked).withCause(err)
	}
	// The sandbox is told only these causes. Any other could quote the origin or name an address.
	for _, known := range []error{
		allowlist.ErrRevoked, allowlist.ErrSessionEnded, errCredentialChanged, errNotSent,
		upstream.ErrNowReserved, upstream.ErrBackendChanged,
		lifecycle.ErrStopping, relay.ErrIdleTimeout, netconn.ErrClientLeft, websocket.ErrClosed,
	} {
		if errors.Is(err, known) {
			return badGateway(Cut, "connection_terminated", "The connection to %s was cut: %v.", target, known)
		}
	}
	return badGateway(Cut, "connection_terminated", "%s broke the connection off before its reply was complete. Try again later.", target).withCause(err)
}

// The refusals for a connection that cannot be inspected follow. Their advice comes from
// tunnelAdvice, or is empty if the target cannot have a tunnel.

// tunnelAdvice returns a sentence with a space before it.
func tunnelAdvice(session string, rule allowlist.Rule) string {
	return " To have it pass uninspected, ask your user to " + howToAllow(session, rule) + "."
}

func clientDistrustsCA(target allowlist.Target, advice string, err error) *refusal {
	return badGateway(TLSError, "tls_protocol_error", "The client gave up the TLS handshake for %s. "+
		"It probably does not trust Sandstile's CA: use the variables from `sandstile env`, or its own option for a CA file.%s", target, advice).withCause(err)
}

func originWantsCertificate(target allowlist.Target, advice string, err error) *refusal {
	return badGateway(TLSError, "tls_protocol_error",
		"%s asks for a client certificate, which an inspected connection cannot carry.%s", target, advice).withCause(err)
}

func notInspectable(target allowlist.Target, problem, advice string) *refusal {
	return newRefusal(Malformed, http.StatusBadRequest, "http_request_error", "The connection to %s cannot be inspected, since %s.%s", target, problem, advice)
}
