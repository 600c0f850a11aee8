// Package certs makes the certificate authority and the certificates that an
// intercepted connection is served with.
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
	// clockSkew is how far a sandbox's clock may be from ours.
	clockSkew = day

	cachedLeaves = 1024
)

// NewCA makes a P-256 authority that can sign only leaves.
func NewCA() (tls.Certificate, error) {
	return sign(&x509.Certificate{
		// The random part tells two installations apart in one trust store.
		Subject:               pkix.Name{Organization: []string{"Sandstile"}, CommonName: "Sandstile CA " + rand.Text()[:8]},
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	}, caLifetime, nil)
}

// An Issuer mints and caches leaves.
type Issuer struct {
	ca     tls.Certificate
	leaves *lru.Cache[allowlist.Host, *tls.Certificate]
	config *tls.Config
}

// NewIssuer returns an issuer that signs with ca.
func NewIssuer(ca tls.Certificate) (*Issuer, error) {
	if _, ok := ca.PrivateKey.(crypto.Signer); !ok || ca.Leaf == nil || !ca.Leaf.IsCA {
		return nil, errors.New("the CA needs a CA certificate and its key")
	}
	if time.Now().After(ca.Leaf.NotAfter) {
		return nil, fmt.Errorf("the CA expired on %s", ca.Leaf.NotAfter.Format(time.DateOnly))
	}
	leaves, err := lru.New[allowlist.Host, *tls.Certificate](cachedLeaves)
	issuer := &Issuer{ca: ca, leaves: leaves}
	issuer.config = issuer.serverConfig()
	return issuer, err
}

// Leaf returns a certificate for host that is valid now.
func (i *Issuer) Leaf(host allowlist.Host) (*tls.Certificate, error) {
	if leaf, ok := i.leaves.Get(host); ok {
		// Leaf times have no monotonic reading, so a machine's sleep counts.
		if now := time.Now(); now.After(leaf.Leaf.NotBefore) && now.Add(clockSkew).Before(leaf.Leaf.NotAfter) {
			return leaf, nil
		}
	}

	template := &x509.Certificate{
		// A common name holds only 64 bytes, and clients no longer read it.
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
	leaf, err := sign(template, leafLifetime, &i.ca)
	if err != nil {
		return nil, err
	}
	i.leaves.Add(host, &leaf)
	return &leaf, nil
}

// sign gives template a new key and signs it with parent, or with itself.
func sign(template *x509.Certificate, lifetime time.Duration, parent *tls.Certificate) (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	public, err := key.PublicKey.Bytes()
	if err != nil {
		return tls.Certificate{}, err
	}
	// Strict verifiers want key identifiers. This is method 1 of RFC 7093.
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
