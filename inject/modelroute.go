package inject

import (
	"cmp"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/inject/internal/wire"
)

// A modelRoute is what applies to a request that reaches a model. The zero value is for any other request.
type modelRoute struct {
	wire.Route
	format wire.Format
	// isRead is true if the request's body, or each message on its WebSocket, is checked.
	isRead bool
	// isFree is true if the request is certain to cost no tokens.
	isFree bool
}

var (
	// simpleBasePath matches a gateway's base path that has no character at which a server might end the path.
	simpleBasePath = regexp.MustCompile(`^[\w/.~:@-]*$`)
	percentEscape  = regexp.MustCompile(`%[0-9A-Fa-f]{2}`)
	// ignoredSuffix matches an extension such as ".json", or trailing spaces and dots.
	ignoredSuffix = regexp.MustCompile(`(\.\w*|[\s.]+)$`)
)

// maxDecodings is more rounds of percent-decoding than an unambiguous path can need.
const maxDecodings = 8

// isForModel reports whether the route is on an AI host, or spells out the path of a model's route.
func (r route) isForModel() bool {
	path := strings.TrimRight(r.rule.Path(), "/*")
	return IsAIHost(r.target.Host) || findModelRoute(commonFormats, func(suffix string) bool { return strings.HasSuffix(path, suffix) }).format != nil
}

// modelRouteFor returns what applies to req on a route of p. Matching is generous where it leads to
// more checks, and exact where it would exempt a request from the token budget.
func (p *profile) modelRouteFor(req Request) modelRoute {
	formats := commonFormats
	if own := cmp.Or(p.WireFormat.Format, formatOfHost(req.Target.Host)); own != nil {
		formats = append([]wire.Format{own}, formats...)
	}
	route := matchModelRoute(req, formats)
	if route.format == nil && p.readsEveryBody {
		route.format, route.Route = formats[0], formats[0].Routes()[0]
	}
	route.isRead = route.format != nil && route.Tool == "" && (req.HasBody || req.isWebSocket())
	route.isFree = route.Free && isExactRoute(req.Path, route, formats)
	return route
}

// checkOptions refuses a query or a header with which the API would not read req, or answer it, as the checks expect.
func (p *profile) checkOptions(req Request, route modelRoute) error {
	checker, ok := cmp.Or(route.format, p.WireFormat.Format, formatOfHost(req.Target.Host)).(wire.OptionChecker)
	if !ok {
		return nil
	}
	if err := checker.CheckOptions(req.Query, req.Header); err != nil {
		return fmt.Errorf("%w: %w", ErrRouteNotListed, err)
	}
	return nil
}

// isExactRoute reports whether no server could take requestPath for a model route other than route.
func isExactRoute(requestPath string, route modelRoute, formats []wire.Format) bool {
	base, ok := strings.CutSuffix(requestPath, route.Suffix)
	base = strings.ToLower(decodePercents(base)) // A model's ID in a path may have an escaped colon or slash.
	if !ok || !simpleBasePath.MatchString(base) {
		return false
	}
	return findModelRoute(formats, func(suffix string) bool { return strings.Contains(base, suffix) }).format == nil
}

// matchModelRoute returns the route of one of the formats that an origin could take req for, or the zero value.
func matchModelRoute(req Request, formats []wire.Format) modelRoute {
	matchers := []func(path, suffix string) bool{strings.HasSuffix}
	if IsAIHost(req.Target.Host) {
		// On an AI host, whatever is below a model's route also concerns a model.
		matchers = append(matchers, strings.Contains)
	}
	variants := pathVariants(req.Path)
	for _, matches := range matchers {
		for _, variant := range variants {
			if route := findModelRoute(formats, func(suffix string) bool { return matches(variant, suffix) }); route.format != nil {
				return route
			}
		}
	}
	return modelRoute{}
}

// findModelRoute returns the first route of the formats whose suffix, in lower case, matches.
func findModelRoute(formats []wire.Format, matches func(suffix string) bool) modelRoute {
	for _, format := range formats {
		for _, route := range format.Routes() {
			if matches(strings.ToLower(route.Suffix)) {
				return modelRoute{Route: route, format: format}
			}
		}
	}
	return modelRoute{}
}

// pathVariants returns the paths that lenient servers could read requestPath as. Such servers decode
// a path more than once, end it at the first special character, or ignore letter case, empty
// segments, parameters and extensions.
func pathVariants(requestPath string) []string {
	decoded := decodePercents(requestPath)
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

// decodePercents decodes the valid escapes in text again and again, and leaves the invalid ones.
func decodePercents(text string) string {
	for round := 0; round < maxDecodings && strings.Contains(text, "%"); round++ {
		text = percentEscape.ReplaceAllStringFunc(text, func(escape string) string {
			char, _ := url.PathUnescape(escape) // The pattern matches only valid escapes.
			return char
		})
	}
	return text
}
