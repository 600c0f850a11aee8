package inject

import (
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/allowlist"
)

// The errors of [Keyring.Check] wrap one of these. Their text is fit for the
// sandbox, and repeats nothing that the request held.
var (
	ErrForeignCredential = errors.New("only this session's stand-in is accepted here")
	ErrRouteNotListed    = errors.New("the route is not listed for this host's credential")
	ErrAmbiguousPath     = errors.New("the path has a dot segment, a backslash, a NUL or a fragment")
	ErrMissingCredential = errors.New("the session's credential is no longer configured")
)

// authHeaders are checked on every credential's host, besides its own header.
var authHeaders = []string{"Authorization", "X-Api-Key", "Api-Key"}

// reroutingHeaders make some servers act on another method or path than the one
// that was checked, or leave HTTP for a protocol that masking cannot read.
var reroutingHeaders = []string{
	"X-Http-Method-Override", "X-Http-Method", "X-Method-Override", "X-Original-Url", "X-Rewrite-Url", "Upgrade",
}

// A Key pairs a credential with one session's stand-in for it.
type Key struct {
	Credential *Credential
	StandIn    StandIn
}

// A Keyring is all the keys of one session.
type Keyring []Key

// A Request is what [Keyring.Check] judges.
type Request struct {
	Target allowlist.Target
	Method string
	Path   string // as it will be sent, without the query
	Header http.Header
}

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

// Env returns the variables that give a sandbox its stand-ins. Where keys share
// a variable, the first has it.
func (k Keyring) Env() map[string]string {
	return k.fill(func(p profile) map[string]string { return p.Env })
}

// Files is like Env, for files by their path under the sandbox's home.
func (k Keyring) Files() map[string]string {
	return k.fill(func(p profile) map[string]string { return p.Files })
}

func (k Keyring) fill(templates func(profile) map[string]string) map[string]string {
	filled := map[string]string{}
	for _, key := range slices.Backward(k) {
		for name, template := range templates(key.Credential.profile) {
			filled[name] = strings.ReplaceAll(template, placeholder, string(key.StandIn))
		}
	}
	return filled
}

// Check decides whether req may go to a credential's host, and with which
// credential. It changes nothing in req.
func (k Keyring) Check(req Request) (*Swap, error) {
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

	if chosen != nil && anyCovers(chosen.profile.Routes, req) {
		return &Swap{target: req.Target, keys: keys, credential: chosen}, nil
	}
	for _, key := range keys {
		if anyCovers(key.Credential.profile.OpenRoutes, req) {
			return &Swap{target: req.Target, keys: keys}, nil
		}
	}
	for _, key := range keys {
		if p := key.Credential.profile; chosen == nil && anyCovers(p.Routes, req) {
			return nil, fmt.Errorf("%w, and the request has none in %s", ErrForeignCredential, p.Header)
		}
	}
	return nil, ErrRouteNotListed
}

// choose returns the credential whose stand-in the request presents, or nil if
// it presents nothing. Every header that could authenticate must hold that one
// stand-in.
func (k Keyring) choose(header http.Header) (chosen *Credential, err error) {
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

// sameHeader compares names like a server that passes headers on as CGI
// variables, to which a hyphen and an underscore are one.
func sameHeader(a, b string) bool {
	return len(a) == len(b) && strings.EqualFold(strings.ReplaceAll(a, "_", "-"), strings.ReplaceAll(b, "_", "-"))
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
// its method and path say.
func checkUnambiguous(req Request) error {
	if isAmbiguous(req.Path) {
		return ErrAmbiguousPath
	}
	for name := range req.Header {
		for _, rerouting := range reroutingHeaders {
			if sameHeader(name, rerouting) {
				return fmt.Errorf("%w: no route takes the %s header", ErrRouteNotListed, rerouting)
			}
		}
	}
	return nil
}

func missingError(key Key) error {
	return fmt.Errorf("%w (%s)", ErrMissingCredential, key.Credential.Name())
}
