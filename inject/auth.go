package inject

import (
	"crypto/subtle"
	"encoding/base64"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/inject/internal/mask"
)

// This file finds out which credential a sandbox's request presents.

// keyInSubprotocol matches a WebSocket subprotocol that may carry a key. Browsers cannot set headers
// on a handshake, so some APIs accept a key in the name of a subprotocol.
var keyInSubprotocol = regexp.MustCompile(`(?i)key|token|bearer|auth`)

// presentedCredential returns the credential whose stand-in req has, or nil if req does not try to
// authenticate. Every header that could authenticate must hold that same stand-in.
func (k Keyring) presentedCredential(req Request) (*Credential, error) {
	header := req.Header
	if slices.ContainsFunc(header.Values(webSocketProtocolHeader), keyInSubprotocol.MatchString) {
		return nil, fmt.Errorf("%w, and %s holds something else", ErrForeignCredential, webSocketProtocolHeader)
	}
	presented, err := k.presentedInQuery(req.Query)
	if err != nil {
		return nil, err
	}
	for name, values := range header {
		canonical, ok := k.authHeaderName(name)
		if !ok || len(values) == 1 && k.isBlank(values[0]) {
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

// presentedInQuery refuses a foreign key in the query of a request to an AI host. It returns the credential
// whose stand-in is there, if its API takes a key in that way.
func (k Keyring) presentedInQuery(query string) (presented *Credential, _ error) {
	if query == "" || !slices.ContainsFunc(k, Key.isExclusive) {
		return nil, nil
	}
	for _, pair := range strings.FieldsFunc(query, func(r rune) bool { return r == '&' || r == ';' }) {
		name, value := parseParameter(pair)
		if value == "" || !slices.Contains(catalog().AuthParameters, name) {
			continue
		}
		i := slices.IndexFunc(k, func(key Key) bool { return key.isStandIn(value) })
		if i < 0 {
			return nil, fmt.Errorf("%w, and the query's %s holds something else", ErrForeignCredential, name)
		}
		if name == k[i].Credential.profile.KeyParameter {
			presented = k[i].Credential
		}
	}
	return presented, nil
}

// parseParameter returns a query parameter's name as a lenient server would read it, and its value. Google's
// APIs also accept their parameters with a leading $.
func parseParameter(pair string) (name, value string) {
	name, value, _ = strings.Cut(pair, "=")
	name = strings.ToLower(strings.TrimLeft(decodePercents(name), "$?+ "))
	return strings.ReplaceAll(name, "-", "_"), value
}

// removeParameter returns a raw query without the parameter of that name, and otherwise unchanged.
func removeParameter(query, name string) string {
	return strings.Join(slices.DeleteFunc(strings.Split(query, "&"), func(pair string) bool {
		other, _ := parseParameter(pair)
		return other == name
	}), "&")
}

// isBlank reports whether an authentication header presents nothing. That includes a credential which
// was masked in a reply, because Git LFS servers tell their clients to repeat the header that they got.
func (k Keyring) isBlank(value string) bool {
	return value == "" || mask.IsMasked(value) && !slices.ContainsFunc(k, Key.isExclusive)
}

// authHeaderName reports whether a header could authenticate a request, and returns its canonical name.
func (k Keyring) authHeaderName(name string) (canonical string, ok bool) {
	for _, known := range catalog().AuthHeaders {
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

// RemoveStandIns removes the stand-ins for host from the header of a request that the keyring does not
// claim. Clients send their token with every request to a host, and an origin would refuse a stand-in
// even where it needs no token.
func (k Keyring) RemoveStandIns(host allowlist.Host, header http.Header) {
	for _, key := range k {
		if !key.isForHost(host) {
			continue
		}
		for name, values := range header {
			if _, isAuth := k.authHeaderName(name); isAuth && slices.ContainsFunc(values, key.matches) {
				delete(header, name)
			}
		}
	}
}

// IsStrayRequest reports whether req presents an AI credential's stand-in on a host that the credential shares
// with other services, as Copilot does api.github.com. Only the agent has a use for that stand-in, so such a
// request off the credential's routes is the agent's own side traffic, whatever its path.
func (k Keyring) IsStrayRequest(req Request) bool {
	return slices.ContainsFunc(k, func(key Key) bool {
		p := &key.Credential.profile
		return slices.Contains(p.SharedHosts, req.Target.Host.String()) && slices.ContainsFunc(req.Header[p.Header], key.matches)
	})
}

// matches reports whether a header's value presents the key's stand-in. The stand-in may be bare, a
// bearer token, or in the credential's format. It may also follow the word "token", as GitHub's clients
// send it. Unless the key is for an AI provider, it may be the user or the password of Basic authentication.
func (key Key) matches(value string) bool {
	p := &key.Credential.profile
	for _, format := range []string{placeholder, bearerFormat, "token " + placeholder, p.Format} {
		if key.matchesFormat(value, format) {
			return true
		}
	}
	if key.isExclusive() && p.BasicUser == "" {
		return false
	}
	request := http.Request{Header: http.Header{"Authorization": {value}}}
	user, password, _ := request.BasicAuth()
	return key.isStandIn(user) || key.isStandIn(password)
}

func (key Key) matchesFormat(value, format string) bool {
	prefix, suffix, ok := strings.Cut(format, placeholder)
	if !ok || len(value) < len(prefix)+len(suffix) {
		return false
	}
	token := value[len(prefix) : len(value)-len(suffix)]
	return strings.EqualFold(value[:len(prefix)], prefix) && strings.HasSuffix(value, suffix) && key.isStandIn(token)
}

// isStandIn reports whether token is the key's stand-in, with or without the profile's TokenPrefix.
func (key Key) isStandIn(token string) bool {
	token = strings.TrimPrefix(token, key.Credential.profile.TokenPrefix)
	return key.StandIn != "" && subtle.ConstantTimeCompare([]byte(token), []byte(key.StandIn)) == 1
}

// headerValue returns the value of the profile's header for a request on route r.
func (p *profile) headerValue(r *route, token string) string {
	if r.usesBasic {
		return "Basic " + base64.StdEncoding.EncodeToString([]byte(p.BasicUser+":"+token))
	}
	return strings.Replace(p.Format, placeholder, token, 1)
}
