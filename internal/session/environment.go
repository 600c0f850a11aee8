package session

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/store"
)

// The variables through which the commands find a serve on another machine.
const (
	AdminURLVariable   = "SANDSTILE_ADMIN_URL"
	AdminTokenVariable = "SANDSTILE_ADMIN_TOKEN"
)

// Where the certificates go under a sandbox's home.
const (
	homeCA     = ".sandstile/ca.pem"
	homeBundle = ".sandstile/bundle.pem"
)

// ownLoopback is the sandbox's own, which the proxy would refuse as reserved.
const ownLoopback = "localhost,127.0.0.1,::1"

var (
	proxyVariables = []string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"}
	// These add to a program's roots, so they get the CA alone.
	caVariables = []string{"NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE"}
	// These replace them, so they get the bundle.
	bundleVariables = []string{"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO"}
	// These would lead an agent past the files in its home.
	otherHomeVariables = []string{"CLAUDE_CONFIG_DIR", "CODEX_HOME"}
)

// Trust is what makes a sandbox trust intercepted hosts.
type Trust struct {
	CA     PEMFile // our CA alone
	Bundle PEMFile // our CA and the roots for tunnelled hosts
}

// A PEMFile is a file of certificates on this machine.
type PEMFile struct {
	Path    string
	Content string
}

// A Viewpoint says how things look from a sandbox that is not on this machine.
type Viewpoint struct {
	Proxy string `query:"proxy" doc:"The proxy's host:port as the sandbox sees it"`
	Home  string `query:"home" doc:"The sandbox's home folder. With it, the CA variables point there and files has the certificates"`
}

// An Environment is all that a sandbox needs to use its session.
type Environment struct {
	ProxyURL string                    `json:"proxy_url" doc:"With the session's password"`
	StandIns map[string]inject.StandIn `json:"stand_ins" doc:"By the credential's name"`
	Env      map[string]string         `json:"env" doc:"Variables to set"`
	Unset    []string                  `json:"unset" nullable:"false" doc:"Variables that must not reach the sandbox: they may hold a secret of this machine, or lead an agent past its stand-in"`
	Files    map[string]string         `json:"files" doc:"By their path under the sandbox's home"`
}

// Environment returns the environment of an open session.
func (r *Registry) Environment(ctx context.Context, session string, from Viewpoint) (Environment, error) {
	s, err := r.findOpen(ctx, session)
	if err != nil {
		return Environment{}, err
	}
	proxy := cmp.Or(strings.TrimSuffix(strings.TrimPrefix(from.Proxy, "http://"), "/"), r.options().Proxy)
	if _, err := allowlist.ParseTarget(proxy, 0); err != nil {
		return Environment{}, errorf(ErrInvalid, "proxy must be host:port: %v", err)
	}
	ctx, cancel := context.WithTimeout(ctx, sourcePatience)
	defer cancel()
	e := Environment{
		ProxyURL: (&url.URL{Scheme: "http", User: url.UserPassword(s.stored.Name, s.stored.Password), Host: proxy}).String(),
		StandIns: map[string]inject.StandIn{},
		Env:      map[string]string{},
		Files:    s.live.Keys.Files(ctx),
	}
	for _, key := range s.stored.Keys {
		e.StandIns[key.Credential] = key.StandIn
	}
	e.setProxy()
	if err := e.setTrust(r.options().Trust, from.Home); err != nil {
		return Environment{}, err
	}
	maps.Copy(e.Env, s.live.Keys.Env())
	e.Unset = r.secretVariables(s.stored.Keys)
	if from.Home != "" {
		e.Unset = union(e.Unset, otherHomeVariables...)
	}
	e.Unset = slices.DeleteFunc(e.Unset, func(name string) bool { return e.Env[name] != "" })
	return e, nil
}

// setProxy sets both letter cases, since programs disagree on which they read.
func (e *Environment) setProxy() {
	for _, name := range proxyVariables {
		e.Env[name], e.Env[strings.ToLower(name)] = e.ProxyURL, e.ProxyURL
	}
	e.Env["NO_PROXY"], e.Env["no_proxy"] = ownLoopback, ownLoopback
}

func (e *Environment) setTrust(trust Trust, home string) error {
	ca, bundle := trust.CA.Path, trust.Bundle.Path
	if home != "" {
		if !path.IsAbs(home) && !filepath.IsAbs(home) || strings.ContainsFunc(home, func(r rune) bool { return r < ' ' }) {
			return errorf(ErrInvalid, "home must be an absolute path")
		}
		ca, bundle = path.Join(home, homeCA), path.Join(home, homeBundle)
		e.Files[homeCA], e.Files[homeBundle] = trust.CA.Content, trust.Bundle.Content
	}
	for _, name := range caVariables {
		e.Env[name] = ca
	}
	for _, name := range bundleVariables {
		e.Env[name] = bundle
	}
	return nil
}

// secretVariables are those of every credential, not only the session's own, and
// those of its own that have gone missing.
func (r *Registry) secretVariables(keys []store.Key) []string {
	names := []string{AdminURLVariable, AdminTokenVariable}
	for _, credential := range r.options().Credentials {
		names = union(names, credential.Variables()...)
	}
	for _, key := range keys {
		names = union(names, key.Variables...)
	}
	return names
}

// IsTakenVariable reports whether an environment, or any shell, needs a variable
// for something other than a stand-in.
func IsTakenVariable(name string) bool {
	others := []string{"NO_PROXY", "PATH", "HOME", AdminURLVariable, AdminTokenVariable}
	return slices.Contains(slices.Concat(proxyVariables, caVariables, bundleVariables, others), strings.ToUpper(name))
}
