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

// TrustFolder is the folder under a sandbox's home that holds the trust files: the CA certificates,
// and the tool settings that point to them.
const TrustFolder = ".sandstile"

// These are the names of the trust files, both in the state folder and under a home.
const (
	caFile        = "ca.pem"
	BundleFile    = "bundle.pem"
	javaStoreFile = "bundle.p12"
	wgetFile      = "sandstile-wgetrc"
	AptFile       = "sandstile-apt.conf"
)

// wgetVariable names wget's system-wide settings. Setting WGETRC instead would hide the user's
// ~/.wgetrc.
const wgetVariable = "SYSTEM_WGETRC"

// AptVariable names an extra configuration file for apt.
const AptVariable = "APT_CONFIG"

// codexCAVariable adds to the system's roots, so it names the CA alone instead of the bundle.
const codexCAVariable = "CODEX_CA_CERTIFICATE"

// bundleVariables all name the bundle, and most of them replace a program's roots. Those of Node and
// Deno only add to built-in roots, but those lack a company's own CA. npm and pip need their own
// variables in order to override a CA file in their settings, and npm reads its variable in either
// case.
var bundleVariables = []string{
	"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS",
	"CARGO_HTTP_CAINFO", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "DENO_CERT", "MAMBA_SSL_VERIFY",
	"npm_config_cafile", "NPM_CONFIG_CAFILE", "PIP_CERT",
}

// Trust holds the certificates that make a sandbox trust intercepted hosts.
type Trust struct {
	Folder    string // the folder on this machine that holds the trust files
	CA        string // Sandstile's CA, as PEM
	Bundle    string // the CA and the roots for tunnelled hosts, as PEM
	JavaStore []byte // the bundle as PKCS #12

	worldReadable bool // whether every user can read Folder
}

// Files returns the trust files that t.Folder must hold, by name.
func (t Trust) Files() map[string][]byte {
	files := map[string][]byte{javaStoreFile: t.JavaStore}
	for name, text := range t.textFiles(t.localPath) {
		files[name] = []byte(text)
	}
	return files
}

// A pathFunc returns the path at which a sandbox finds a trust file.
type pathFunc func(name string) string

func (t Trust) localPath(name string) string { return filepath.Join(t.Folder, name) }

// AptSettings returns a configuration that makes apt trust a bundle. apt downloads as the user _apt,
// so the bundle must be world-readable.
func AptSettings(bundle string) string {
	// apt decodes an unquoted value like a URL, whereas a quoted value could not contain a quote.
	return fmt.Sprintf("Acquire::https::CaInfo %s;\n", strings.ReplaceAll(url.PathEscape(bundle), "%2F", "/"))
}

// aptAsRoot makes apt download as root, so that it can read a bundle in a private folder.
const aptAsRoot = `Binary::https::APT::Sandbox::User "root";` + "\n"

func (t Trust) textFiles(pathOf pathFunc) map[string]string {
	apt := AptSettings(pathOf(BundleFile))
	if !t.worldReadable {
		apt += aptAsRoot
	}
	return map[string]string{
		caFile:     t.CA,
		BundleFile: t.Bundle,
		wgetFile:   fmt.Sprintf("ca_certificate = %s\n", pathOf(BundleFile)),
		AptFile:    apt,
	}
}

// addTrustFiles adds the trust files to e if there is a home, and returns where the sandbox will find
// them.
func (e *Environment) addTrustFiles(ctx context.Context, trust Trust, home string) (pathFunc, error) {
	if home == "" {
		return trust.localPath, nil
	}
	if !path.IsAbs(home) && !filepath.IsAbs(home) || strings.ContainsFunc(home, func(r rune) bool { return r < ' ' }) {
		return nil, fmt.Errorf("home must be an absolute path")
	}
	pathOf := func(name string) string { return path.Join(home, TrustFolder, name) }
	for name, text := range trust.textFiles(pathOf) {
		e.Files[path.Join(TrustFolder, name)] = text
	}
	e.BinaryFiles[path.Join(TrustFolder, javaStoreFile)] = trust.JavaStore
	browser, err := nssdb.Database{}.Add(ctx, trust.CA)
	if err != nil {
		return nil, fmt.Errorf("the CA cannot be put into a database for Chromium: %w", err)
	}
	e.BinaryFiles[path.Join(nssdb.Folder, nssdb.CertificatesFile)] = browser.Certificates
	e.BinaryFiles[path.Join(nssdb.Folder, nssdb.KeysFile)] = browser.Keys
	return pathOf, nil
}

// BundlePath returns where the sandbox finds the bundle.
func (e *Environment) BundlePath() string { return e.Env[bundleVariables[0]] }

func (e *Environment) setTrustVariables(pathOf pathFunc, inspect bool) {
	e.Env[codexCAVariable] = pathOf(caFile)
	for _, name := range bundleVariables {
		e.Env[name] = pathOf(BundleFile)
	}
	e.Env[wgetVariable] = pathOf(wgetFile)
	// The bundle replaces apt's own roots, so it is used only when apt's traffic is sure to be
	// intercepted.
	if inspect {
		e.Env[AptVariable] = pathOf(AptFile)
	}
}
