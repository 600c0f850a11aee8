// Package environment builds the environment variables and files that a sandbox needs in order to use
// its session: the proxy's address, the CA certificates, and the stand-ins.
//
// Start reading at [Environment] and [New], which runs in `sandstile serve`. The other methods adapt
// an Environment to the place where it is applied. Package home writes its files to disk.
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
	"github.com/sandstile/sandstile/internal/agent"
	"github.com/sandstile/sandstile/internal/agent/nssdb"
)

// These variables point the commands at a `sandstile serve` on another machine.
const (
	AdminURLVariable   = "SANDSTILE_ADMIN_URL"
	AdminTokenVariable = "SANDSTILE_ADMIN_TOKEN"
)

// nodeProxyVariable makes Node's fetch and http modules honour the proxy variables.
const nodeProxyVariable = "NODE_USE_ENV_PROXY"

// yarn1ProxyVariable is unset, because Yarn 1 ignores NO_PROXY when it has this variable.
const yarn1ProxyVariable = "YARN_HTTPS_PROXY"

var (
	proxyVariables = []string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"}
	// yarnProxyVariables are for Yarn 2 and later, which ignore the usual ones. They skip the second
	// underscore, which hides the variable from Yarn 1. Yarn gets the CA from Node, because Yarn 4
	// renamed its own setting for that, and each version fails on the other's name.
	yarnProxyVariables = []string{"YARN_HTTP_PROXY", "YARN__HTTPS_PROXY"}
)

// A SandboxView gives the proxy's address and the home folder as a sandbox sees them, which may differ
// from how this machine sees them.
type SandboxView struct {
	Proxy string `query:"proxy" doc:"The proxy's host:port as the sandbox sees it"`
	Home  string `query:"home" doc:"The sandbox's home folder. With it, the CA variables point there and files has the certificates"`
}

// An Environment holds everything that a sandbox needs in order to use its session.
type Environment struct {
	ProxyURL string                    `json:"proxy_url" doc:"With the session's password, except from a sidecar or through a sandbox's relay"`
	StandIns map[string]inject.StandIn `json:"stand_ins" doc:"By the credential's name"`
	Env      map[string]string         `json:"env" doc:"Variables to set"`
	Unset    []string                  `json:"unset" nullable:"false" doc:"Variables that must not reach the sandbox: they may hold a secret of this machine, or lead an agent past its stand-in"`
	Files    map[string]string         `json:"files" doc:"By their path under the sandbox's home"`

	BinaryFiles map[string][]byte `json:"binary_files" doc:"Like files, for those that are not text: in base64"`

	AgentCredentials []agent.SessionCredential `json:"agent_credentials,omitempty" doc:"What an agent's entry may use of the session's credentials"`
	Agents           agent.Set                 `json:"agents,omitempty" doc:"The agents that exec can set up. They are sent only for the home /"`
}

// AllFiles returns the text files and the binary files together, by their path under the sandbox's
// home.
func (e *Environment) AllFiles() map[string]string {
	files := map[string]string{}
	maps.Copy(files, e.Files)
	for name, content := range e.BinaryFiles {
		files[name] = string(content)
	}
	return files
}

// FilesToWrite returns the files that can be written without regard to what the home holds. That leaves
// out Chromium's certificate database, because the home may already have one to which the CA must be
// added.
func (e *Environment) FilesToWrite() map[string]string {
	files := e.AllFiles()
	maps.DeleteFunc(files, func(name, _ string) bool { return path.Dir(name) == nssdb.Folder })
	return files
}

// A Spec holds the inputs from which an [Environment] is built.
type Spec struct {
	SandboxView
	User    *url.Userinfo // the proxy login; nil if the proxy needs no password
	Trust   Trust
	Inspect bool // the session's inspect setting
	Keys    inject.Keyring
	Agents  agent.Set
	// StandIns maps a credential's name to its stand-in, even if the credential has gone missing.
	StandIns map[string]inject.StandIn
	// SecretVariables are the names of the variables that may hold a real credential.
	SecretVariables []string
}

