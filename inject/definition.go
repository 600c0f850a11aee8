package inject

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sandstile/sandstile/allowlist"
)

var (
	validCredentialName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$`)
	validVariableName   = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
)

// A Definition describes a credential. It either names a built-in Profile, or gives all of Host,
// Header and Routes.
type Definition struct {
	// Name identifies the credential. It has 1 to 63 letters, digits, dots, hyphens and underscores.
	Name string
	// Source is where the real value is read from.
	Source Source

	// Profile is "claude-api-key", "claude-oauth", "codex-api-key" or "codex-chatgpt".
	Profile string

	// Host is the API's host, with a port unless the port is 443.
	Host string
	// Header is the request header that carries the credential.
	Header string
	// Format is the value of that header, with {} in place of the credential. Empty means "{}".
	Format string

	// Routes are the requests that get the credential, in addition to the profile's routes. Each is
	// written like "GET,HEAD api.example.com/v1/*". The method WEBSOCKET stands for a WebSocket handshake.
	Routes []string
	// Headers are set on each request that gets the credential, and replace the sandbox's headers
	// of the same name. An empty value only removes the sandbox's header. The values are not masked
	// in replies, so they must not be secret.
	Headers map[string]string
	// StandInEnv, if set, names an environment variable through which the sandbox gets its stand-in.
	StandInEnv string
}

// Validate checks the definition without reading its source.
func (d Definition) Validate() error {
	_, err := d.compile()
	return err
}

// compile validates d, and returns the profile that results from it.
func (d Definition) compile() (*profile, error) {
	if !validCredentialName.MatchString(d.Name) {
		return nil, fmt.Errorf("credential %+q: a name has 1 to 63 letters, digits, dots, hyphens and underscores", d.Name)
	}
	p, err := d.baseProfile()
	if err == nil {
		err = cmp.Or(p.addRoutes(d.Routes), p.addHeaders(d.Headers), p.addStandInEnv(d.StandInEnv), d.Source.validate())
	}
	if err != nil {
		return nil, fmt.Errorf("credential %q: %w", d.Name, err)
	}
	return p, nil
}

// baseProfile returns a copy of the built-in profile that d names, or else a new profile for d's host.
func (d Definition) baseProfile() (*profile, error) {
	if d.Profile == "" {
		return d.customProfile()
	}
	profiles := catalog().Profiles
	p, ok := profiles[d.Profile]
	if !ok {
		return nil, fmt.Errorf("unknown profile %+q: choose one of %s", d.Profile, strings.Join(slices.Sorted(maps.Keys(profiles)), ", "))
	}
	if d.Host != "" || d.Header != "" || d.Format != "" {
		return nil, errors.New("a profile sets host, header and format itself: leave those out, or the profile")
	}
	p.Routes = slices.Clone(p.Routes)
	for _, r := range p.Routes {
		if !slices.Contains(p.targets, r.target) {
			p.targets = append(p.targets, r.target)
		}
	}
	return &p, nil
}

func (d Definition) customProfile() (*profile, error) {
	if d.Host == "" || d.Header == "" || len(d.Routes) == 0 {
		return nil, errors.New("give a profile, or all of host, header and routes")
	}
	target, err := allowlist.ParseTarget(d.Host, httpsPort)
	if err == nil {
		err = allowlist.Guard{}.CheckHost(target.Host)
	}
	if err != nil {
		return nil, fmt.Errorf("host %+q: %w", d.Host, err)
	}
	header := http.CanonicalHeaderKey(d.Header)
	if !httpguts.ValidHeaderFieldName(header) || slices.Contains(transportHeaders, header) {
		return nil, fmt.Errorf("header %+q cannot carry a credential", d.Header)
	}
	format := cmp.Or(strings.TrimSpace(d.Format), placeholder)
	if strings.Count(format, placeholder) != 1 || !httpguts.ValidHeaderFieldValue(format) {
		return nil, errors.New(`format must be one line with {} in it once, like "Bearer {}"`)
	}
	return &profile{Header: header, Format: format, targets: []allowlist.Target{target}}, nil
}

func (p *profile) addRoutes(routes []string) error {
	for _, text := range routes {
		r, err := parseRoute(text)
		if err != nil {
			return err
		}
		if !slices.Contains(p.targets, r.target) {
			return fmt.Errorf("route %+q is for %s, but the credential is for %s", text, r.target, p.targets[0])
		}
		p.Routes = append(p.Routes, r)
	}
	return nil
}

// addHeaders never quotes a value in its errors, because a value may be a misplaced key.
func (p *profile) addHeaders(headers map[string]string) error {
	names := slices.Sorted(maps.Keys(headers))
	for i, name := range names {
		switch {
		case !httpguts.ValidHeaderFieldName(name):
			return errors.New("headers: a name has a character that no header's name can have")
		case isProtocolHeader(name):
			return fmt.Errorf("headers: %s says how a request is carried or read, so it cannot be set", name)
		case containsHeader(authHeaders, name), sameHeader(name, p.Header):
			return fmt.Errorf("headers: %s carries a credential, which must come from env, file or command", name)
		case containsHeader(names[:i], name):
			return fmt.Errorf("headers: %s is there twice", name)
		case !httpguts.ValidHeaderFieldValue(headers[name]):
			return fmt.Errorf("headers: the value of %s must be one line of text", name)
		}
	}
	p.literalHeaders = maps.Clone(headers)
	return nil
}

func (p *profile) addStandInEnv(name string) error {
	if name == "" {
		return nil
	}
	if !validVariableName.MatchString(name) {
		return fmt.Errorf("stand_in_env %+q is no variable name", name)
	}
	// The built-in profile shares its map with p, so the map must not be changed.
	env := map[string]template{name: "${stand_in}"}
	maps.Copy(env, p.Env)
	p.Env = env
	return nil
}
