package inject

import (
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
)

// A modelRoute is an item of model_routes in profiles.yaml. The zero value stands for any other route.
type modelRoute struct {
	// Path is the end of the request's path, because a gateway may put a base path before it.
	Path string `yaml:"path"`
	// Format is nil if the request's body is not read.
	Format *wireFormat `yaml:"format"`
	// Free is true if the request costs no tokens.
	Free bool `yaml:"free"`
	// Tool names the provider tool that the route itself runs.
	Tool string `yaml:"tool"`
}

var (
	// simpleBasePath matches a gateway's base path that has no character at which a server might end the path.
	simpleBasePath = regexp.MustCompile(`^[\w/.~-]*$`)
	percentEscape  = regexp.MustCompile(`%[0-9A-Fa-f]{2}`)
	// ignoredSuffix matches an extension such as ".json", or trailing spaces and dots.
	ignoredSuffix = regexp.MustCompile(`(\.\w*|[\s.]+)$`)
)

// maxDecodings is more rounds of percent-decoding than an unambiguous path can need.
const maxDecodings = 8

// isForModel reports whether the route is on an AI host, or spells out the path of a model's route.
func (r route) isForModel() bool {
	path := strings.TrimRight(r.rule.Path(), "/*")
	return IsAIHost(r.target.Host) || slices.ContainsFunc(catalog().ModelRoutes, func(m modelRoute) bool { return strings.HasSuffix(path, m.Path) })
}

// modelRouteFor returns what applies to req. Matching is generous where it leads to more checks,
// and exact where it would exempt a request from the token budget.
func modelRouteFor(req Request) modelRoute {
	route := matchModelRoute(req)
	if !req.HasBody && !req.isWebSocket() {
		route.Format = nil
	}
	route.Free = route.Free && isExactRoute(req.Path, route)
	return route
}

// isExactRoute reports whether no server could take requestPath for a model route other than route.
func isExactRoute(requestPath string, route modelRoute) bool {
	base, ok := strings.CutSuffix(requestPath, route.Path)
	if !ok || !simpleBasePath.MatchString(base) {
		return false
	}
	return !slices.ContainsFunc(catalog().ModelRoutes, func(other modelRoute) bool {
		return strings.Contains(strings.ToLower(base), other.Path)
	})
}

// matchModelRoute returns the model route that an origin could take req for, or the zero value.
func matchModelRoute(req Request) modelRoute {
	matchers := []func(path, route string) bool{strings.HasSuffix}
	if IsAIHost(req.Target.Host) {
		// On an AI host, whatever is below a model's route also concerns a model.
		matchers = append(matchers, strings.Contains)
	}
	variants := pathVariants(req.Path)
	for _, matches := range matchers {
		for _, variant := range variants {
			for _, route := range catalog().ModelRoutes {
				if matches(variant, route.Path) {
					return route
				}
			}
		}
	}
	return modelRoute{}
}

// pathVariants returns the paths that lenient servers could read requestPath as. Such servers decode
// a path more than once, end it at the first special character, or ignore letter case, empty
// segments, parameters and extensions.
func pathVariants(requestPath string) []string {
	decoded := requestPath
	for range maxDecodings {
		decoded = percentEscape.ReplaceAllStringFunc(decoded, func(escape string) string {
			char, _ := url.PathUnescape(escape) // The pattern matches only valid escapes.
			return char
		})
	}
	// Going through upper case also folds characters such as the long s to ASCII.
	decoded = strings.ToLower(strings.ToUpper(decoded))

	var variants []string
	for _, terminators := range []string{";?#\x00", "?#\x00", ""} {
		variant := decoded
		if i := strings.IndexAny(decoded, terminators); i >= 0 {
			variant = decoded[:i]
		}
		variant = path.Clean(pathParameters.ReplaceAllString(variant, ""))
		variants = append(variants, ignoredSuffix.ReplaceAllString(variant, ""))
	}
	return slices.Compact(variants)
}
