package inject

import (
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/inject/internal/model"
)

// A knownRoute is an item of the catalogue's model_routes.
type knownRoute struct {
	Path   string     `yaml:"path"`
	Format wireFormat `yaml:"format"` // zero if its body is not read
	Free   bool       `yaml:"free"`
	Tool   string     `yaml:"tool"`
}

// A wireFormat is a [model.Provider] as the catalogue names it.
type wireFormat model.Provider

func (f *wireFormat) UnmarshalText(text []byte) error {
	provider, ok := map[string]model.Provider{"anthropic": model.Anthropic, "openai": model.OpenAI, "openai-media": model.OpenAIMedia}[string(text)]
	if !ok {
		return fmt.Errorf("unknown format %q", text)
	}
	*f = wireFormat(provider)
	return nil
}

// A modelRoute is what the catalogue says about a request to a credential's host.
type modelRoute struct {
	provider model.Provider // zero unless it has a model request
	free     bool           // it spends no tokens, which only its exact spelling proves
	tool     string         // that the route itself is
}

func modelRouteOf(req Request) modelRoute {
	known := knownRouteOf(req)
	r := modelRoute{tool: known.Tool}
	if req.HasBody || req.isWebSocket() {
		r.provider = model.Provider(known.Format)
	}
	if base, exact := strings.CutSuffix(req.Path, known.Path); known.Free && exact {
		r.free = plainBase.MatchString(base) && !slices.ContainsFunc(builtIn().ModelRoutes, func(other knownRoute) bool {
			return strings.Contains(strings.ToLower(base), other.Path)
		})
	}
	return r
}

// knownRouteOf returns the route that an origin could take req for, or the zero one.
func knownRouteOf(req Request) knownRoute {
	routes, readings := builtIn().ModelRoutes, readingsOf(req.Path)
	matches := []func(path, route string) bool{strings.HasSuffix}
	if IsAIHost(req.Target.Host) { // where whatever is below a model's route is about a model too
		matches = append(matches, strings.Contains)
	}
	for _, match := range matches {
		for _, reading := range readings {
			if i := slices.IndexFunc(routes, func(r knownRoute) bool { return match(reading, r.Path) }); i >= 0 {
				return routes[i]
			}
		}
	}
	return knownRoute{}
}

var (
	// plainBase is a gateway's base path in which no server finds the end of a path.
	plainBase    = regexp.MustCompile(`^[\w/.~-]*$`)
	percentByte  = regexp.MustCompile(`%[0-9A-Fa-f]{2}`)
	segmentsTail = regexp.MustCompile(`(\.\w*|[\s.]+)$`)
)

// maxDecodings is more than a path that is not ambiguous can need.
const maxDecodings = 8

// readingsOf returns what lenient servers make of a path. They decode it more than once, ignore
// letter case, empty segments, parameters and a format's extension, or end it early.
func readingsOf(sent string) (readings []string) {
	for range maxDecodings {
		sent = percentByte.ReplaceAllStringFunc(sent, func(escape string) string {
			decoded, _ := url.PathUnescape(escape) // which is valid
			return decoded
		})
	}
	sent = strings.ToLower(strings.ToUpper(sent))
	for _, ends := range []string{";?#\x00", "?#\x00", ""} {
		reading := sent
		if i := strings.IndexAny(sent, ends); i >= 0 {
			reading = sent[:i]
		}
		reading = path.Clean(pathParameters.ReplaceAllString(reading, ""))
		readings = append(readings, segmentsTail.ReplaceAllString(reading, ""))
	}
	return slices.Compact(readings)
}
