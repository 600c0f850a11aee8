package github

import (
	"errors"
	"fmt"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
)

// placeholder stands for a repository in the path of a route.
const placeholder = "/OWNER/REPO"

var (
	validPattern = regexp.MustCompile(`^[\w-]+/[\w.*-]+$`)
	// leadingRepository matches the first two segments of a path, if they can name a repository.
	leadingRepository = regexp.MustCompile(`^/([\w-]+/[\w.-]+)(/|$)`)
	// repositoryByID is how the API's links to further pages name a repository.
	repositoryByID = regexp.MustCompile(`/repositories/\d+`)
	apiRepository  = regexp.MustCompile(`^(?:/api/v3)?(/repos/[\w-]+/[\w.-]+)`)
)

// Repositories holds patterns such as "acme/shop" and "acme/lib-*", in lower case.
type Repositories []string

// ParseRepositories checks the patterns that a user has written.
func ParseRepositories(patterns []string) (Repositories, error) {
	if len(patterns) == 0 {
		return nil, errors.New(`list the repositories that may be read, like repositories: [acme/shop, "acme/lib-*"]`)
	}
	repositories := make(Repositories, len(patterns))
	for i, pattern := range patterns {
		if !validPattern.MatchString(pattern) {
			// The text is not quoted, because a pasted URL may have a token in it.
			return nil, fmt.Errorf(`repositories: write item %d as OWNER/NAME, like acme/shop or "acme/lib-*"; only the name may have a *`, i+1)
		}
		repositories[i] = canonicalName(pattern)
	}
	return repositories, nil
}

// canonicalName removes the differences that GitHub ignores.
func canonicalName(repository string) string {
	return strings.TrimSuffix(strings.ToLower(repository), ".git")
}

// Generalize replaces the repository in a request's path by the placeholder, in the place where
// routePath has that. It returns false if the request names none of the repositories there.
func (r Repositories) Generalize(requestPath, routePath string) (string, bool) {
	base, _, _ := strings.Cut(routePath, placeholder)
	rest, ok := strings.CutPrefix(requestPath, base)
	if !ok {
		return "", false
	}
	match := leadingRepository.FindStringSubmatch(rest)
	if match == nil || strings.Trim(path.Base(match[1]), ".") == "" { // A dot segment is not a name.
		return "", false
	}
	listed := slices.ContainsFunc(r, func(pattern string) bool {
		matches, _ := path.Match(pattern, canonicalName(match[1])) // The only special character in a pattern is *.
		return matches
	})
	return base + placeholder + rest[len("/"+match[1]):], listed
}

// RewriteLinks makes a reply's links to further pages name the repository as the request did. GitHub
// gives a repository's number there, which no route could match.
func RewriteLinks(reply http.Header, requestPath string) {
	match := apiRepository.FindStringSubmatch(requestPath)
	if match == nil {
		return
	}
	for i, links := range reply["Link"] {
		reply["Link"][i] = repositoryByID.ReplaceAllLiteralString(links, match[1])
	}
}
