package certs

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/x509"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// issueVerified returns the leaf certificate for host, after verifying it against ca.
func issueVerified(t *testing.T, issuer *Issuer, ca *x509.Certificate, host string) *x509.Certificate {
	t.Helper()
	parsed := assert.Must(allowlist.ParseHost(host))(t)
	leaf := assert.Must(issuer.certificateFor(parsed))(t).Leaf
	roots := x509.NewCertPool()
	roots.AddCert(ca)
	assert.Must(leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host}))(t)
	return leaf
}

func TestChainSatisfiesStrictVerifiers(t *testing.T) {
	pair := assert.Must(NewCA())(t)
	ca, issuer := pair.Leaf, assert.Must(NewIssuer(pair))(t)
	key, ok := ca.PublicKey.(*ecdsa.PublicKey)
	if !ok || key.Curve != elliptic.P256() || !ca.MaxPathLenZero || ca.KeyUsage&x509.KeyUsageCertSign == 0 {
		t.Errorf("the CA must be P-256, with path length 0 and a key usage: %+v", ca)
	}
	for _, host := range []string{"api.example.com", strings.Repeat("long.", 20) + "example", "93.184.216.34"} {
		leaf := issueVerified(t, issuer, ca, host)
		if leaf.IsCA || leaf.KeyUsage == 0 || len(leaf.SubjectKeyId) == 0 || len(ca.SubjectKeyId) == 0 || !bytes.Equal(leaf.AuthorityKeyId, ca.SubjectKeyId) {
			t.Errorf("the leaf for %s lacks a key usage or key identifiers: %+v", host, leaf)
		}
	}
}

func TestLeafIsCachedUntilItExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ca := assert.Must(NewCA())(t)
		issuer := assert.Must(NewIssuer(ca))(t)
		first := issueVerified(t, issuer, ca.Leaf, "example.com")
		time.Sleep(time.Hour)
		if !issueVerified(t, issuer, ca.Leaf, "example.com").Equal(first) {
			t.Error("a fresh leaf was issued again")
		}
		time.Sleep(time.Until(first.NotAfter) + time.Second)
		if issueVerified(t, issuer, ca.Leaf, "example.com").Equal(first) {
			t.Error("an expired leaf was served")
		}
	})
}

func TestNewIssuerRejectsExpiredCA(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ca := assert.Must(NewCA())(t)
		time.Sleep(time.Until(ca.Leaf.NotAfter) + time.Second)
		_, err := NewIssuer(ca)
		assert.ErrorContains(t, err, "the CA expired")
	})
}
