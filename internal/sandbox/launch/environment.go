package launch

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/environment"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sidecar"
)

const (
	environmentFolder = "/etc/sandstile"
	claudeSettings    = ".claude.json"
	codexSettings     = ".codex/config.toml"
)

// systemBundles are where Debian and Alpine, and where Fedora, keep the roots.
var systemBundles = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"}

// environment returns the files that give the sandbox its session, and make it trust our CA.
func (s *Sandbox) environment(ctx context.Context, proxy netip.AddrPort) (func(*archive), error) {
	e, err := s.Serve.Environment(ctx, s.Stay.Session.ID, environment.Viewpoint{Proxy: proxy.String(), Home: sandbox.HomeFolder})
	if err != nil {
		return nil, err
	}
	for name := range s.Variables {
		if _, ours := e.Env[name]; ours || slices.Contains(e.Unset, name) {
			return nil, fmt.Errorf("--env %s: that is a credential's variable, and a sandbox gets only stand-ins", name)
		}
	}
	e.Env["TERM"], e.Env["LANG"] = "xterm-256color", "C.UTF-8"
	maps.Copy(e.Env, s.Variables)
	e.Env["NO_PROXY"] = strings.Join(append(s.Recipe.Services.Hosts(), e.Env["NO_PROXY"]), ",")
	// Codex's own sandbox needs what this one has taken away.
	e.Files[codexSettings] = "sandbox_mode = \"danger-full-access\"\n" + e.Files[codexSettings]
	if settings, ok := e.Files[claudeSettings]; ok {
		if e.Files[claudeSettings], err = s.trustingTheCopies(settings); err != nil {
			return nil, err
		}
	}

	addTask := s.giveTask(e)

	whole, err := json.Marshal(e)
	ca, bundle := e.Certificates()
	return func(a *archive) {
		s.addHosts(a, sandbox.Box, s.hostname())
		a.folder(environmentFolder)
		a.file(path.Join(environmentFolder, sidecar.EnvironmentFile), 0o644, string(whole))
		if addTask(a); s.Plan.Review {
			a.folder(reviewFolder)
		}
		a.file("/usr/local/share/ca-certificates/sandstile.crt", 0o644, ca)
		for _, name := range systemBundles {
			a.file(name, 0o644, bundle)
		}
	}, err
}

// trustingTheCopies spares the user a question in every run. What a repository has Claude
// Code run stays in the sandbox.
func (s *Sandbox) trustingTheCopies(claudeSettings string) (string, error) {
	var settings map[string]json.RawMessage
	if err := json.Unmarshal([]byte(claudeSettings), &settings); err != nil {
		return "", err
	}
	trusted := map[string]bool{"hasTrustDialogAccepted": true}
	projects := map[string]map[string]bool{"/": trusted}
	for _, source := range s.Plan.Repositories {
		projects[path.Join(sandbox.ReposFolder, source.Name)] = trusted
	}
	settings["projects"], _ = json.Marshal(projects) // its types cannot fail
	text, err := json.Marshal(settings)
	return string(text), err
}
