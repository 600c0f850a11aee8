package inject

import (
	"bytes"
	"encoding/json"
	"io"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/sandstile/sandstile/allowlist"
)

const (
	// maxAccountReply is how much of a reply is searched for origins.
	maxAccountReply = 256 << 10
	maxNamedOrigins = 16
)

// A namedOrigin describes a reply in which the provider tells a client to go on at another of its hosts,
// as it does for a workspace whose data must stay in one region.
type namedOrigin struct {
	// Route is the request that gets such a reply. The other hosts have the same routes as its host.
	Route route `yaml:"route"`
	// Field is the key, at any depth of the reply, whose value is an origin's URL.
	Field string `yaml:"field"`
	// Domains are the provider's own. An origin outside them is ignored.
	Domains []string `yaml:"domains"`
}

// An originSet holds the origins that a provider has named for one credential.
type originSet struct {
	mu      sync.RWMutex
	targets []allowlist.Target
}

// list returns the origins so far. The set may be nil.
func (s *originSet) list() []allowlist.Target {
	if s == nil {
		return nil
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.targets // Appending leaves these items as they are.
}

func (s *originSet) add(target allowlist.Target) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.targets) < maxNamedOrigins && !slices.Contains(s.targets, target) {
		s.targets = append(s.targets, target)
	}
}

// learn adds the origins that a reply's body names to the set, before the client can act on them. It
// returns a reader for the whole body.
func (n *namedOrigin) learn(body io.Reader, into *originSet) io.Reader {
	var seen bytes.Buffer
	decoder := json.NewDecoder(io.TeeReader(io.LimitReader(body, maxAccountReply), &seen))
	var previous json.Token
	for {
		token, err := decoder.Token()
		if err != nil { // If reading has failed, the client's next read fails too.
			return io.MultiReader(&seen, body)
		}
		if text, isString := token.(string); isString && previous == json.Token(n.Field) {
			if target, ok := n.parse(text); ok {
				into.add(target)
			}
		}
		previous = token
	}
}

func (n *namedOrigin) parse(text string) (allowlist.Target, bool) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "https" {
		return allowlist.Target{}, false
	}
	target, err := allowlist.ParseTarget(u.Host, httpsPort)
	isOwn := slices.ContainsFunc(n.Domains, func(domain string) bool { return strings.HasSuffix(target.Host.String(), "."+domain) })
	return target, err == nil && target.Port == httpsPort && isOwn
}

// asListed returns req as the profile's routes would name it. That differs only at a named origin.
func (k Keyring) asListed(req Request) Request {
	for _, key := range k {
		if c := key.Credential; slices.Contains(c.origins.list(), req.Target) {
			req.Target = c.profile.NamedOrigin.Route.target
		}
	}
	return req
}
