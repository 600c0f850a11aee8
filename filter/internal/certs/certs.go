// Package certs terminates a sandbox's TLS on intercepted connections. It creates the proxy's
// certificate authority, and issues a leaf certificate for each host. Start reading at
// [Issuer.Handshake].
package certs

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/sandstile/sandstile/allowlist"
)

const (
	day = 24 * time.Hour

	caLifetime   = 10 * 365 * day
	leafLifetime = 7 * day
	// clockSkew is how far a sandbox's clock may differ from the proxy's.
	clockSkew = day

	leafCacheSize = 1024
)

// NewCA creates a P-256 certificate authority that can sign only leaf certificates.
func NewCA() (tls.Certificate, error) {
	return createCertificate(&x509.Certificate{
		// The random suffix distinguishes two installations in one trust store.
		Subject:               pkix.Name{Organization: []string{"Sandstile"}, CommonName: "Sandstile CA " + rand.Text()[:8]},
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	}, caLifetime, nil)
}

// An Issuer issues leaf certificates and caches them. It is safe for concurrent use.
type Issuer struct {
	ca     tls.Certificate
	leaves *lru.Cache[allowlist.Host, *tls.Certificate]
	config *tls.Config
}

// NewIssuer returns an issuer that signs with ca. It fails if ca is not a CA or has expired.
func NewIssuer(ca tls.Certificate) (*Issuer, error) {
	if _, ok := ca.PrivateKey.(crypto.Signer); !ok || ca.Leaf == nil || !ca.Leaf.IsCA {
		return nil, errors.New("the CA needs a CA certificate and its key")
	}
	if time.Now().After(ca.Leaf.NotAfter) {
		return nil, fmt.Errorf("the CA expired on %s", ca.Leaf.NotAfter.Format(time.DateOnly))
	}
	leaves, err := lru.New[allowlist.Host, *tls.Certificate](leafCacheSize)
	if err != nil {
		return nil, err
	}
	issuer := &Issuer{ca: ca, leaves: leaves}
	issuer.config = issuer.serverConfig()
	return issuer, nil
}

// certificateFor returns a currently valid leaf certificate for host, from the cache if possible.
func (i *Issuer) certificateFor(host allowlist.Host) (*tls.Certificate, error) {
	if cached, ok := i.leaves.Get(host); ok && isFresh(cached.Leaf) {
		return cached, nil
	}

	template := &x509.Certificate{
		// The subject has no common name, which holds only 64 bytes and which clients ignore.
		Subject:               pkix.Name{Organization: []string{"Sandstile"}},
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}
	if addr, ok := host.Addr(); ok {
		template.IPAddresses = append(template.IPAddresses, addr.AsSlice())
	} else {
		template.DNSNames = []string{host.String()}
	}
	leaf, err := createCertificate(template, leafLifetime, &i.ca)
	if err != nil {
		return nil, err
	}
	i.leaves.Add(host, &leaf)
	return &leaf, nil
}

// isFresh reports whether cert is valid, and will be even for a sandbox whose clock is ahead. A
// certificate's times have no monotonic reading, so the time in which the machine slept counts.
func isFresh(cert *x509.Certificate) bool {
	now := time.Now()
	return now.After(cert.NotBefore) && now.Add(clockSkew).Before(cert.NotAfter)
}

// createCertificate completes template with a new key and a validity period, and signs it with
// parent. If parent is nil, the certificate is self-signed.
func createCertificate(template *x509.Certificate, lifetime time.Duration, parent *tls.Certificate) (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	public, err := key.PublicKey.Bytes()
	if err != nil {
		return tls.Certificate{}, err
	}
	// Strict verifiers require key identifiers. This is method 1 of RFC 7093.
	id := sha256.Sum256(public)
	template.SubjectKeyId = id[:20]
	now := time.Now()
	template.NotBefore, template.NotAfter = now.Add(-clockSkew), now.Add(lifetime)

	if parent == nil {
		parent = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent.Leaf, key.Public(), parent.PrivateKey)
	if err != nil {
		return tls.Certificate{}, err
	}
	leaf, err := x509.ParseCertificate(der)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}
