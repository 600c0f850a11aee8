package inject

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/allowlist"
)

// The errors of [Keyring.Check] wrap one of these or [allowlist.ErrAmbiguous], or are an [UnhealthyError].
// Their text is fit for the sandbox, and repeats nothing that the request held.
var (
	ErrForeignCredential = errors.New("only this session's stand-in is accepted here")
	ErrRouteNotListed    = errors.New("the route is not listed for this host's credential")
	ErrClosedRoute       = errors.New("the route hands out a real credential")
	ErrMissingCredential = errors.New("the session's credential is no longer configured")
)

// An UnlistedRouteError is an [ErrRouteNotListed] that one more route would mend.
type UnlistedRouteError struct {
	Credential string
	// Route is the request as [Definition.Routes] takes it. The sandbox chose it,
	// so it is empty unless it is short and plain, and covers nothing more.
	Route string
}

func (e *UnlistedRouteError) Error() string { return ErrRouteNotListed.Error() }
func (e *UnlistedRouteError) Unwrap() error { return ErrRouteNotListed }

// authHeaders are checked on every credential's host, besides its own header.
var authHeaders = []string{"Authorization", "X-Api-Key", "Api-Key"}

// A browser cannot set those on a WebSocket, so some APIs take a key in the name of
// a subprotocol.
const webSocketProtocol = "Sec-WebSocket-Protocol"

var keyInProtocol = regexp.MustCompile(`(?i)key|token|bearer|auth`)

// A Key pairs a credential with one session's stand-in for it.
type Key struct {
	Credential *Credential
	StandIn    StandIn
}

// A Keyring is all the keys of one session.
type Keyring []Key

// HasHost reports whether a key is for host, on whichever port.
func (k Keyring) HasHost(host allowlist.Host) bool {
	return slices.ContainsFunc(k, func(key Key) bool {
		return slices.ContainsFunc(key.Credential.targets, func(t allowlist.Target) bool { return t.Host == host })
	})
}

// HasTarget reports whether a key is for target.
func (k Keyring) HasTarget(target allowlist.Target) bool {
	return slices.ContainsFunc(k, func(key Key) bool { return key.isFor(target) })
}

func (key Key) isFor(target allowlist.Target) bool {
	return slices.Contains(key.Credential.targets, target)
}

// Check decides whether req may go to a credential's host, and with which
// credential. It changes nothing in req. If the credential's source is due, it
// waits for that no longer than ctx lasts.
func (k Keyring) Check(ctx context.Context, req Request) (*Swap, error) {
	keys := slices.DeleteFunc(slices.Clone(k), func(key Key) bool { return !key.isFor(req.Target) })
	if len(keys) > 0 && !slices.ContainsFunc(keys, func(key Key) bool { return !key.Credential.missing() }) {
		return nil, missingError(keys[0])
	}
	chosen, err := keys.choose(req.Header)
	if err != nil {
		return nil, err
	}
	if err := checkUnambiguous(req); err != nil {
		return nil, err
	}
	if req.namesAny(builtIn().ClosedRoutes) {
		return nil, ErrClosedRoute
	}

	swap := &Swap{target: req.Target, keys: keys, webSocket: req.isWebSocket(), route: modelRouteOf(req)}
	if chosen != nil && anyCovers(chosen.profile.Routes, req) {
		swap.credential = chosen
		if swap.value, err = chosen.usable(ctx); err != nil {
			return nil, err
		}
		return swap, nil
	}
	for _, key := range keys {
		if anyCovers(key.Credential.profile.OpenRoutes, req) {
			return swap, nil
		}
	}
	if anyCovers(builtIn().SideRoutes, req) {
		return nil, fmt.Errorf("%w, and the agent works without it", ErrRouteNotListed)
	}
	if chosen != nil {
		return nil, &UnlistedRouteError{Credential: chosen.Name(), Route: routeFor(req)}
	}
	for _, key := range keys {
		if p := key.Credential.profile; anyCovers(p.Routes, req) {
			return nil, fmt.Errorf("%w, and the request has none in %s", ErrForeignCredential, p.Header)
		}
	}
	return nil, fmt.Errorf("%w, and the request has no stand-in", ErrRouteNotListed)
}

// choose returns the credential whose stand-in the request presents, or nil if
// it presents nothing. Every header that could authenticate must hold that one
// stand-in.
func (k Keyring) choose(header http.Header) (chosen *Credential, err error) {
	if slices.ContainsFunc(header.Values(webSocketProtocol), keyInProtocol.MatchString) {
		return nil, fmt.Errorf("%w, and %s holds something else", ErrForeignCredential, webSocketProtocol)
	}
	for name, values := range header {
		known, ok := k.authHeader(name)
		if !ok || len(values) == 1 && values[0] == "" {
			continue
		}
		if len(values) != 1 || known != name {
			return nil, fmt.Errorf("%w, and %s is repeated or misspelled", ErrForeignCredential, known)
		}
		i := slices.IndexFunc(k, func(key Key) bool { return key.presentedBy(values[0]) })
		switch {
		case i < 0, chosen != nil && chosen != k[i].Credential:
			return nil, fmt.Errorf("%w, and %s holds something else", ErrForeignCredential, known)
		case k[i].Credential.missing():
			return nil, missingError(k[i])
		}
		chosen = k[i].Credential
	}
	return chosen, nil
}

// authHeader returns the proper name of a header that could authenticate.
func (k Keyring) authHeader(name string) (string, bool) {
	for _, known := range authHeaders {
		if sameHeader(name, known) {
			return known, true
		}
	}
	for _, key := range k {
		if own := key.Credential.profile.Header; sameHeader(name, own) {
			return own, true
		}
	}
	return "", false
}

// presentedBy reports whether value is the key's stand-in and no more: bare, as
// a bearer token, or in the credential's format.
func (key Key) presentedBy(value string) bool {
	for _, format := range [...]string{placeholder, "Bearer " + placeholder, key.Credential.profile.Format} {
		before, after, ok := strings.Cut(format, placeholder)
		if !ok || key.StandIn == "" || len(value) != len(before)+len(key.StandIn)+len(after) {
			continue
		}
		token := value[len(before) : len(value)-len(after)]
		if strings.EqualFold(value[:len(before)], before) && strings.HasSuffix(value, after) &&
			subtle.ConstantTimeCompare([]byte(token), []byte(key.StandIn)) == 1 {
			return true
		}
	}
	return false
}

// checkUnambiguous refuses a request that the origin could route otherwise than
// its method and path say, or that leaves HTTP for what masking cannot read.
func checkUnambiguous(req Request) error {
	if allowlist.IsAmbiguousPath(req.Path) {
		return allowlist.ErrAmbiguous
	}
	header := req.headerAmong(reroutingHeaders...)
	if header == "" && !req.isWebSocket() {
		header = req.headerAmong("Upgrade")
	}
	if header != "" {
		return fmt.Errorf("%w: no route takes the %s header", ErrRouteNotListed, header)
	}
	return nil
}

func missingError(key Key) error {
	return fmt.Errorf("%w (%s)", ErrMissingCredential, key.Credential.Name())
}
