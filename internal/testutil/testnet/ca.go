package testnet

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"testing"
	"time"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// A CA plays the role of the public certificate authorities. It shares no code with the
// filter's CA, so that a bug in that code cannot hide itself.
type CA struct {
	t    testing.TB
	root tls.Certificate
}

// NewCA returns a CA with a new root certificate.
func NewCA(t testing.TB) *CA {
	ca := &CA{t: t}
	ca.root = ca.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "Test root"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
	return ca
}

// Issue returns a certificate for hosts, which are names or IP addresses.
func (ca *CA) Issue(hosts ...string) tls.Certificate {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "Test host"}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return ca.sign(template)
}

// Pool returns a new pool that trusts ca and the extra certificates.
func (ca *CA) Pool(extra ...*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, certificate := range append(extra, ca.root.Leaf) {
		pool.AddCert(certificate)
	}
	return pool
}

// PEM returns the root certificate in PEM form.
func (ca *CA) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.root.Leaf.Raw})
}

// sign creates a key and a certificate from template. The first certificate is the root, which
// signs itself.
func (ca *CA) sign(template *x509.Certificate) tls.Certificate {
	key := assert.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(ca.t)
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	parent := ca.root
	if parent.Leaf == nil {
		parent = tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der := assert.Must(x509.CreateCertificate(rand.Reader, template, parent.Leaf, key.Public(), parent.PrivateKey))(ca.t)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: assert.Must(x509.ParseCertificate(der))(ca.t)}
}
