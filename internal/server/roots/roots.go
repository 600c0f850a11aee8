// Package roots finds the root certificates that origins are verified with.
package roots

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"

	"golang.org/x/crypto/x509roots/fallback/bundle"

	"github.com/sandstile/sandstile/internal/files/textfile"
)

const blockType = "CERTIFICATE"

// systemFiles are where systems keep their roots as one file.
var systemFiles = []string{
	"/etc/ssl/certs/ca-certificates.crt",                // Debian, Arch, Alpine
	"/etc/pki/tls/certs/ca-bundle.crt",                  // Fedora
	"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", // RHEL
	"/etc/ssl/ca-bundle.pem",                            // openSUSE
	"/etc/ssl/cert.pem",                                 // macOS, the BSDs
}

// A List holds certificates in DER form.
type List [][]byte

// System returns the roots in $SSL_CERT_FILE or in the system's file. Where there
// is neither, as on Windows, it returns Mozilla's. It passes over the file at
// except: in a shell set up by `sandstile env`, the variable names our own bundle.
func System(except string) List {
	for _, path := range append([]string{os.Getenv("SSL_CERT_FILE")}, systemFiles...) {
		if list, err := Read(path); err == nil && path != except {
			return list
		}
	}
	var list List
	for root := range bundle.Roots() {
		if root.Constraint == nil { // a PEM file could not express it
			list = append(list, root.Certificate)
		}
	}
	return list
}

// Read returns the certificates in a PEM file. It passes over all else, so a key
// in that file is never copied along.
func Read(path string) (List, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	var list List
	for rest := []byte(text); ; {
		var block *pem.Block
		if block, rest = pem.Decode(rest); block == nil {
			break
		}
		if block.Type == blockType {
			list = append(list, block.Bytes)
		}
	}
	if len(list) == 0 {
		return nil, fmt.Errorf("%s holds no certificate in PEM form", path)
	}
	return list, nil
}

// PEM returns the list as a file's content, with no certificate twice.
func (l List) PEM() []byte {
	var content bytes.Buffer
	for _, der := range l.distinct() {
		_ = pem.Encode(&content, &pem.Block{Type: blockType, Bytes: der}) // a buffer takes anything
	}
	return content.Bytes()
}

func (l List) distinct() (list List) {
	seen := map[string]bool{}
	for _, der := range l {
		if !seen[string(der)] {
			seen[string(der)] = true
			list = append(list, der)
		}
	}
	return list
}

// WithSystem returns a pool that trusts the list besides the system's roots.
func (l List) WithSystem() (*x509.CertPool, error) {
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
