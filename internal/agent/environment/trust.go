package environment

import (
	"context"
	"fmt"
	"net/url"
	"path"
	"path/filepath"
	"strings"

	"github.com/sandstile/sandstile/internal/agent/nssdb"
)

// HomeFolder is where the trust files go under a sandbox's home.
const HomeFolder = ".sandstile"

// The names of the trust files, in the state folder and under a home alike.
const (
	caFile        = "ca.pem"
	BundleFile    = "bundle.pem"
	javaStoreFile = "bundle.p12"
	wgetFile      = "sandstile-wgetrc"
	AptFile       = "sandstile-apt.conf"
)

const wgetVariable = "SYSTEM_WGETRC" // WGETRC would hide the user's ~/.wgetrc

// AptVariable names a file of settings for apt.
const AptVariable = "APT_CONFIG"

// codexVariable adds to the system's roots, so it gets the CA alone.
const codexVariable = "CODEX_CA_CERTIFICATE"

// bundleVariables replace a program's roots. Node's and Deno's only add to them, but those
// are built in, and would lack a company's own. npm and pip need variables of their own to
// outrank a CA file in their settings, and npm reads its one in either letter case.
var bundleVariables = []string{
	"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS",
	"CARGO_HTTP_CAINFO", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "DENO_CERT", "MAMBA_SSL_VERIFY",
	"npm_config_cafile", "NPM_CONFIG_CAFILE", "PIP_CERT",
}

// Trust is what makes a sandbox trust intercepted hosts.
type Trust struct {
	Folder    string // where its files are on this machine
	CA        string // our CA alone, as PEM
	Bundle    string // our CA and the roots for tunnelled hosts, as PEM
	JavaStore []byte // the bundle as PKCS #12

	public bool // everyone can read Folder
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

// AptSettings returns settings that make apt trust a bundle. apt downloads as the user
// _apt, so everyone must be able to read the bundle.
func AptSettings(bundle string) string {
	return fmt.Sprintf("Acquire::https::CaInfo %s;\n", aptEscaped(bundle))
}

// aptAsRoot lets apt read a bundle in a private folder.
const aptAsRoot = `Binary::https::APT::Sandbox::User "root";` + "\n"

func (t Trust) texts(at place) map[string]string {
	apt := AptSettings(at(BundleFile))
	if !t.public {
		apt += aptAsRoot
	}
	return map[string]string{
		caFile:     t.CA,
		BundleFile: t.Bundle,
		wgetFile:   fmt.Sprintf("ca_certificate = %s\n", at(BundleFile)),
		AptFile:    apt,
	}
}

// aptEscaped uses that apt decodes a bare value like a URL. A quoted one could hold
// no quote.
func aptEscaped(path string) string {
	return strings.ReplaceAll(url.PathEscape(path), "%2F", "/")
}

// placeTrust adds the trust files if they go under a home, and says where they are.
func (e *Environment) placeTrust(ctx context.Context, trust Trust, home string) (place, error) {
	if home == "" {
		return trust.ownPlace, nil
	}
	if !path.IsAbs(home) && !filepath.IsAbs(home) || strings.ContainsFunc(home, func(r rune) bool { return r < ' ' }) {
		return nil, fmt.Errorf("home must be an absolute path")
	}
	at := func(name string) string { return path.Join(home, HomeFolder, name) }
	for name, text := range trust.texts(at) {
		e.Files[path.Join(HomeFolder, name)] = text
	}
	e.BinaryFiles[path.Join(HomeFolder, javaStoreFile)] = trust.JavaStore
	browser, err := nssdb.Database{}.Add(ctx, trust.CA)
	if err != nil {
		return nil, fmt.Errorf("the CA cannot be put into a database for Chromium: %w", err)
	}
	e.BinaryFiles[path.Join(nssdb.Folder, nssdb.CertificatesFile)] = browser.Certificates
	e.BinaryFiles[path.Join(nssdb.Folder, nssdb.KeysFile)] = browser.Keys
	return at, nil
}

// BundlePath returns where the sandbox finds the bundle.
func (e *Environment) BundlePath() string { return e.Env[bundleVariables[0]] }

func (e *Environment) setTrust(at place, inspect bool) {
	e.Env[codexVariable] = at(caFile)
	for _, name := range bundleVariables {
		e.Env[name] = at(BundleFile)
	}
	e.Env[wgetVariable] = at(wgetFile)
	if inspect { // the bundle takes the place of apt's own roots, so only where apt is sure to need it
		e.Env[AptVariable] = at(AptFile)
	}
}
