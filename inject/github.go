package inject

import (
	"errors"
	"fmt"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/inject/internal/github"
)

// gitHubReadProfile is the profile whose routes depend on [Definition.Repositories].
const gitHubReadProfile = "github-read"

// addGitHubRoutes gives p the routes that read the repositories of d, and the variables that gh needs.
func (p *profile) addGitHubRoutes(d Definition) error {
	repositories, err := github.ParseRepositories(d.Repositories)
	if err != nil {
		return err
	}
	site, err := github.FindSite(d.BaseURL)
	if err != nil {
		return err
	}
	if _, err := parseCredentialHost(site.Host); err != nil {
		return fmt.Errorf("base_url: %w", err)
	}
	for _, described := range github.Routes(site) {
		r, err := parseRoute(described.Rule)
		if err != nil {
			return errors.New("base_url must have a host name, and not an address")
		}
		if described.Auth == github.Signed {
			p.OpenRoutes = append(p.OpenRoutes, r)
			continue
		}
		r.repositories, r.usesBasic = repositories, described.Auth == github.Basic
		p.routes = append(p.routes, r)
	}

	p.Env = map[string]template{"GH_TOKEN": "${stand_in}"}
	if site.IsServer {
		p.Env = map[string]template{"GH_ENTERPRISE_TOKEN": "${stand_in}"}
	}
	if d.BaseURL != "" {
		p.Env["GH_HOST"] = template(site.Host)
	}
	return nil
}

// checkOnlyReads refuses a further route for a profile that promises never to write.
func checkOnlyReads(r route) error {
	if methods := r.rule.Methods(); len(methods) != 1 || methods[0] != allowlist.Read {
		return fmt.Errorf("route %q: the profile %s never writes, so its routes must start with READ", r.rule, gitHubReadProfile)
	}
	return nil
}
