package inject

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// This file works out where a built-in profile's API is, from the parameters that a user gives.

// A parameter is a key of a credential that only some profiles take.
type parameter string

const (
	baseURLParameter      parameter = "base_url"
	regionParameter       parameter = "region"
	projectParameter      parameter = "project"
	repositoriesParameter parameter = "repositories"
)

var (
	validRegion = regexp.MustCompile(`^[a-z][a-z0-9-]{0,40}$`)
	// validProject also matches a project's number, and an ID like "example.com:shop".
	validProject = regexp.MustCompile(`^[a-z0-9][a-z0-9.:-]{0,100}$`)
	// safeBaseURL has no character that is special in a route, or between quotes in an agent's settings.
	safeBaseURL = regexp.MustCompile(`^https://[\w.:\[\]-]+(/[\w.~:@+=-]+)*$`)
)

// A variant is the part of a profile that depends on whether the user gives a base URL.
type variant struct {
	// OtherURLs are further base URLs that have the profile's routes, such as those of regions.
	OtherURLs []string            `yaml:"other_urls"`
	Routes    []template          `yaml:"routes"`
	Env       map[string]template `yaml:"env"`
	// Files replace the profile's files of the same name.
	Files map[string]template `yaml:"files"`
}

// checkParameters refuses a parameter that p does not take, and the lack of one that it requires.
func (p *profile) checkParameters(d Definition) error {
	given := map[parameter]bool{
		baseURLParameter: d.BaseURL != "", regionParameter: d.Region != "", projectParameter: d.Project != "", repositoriesParameter: d.Repositories != nil,
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		switch {
		case !given[name] && slices.Contains(p.Requires, name):
			return fmt.Errorf("the profile %s needs %s", d.Profile, name)
		case given[name] && !p.takes(name):
			takers := slices.DeleteFunc(Profiles(), func(other string) bool { return !new(catalog().Profiles[other]).takes(name) })
			return fmt.Errorf("%s is only for these profiles: %s", name, strings.Join(takers, ", "))
		}
	}
	switch {
	case d.Region != "" && !validRegion.MatchString(d.Region):
		return errors.New("region must be a region's id in lower case, like us-east-1 or europe-west1")
	case d.Project != "" && !validProject.MatchString(d.Project):
		return errors.New("project must be a project's id or number, and not its name")
	}
	return nil
}

func (p *profile) takes(name parameter) bool {
	return slices.Contains(p.Requires, name) || slices.Contains(p.Accepts, name)
}

// locate fills in the routes and the values of p for the base URL, region and project of d.
func (p *profile) locate(d Definition) error {
	p.values = map[string]string{"region": d.Region, "project": d.Project}
	chosen, baseURL := p.Direct, cmp.Or(p.RegionURLs[d.Region], p.BaseURL).expand(templateData{values: p.values})
	if d.BaseURL != "" {
		var err error
		baseURL, err = p.parseBaseURL(d.BaseURL)
		if err != nil {
			return fmt.Errorf("base_url: %w", err)
		}
		chosen = p.Gateway
	}
	p.values["base_url"] = baseURL
	p.Env, p.Files = merged(p.Env, chosen.Env), merged(p.Files, chosen.Files)

	var texts []string
	for _, base := range append([]string{baseURL}, chosen.OtherURLs...) {
		values := maps.Clone(p.values)
		values["base_url"] = base
		for _, text := range p.RouteTemplates {
			texts = append(texts, text.expand(templateData{values: values}))
		}
	}
	for _, text := range chosen.Routes {
		texts = append(texts, text.expand(templateData{values: p.values}))
	}
	for _, text := range texts {
		r, err := parseRoute(text)
		if err != nil {
			return err
		}
		p.routes = append(p.routes, r)
	}
	return nil
}

// parseBaseURL returns the URL without a final slash. Its errors never quote the URL, which may hold a key.
func (p *profile) parseBaseURL(text string) (string, error) {
	text = strings.TrimRight(text, "/")
	u, err := url.Parse(text)
	switch {
	case err == nil && u.Scheme == "http":
		return "", errors.New("a credential is sent only over TLS, so it must start with https://")
	case err != nil, !safeBaseURL.MatchString(text):
		return "", errors.New("write it like https://llm.example.com/path, with no user, query or special character")
	}
	if _, err := parseCredentialHost(u.Host); err != nil {
		return "", err
	}
	// Clients differ in where their base URL ends, so users often give a part of the route too.
	_, route, _ := strings.Cut(string(p.RouteTemplates[0]), "${base_url}")
	for ; strings.HasPrefix(route, "/"); route = route[:strings.LastIndex(route, "/")] {
		if strings.HasSuffix(u.Path, route) {
			return "", fmt.Errorf("leave out the final %s, which clients add themselves", route)
		}
	}
	return text, nil
}

// merged returns a new map, because a credential's profile shares its maps with the built-in one.
func merged(base, overrides map[string]template) map[string]template {
	all := map[string]template{}
	maps.Copy(all, base)
	maps.Copy(all, overrides)
	return all
}

// Region returns the region of a credential whose profile takes one, or "".
func (c *Credential) Region() string { return c.definition.Region }

// Project returns the project of a credential whose profile takes one, or "".
func (c *Credential) Project() string { return c.definition.Project }
