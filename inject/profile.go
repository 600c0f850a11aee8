package inject

import (
	_ "embed"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"go.yaml.in/yaml/v4"

	"github.com/sandstile/sandstile/allowlist"
)

// placeholder stands for the credential in a header's format.
const placeholder = "{}"

// A profile says how one API takes its credential and what its clients need.
type profile struct {
	Header      string              `yaml:"header"`
	Format      string              `yaml:"format"`
	Headers     map[string]template `yaml:"headers"`     // go along with the credential
	Routes      []route             `yaml:"routes"`      // get the credential
	OpenRoutes  []route             `yaml:"open_routes"` // pass without it
	Cookies     []string            `yaml:"cookies"`     // pass in both directions
	SideHosts   []string            `yaml:"anonymous_side_hosts"`
	Errors      errorShape          `yaml:"errors"`
	SignIn      signInFormat        `yaml:"sign_in"`
	Env         map[string]template `yaml:"env"`
	Unset       []string            `yaml:"unset"`        // may hold another key for the same provider
	OutrankedBy []string            `yaml:"outranked_by"` // the same, and the agent would prefer that
	Files       map[string]template `yaml:"files"`

	builtIn    bool
	ownHeaders map[string]string // those of the credential's definition, which outrank Headers
}

// A catalogue is profiles.yaml, whose comments explain it.
type catalogue struct {
	Profiles       map[string]profile `yaml:"profiles"`
	ClosedRoutes   []route            `yaml:"closed_routes"`
	ModelRoutes    []knownRoute       `yaml:"model_routes"`
	SideRoutes     []route            `yaml:"side_routes"`
	SideHosts      []string           `yaml:"side_hosts"`
	BillingHeaders []string           `yaml:"billing_headers"`
	SignInFiles    map[string][]field `yaml:"sign_in_files"`
}

//go:embed profiles.yaml
var profilesYAML []byte

var builtIn = sync.OnceValue(func() *catalogue {
	c := new(catalogue)
	if err := yaml.Load(profilesYAML, c, yaml.WithKnownFields()); err != nil {
		panic(fmt.Sprintf("inject: profiles.yaml: %v", err))
	}
	return c
})

var aiHosts = sync.OnceValue(func() map[allowlist.Host]errorShape {
	hosts := map[allowlist.Host]errorShape{}
	for _, p := range builtIn().Profiles {
		for _, r := range p.Routes {
			hosts[r.target.Host] = p.Errors
		}
	}
	return hosts
})

// IsAIHost reports whether host belongs to a built-in profile.
func IsAIHost(host allowlist.Host) bool {
	_, ok := aiHosts()[host]
	return ok
}

// IsSideRequest reports whether a request looks like one that an agent's program
// makes on its own, and works without. To hold it would only stall the agent. The
// header is that of a CONNECT whose requests will not be read, or else nil.
func (k Keyring) IsSideRequest(host allowlist.Host, header http.Header) bool {
	bare := header != nil && (len(header) == 0 || len(header) == 1 && header["Proxy-Authorization"] != nil)
	return slices.Contains(builtIn().SideHosts, host.String()) || bare &&
		slices.ContainsFunc(k, func(key Key) bool { return slices.Contains(key.Credential.profile.SideHosts, host.String()) })
}

// IsSideRoute is like [Keyring.IsSideRequest] for a request that has been read, and so can be
// told from any other to its host.
func IsSideRoute(req Request) bool { return anyCovers(builtIn().SideRoutes, req) }
