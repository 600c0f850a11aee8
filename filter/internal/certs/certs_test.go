package certs_test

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
	"github.com/sandstile/sandstile/filter/internal/certs"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// mint returns host's leaf, which must verify now.
func mint(t *testing.T, issuer *certs.Issuer, ca *x509.Certificate, host string) *x509.Certificate {
	t.Helper()
	leaf := testnet.Must(issuer.Leaf(testnet.Must(allowlist.ParseHost(host))(t)))(t).Leaf
	roots := x509.NewCertPool()
	roots.AddCert(ca)
	testnet.Must(leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host}))(t)
	return leaf
}

func TestTheChainHasWhatStrictVerifiersWant(t *testing.T) {
	pair := testnet.Must(certs.NewCA())(t)
	ca, issuer := pair.Leaf, testnet.Must(certs.NewIssuer(pair))(t)
	if key, ok := ca.PublicKey.(*ecdsa.PublicKey); !ok || key.Curve != elliptic.P256() || !ca.MaxPathLenZero || ca.KeyUsage&x509.KeyUsageCertSign == 0 {
		t.Errorf("the CA must be P-256, with path length 0 and a key usage: %+v", ca)
	}
	for _, host := range []string{"api.example.com", strings.Repeat("long.", 20) + "example", "93.184.216.34"} {
		leaf := mint(t, issuer, ca, host)
		if leaf.IsCA || leaf.KeyUsage == 0 || len(leaf.SubjectKeyId) == 0 || len(ca.SubjectKeyId) == 0 || !bytes.Equal(leaf.AuthorityKeyId, ca.SubjectKeyId) {
			t.Errorf("the leaf for %s lacks a key usage or key identifiers: %+v", host, leaf)
		}
	}
}

func TestALeafIsCachedUntilItNearsItsExpiry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ca := testnet.Must(certs.NewCA())(t)
		issuer := testnet.Must(certs.NewIssuer(ca))(t)
		first := mint(t, issuer, ca.Leaf, "example.com")
		time.Sleep(time.Hour)
		if !mint(t, issuer, ca.Leaf, "example.com").Equal(first) {
			t.Error("a fresh leaf was minted again")
		}
		time.Sleep(time.Until(first.NotAfter) + time.Second)
		if mint(t, issuer, ca.Leaf, "example.com").Equal(first) {
			t.Error("an expired leaf was served")
		}

		time.Sleep(time.Until(ca.Leaf.NotAfter) + time.Second)
		_, err := certs.NewIssuer(ca)
		testnet.WantError(t, err, "the CA expired")
	})
}
