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
	"github.com/sandstile/sandstile/internal/roots"
	"github.com/sandstile/sandstile/internal/session"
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

// PublishTrust writes the files that a sandbox's programs are pointed at: the
// CA's certificate alone, and a bundle of it, the system's roots and others.
func (l *Lease) PublishTrust(ca *x509.Certificate, others roots.List) (trust session.Trust, err error) {
	own := roots.List{ca.Raw}
	if trust.CA, err = l.publish(caFile, own); err == nil {
		trust.Bundle, err = l.publish(bundleFile, slices.Concat(own, roots.System(l.folder.path(bundleFile)), others))
	}
	return trust, err
}

func (l *Lease) publish(name string, certificates roots.List) (session.PEMFile, error) {
	content := certificates.PEM()
	file := session.PEMFile{Path: l.folder.path(name), Content: string(content)}
	if old, err := os.ReadFile(file.Path); err == nil && bytes.Equal(old, content) {
		return file, nil
	}
	return file, l.write(name, content)
}
