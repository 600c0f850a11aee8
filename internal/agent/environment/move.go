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

// AnyHome is the Home of a [Viewpoint] whose sandbox will place the files itself.
const AnyHome = "/"

// MoveTo fits an environment for one home to another.
func (e *Environment) MoveTo(home string) error {
	files, err := e.moveTrust(Trust{Folder: filepath.Join(home, HomeFolder)})
	for name, content := range files {
		e.BinaryFiles[path.Join(HomeFolder, name)] = content
	}
	return err
}

// MoveTrust takes the trust files out of an environment for a home, and points its
// variables at a folder that everyone can read. It returns what that must hold, by name.
func (e *Environment) MoveTrust(folder string) (map[string][]byte, error) {
	return e.moveTrust(Trust{Folder: folder, public: true})
}

func (e *Environment) moveTrust(trust Trust) (map[string][]byte, error) {
	trust.JavaStore = e.BinaryFiles[path.Join(HomeFolder, javaStoreFile)]
	trust.CA, trust.Bundle = e.Certificates()
	address, err := url.Parse(e.ProxyURL)
	if err != nil || e.Env == nil || trust.CA == "" || trust.JavaStore == nil {
		return nil, errors.New("the environment has no certificates: make it with `sandstile env --for-exec`")
	}
	proxy, err := allowlist.ParseTarget(address.Host, 0)
	if err != nil {
		return nil, err
	}
	e.Files, e.BinaryFiles, e.Env = outsideHomeFolder(e.Files), outsideHomeFolder(e.BinaryFiles), maps.Clone(e.Env)
	e.setTrust(trust.ownPlace, e.Env[AptVariable] != "")
	e.Env[javaVariable] = javaOptions(proxy, trust.ownPlace(javaStoreFile))
	return trust.Files(), nil
}

// IsFrom reports whether an environment for a home has the CA of a state folder.
func (e *Environment) IsFrom(stateFolder string) bool {
	ca, _ := e.Certificates()
	content, err := os.ReadFile(filepath.Join(stateFolder, caFile))
	return err == nil && string(content) == ca
}

// Certificates returns our CA alone and with the other roots, from an environment for a home.
func (e *Environment) Certificates() (ca, bundle string) {
	files := e.AllFiles()
	return files[path.Join(HomeFolder, caFile)], files[path.Join(HomeFolder, BundleFile)]
}

func outsideHomeFolder[Content string | []byte](files map[string]Content) map[string]Content {
	files = maps.Clone(files)
	maps.DeleteFunc(files, func(name string, _ Content) bool { return path.Dir(name) == HomeFolder })
	return files
}
