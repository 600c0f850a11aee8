// Package github knows the URLs under which GitHub and GitHub Enterprise serve a repository's content.
//
// [Routes] lists those URLs for a placeholder repository. [Repositories.Generalize] puts that
// placeholder into the path of a request for one of the user's repositories, so that the routes match it.
package github

import (
	"cmp"
	"errors"
	"net/url"
	"strings"
)

// A Route is a rule for requests that only read.
type Route struct {
	// Rule is written like "READ api.github.com/repos/OWNER/REPO/issues/*".
	Rule string
	Auth Auth
}

// An Auth is how a route takes the token.
type Auth int

// These are the ways to authenticate.
const (
	Bearer Auth = iota
	Basic       // Git's endpoints take nothing else.
	Signed      // The URL comes from a redirect and has its own signature, so it gets no token.
)

// apiResources are the parts of a repository's REST API that a sandbox may read. They are listed one
// by one, because a token with enough rights can read secrets from others, such as hooks,
// secret-scanning/alerts, actions/variables and actions/artifacts.
var apiResources = []string{
	"actions/jobs", "actions/runs", "actions/workflows", "branches", "check-runs", "check-suites", "comments",
	"commits", "compare", "contents", "contributors", "git", "issues", "labels", "languages", "license",
	"milestones", "pulls", "readme", "releases", "statuses", "tags", "tarball", "topics", "zipball",
}

var (
	gitPaths = []string{"/info/refs", "/git-upload-pack", "/info/lfs/objects/batch"}
	webPaths = []string{"", "/archive/*", "/raw/*", "/releases/download/*", "/releases/latest/download/*", "/tarball/*", "/zipball/*"}
)

// A Site is GitHub or one installation of GitHub Enterprise. Each of its fields is a host, and
// possibly a path, that the owner and the name of a repository follow.
type Site struct {
	// Host is the host of the web and git URLs, with its port if it has one.
	Host string
	// IsServer is true for GitHub Enterprise Server, as opposed to a site that GitHub runs.
	IsServer bool

	api       string
	downloads []string
	signed    []string // whole rules, in which no repository is named
}

var dotCom = Site{
	Host:      "github.com",
	api:       "api.github.com/repos",
	downloads: []string{"codeload.github.com", "raw.githubusercontent.com", "media.githubusercontent.com/media"},
	signed: []string{
		"release-assets.githubusercontent.com/github-production-release-asset/*",
		"objects.githubusercontent.com/github-production-release-asset-*",
		"github-cloud.githubusercontent.com/alambic/media/*",
	},
}

// FindSite returns the site that has this web or API URL. An empty URL means github.com.
func FindSite(baseURL string) (Site, error) {
	u, err := url.Parse(cmp.Or(baseURL, "https://"+dotCom.Host))
	if err != nil || u.Scheme != "https" || u.Host == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" ||
		strings.TrimSuffix(strings.TrimRight(u.Path, "/"), "/api/v3") != "" {
		return Site{}, errors.New("base_url must be the site's https URL, like https://github.example.com")
	}
	host := strings.TrimSuffix(strings.ToLower(u.Host), ":443")
	switch web := strings.TrimPrefix(host, "api."); {
	case web == dotCom.Host:
		return dotCom, nil
	case strings.HasSuffix(web, ".ghe.com"):
		return Site{Host: web, api: "api." + web + "/repos", downloads: []string{"codeload." + web, "raw." + web}}, nil
	}
	// A server has these downloads on subdomains or, without subdomain isolation, under these paths.
	downloads := []string{"codeload." + host, "raw." + host, host + "/_codeload", host + "/codeload", host + "/raw"}
	return Site{Host: host, IsServer: true, api: host + "/api/v3/repos", downloads: downloads}, nil
}

// Routes returns the routes that read the placeholder repository on the site.
func Routes(site Site) []Route {
	var routes []Route
	add := func(auth Auth, base string, paths ...string) {
		for _, path := range paths {
			routes = append(routes, Route{Rule: "READ " + base + placeholder + path, Auth: auth})
		}
	}
	add(Basic, site.Host, gitPaths...)
	add(Bearer, site.Host, webPaths...)
	add(Bearer, site.api, "")
	for _, resource := range apiResources {
		add(Bearer, site.api, "/"+resource, "/"+resource+"/*")
	}
	for _, base := range site.downloads {
		add(Bearer, base, "/*")
	}
	for _, rule := range site.signed {
		routes = append(routes, Route{Rule: "READ " + rule, Auth: Signed})
	}
	return routes
}
