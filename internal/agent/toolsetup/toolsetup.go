// Package toolsetup sets up the tools for which a session's fixed variables are not
// enough. It runs where the tools will run, because what they need depends on the
// programs and the settings that are there.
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

// helperFolder holds the files that this package makes, beside the trust files.
const helperFolder = "tools"

// A Place says where the tools will run.
type Place struct {
	// Home is the sandbox's home folder, or "" if the session has none.
	Home string
	// OwnHome is set if Home is also used outside any sandbox. Then no tool's settings are
	// changed, and above all the user's browser does not come to trust the CA.
	OwnHome bool
	// Elsewhere is set if the tools will see Home, but not the rest of this machine.
	Elsewhere bool
}

type setup struct {
	Place
	e *environment.Environment
}

// Apply writes the tools' files and adds their variables to e, which must have inherited
// this process's variables already. No tool can keep a sandbox from starting, so it
// returns a sentence about each that it could not set up.
func Apply(ctx context.Context, e *environment.Environment, place Place) (notes []string) {
	s := setup{place, e}
	try := func(consequence string, err error) {
		if err != nil {
			notes = append(notes, fmt.Sprintf("%s: %v.", consequence, err))
		}
	}
	switch proxy, err := url.Parse(e.ProxyURL); {
	case place.Home == "" || err != nil:
	case place.OwnHome:
		notes = append(notes, "Chromium, Maven and Gradle are not set up, because this home is also yours outside the sandbox. Give the sandbox a home of its own.")
	default:
		ca, _ := e.Certificates()
		try("Chromium will not trust Sandstile's CA", home.TrustInBrowser(ctx, place.Home, ca))
		try("Maven will not find the proxy", home.SetMavenProxies(place.Home, mavenProxies(proxy, e.Env["NO_PROXY"])))
		if err := home.SetGradleProperties(place.Home, gradleProperties(proxy)); proxy.User != nil {
			try("Gradle will not have the proxy's password", err)
		}
		e.SetJavaHome(place.Home)
	}
	if _, err := os.Stat(e.BundlePath()); err == nil && !place.Elsewhere { // serve may be on another machine
		try("git over ssh will not find the proxy", s.ssh())
		try("Node's fetch will not find the proxy", s.node(ctx))
		try("Run as root, apt will also download as root", s.apt())
	}
	return notes
}

// put writes a helper file, and returns its path.
func (s setup) put(name, content string, mode fs.FileMode) (string, error) {
	dir, name := s.Home, path.Join(helperFolder, name)
	if dir != "" {
		name = path.Join(environment.TrustFolder, name)
	} else {
		state, err := filepath.EvalSymlinks(filepath.Dir(s.e.BundlePath()))
		if err != nil {
			return "", err
		}
		dir = state
	}
	return filepath.Join(dir, filepath.FromSlash(name)), home.Put(dir, name, content, mode)
}
