// Package environment has the variables and files with which a sandbox uses its session.
package environment

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/agent/nssdb"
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

// PlainFiles returns those of [Environment.AllFiles] that are written as they are. It leaves
// out Chromium's database, since a home may have one, to which the CA must be added.
func (e *Environment) PlainFiles() map[string]string {
	files := e.AllFiles()
	maps.DeleteFunc(files, func(name, _ string) bool { return path.Dir(name) == nssdb.Folder })
	return files
}

// A Spec is what an environment is made from.
type Spec struct {
	Viewpoint
	User    *url.Userinfo // nil if the proxy needs no password
	Trust   Trust
	Inspect bool
	Keys    inject.Keyring
	// StandIns are by the credential's name, also of one that has gone missing.
	StandIns map[string]inject.StandIn
	// Secrets are the variables that may hold a real credential.
	Secrets []string
}

// New returns a session's. It fails only for a viewpoint that cannot be.
func New(ctx context.Context, s Spec) (Environment, error) {
	proxy := strings.TrimSuffix(strings.TrimPrefix(s.Proxy, "http://"), "/")
	target, err := allowlist.ParseTarget(proxy, 0)
	if err != nil {
		return Environment{}, fmt.Errorf("proxy must be host:port: %w", err)
	}
	address := url.URL{Scheme: "http", User: s.User, Host: proxy}
	e := Environment{ProxyURL: address.String(), StandIns: s.StandIns, Env: map[string]string{}, Files: s.Keys.Files(ctx), BinaryFiles: map[string][]byte{}}
	at, err := e.placeTrust(context.WithoutCancel(ctx), s.Trust, s.Home)
	if err != nil {
		return Environment{}, err
	}
	e.setProxy()
	e.setTrust(at, s.Inspect)
	e.Env[javaVariable] = javaOptions(target, at(javaStoreFile))
	maps.Copy(e.Env, s.Keys.Env())
	if e.Unset = append([]string{AdminURLVariable, AdminTokenVariable}, s.Secrets...); s.Home != "" {
		e.Unset = append(e.Unset, otherHomeVariables...)
	}
	slices.Sort(e.Unset)
	e.Unset = slices.DeleteFunc(slices.Compact(e.Unset), func(name string) bool { return e.Env[name] != "" })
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

// IsTakenVariable reports whether an environment, or any shell, needs a variable
// for something other than a stand-in.
func IsTakenVariable(name string) bool {
	others := []string{"NO_PROXY", "PATH", "HOME", AdminURLVariable, AdminTokenVariable, nodeProxyVariable, codexVariable, javaVariable, wgetVariable, AptVariable}
	return slices.Contains(slices.Concat(proxyVariables, bundleVariables, others), strings.ToUpper(name))
}
