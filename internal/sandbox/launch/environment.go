package launch

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/loopback"
	"github.com/sandstile/sandstile/internal/sandbox/sidecar"
)

const environmentFolder = "/etc/sandstile"

// systemBundles are where Debian and Alpine, and where Fedora, keep the roots.
var systemBundles = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"}

// environment returns the files that give the sandbox its session, and make it trust our CA.
func (s *Sandbox) environment(ctx context.Context) (func(*archive), error) {
	e, err := s.Serve.Environment(ctx, s.Stay.Session.ID, environment.Viewpoint{Proxy: loopback.Address(filter.Proxy).String(), Home: sandbox.HomeFolder})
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
	var neighbours []string
	for _, m := range s.members() {
		neighbours = append(append(neighbours, m.Names...), m.Addr.String())
	}
	e.Env["NO_PROXY"] = strings.Join(append(neighbours, e.Env["NO_PROXY"]), ",")
	if err := s.trustTheCopies(e); err != nil {
		return nil, err
	}
	if s.Task != "" && !s.Plan.Review {
		e.Env[taskVariable] = TaskFile
	}

	whole, err := json.Marshal(e)
	ca, bundle := e.Certificates()
	return func(a *archive) {
		s.addResolverFiles(a, sandbox.RoleSandbox)
		a.folder(environmentFolder)
		a.file(path.Join(environmentFolder, sidecar.EnvironmentFile), 0o644, string(whole))
		if s.Task != "" {
			a.file(TaskFile, 0o444, s.Task)
		}
		if s.Plan.Review { // which has settings and instructions of its own
			a.folder(reviewFolder)
		} else {
			s.addManagedSettings(a)
		}
		a.file("/usr/local/share/ca-certificates/sandstile.crt", 0o644, ca)
		for _, name := range systemBundles {
			a.file(name, 0o644, bundle)
		}
	}, err
}
