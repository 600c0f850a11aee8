package inject

import (
	_ "embed"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"go.yaml.in/yaml/v4"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/inject/internal/source"
)

const (
	// placeholder stands for the credential in a header's format.
	placeholder  = "{}"
	bearerFormat = "Bearer " + placeholder
)

// A profile says how an API takes its credential, and what the API's clients need in a sandbox. Each
// credential has its own profile, which [Definition.compile] derives from a built-in one or creates.
type profile struct {
	// Header carries the credential, in the given Format.
	Header string `yaml:"header"`
	Format string `yaml:"format"`
	// BasicUser is the user on the routes that take the credential as a password instead.
	BasicUser string `yaml:"basic_user"`
	// Headers are set on each request that gets the credential.
	Headers map[string]template `yaml:"headers"`
	// Routes get the credential, and OpenRoutes pass without it.
	Routes     routes `yaml:"routes"`
	OpenRoutes routes `yaml:"open_routes"`
	// Cookies names the only cookies that pass, in either direction.
	Cookies []string `yaml:"cookies"`
	// SideHosts are hosts for [Keyring.IsSideRequest] that other programs use too.
	SideHosts []string `yaml:"anonymous_side_hosts"`
	// WireFormat decides the form of the errors that the API's clients can show. It is nil unless the
	// API is a model's.
	WireFormat *wireFormat `yaml:"wire_format"`

	// SignIn describes the JSON in which the agent keeps its sign-in, and SignInHint tells a user
	// how to sign in again.
	SignIn     source.Layout `yaml:"sign_in"`
	SignInHint string        `yaml:"sign_in_hint"`

	// Env and Files give the agent its stand-in and its settings.
	Env   map[string]template `yaml:"env"`
	Files map[string]template `yaml:"files"`
	// Unset names variables that may hold another key for the same provider.
	Unset []string `yaml:"unset"`
	// OverriddenBy names more such variables, which the agent would prefer to this stand-in.
	OverriddenBy []string `yaml:"overridden_by"`

	targets        []allowlist.Target
	isAI           bool
	literalHeaders map[string]string // Definition.Headers, which take precedence over Headers
}

// catalogFile is the structure of profiles.yaml, whose comments explain the keys.
type catalogFile struct {
	Profiles       map[string]profile           `yaml:"profiles"`
	ClosedRoutes   routes                       `yaml:"closed_routes"`
	ModelRoutes    []modelRoute                 `yaml:"model_routes"`
	SideRoutes     routes                       `yaml:"side_routes"`
	SideHosts      []string                     `yaml:"side_hosts"`
	BillingHeaders []string                     `yaml:"billing_headers"`
	SignInFiles    map[string][]source.JSONPath `yaml:"sign_in_files"`
}

//go:embed profiles.yaml
var profilesYAML []byte

// catalog returns the content of profiles.yaml, which callers must not change.
var catalog = sync.OnceValue(func() *catalogFile {
	c := new(catalogFile)
	if err := yaml.Load(profilesYAML, c, yaml.WithKnownFields()); err != nil {
		panic(fmt.Sprintf("inject: profiles.yaml: %v", err))
	}
	return c
})

// aiHosts returns the wire format for each host of a built-in AI provider.
var aiHosts = sync.OnceValue(func() map[allowlist.Host]*wireFormat {
	hosts := map[allowlist.Host]*wireFormat{}
	for _, p := range catalog().Profiles {
		for _, r := range p.Routes {
			hosts[r.target.Host] = p.WireFormat
		}
	}
	return hosts
})

// IsAIHost reports whether host belongs to a built-in AI provider, as api.anthropic.com does.
func IsAIHost(host allowlist.Host) bool {
	_, ok := aiHosts()[host]
	return ok
}

// IsSideRequest reports whether a request to host looks like one that an agent makes in the
// background and can work without, such as a check for updates. Holding such a request for a
// decision would only stall the agent.
//
// For a CONNECT that will not be inspected, pass its header. Otherwise pass nil.
func (k Keyring) IsSideRequest(host allowlist.Host, header http.Header) bool {
	if slices.Contains(catalog().SideHosts, host.String()) {
		return true
	}
	// Most other programs add headers such as User-Agent to a CONNECT.
	isAnonymous := header != nil && (len(header) == 0 || len(header) == 1 && header["Proxy-Authorization"] != nil)
	return isAnonymous && slices.ContainsFunc(k, func(key Key) bool {
		return slices.Contains(key.Credential.profile.SideHosts, host.String())
	})
}

// IsSideRoute is like [Keyring.IsSideRequest], but for an inspected request. The method and path
// tell such a request from other requests to the same host.
func IsSideRoute(req Request) bool { return catalog().SideRoutes.cover(req) }
