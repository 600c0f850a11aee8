package inject

import (
	"slices"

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
// The tags are the keys in the folder profiles.
type profile struct {
	// Requires and Accepts list the parameters that a user must and may give.
	Requires []parameter `yaml:"requires"`
	Accepts  []parameter `yaml:"accepts"`
	// BaseURL is where the API is, unless the user gives a base URL or RegionURLs has their region.
	BaseURL    template            `yaml:"base_url"`
	RegionURLs map[string]template `yaml:"region_urls"`
	// Gateway applies if the user gives a base URL, and Direct otherwise.
	Direct  variant `yaml:"direct"`
	Gateway variant `yaml:"gateway"`

	// Header carries the credential, in the given Format.
	Header string `yaml:"header"`
	Format string `yaml:"format"`
	// BasicUser is the user on the routes that take the credential as a password instead.
	BasicUser string `yaml:"basic_user"`
	// KeyParameter names a query parameter in which clients may present the stand-in instead. It is removed.
	KeyParameter string `yaml:"key_parameter"`
	// TokenPrefix goes before the stand-in in Env and Files, for a client that checks the shape of its token.
	// It consists of lower-case letters and a final underscore.
	TokenPrefix string `yaml:"token_prefix"`
	// Headers are set on each request that gets the credential.
	Headers map[string]template `yaml:"headers"`
	// Cookies names the only cookies that pass, in either direction.
	Cookies []string `yaml:"cookies"`

	// RouteTemplates get the credential. The first one is the usual route to a model.
	RouteTemplates []template `yaml:"routes"`
	// OpenRoutes pass without the credential.
	OpenRoutes routes `yaml:"open_routes"`
	// SharedHosts are hosts of those routes that also serve other things than a model. The rules decide
	// the other requests to them.
	SharedHosts []string `yaml:"shared_hosts"`
	// NamedOrigin is set if the provider can send its clients on to another host.
	NamedOrigin *namedOrigin `yaml:"named_origin"`
	// SideHosts are hosts for [Keyring.IsSideRequest] that other programs use too. In a session that does
	// not inspect, a CONNECT to one of them counts as the agent's only if it has no header of its own.
	SideHosts []string `yaml:"anonymous_side_hosts"`
	// WireFormat is zero unless the API is a model's.
	WireFormat wireFormat `yaml:"wire_format"`

	// SignIn describes the JSON in which the agent keeps its sign-in, and SignInHint tells a user
	// how to sign in again.
	SignIn     source.Layout `yaml:"sign_in"`
	SignInHint string        `yaml:"sign_in_hint"`
	// Cloud is set if tokens can also be fetched in a cloud's own way.
	Cloud cloud `yaml:"cloud"`

	// Env and Files give the provider's own agent and SDKs the stand-in and their settings. A variable
	// that expands to nothing is not set.
	Env   map[string]template `yaml:"env"`
	Files map[string]template `yaml:"files"`
	// Unset names variables that may hold another key for the same provider.
	Unset []string `yaml:"unset"`
	// OverriddenBy names more such variables, which the agent would prefer to this stand-in.
	OverriddenBy []string `yaml:"overridden_by"`

	routes         routes
	targets        []allowlist.Target // of routes and OpenRoutes
	values         map[string]string  // the base URL, region and project, for templates
	literalHeaders map[string]string  // Definition.Headers, which take precedence over Headers
	models         ModelPatterns
	isAI           bool
	// readsEveryBody is true if a body is read in WireFormat even on a path that no format lists.
	readsEveryBody bool
}

// aiHosts returns the hosts on which the profile's routes are all that a session with it may reach.
func (p *profile) aiHosts() (hosts []allowlist.Host) {
	for _, target := range p.targets {
		if p.isAI && !slices.Contains(p.SharedHosts, target.Host.String()) {
			hosts = append(hosts, target.Host)
		}
	}
	return hosts
}
