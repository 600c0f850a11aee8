package inject

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"

	"github.com/goccy/go-yaml"

	"github.com/sandstile/sandstile/allowlist"
)

// placeholder stands for a credential or a stand-in in a profile's templates.
const placeholder = "{}"

// A profile says how one API takes its credential and what its clients need.
type profile struct {
	Header     string            `yaml:"header"`
	Format     string            `yaml:"format"`
	Routes     []route           `yaml:"routes"`      // get the credential
	OpenRoutes []route           `yaml:"open_routes"` // pass without it
	Cookies    []string          `yaml:"cookies"`     // pass in both directions
	Errors     errorShape        `yaml:"errors"`
	Env        map[string]string `yaml:"env"`
	Files      map[string]string `yaml:"files"`
}

// An errorShape is the kind of body whose message an API's clients show. The
// zero value is plain text.
type errorShape string

const anthropicErrors errorShape = "anthropic"

//go:embed profiles.yaml
var profilesYAML []byte

var builtInProfiles = sync.OnceValue(func() (profiles map[string]profile) {
	if err := yaml.UnmarshalWithOptions(profilesYAML, &profiles, yaml.Strict()); err != nil {
		panic(fmt.Sprintf("inject: profiles.yaml: %v", err))
	}
	return profiles
})

var aiHosts = sync.OnceValue(func() map[allowlist.Host]errorShape {
	hosts := map[allowlist.Host]errorShape{}
	for _, p := range builtInProfiles() {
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

// ErrorBody returns message as the body of an error reply in the form that
// host's usual clients show to their user, and sets the headers for it.
func ErrorBody(host allowlist.Host, header http.Header, status int, message string) []byte {
	if aiHosts()[host] != anthropicErrors {
		header.Set("Content-Type", "text/plain; charset=utf-8")
		return []byte(message + "\n")
	}

	kind := "api_error"
	switch status {
	case http.StatusForbidden:
		kind = "permission_error"
	case http.StatusBadRequest:
		kind = "invalid_request_error"
	}
	quoted, _ := json.Marshal(message) // a string always marshals
	header.Set("Content-Type", "application/json")
	return fmt.Appendf(nil, `{"type":"error","error":{"type":%q,"message":%s}}`+"\n", kind, quoted)
}
