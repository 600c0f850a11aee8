package inject

import (
	"context"
	"errors"
	"fmt"
	"slices"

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

// A Key pairs a credential with one session's stand-in for it.
type Key struct {
	Credential *Credential
	StandIn    StandIn
}

// A Keyring holds all the keys of one session.
type Keyring []Key

// HasHost reports whether any key is for host, on any port.
func (k Keyring) HasHost(host allowlist.Host) bool {
	return slices.ContainsFunc(k, func(key Key) bool { return key.isForHost(host) })
}

// ClaimsHost reports whether every request to host, on any port, must pass [Keyring.Check]. That is so for
// the hosts of an AI credential, and for those of a credential from [Missing], which may have been one.
func (k Keyring) ClaimsHost(host allowlist.Host) bool {
	return slices.ContainsFunc(k, func(key Key) bool {
		return key.isExclusive() && key.isForHost(host) && !slices.Contains(key.Credential.profile.SharedHosts, host.String())
	})
}

// HasRoute reports whether an HTTPS request is on a route of any key. Such a request must pass
// [Keyring.Check]. Unless the keyring claims the host, other requests need a rule and get no credential.
func (k Keyring) HasRoute(req Request) bool {
	return slices.ContainsFunc(k, func(key Key) bool {
		p := &key.Credential.profile
		return key.isFor(req.Target) && (p.routes.cover(req) || p.OpenRoutes.cover(req))
	})
}

// HasTarget reports whether any key is for target.
func (k Keyring) HasTarget(target allowlist.Target) bool {
	return slices.ContainsFunc(k, func(key Key) bool { return key.isFor(target) })
}

func (key Key) isFor(target allowlist.Target) bool {
	return slices.Contains(key.Credential.profile.targets, target) || slices.Contains(key.Credential.origins.list(), target)
}

func (key Key) isForHost(host allowlist.Host) bool {
	isOnHost := func(target allowlist.Target) bool { return target.Host == host }
	return slices.ContainsFunc(key.Credential.profile.targets, isOnHost) || slices.ContainsFunc(key.Credential.origins.list(), isOnHost)
}

// isExclusive reports whether the key needs its stand-in, and closes the rest of its hosts.
func (key Key) isExclusive() bool { return key.Credential.IsAI() || key.Credential.isMissing() }

// Check decides whether req may go to a credential's host, and with which credential. An AI credential
// needs its stand-in, and any other is also given to a request that presents nothing.
//
// Check does not change req. If the credential's source has to be read, Check waits for it until ctx ends
// at the latest. See [ErrForeignCredential] for the errors.
func (k Keyring) Check(ctx context.Context, req Request) (*Swap, error) {
	keys := slices.DeleteFunc(slices.Clone(k), func(key Key) bool { return !key.isFor(req.Target) })
	anyConfigured := slices.ContainsFunc(keys, func(key Key) bool { return !key.Credential.isMissing() })
	if len(keys) > 0 && !anyConfigured {
		return nil, missingError(keys[0])
	}
	presented, err := keys.presentedCredential(req)
	if err != nil {
		return nil, err
	}
	if err := req.checkUnambiguous(); err != nil {
		return nil, err
	}
	swap := &Swap{target: req.Target, path: req.Path, keys: keys, webSocket: req.isWebSocket()}
	req = keys.asListed(req)
	if req.isClosedRoute() {
		return nil, ErrClosedRoute
	}

	if credential, route := keys.findRoute(req, presented); credential != nil {
		value, err := credential.valueForRequest(ctx)
		if err != nil {
			return nil, err
		}
		swap.credential, swap.route, swap.value = credential, route, value
		swap.modelRoute = credential.profile.modelRouteFor(req)
		if err := credential.profile.checkOptions(req, swap.modelRoute); err != nil {
			return nil, err
		}
		return swap, nil
	}
	for _, key := range keys {
		if key.Credential.profile.OpenRoutes.cover(req) {
			return swap, nil
		}
	}
	return nil, keys.refusalError(req, presented)
}

// findRoute returns the credential that req gets and the route that says so, or nil. The credential whose
// stand-in the request presents comes first, and then those that need no stand-in.
func (k Keyring) findRoute(req Request, presented *Credential) (*Credential, *route) {
	if presented != nil {
		if r := presented.profile.routes.find(req); r != nil {
			return presented, r
		}
	}
	for _, key := range k {
		if key.isExclusive() {
			continue
		}
		if r := key.Credential.profile.routes.find(req); r != nil {
			return key.Credential, r
		}
	}
	return nil, nil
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
		if p := key.Credential.profile; p.routes.cover(req) {
			return fmt.Errorf("%w, and the request has none in %s", ErrForeignCredential, p.Header)
		}
	}
	return fmt.Errorf("%w, and the request has no stand-in", ErrRouteNotListed)
}

func missingError(key Key) error {
	return fmt.Errorf("%w (%s)", ErrMissingCredential, key.Credential.Name())
}
