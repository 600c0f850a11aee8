package inject

import (
	"embed"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v4"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/inject/internal/source"
	"github.com/sandstile/sandstile/inject/internal/wire"
)

// A catalogFile is the structure of each file in the folder profiles, which has one for each provider.
type catalogFile struct {
	Profiles map[string]profile `yaml:"profiles"`

	// AIHosts has the format of each of the provider's hosts. A name may have one *. No wildcard rule
	// covers such a host, in any session.
	AIHosts map[string]wireFormat `yaml:"ai_hosts"`
	// AuthHeaders and AuthParameters are where the provider takes a key. They may hold nothing but a
	// stand-in: the headers on every credential's routes, and the query parameters on an AI credential's.
	AuthHeaders    []string `yaml:"auth_headers"`
	AuthParameters []string `yaml:"auth_parameters"`
	// BillingHeaders choose who is billed, so they are removed from a sandbox's requests.
	BillingHeaders []string `yaml:"billing_headers"`
	// ClosedRoutes answer with a new credential, so no configured route can open them.
	ClosedRoutes routes `yaml:"closed_routes"`
	// SideRoutes are requested by an agent at each start, and it works without them. So they do not
	// become pending, and no error suggests adding them.
	SideRoutes routes `yaml:"side_routes"`
	// SideHosts are contacted by an agent in the background. It works without them, but it waits for
	// the answer, so requests to them are not held.
	SideHosts []string `yaml:"side_hosts"`
	// SignInFiles are the files in a home directory, with the values in them, that show that an agent is
	// signed in with a real credential.
	SignInFiles map[string][]source.JSONPath `yaml:"sign_in_files"`

	// aiHostPatterns has the keys of AIHosts that have a *.
	aiHostPatterns []string
}

//go:embed profiles/*.yaml
var catalogFiles embed.FS

// catalog returns the content of all providers' files, which callers must not change.
var catalog = sync.OnceValue(func() *catalogFile {
	c, err := loadCatalog(catalogFiles)
	if err != nil {
		panic("inject: " + err.Error())
	}
	return c
})

func loadCatalog(fsys fs.FS) (*catalogFile, error) {
	all := &catalogFile{Profiles: map[string]profile{}, AIHosts: map[string]wireFormat{}, SignInFiles: map[string][]source.JSONPath{}}
	names, _ := fs.Glob(fsys, "profiles/*.yaml") // The pattern is valid.
	for _, name := range names {
		var file catalogFile
		content, err := fs.ReadFile(fsys, name)
		if err == nil {
			err = yaml.Load(content, &file, yaml.WithKnownFields())
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		maps.Copy(all.Profiles, file.Profiles)
		maps.Copy(all.AIHosts, file.AIHosts)
		maps.Copy(all.SignInFiles, file.SignInFiles)
		all.AuthHeaders = append(all.AuthHeaders, file.AuthHeaders...)
		all.AuthParameters = append(all.AuthParameters, file.AuthParameters...)
		all.BillingHeaders = append(all.BillingHeaders, file.BillingHeaders...)
		all.ClosedRoutes = append(all.ClosedRoutes, file.ClosedRoutes...)
		all.SideRoutes = append(all.SideRoutes, file.SideRoutes...)
		all.SideHosts = append(all.SideHosts, file.SideHosts...)
	}
	for _, name := range slices.Sorted(maps.Keys(all.AIHosts)) {
		if strings.Contains(name, "*") {
			all.aiHostPatterns = append(all.aiHostPatterns, name)
		}
	}
	return all, nil
}

// formatOfHost returns the wire format of a built-in AI host, or nil for any other host.
func formatOfHost(host allowlist.Host) wire.Format {
	c, name := catalog(), host.String()
	if format, ok := c.AIHosts[name]; ok {
		return format.Format
	}
	for _, pattern := range c.aiHostPatterns {
		prefix, suffix, _ := strings.Cut(pattern, "*")
		if strings.HasSuffix(name, suffix) && strings.HasPrefix(name, prefix) {
			return c.AIHosts[pattern].Format
		}
	}
	return nil
}

// Profiles returns the sorted names of the built-in profiles.
func Profiles() []string { return slices.Sorted(maps.Keys(catalog().Profiles)) }

// AIProfiles returns those of [Profiles] that are for a model's API.
func AIProfiles() []string {
	return slices.DeleteFunc(Profiles(), func(name string) bool { return catalog().Profiles[name].WireFormat.Format == nil })
}

// IsAIHost reports whether host belongs to a built-in AI provider, as api.anthropic.com does.
func IsAIHost(host allowlist.Host) bool { return formatOfHost(host) != nil }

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