// New returns a session's environment. It fails if the proxy's address or the home folder in s is
// invalid.
func New(ctx context.Context, s Spec) (Environment, error) {
	proxy := strings.TrimSuffix(strings.TrimPrefix(s.Proxy, "http://"), "/")
	target, err := allowlist.ParseTarget(proxy, 0)
	if err != nil {
		return Environment{}, fmt.Errorf("proxy must be host:port: %w", err)
	}
	address := url.URL{Scheme: "http", User: s.User, Host: proxy}
	e := Environment{
		ProxyURL:         address.String(),
		StandIns:         s.StandIns,
		Env:              map[string]string{},
		Files:            s.Keys.Files(ctx),
		BinaryFiles:      map[string][]byte{},
		AgentCredentials: describeKeys(s.Keys),
	}
	pathOf, err := e.addTrustFiles(context.WithoutCancel(ctx), s.Trust, s.Home)
	if err != nil {
		return Environment{}, err
	}
	// Programs disagree on whether they read the upper or the lower case.
	for _, name := range proxyVariables {
		e.Env[name], e.Env[strings.ToLower(name)] = e.ProxyURL, e.ProxyURL
	}
	for _, name := range yarnProxyVariables {
		e.Env[name] = e.ProxyURL
	}
	e.Env[nodeProxyVariable] = "1"
	e.setTrustVariables(pathOf, s.Inspect)
	e.Env[javaVariable] = javaOptions(target, pathOf(javaStoreFile))
	e.Bypass(defaultBypass(target)...)
	maps.Copy(e.Env, s.Keys.Env())
	e.Unset = append([]string{AdminURLVariable, AdminTokenVariable, yarn1ProxyVariable}, s.SecretVariables...)
	if s.Home != "" {
		e.Unset = append(e.Unset, s.Agents.HomeVariables()...)
	}
	if s.Home == AnyHome {
		e.Agents = s.Agents
	}
	slices.Sort(e.Unset)
	e.Unset = slices.DeleteFunc(slices.Compact(e.Unset), func(name string) bool { return e.Env[name] != "" })
	return e, nil
}

var proxyURLPattern = regexp.MustCompile(`^http://[a-z0-9-]+:[a-z2-7]{26}@`)

// IsProxyURL reports whether text looks like an [Environment]'s ProxyURL with a session's password.
func IsProxyURL(text string) bool { return proxyURLPattern.MatchString(text) }

// IsReservedVariable reports whether an environment or any shell already uses a variable, so that it
// cannot hold a stand-in.
func IsReservedVariable(name string) bool {
	reserved := append(NetworkVariables(), "PATH", "HOME", yarn1ProxyVariable, AdminURLVariable, AdminTokenVariable)
	return slices.ContainsFunc(reserved, func(other string) bool { return strings.EqualFold(name, other) })
}

// NetworkVariables returns the names of the variables that lead a tool to the proxy and the CA.
func NetworkVariables() []string {
	names := []string{"NO_PROXY", "no_proxy", nodeProxyVariable, codexCAVariable, javaVariable, wgetVariable, AptVariable}
	for _, name := range proxyVariables {
		names = append(names, name, strings.ToLower(name))
	}
	return slices.Concat(names, yarnProxyVariables, bundleVariables)
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// ShellScript returns e as commands for a POSIX shell. It validates the variables' names, because they come
// from the server and the shell will execute them.
func (e *Environment) ShellScript() (string, error) {
	names := slices.Sorted(maps.Keys(e.Env))
	for _, name := range slices.Concat(names, e.Unset) {
		if !variableName.MatchString(name) {
			return "", fmt.Errorf("serve sent %q as a variable's name", name)
		}
	}
	var script strings.Builder
	for _, name := range e.Unset {
		fmt.Fprintf(&script, "unset %s\n", name)
	}
	for _, name := range names {
		fmt.Fprintf(&script, "export %s=%s\n", name, ShellQuote(e.Env[name]))
	}
	return script.String(), nil
}

// ShellQuote quotes text as a single word for a POSIX shell.
func ShellQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
