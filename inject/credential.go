package inject

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/inject/internal/echo"
)

var (
	credentialName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$`)
	variableName   = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
)

// transportHeaders belong to the connection or to masking, so they cannot carry
// a credential.
var transportHeaders = []string{
	"Accept-Encoding", "Connection", "Content-Length", "Host", "Keep-Alive", "Proxy-Authorization",
	"Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade",
}

// A Definition describes a credential: by a built-in Profile, or by Host,
// Header and Routes.
type Definition struct {
	Name   string
	Source Source

	// Profile is "claude-api-key", "claude-oauth", "codex-api-key" or "codex-chatgpt".
	Profile string

	// Host is the API's host, with a port unless that is 443.
	Host string
	// Header is the request header that gets the credential.
	Header string
	// Format is the header's value, with {} for the credential. Empty means "{}".
	Format string

	// Routes are the requests that get the credential, each written like
	// "GET,HEAD api.example.com/v1/*". The method WEBSOCKET stands for a
	// WebSocket's handshake. They add to a profile's own.
	Routes []string
	// Headers go on each request that gets the credential, in place of the sandbox's own. An
	// empty value only drops the sandbox's. They are not masked, so they must hold no secret.
	Headers map[string]string
	// StandInEnv, if set, is a variable that gives the sandbox its stand-in.
	StandInEnv string
}

// Validate checks the definition without reading its source.
func (d Definition) Validate() error {
	_, err := d.compile()
	return err
}

// A Credential is a real value and the requests that may carry it.
type Credential struct {
	definition Definition
	profile    profile
	targets    []allowlist.Target
	supply     *supply // nil if the credential is missing
}

// Load is [Open] for a source that must hold a token now, if only an expired one. It waits
// for the source as long as ctx lasts.
func Load(ctx context.Context, d Definition) (*Credential, error) {
	c, err := Open(d)
	if err != nil {
		return nil, err
	}
	if err := c.supply.readFirst(ctx); err != nil {
		c.Close()
		return nil, fmt.Errorf("credential %q: %w", d.Name, err)
	}
	return c, nil
}

// Open validates d. A file or a command is first read when the credential is needed, and the
// credential has [Failed] for as long as its source gives no token. End it with [Credential.Close].
func Open(d Definition) (*Credential, error) {
	c, err := d.compile()
	if err != nil {
		return nil, err
	}
	c.supply = newSupply(d.Source, c.profile)
	return c, nil
}

// Close stops the source's command if it is running. It is not run again.
func (c *Credential) Close() {
	if !c.missing() {
		c.supply.close()
	}
}

// Missing stands for a credential that a session was given and that is no
// longer available. Its targets stay intercepted, and requests to them fail
// with [ErrMissingCredential].
func Missing(name string, targets []allowlist.Target) *Credential {
	return &Credential{definition: Definition{Name: name}, targets: slices.Clone(targets)}
}

// Name returns the credential's name.
func (c *Credential) Name() string { return c.definition.Name }

// Profile returns the name of its built-in profile, or "".
func (c *Credential) Profile() string { return c.definition.Profile }

// Source returns where it is read from.
func (c *Credential) Source() Source { return c.definition.Source }

// Targets returns the hosts and ports that it is for.
func (c *Credential) Targets() []allowlist.Target { return slices.Clone(c.targets) }

// IsIn reports whether text holds the real value or the one before it, in any form that would
// be masked in a reply. A value too short to be a secret is not looked for. It reads the source
// as [Credential.Status] does.
func (c *Credential) IsIn(ctx context.Context, text []byte) bool {
	if c.missing() {
		return false
	}
	v := c.supply.current(ctx).value
	return v != nil && slices.ContainsFunc(v.mask.finder().Find(text), func(span echo.Span) bool { return span.End-span.Start >= shortestPrevious })
}

func (c *Credential) missing() bool { return c.supply == nil }

func (d Definition) compile() (*Credential, error) {
	if !credentialName.MatchString(d.Name) {
		return nil, fmt.Errorf("credential %+q: a name has 1 to 63 letters, digits, dots, hyphens and underscores", d.Name)
	}
	c := &Credential{definition: d}
	describe := c.describeByHand
	if d.Profile != "" {
		describe = c.describeByProfile
	}
	for _, step := range []func() error{describe, c.addRoutes, c.addHeaders, c.addStandInEnv, d.Source.validate} {
		if err := step(); err != nil {
			return nil, fmt.Errorf("credential %q: %w", d.Name, err)
		}
	}
	return c, nil
}

func (c *Credential) describeByProfile() error {
	d, profiles := c.definition, builtIn().Profiles
	p, ok := profiles[d.Profile]
	if !ok {
		return fmt.Errorf("unknown profile %+q: choose one of %s", d.Profile, strings.Join(slices.Sorted(maps.Keys(profiles)), ", "))
	}
	if d.Host != "" || d.Header != "" || d.Format != "" {
		return errors.New("a profile sets host, header and format itself: leave those out, or the profile")
	}
	p.Routes, p.builtIn = slices.Clone(p.Routes), true
	c.profile = p
	for _, r := range p.Routes {
		if !slices.Contains(c.targets, r.target) {
			c.targets = append(c.targets, r.target)
		}
	}
	return nil
}

func (c *Credential) describeByHand() error {
	d := c.definition
	if d.Host == "" || d.Header == "" || len(d.Routes) == 0 {
		return errors.New("give a profile, or all of host, header and routes")
	}
	target, err := allowlist.ParseTarget(d.Host, httpsPort)
	if err == nil {
		err = allowlist.Guard{}.CheckHost(target.Host)
	}
	if err != nil {
		return fmt.Errorf("host %+q: %w", d.Host, err)
	}
	header := http.CanonicalHeaderKey(d.Header)
	if !httpguts.ValidHeaderFieldName(header) || slices.Contains(transportHeaders, header) {
		return fmt.Errorf("header %+q cannot carry a credential", d.Header)
	}
	format := cmp.Or(strings.TrimSpace(d.Format), placeholder)
	if strings.Count(format, placeholder) != 1 || !httpguts.ValidHeaderFieldValue(format) {
		return errors.New(`format must be one line with {} in it once, like "Bearer {}"`)
	}
	c.profile = profile{Header: header, Format: format}
	c.targets = []allowlist.Target{target}
	return nil
}

func (c *Credential) addRoutes() error {
	for _, text := range c.definition.Routes {
		var r route
		if err := r.UnmarshalText([]byte(text)); err != nil {
			return err
		}
		if !slices.Contains(c.targets, r.target) {
			return fmt.Errorf("route %+q is for %s, but the credential is for %s", text, r.target, c.targets[0])
		}
		c.profile.Routes = append(c.profile.Routes, r)
	}
	return nil
}

// addHeaders never repeats a value in its errors, since one may be a key that is misplaced.
func (c *Credential) addHeaders() error {
	headers := slices.Sorted(maps.Keys(c.definition.Headers))
	for i, name := range headers {
		switch {
		case !httpguts.ValidHeaderFieldName(name):
			return errors.New("headers: a name has a character that no header's name can have")
		case isHeaderAmong(name, transportHeaders), isHeaderAmong(name, reroutingHeaders), sameHeader(name, "Cookie"),
			strings.HasPrefix(strings.ToLower(name), "sec-websocket-"), sameHeader(name, "Content-Type"), sameHeader(name, "Content-Encoding"):
			return fmt.Errorf("headers: %s says how a request is carried or read, so it cannot be set", name)
		case isHeaderAmong(name, authHeaders), sameHeader(name, c.profile.Header):
			return fmt.Errorf("headers: %s carries a credential, which must come from env, file or command", name)
		case isHeaderAmong(name, headers[:i]):
			return fmt.Errorf("headers: %s is there twice", name)
		case !httpguts.ValidHeaderFieldValue(c.definition.Headers[name]):
			return fmt.Errorf("headers: the value of %s must be one line of text", name)
		}
	}
	c.profile.ownHeaders = maps.Clone(c.definition.Headers)
	return nil
}

func (c *Credential) addStandInEnv() error {
	name := c.definition.StandInEnv
	if name == "" {
		return nil
	}
	if !variableName.MatchString(name) {
		return fmt.Errorf("stand_in_env %+q is no variable name", name)
	}
	env := map[string]template{name: "${stand_in}"}
	maps.Copy(env, c.profile.Env)
	c.profile.Env = env
	return nil
}
