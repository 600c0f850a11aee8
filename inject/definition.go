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
	"unicode"

	"golang.org/x/net/http/httpguts"

	"github.com/sandstile/sandstile/allowlist"
)

var (
	validCredentialName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$`)
	validVariableName   = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
)

// A Definition describes a credential. It either names a built-in Profile, or gives Host, Routes, and
// one of Header and BasicUser.
type Definition struct {
	// Name identifies the credential. It has 1 to 63 letters, digits, dots, hyphens and underscores.
	Name string
	// Source is where the real value is read from.
	Source Source

	// Profile is one of the names that [Profiles] returns, such as "claude-api-key".
	Profile string
	// BaseURL points a profile at a gateway, or at a site of GitHub Enterprise. With it, Header and
	// Format may replace those of an AI provider's profile.
	BaseURL string
	// Region and Project are for the profiles of cloud providers.
	Region, Project string
	// Repositories are what the profile github-read may read, written like "acme/shop" or "acme/lib-*".
	Repositories []string

	// Host is the API's host, with a port unless the port is 443.
	Host string
	// Header is the request header that carries the credential.
	Header string
	// Format is the value of that header, with {} in place of the credential. Empty means "{}".
	Format string
	// BasicUser, if set, sends the credential as this user's password in Basic authentication.
	BasicUser string
	// API, if set, names the wire format that the host speaks, such as "anthropic" or "openai". That
	// makes this an AI credential, and every body on its routes is checked as a request to a model.
	API string

	// Models, if not nil, lists the only models that an AI credential may be used for. See [ModelPatterns].
	Models []string

	// Routes are the requests that get the credential, in addition to the profile's routes. Each is
	// written like "GET,HEAD api.example.com/v1/*". The method WEBSOCKET stands for a WebSocket handshake,
	// and READ for every request that only fetches.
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

// AIHosts is like [Credential.AIHosts]. It returns nil for an invalid definition.
func (d Definition) AIHosts() []allowlist.Host {
	if p, err := d.compile(); err == nil {
		return p.aiHosts()
	}
	return nil
}

// compile validates d, and returns the profile that results from it.
func (d Definition) compile() (*profile, error) {
	if !validCredentialName.MatchString(d.Name) {
		return nil, fmt.Errorf("credential %+q: a name has 1 to 63 letters, digits, dots, hyphens and underscores", d.Name)
	}
	p, err := d.baseProfile()
	if err == nil {
		err = cmp.Or(p.addRoutes(d), p.addHeaders(d.Headers), p.addStandInEnv(d.StandInEnv), d.Source.validate(p))
	}
	if err != nil {
		return nil, fmt.Errorf("credential %q: %w", d.Name, err)
	}
	p.isAI = p.WireFormat.Format != nil || slices.ContainsFunc(p.routes, route.isForModel)
	if err := p.limitModels(d.Models); err != nil {
		return nil, fmt.Errorf("credential %q: %w", d.Name, err)
	}
	return p, nil
}

// baseProfile returns a copy of the built-in profile that d names, or else a new profile for d's host.
func (d Definition) baseProfile() (*profile, error) {
	p, ok := catalog().Profiles[d.Profile]
	if !ok && d.Profile != "" {
		return nil, fmt.Errorf("unknown profile %+q: choose one of %s", d.Profile, strings.Join(Profiles(), ", "))
	}
	if err := p.checkParameters(d); err != nil {
		return nil, err
	}
	if d.Profile == "" {
		return d.customProfile()
	}

	isGateway := d.BaseURL != "" && p.WireFormat.Format != nil
	if d.Host != "" || d.BasicUser != "" || d.API != "" || !isGateway && (d.Header != "" || d.Format != "") {
		return nil, errors.New("a profile sets host, header, format, basic and api itself: leave those out, or the profile")
	}
	if d.Header != "" || d.Format != "" {
		if err := p.setHeader(cmp.Or(d.Header, p.Header), d.Format); err != nil {
			return nil, err
		}
	}
	addRoutes := p.locate
	if d.Profile == gitHubReadProfile {
		addRoutes = p.addGitHubRoutes
	}
	if err := addRoutes(d); err != nil {
		return nil, err
	}
	for _, r := range slices.Concat(p.routes, p.OpenRoutes) {
		if !slices.Contains(p.targets, r.target) {
			p.targets = append(p.targets, r.target)
		}
	}
	if p.signs(d.Source) {
		if d.Header != "" || d.Format != "" {
			return nil, errors.New("header and format are for an API key, so they need env, file or command")
		}
		p.readsEveryBody = true // A signature covers the body, so that must have arrived.
	}
	return &p, nil
}

func (d Definition) customProfile() (*profile, error) {
	if d.Host == "" || d.Header == "" && d.BasicUser == "" || len(d.Routes) == 0 {
		return nil, errors.New("give a profile, or all of host, routes, and header or basic")
	}
	target, err := parseCredentialHost(d.Host)
	if err != nil {
		return nil, fmt.Errorf("host %+q: %w", d.Host, err)
	}
	p := &profile{targets: []allowlist.Target{target}, readsEveryBody: d.API != ""}
	if d.API != "" {
		if err := p.WireFormat.UnmarshalText([]byte(d.API)); err != nil {
			return nil, fmt.Errorf("api: %w", err)
		}
		for _, builtIn := range catalog().Profiles { // An API's clients present their key in the same ways at any host.
			if builtIn.WireFormat == p.WireFormat && builtIn.KeyParameter != "" {
				p.KeyParameter = builtIn.KeyParameter
			}
		}
	}
	switch {
	case d.BasicUser == "":
		return p, p.setHeader(d.Header, d.Format)
	case d.Header != "" || d.Format != "":
		return nil, errors.New("basic sets the header and its format itself: leave those out, or basic")
	case strings.Contains(d.BasicUser, ":") || strings.ContainsFunc(d.BasicUser, unicode.IsControl):
		return nil, errors.New("basic: the user must be one line with no colon; the password comes from env, file or command")
	}
	p.Header, p.BasicUser = "Authorization", d.BasicUser
	return p, nil
}

func (p *profile) setHeader(name, format string) error {
	p.Header = http.CanonicalHeaderKey(name)
	if !httpguts.ValidHeaderFieldName(p.Header) || slices.Contains(transportHeaders, p.Header) {
		return fmt.Errorf("header %+q cannot carry a credential", name)
	}
	p.Format = cmp.Or(strings.TrimSpace(format), placeholder)
	if strings.Count(p.Format, placeholder) != 1 || !httpguts.ValidHeaderFieldValue(p.Format) {
		return errors.New(`format must be one line with {} in it once, like "Bearer {}"`)
	}
	return nil
}

// parseCredentialHost refuses a host that no request could ever reach. A name under .internal or .local
// passes, because a proxy may have a backend of that name.
func parseCredentialHost(text string) (allowlist.Target, error) {
	if strings.ContainsAny(text, "*/") {
		return allowlist.Target{}, errors.New("write one exact name, like git.example.com; each host needs a credential of its own")
	}
	target, err := allowlist.ParseTarget(text, httpsPort)
	if err != nil {
		return allowlist.Target{}, err
	}
	if name := target.Host.String(); strings.HasSuffix(name, ".internal") || strings.HasSuffix(name, ".local") {
		return target, nil
	}
	err = allowlist.Guard{}.CheckHost(target.Host)
	if reserved, ok := errors.AsType[*allowlist.ReservedError](err); ok && reserved.OpenToBackends {
		err = fmt.Errorf("%w: write a name here, and give that name this address under upstream.backends", err)
	}
	return target, err
}

// addRoutes adds the routes that d lists itself.
func (p *profile) addRoutes(d Definition) error {
	for _, text := range d.Routes {
		r, err := parseRoute(text)
		if err == nil && d.Profile == gitHubReadProfile {
			err = checkOnlyReads(r)
		}
		if err != nil {
			return err
		}
		if !slices.Contains(p.targets, r.target) {
			return fmt.Errorf("route %+q is for %s, but the credential is for %s: each host needs a credential of its own", text, r.target, p.targets[0])
		}
		r.usesBasic = d.BasicUser != ""
		p.routes = append(p.routes, r)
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
		case containsHeader(catalog().AuthHeaders, name), sameHeader(name, p.Header):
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
	p.Env = merged(map[string]template{name: "${stand_in}"}, p.Env)
	return nil
}
