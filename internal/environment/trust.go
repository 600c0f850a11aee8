package environment

import (
	"fmt"
	"net/url"
	"path"
	"path/filepath"
	"strings"
)

// homeFolder is where the trust files go under a sandbox's home.
const homeFolder = ".sandstile"

// The names of the trust files, in the state folder and under a home alike.
const (
	caFile        = "ca.pem"
	BundleFile    = "bundle.pem"
	javaStoreFile = "bundle.p12"
	wgetFile      = "sandstile-wgetrc"
	aptFile       = "sandstile-apt.conf"
)

const (
	wgetVariable = "SYSTEM_WGETRC" // WGETRC would hide the user's ~/.wgetrc
	aptVariable  = "APT_CONFIG"
)

// codexVariable adds to the system's roots, so it gets the CA alone.
const codexVariable = "CODEX_CA_CERTIFICATE"

// bundleVariables replace a program's roots. Node's only adds to them, but they are
// built in, and would lack a company's own.
var bundleVariables = []string{
	"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS",
	"CARGO_HTTP_CAINFO", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
}

// Trust is what makes a sandbox trust intercepted hosts.
type Trust struct {
	Folder    string // where its files are on this machine
	CA        string // our CA alone, as PEM
	Bundle    string // our CA and the roots for tunnelled hosts, as PEM
	JavaStore []byte // the bundle as PKCS #12
}

// Files returns what t.Folder must hold, by name.
func (t Trust) Files() map[string][]byte {
	files := map[string][]byte{javaStoreFile: t.JavaStore}
	for name, text := range t.texts(t.ownPlace) {
		files[name] = []byte(text)
	}
	return files
}

// A place gives the path at which a sandbox finds a trust file.
type place func(name string) string

func (t Trust) ownPlace(name string) string { return filepath.Join(t.Folder, name) }

// apt downloads as the user _apt, who cannot enter the bundle's private folder.
const aptSettings = `Acquire::https::CaInfo %s;
Binary::https::APT::Sandbox::User "root";
`

func (t Trust) texts(at place) map[string]string {
	return map[string]string{
		caFile:     t.CA,
		BundleFile: t.Bundle,
		wgetFile:   fmt.Sprintf("ca_certificate = %s\n", at(BundleFile)),
		aptFile:    fmt.Sprintf(aptSettings, aptEscaped(at(BundleFile))),
	}
}

// aptEscaped uses that apt decodes a bare value like a URL. A quoted one could hold
// no quote.
func aptEscaped(path string) string {
	return strings.ReplaceAll(url.PathEscape(path), "%2F", "/")
}

// placeTrust adds the trust files if they go under a home, and says where they are.
func (e *Environment) placeTrust(trust Trust, home string) (place, error) {
	if home == "" {
		return trust.ownPlace, nil
	}
	if !path.IsAbs(home) && !filepath.IsAbs(home) || strings.ContainsFunc(home, func(r rune) bool { return r < ' ' }) {
		return nil, fmt.Errorf("home must be an absolute path")
	}
	at := func(name string) string { return path.Join(home, homeFolder, name) }
	for name, text := range trust.texts(at) {
		e.Files[path.Join(homeFolder, name)] = text
	}
	e.BinaryFiles[path.Join(homeFolder, javaStoreFile)] = trust.JavaStore
	return at, nil
}

func (e *Environment) setTrust(at place, inspect bool) {
	e.Env[codexVariable] = at(caFile)
	for _, name := range bundleVariables {
		e.Env[name] = at(BundleFile)
	}
	e.Env[wgetVariable] = at(wgetFile)
	if inspect { // it costs apt a safeguard, so only where apt is sure to need it
		e.Env[aptVariable] = at(aptFile)
	}
}
