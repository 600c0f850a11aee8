package environment

import (
	"errors"
	"maps"
	"net/url"
	"path"
	"path/filepath"

	"github.com/sandstile/sandstile/allowlist"
)

// AnyHome is the Home of a [Viewpoint] whose sandbox will place the files itself.
const AnyHome = "/"

// MoveTo fits an environment for one home to another.
func (e *Environment) MoveTo(home string) error {
	files, err := e.MoveTrust(filepath.Join(home, homeFolder))
	for name, content := range files {
		e.BinaryFiles[path.Join(homeFolder, name)] = content
	}
	return err
}

// MoveTrust takes the trust files out of an environment for a home, and points its
// variables at a folder. It returns what that must hold, by name.
func (e *Environment) MoveTrust(folder string) (map[string][]byte, error) {
	trust := Trust{Folder: folder, JavaStore: e.BinaryFiles[path.Join(homeFolder, javaStoreFile)]}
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
	e.setTrust(trust.ownPlace, e.Env[aptVariable] != "")
	e.Env[javaVariable] = javaOptions(proxy, trust.ownPlace(javaStoreFile))
	return trust.Files(), nil
}

// Certificates returns our CA alone and with the other roots, from an environment for a home.
func (e *Environment) Certificates() (ca, bundle string) {
	return e.Files[path.Join(homeFolder, caFile)], e.Files[path.Join(homeFolder, BundleFile)]
}

func outsideHomeFolder[Content string | []byte](files map[string]Content) map[string]Content {
	files = maps.Clone(files)
	maps.DeleteFunc(files, func(name string, _ Content) bool { return path.Dir(name) == homeFolder })
	return files
}
