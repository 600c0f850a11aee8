package filter

import (
	"errors"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/upstream"
)

// This file has the refusals for a target that must not or cannot be dialled. Their texts reach the
// sandbox, so they name neither a backend's URL nor its address.

func notDialled(e *upstream.DialError) *refusal {
	switch e.Step {
	case upstream.Resolving:
		return notResolved(e)
	case upstream.Vetting:
		return reserved(e)
	default:
		return notConnected(e)
	}
}

func notResolved(e *upstream.DialError) *refusal {
	problem := "its name did not resolve. Check the spelling, or try again later."
	if e.ToBackend {
		problem = "the name of its backend did not resolve. Try again later, or ask your user to check upstream.backends and dns.servers."
	}
	switch {
	case e.NeedsAddress && e.ByName:
		problem += " Even with upstream.by_name, only inspected HTTPS can leave a name for the upstream proxy to resolve."
	case e.NeedsAddress:
		problem += " If only the upstream proxy can resolve it, your user can set upstream.by_name."
	}
	return badGateway(DNSError, "dns_error", "%s is allowed, but %s", e.Target.Host, problem).withCause(e.Cause).orTimeout("dns_timeout")
}

// reserved is for an error of the guard, which is about the host itself or about its addresses.
func reserved(dial *upstream.DialError) *refusal {
	e, ok := errors.AsType[*allowlist.ReservedError](dial.Cause)
	if !ok {
		return badGateway(ConnectError, "proxy_internal_error",
			"The proxy cannot tell which addresses are its own, so nothing may leave. Tell your user.").withCause(dial.Cause)
	}
	const (
		setBackend = "If it is your company's server, they can give it a name under upstream.backends in the configuration."
		setDNS     = "If it is a public host and a VPN or a local resolver answers for it, they can set dns.servers."
	)
	var r *refusal
	switch host := dial.Target.Host; {
	case dial.ToBackend:
		r = forbidden(ReservedAddress, "The backend for %s has an address that no backend may have (%s). Ask your user to check upstream.backends.", host, e.Purpose).withCause(e)
	case e.Host == host.String() && e.OpenToBackends:
		r = forbidden(ReservedAddress, "%v. That is always refused, and your user cannot allow it. %s", e, setBackend)
	case e.Host == host.String():
		r = forbidden(ReservedAddress, "%v. That is always refused, and your user cannot allow it.", e)
	case e.OpenToBackends:
		r = forbidden(ReservedAddress, "%s resolves into the reserved range %s (%s), which your user cannot allow. %s %s", host, e.Range, e.Purpose, setBackend, setDNS).withCause(e)
	default:
		r = forbidden(ReservedAddress, "%s resolves into the reserved range %s (%s), which your user cannot allow. %s", host, e.Range, e.Purpose, setDNS).withCause(e)
	}
	r.errorType = "destination_ip_prohibited"
	return r
}

func notConnected(e *upstream.DialError) *refusal {
	errorType, problem := "destination_unavailable", "no connection to it could be made. Try again, or tell your user, whose log has the cause."
	switch {
	case errors.Is(e.Cause, upstream.ErrProxyPassword):
		errorType = "proxy_configuration_error"
		problem = "the upstream proxy behind this one asked for another password (over HTTP, its 407). Yours is right; ask your user to check upstream.proxy and upstream.proxy_password_file."
	case errors.Is(e.Cause, upstream.ErrProxyForbidden):
		problem = "the upstream proxy behind this one refused it (its 403). Trying again will not help; tell your user." + proxyAdvice(e)
	case errors.Is(e.Cause, upstream.ErrProxy):
		problem = "the upstream proxy behind this one made no connection to it. Try again, or tell your user, whose log has the cause." + proxyAdvice(e)
	}
	return badGateway(ConnectError, errorType, "%s is allowed, but %s", e.Target, problem).withCause(e.Cause).orTimeout("connection_timeout")
}

// proxyAdvice says what may help if the upstream proxy makes no connection. Each sentence has a space before it.
func proxyAdvice(e *upstream.DialError) (advice string) {
	if e.ToBackend {
		advice = " If its backend can be reached without that proxy, your user can list the host of the backend's url in upstream.no_proxy."
	}
	switch {
	case e.NeedsAddress && e.ByName:
		advice += " That proxy was asked for a CONNECT to an address, which a strict one refuses. Even with upstream.by_name, that is the only safe way " +
			"for a tunnel, a host that is an address, and an upgrade or TRACE without TLS. Use inspected HTTPS, or ask your user about upstream.no_proxy."
	case e.NeedsAddress:
		advice += " If that proxy refuses a CONNECT to an address or to port 80, your user can set upstream.by_name."
	}
	return advice
}

func portNotServed(target allowlist.Target) *refusal {
	return forbidden(ReservedAddress, "%s is closed, because a backend serves %s only on another port, and no rule changes that. "+
		"If this port is for HTTP or HTTPS too, your user can add an entry with `host: %[1]s` to upstream.backends in the configuration.", target, target.Host)
}

func backendWithoutTLS(target allowlist.Target) *refusal {
	return badGateway(CredentialError, "proxy_configuration_error",
		"Nothing was sent to %s, because its backend has an http url, and a credential is sent only over TLS. Ask your user to check upstream.backends.", target)
}
