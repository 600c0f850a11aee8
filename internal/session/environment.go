package session

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"regexp"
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

// ownLoopback is the sandbox's own, which the proxy would refuse as reserved.
const ownLoopback = "localhost,127.0.0.1,::1"

// nodeProxyVariable makes Node's fetch and http read the proxy variables.
const nodeProxyVariable = "NODE_USE_ENV_PROXY"

var (
	proxyVariables = []string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"}
	// These would lead an agent past the files in its home.
	otherHomeVariables = []string{"CLAUDE_CONFIG_DIR", "CODEX_HOME"}
)

// A Viewpoint says how things look from a sandbox that is not on this machine.
type Viewpoint struct {
	Proxy string `query:"proxy" doc:"The proxy's host:port as the sandbox sees it"`
	Home  string `query:"home" doc:"The sandbox's home folder. With it, the CA variables point there and files has the certificates"`
}

// An Environment is all that a sandbox needs to use its session.
type Environment struct {
	ProxyURL string                    `json:"proxy_url" doc:"With the session's password, except from a sidecar or through a sandbox's relay"`
	StandIns map[string]inject.StandIn `json:"stand_ins" doc:"By the credential's name"`
	Env      map[string]string         `json:"env" doc:"Variables to set"`
	Unset    []string                  `json:"unset" nullable:"false" doc:"Variables that must not reach the sandbox: they may hold a secret of this machine, or lead an agent past its stand-in"`
	Files    map[string]string         `json:"files" doc:"By their path under the sandbox's home"`

	BinaryFiles map[string][]byte `json:"binary_files" doc:"Like files, for those that are not text: in base64"`
}

// AllFiles returns both kinds of file, by their path under the sandbox's home.
func (e *Environment) AllFiles() map[string]string {
	files := map[string]string{}
	maps.Copy(files, e.Files)
	for name, content := range e.BinaryFiles {
		files[name] = string(content)
	}
	return files
}

// Environment returns the environment of an open session.
func (r *Registry) Environment(ctx context.Context, session string, from Viewpoint) (Environment, error) {
	s, err := r.findOpen(ctx, session)
	if err != nil {
		return Environment{}, err
	}
	if err := r.options().checkServed(s.stored.Name); err != nil {
		return Environment{}, err
	}
	proxy := cmp.Or(strings.TrimSuffix(strings.TrimPrefix(from.Proxy, "http://"), "/"), r.options().Proxy)
	target, err := allowlist.ParseTarget(proxy, 0)
	if err != nil {
		return Environment{}, Errorf(ErrInvalid, "proxy must be host:port: %v", err)
	}
	address := url.URL{Scheme: "http", Host: proxy}
	if relayed := Kind(s.stored.Kind).HasSandbox() && from.Proxy != ""; !r.options().Sidecar && !relayed {
		address.User = url.UserPassword(s.stored.Name, s.stored.Password)
	}
	ctx, cancel := context.WithTimeout(ctx, sourcePatience)
	defer cancel()
	e := Environment{
		ProxyURL: address.String(),
		StandIns: map[string]inject.StandIn{},
		Env:      map[string]string{},
		Files:    s.live.Keys.Files(ctx),

		BinaryFiles: map[string][]byte{},
	}
	for _, key := range s.stored.Keys {
		e.StandIns[key.Credential] = key.StandIn
	}
	at, err := e.placeTrust(r.options().Trust, from.Home)
	if err != nil {
		return Environment{}, err
	}
	e.setProxy()
	e.setTrust(at, s.stored.Inspect)
	e.Env[javaVariable] = javaOptions(target, at(javaStoreFile))
	maps.Copy(e.Env, s.live.Keys.Env())
	e.Unset = r.secretVariables(s.stored.Keys)
	if from.Home != "" {
		e.Unset = union(e.Unset, otherHomeVariables...)
	}
	e.Unset = slices.DeleteFunc(e.Unset, func(name string) bool { return e.Env[name] != "" })
	return e, nil
}

var proxyURL = regexp.MustCompile(`^http://[a-z0-9-]+:[a-z2-7]{26}@`)

// IsProxyURL reports whether text looks like the ProxyURL of an [Environment].
func IsProxyURL(text string) bool { return proxyURL.MatchString(text) }

// setProxy sets both letter cases, since programs disagree on which they read.
func (e *Environment) setProxy() {
	for _, name := range proxyVariables {
		e.Env[name], e.Env[strings.ToLower(name)] = e.ProxyURL, e.ProxyURL
	}
	e.Env["NO_PROXY"], e.Env["no_proxy"] = ownLoopback, ownLoopback
	e.Env[nodeProxyVariable] = "1"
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
	others := []string{"NO_PROXY", "PATH", "HOME", AdminURLVariable, AdminTokenVariable, nodeProxyVariable, codexVariable, javaVariable, wgetVariable, aptVariable}
	return slices.Contains(slices.Concat(proxyVariables, bundleVariables, others), strings.ToUpper(name))
}
