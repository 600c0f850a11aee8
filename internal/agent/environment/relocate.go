package environment

import (
	"errors"
	"maps"
	"net/url"
	"os"
	"path"
	"path/filepath"

	"github.com/sandstile/sandstile/allowlist"
)

// AnyHome is the Home to request when the real home is not known yet. The receiver then moves the
// environment with one of the methods below.
const AnyHome = "/"

// MoveToHome adapts an environment that was built for one home to another home.
func (e *Environment) MoveToHome(home string) error {
	files, err := e.relocateTrust(Trust{Folder: filepath.Join(home, TrustFolder)})
	for name, content := range files {
		e.BinaryFiles[path.Join(TrustFolder, name)] = content
	}
	return err
}

// ExtractTrustFiles removes the trust files from an environment that was built for a home, and points its
// variables at a world-readable folder instead. It returns the files that the folder must hold, by
// name.
func (e *Environment) ExtractTrustFiles(folder string) (map[string][]byte, error) {
	return e.relocateTrust(Trust{Folder: folder, worldReadable: true})
}

func (e *Environment) relocateTrust(trust Trust) (map[string][]byte, error) {
	trust.JavaStore = e.BinaryFiles[path.Join(TrustFolder, javaStoreFile)]
	trust.CA, trust.Bundle = e.Certificates()
	address, err := url.Parse(e.ProxyURL)
	if err != nil || e.Env == nil || trust.CA == "" || trust.JavaStore == nil {
		return nil, errors.New("the environment has no certificates: make it with `sandstile env --for-exec`")
	}
	proxy, err := allowlist.ParseTarget(address.Host, 0)
	if err != nil {
		return nil, err
	}
	e.Files = withoutTrustFiles(e.Files)
	e.BinaryFiles = withoutTrustFiles(e.BinaryFiles)
	e.Env = maps.Clone(e.Env)
	e.setTrustVariables(trust.localPath, e.Env[AptVariable] != "")
	e.Env[javaVariable] = javaOptions(proxy, trust.localPath(javaStoreFile))
	e.setJavaBypass()
	return trust.Files(), nil
}

// HasCAFrom reports whether an environment that was built for a home has the CA of the given state
// folder.
func (e *Environment) HasCAFrom(stateFolder string) bool {
	ca, _ := e.Certificates()
	content, err := os.ReadFile(filepath.Join(stateFolder, caFile))
	return err == nil && string(content) == ca
}

// Certificates returns Sandstile's CA and the bundle of all roots, as PEM. Both are empty unless the
// environment was built for a home.
func (e *Environment) Certificates() (ca, bundle string) {
	files := e.AllFiles()
	return files[path.Join(TrustFolder, caFile)], files[path.Join(TrustFolder, BundleFile)]
}

func withoutTrustFiles[Content string | []byte](files map[string]Content) map[string]Content {
	files = maps.Clone(files)
	maps.DeleteFunc(files, func(name string, _ Content) bool { return path.Dir(name) == TrustFolder })
	return files
}
