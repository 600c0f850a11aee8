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
	"github.com/sandstile/sandstile/internal/server/roots"
)

// CA returns the folder's certificate authority, which it makes on first use.
// Its key and certificate share a file, so a crash cannot part them.
func (l *Lease) CA() (tls.Certificate, error) {
	path := l.folder.path(caKeyFile)
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return l.makeCA()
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

func (l *Lease) makeCA() (tls.Certificate, error) {
	ca, err := filter.NewCA()
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := x509.MarshalPKCS8PrivateKey(ca.PrivateKey)
	if err != nil {
		return tls.Certificate{}, err
	}
	content := append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), roots.List{ca.Leaf.Raw}.PEM()...)
	return ca, l.write(caKeyFile, content)
}

// Trust returns the content of the files that a sandbox's programs are pointed at: the
// CA's certificate alone, a bundle of it, the system's roots and others, and
// settings that name the bundle. It writes nothing.
func (l *Lease) Trust(ca *x509.Certificate, others roots.List) (environment.Trust, error) {
	own := roots.List{ca.Raw}
	bundle := slices.Concat(own, roots.System(l.folder.path(environment.BundleFile)), others)
	javaStore, err := bundle.PKCS12()
	if err != nil {
		return environment.Trust{}, err
	}
	return environment.Trust{Folder: string(l.folder), CA: string(own.PEM()), Bundle: string(bundle.PEM()), JavaStore: javaStore}, nil
}

// WriteTrust writes those of the files that are not up to date.
func (l *Lease) WriteTrust(trust environment.Trust) error {
	for name, content := range trust.Files() {
		if old, err := os.ReadFile(l.folder.path(name)); err == nil && bytes.Equal(old, content) {
			continue
		}
		if err := l.write(name, content); err != nil {
			return err
		}
	}
	return nil
}
