package state

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/server/rootcerts"
)

// CA returns the folder's certificate authority, which it creates on first use. The key and the
// certificate are in one file, so a crash cannot leave one without the other. It needs the folder's
// lock, so that two servers cannot each create one.
func (l *Lock) CA() (tls.Certificate, error) {
	path := l.folder.path(caKeyFile)
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return l.createCA()
	}
	if err != nil {
		return tls.Certificate{}, err
	}

	ca, err := tls.X509KeyPair(content, content)
	if err == nil && time.Now().After(ca.Leaf.NotAfter) {
		err = errors.New("it has expired")
	}
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("the CA in %s cannot be used (%w): restore the file, or delete it to get a new CA", path, err)
	}
	return ca, nil
}

func (l *Lock) createCA() (tls.Certificate, error) {
	ca, err := filter.NewCA()
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := x509.MarshalPKCS8PrivateKey(ca.PrivateKey)
	if err != nil {
		return tls.Certificate{}, err
	}
	content := append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), rootcerts.List{ca.Leaf.Raw}.PEM()...)
	return ca, l.writeFile(caKeyFile, content)
}

// Trust returns the content of the trust files, which a sandbox's programs are pointed at. The bundle has
// the CA, the system's roots and extraRoots. Trust writes nothing.
func (l *Lock) Trust(ca *x509.Certificate, extraRoots rootcerts.List) (environment.Trust, error) {
	own := rootcerts.List{ca.Raw}
	bundle := slices.Concat(own, rootcerts.System(l.folder.path(environment.BundleFile)), extraRoots)
	javaStore, err := bundle.PKCS12()
	if err != nil {
		return environment.Trust{}, err
	}
	return environment.Trust{Folder: string(l.folder), CA: string(own.PEM()), Bundle: string(bundle.PEM()), JavaStore: javaStore}, nil
}

// WriteTrust writes the trust files that are not up to date.
func (l *Lock) WriteTrust(trust environment.Trust) error {
	for name, content := range trust.Files() {
		if old, err := os.ReadFile(l.folder.path(name)); err == nil && bytes.Equal(old, content) {
			continue
		}
		if err := l.writeFile(name, content); err != nil {
			return err
		}
	}
	return nil
}
