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

// An error from [Keyring.Check] wraps one of these or [allowlist.ErrAmbiguous], or is an
// [UnhealthyError]. Its text may be shown to the sandbox, and quotes nothing from the request.
var (
	// ErrForeignCredential means that the request presents something other than the session's
	// stand-in, or presents nothing on a route that needs it.
	ErrForeignCredential = errors.New("only this session's stand-in is accepted here")
	// ErrRouteNotListed means that none of the credential's routes covers the request.
	ErrRouteNotListed = errors.New("the route is not listed for this host's credential")
	// ErrClosedRoute means that the provider would answer with a new real credential. No
	// configuration opens such a route.
	ErrClosedRoute = errors.New("the route hands out a real credential")
	// ErrMissingCredential means that the request is for a credential from [Missing].
	ErrMissingCredential = errors.New("the session's credential is no longer configured")
)

// An UnlistedRouteError is an [ErrRouteNotListed] for a request that would pass if its route were
// added to the credential.
type UnlistedRouteError struct {
	// Credential is the credential's name.
	Credential string
	// Route is the entry for [Definition.Routes] that covers this request and no other. The sandbox
	// chose the request, so Route is empty unless it is short and safe to paste into a YAML file.
	Route string
}

// Error returns the text of [ErrRouteNotListed].
func (e *UnlistedRouteError) Error() string { return ErrRouteNotListed.Error() }

// Unwrap returns [ErrRouteNotListed].
func (e *UnlistedRouteError) Unwrap() error { return ErrRouteNotListed }

// keyInSubprotocol matches a WebSocket subprotocol that may carry a key. Browsers cannot set headers
// on a handshake, so some APIs accept a key in the name of a subprotocol.
var keyInSubprotocol = regexp.MustCompile(`(?i)key|token|bearer|auth`)

// A Key pairs a credential with one session's stand-in for it.
type Key struct {
	Credential *Credential
	StandIn    StandIn
}

// A Keyring holds all the keys of one session.
type Keyring []Key

// HasHost reports whether any key is for host, on any port.
func (k Keyring) HasHost(host allowlist.Host) bool {
	for _, key := range k {
		for _, target := range key.Credential.profile.targets {
			if target.Host == host {
				return true
			}
		}
	}
	return false
}

// HasTarget reports whether any key is for target.
func (k Keyring) HasTarget(target allowlist.Target) bool {
	return slices.ContainsFunc(k, func(key Key) bool { return key.isFor(target) })
}

func (key Key) isFor(target allowlist.Target) bool {
	return slices.Contains(key.Credential.profile.targets, target)
}

// Check decides whether req may go to a credential's host, and with which credential. It does not
// change req. If the credential's source has to be read, Check waits for it until ctx ends at the
// latest. See [ErrForeignCredential] for the errors.
func (k Keyring) Check(ctx context.Context, req Request) (*Swap, error) {
	keys := slices.DeleteFunc(slices.Clone(k), func(key Key) bool { return !key.isFor(req.Target) })
	anyConfigured := slices.ContainsFunc(keys, func(key Key) bool { return !key.Credential.isMissing() })
	if len(keys) > 0 && !anyConfigured {
		return nil, missingError(keys[0])
	}
	presented, err := keys.presentedCredential(req.Header)
	if err != nil {
		return nil, err
	}
	if err := req.checkUnambiguous(); err != nil {
		return nil, err
	}
	if req.isClosedRoute() {
		return nil, ErrClosedRoute
	}

	swap := &Swap{target: req.Target, keys: keys, webSocket: req.isWebSocket(), modelRoute: modelRouteFor(req)}
	if presented != nil && presented.profile.Routes.cover(req) {
		value, err := presented.valueForRequest(ctx)
		if err != nil {
			return nil, err
		}
		swap.credential, swap.value = presented, value
		return swap, nil
	}
	for _, key := range keys {
		if key.Credential.profile.OpenRoutes.cover(req) {
			return swap, nil
		}
	}
	return nil, keys.refusalError(req, presented)
}

// refusalError explains why no route lets req pass.
func (k Keyring) refusalError(req Request, presented *Credential) error {
	if IsSideRoute(req) {
		return fmt.Errorf("%w, and the agent works without it", ErrRouteNotListed)
	}
	if presented != nil {
		return &UnlistedRouteError{Credential: presented.Name(), Route: suggestRoute(req)}
	}
	for _, key := range k {
		if p := key.Credential.profile; p.Routes.cover(req) {
			return fmt.Errorf("%w, and the request has none in %s", ErrForeignCredential, p.Header)
		}
	}
	return fmt.Errorf("%w, and the request has no stand-in", ErrRouteNotListed)
}

// presentedCredential returns the credential whose stand-in is in header, or nil if the request does
// not try to authenticate. Every header that could authenticate must hold that same stand-in.
func (k Keyring) presentedCredential(header http.Header) (*Credential, error) {
	if slices.ContainsFunc(header.Values(webSocketProtocolHeader), keyInSubprotocol.MatchString) {
		return nil, fmt.Errorf("%w, and %s holds something else", ErrForeignCredential, webSocketProtocolHeader)
	}
	var presented *Credential
	for name, values := range header {
		canonical, ok := k.authHeaderName(name)
		if !ok || len(values) == 1 && values[0] == "" {
			continue
		}
		if len(values) != 1 || canonical != name {
			return nil, fmt.Errorf("%w, and %s is repeated or misspelled", ErrForeignCredential, canonical)
		}
		i := slices.IndexFunc(k, func(key Key) bool { return key.matches(values[0]) })
		switch {
		case i < 0, presented != nil && presented != k[i].Credential:
			return nil, fmt.Errorf("%w, and %s holds something else", ErrForeignCredential, canonical)
		case k[i].Credential.isMissing():
			return nil, missingError(k[i])
		}
		presented = k[i].Credential
	}
	return presented, nil
}

// authHeaderName reports whether a header could authenticate a request, and returns its canonical name.
func (k Keyring) authHeaderName(name string) (canonical string, ok bool) {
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

// matches reports whether a header's value is the key's stand-in and nothing else. The stand-in may
// be bare, a bearer token, or in the credential's format.
func (key Key) matches(value string) bool {
	for _, format := range [...]string{placeholder, "Bearer " + placeholder, key.Credential.profile.Format} {
		prefix, suffix, ok := strings.Cut(format, placeholder)
		if !ok || key.StandIn == "" || len(value) != len(prefix)+len(key.StandIn)+len(suffix) {
			continue
		}
		token := value[len(prefix) : len(value)-len(suffix)]
		if strings.EqualFold(value[:len(prefix)], prefix) && strings.HasSuffix(value, suffix) &&
			subtle.ConstantTimeCompare([]byte(token), []byte(key.StandIn)) == 1 {
			return true
		}
	}
	return false
}

func missingError(key Key) error {
	return fmt.Errorf("%w (%s)", ErrMissingCredential, key.Credential.Name())
}
