package rootcerts

import "encoding/asn1"

var (
	oidData            = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 7, 1}
	oidCertBag         = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 12, 10, 1, 3}
	oidX509Certificate = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 9, 22, 1}
	// Java ignores a certificate that lacks this attribute.
	oidJavaTrustedFor = asn1.ObjectIdentifier{2, 16, 840, 1, 113894, 746875, 1, 1}
	oidAnyUsage       = asn1.ObjectIdentifier{2, 5, 29, 37, 0}
)

// These are the structures of RFC 7292 that a file of certificates needs.
type (
	pfx struct {
		Version  int
		AuthSafe typedBytes
	}
	// A typedBytes serves as both a ContentInfo and a CertBag.
	typedBytes struct {
		Type  asn1.ObjectIdentifier
		Bytes []byte `asn1:"explicit,tag:0"`
	}
	safeBag struct {
		Type       asn1.ObjectIdentifier
		Value      typedBytes  `asn1:"explicit,tag:0"`
		Attributes []attribute `asn1:"set"`
	}
	attribute struct {
		Type   asn1.ObjectIdentifier
		Values []asn1.ObjectIdentifier `asn1:"set"`
	}
)

// PKCS12 returns the list as a trust store for Java, which cannot read PEM. The store has no
// duplicates. It holds nothing secret, so it has no password.
func (l List) PKCS12() ([]byte, error) {
	trusted := []attribute{{oidJavaTrustedFor, []asn1.ObjectIdentifier{oidAnyUsage}}}
	var bags []safeBag
	for _, der := range l.withoutDuplicates() {
		bags = append(bags, safeBag{oidCertBag, typedBytes{oidX509Certificate, der}, trusted})
	}
	contents, err := asn1.Marshal(bags)
	if err != nil {
		return nil, err
	}
	safe, err := asn1.Marshal([]typedBytes{{oidData, contents}})
	if err != nil {
		return nil, err
	}
	return asn1.Marshal(pfx{Version: 3, AuthSafe: typedBytes{oidData, safe}})
}
