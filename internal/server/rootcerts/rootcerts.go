// Package rootcerts reads root certificates, and writes them as the bundles that a sandbox's programs
// trust. Start with [List].
package rootcerts

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"

	"golang.org/x/crypto/x509roots/fallback/bundle"

	"github.com/sandstile/sandstile/internal/files/textfile"
)

const blockType = "CERTIFICATE"

// systemFiles are the paths at which operating systems keep their root certificates in one file.
var systemFiles = []string{
	"/etc/ssl/certs/ca-certificates.crt",                // Debian, Arch, Alpine
	"/etc/pki/tls/certs/ca-bundle.crt",                  // Fedora
	"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", // RHEL
	"/etc/ssl/ca-bundle.pem",                            // openSUSE
	"/etc/ssl/cert.pem",                                 // macOS, the BSDs
}

// A List holds certificates in DER form.
type List [][]byte

// System returns the roots in $SSL_CERT_FILE, or else in the system's file. If there is neither, as on
// Windows, it returns Mozilla's roots. It skips the file at ownBundle, which the variable names in a
// shell that `sandstile env` has set up.
func System(ownBundle string) List {
	for _, path := range append([]string{os.Getenv("SSL_CERT_FILE")}, systemFiles...) {
		if list, err := Read(path); err == nil && path != ownBundle {
			return list
		}
	}
	var list List
	for root := range bundle.Roots() {
		if root.Constraint == nil { // A PEM file cannot express a constraint.
			list = append(list, root.Certificate)
		}
	}
	return list
}

// Read returns the certificates in a PEM file. It ignores all other blocks, so a private key in that
// file is never copied into a bundle.
func Read(path string) (List, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	var list List
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == blockType {
			list = append(list, block.Bytes)
		}
	}
	if len(list) == 0 {
		return nil, fmt.Errorf("%s holds no certificate in PEM form", path)
	}
	return list, nil
}

// PEM returns the list in PEM form, without duplicates.
func (l List) PEM() (content []byte) {
	for _, der := range l.withoutDuplicates() {
		content = append(content, pem.EncodeToMemory(&pem.Block{Type: blockType, Bytes: der})...)
	}
	return content
}

func (l List) withoutDuplicates() (list List) {
	seen := map[string]bool{}
	for _, der := range l {
		if !seen[string(der)] {
			seen[string(der)] = true
			list = append(list, der)
		}
	}
	return list
}

// PoolWithSystem returns a pool that trusts both the list and the system's roots.
func (l List) PoolWithSystem() (*x509.CertPool, error) {
	pool, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	for _, der := range l {
		certificate, err := x509.ParseCertificate(der)
		if err != nil {
			return nil, err
		}
		pool.AddCert(certificate)
	}
	return pool, nil
}
