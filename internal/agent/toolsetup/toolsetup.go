// Package toolsetup configures the tools for which a session's variables are not enough: apt,
// Chromium, Codex, Gradle, Maven, Node, Yarn and git over ssh. Each has a file here. Start reading at [Apply].
//
// The package runs where the tools will run, because what they need depends on the programs and the
// settings that are there.
package toolsetup

import (
	"context"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"

	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/agent/home"
)

// helperFolder holds the files that this package creates. It is next to the trust files.
const helperFolder = "tools"

// A Target describes where the tools will run.
type Target struct {
	// Home is the sandbox's home folder, or "" if the session has none.
	Home string
	// SharedHome is set if the user also uses Home outside any sandbox. No tool's settings are changed
	// then, so that the user's own browser in particular does not come to trust the CA.
	SharedHome bool
	// SeesOnlyHome is set if the tools will see Home, but not the rest of this machine.
	SeesOnlyHome bool
	// BehindRelay is set if a program that has no proxy setting reaches the filter anyway.
	BehindRelay bool
}

// An installer writes helper files and adds the variables that point to them.
type installer struct {
	Target
	env *environment.Environment
}

// Apply writes the tools' files and adds their variables to env, on which Inherit must already have
// been called. A tool must not keep a sandbox from starting, so Apply does not fail. It returns a
// warning for each tool that it could not set up.
func Apply(ctx context.Context, env *environment.Environment, target Target) (warnings []string) {
	in := installer{target, env}
	warnOnError := func(consequence string, err error) {
		if err != nil {
			warnings = append(warnings, fmt.Sprintf("%s: %v.", consequence, err))
		}
	}
	switch proxy, err := url.Parse(env.ProxyURL); {
	case target.Home == "" || err != nil:
	case target.SharedHome:
		warnings = append(warnings, "Chromium, Maven, Gradle and Yarn are not set up, because this home is also yours outside the sandbox. Give the sandbox a home of its own.")
	default:
		ca, _ := env.Certificates()
		warnOnError("Chromium will not trust Sandstile's CA", trustInChromium(ctx, target.Home, ca))
		warnOnError("Maven will not find the proxy", setMavenProxies(target.Home, mavenProxies(proxy, env.BypassPatterns())))
		warnOnError("Yarn will ask the proxy for the sandbox's own servers", setYarnBypass(target.Home, env.BypassPatterns()))
		gradleErr := setGradleProperties(target.Home, gradleProperties(proxy))
		if proxy.User != nil {
			warnOnError("Gradle will not have the proxy's password", gradleErr)
		}
		env.SetJavaHome(target.Home)
	}
	// The bundle is missing if serve runs on another machine.
	if _, err := os.Stat(env.BundlePath()); err == nil && !target.SeesOnlyHome {
		warnOnError("git over ssh will not find the proxy", in.setUpSSH())
		warnOnError("Node's fetch will not find the proxy", in.setUpNode(ctx))
		warnOnError("Run as root, apt will also download as root", in.setUpApt())
		if !target.BehindRelay {
			warnOnError("Codex's MCP servers will not find the proxy", in.setUpCodex())
		}
	}
	return warnings
}

// writeHelper writes a helper file, and returns its path.
func (in installer) writeHelper(name, content string, mode fs.FileMode) (string, error) {
	dir, name := in.Home, path.Join(helperFolder, name)
	if dir != "" {
		name = path.Join(environment.TrustFolder, name)
	} else {
		state, err := filepath.EvalSymlinks(filepath.Dir(in.env.BundlePath()))
		if err != nil {
			return "", err
		}
		dir = state
	}
	return filepath.Join(dir, filepath.FromSlash(name)), home.WriteFile(dir, name, content, mode)
}

// proxySchemes are the schemes for which Maven and Gradle each need a separate proxy setting.
var proxySchemes = []string{"http", "https"}
