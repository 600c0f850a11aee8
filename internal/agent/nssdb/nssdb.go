// Package nssdb adds a CA to an NSS database, which is where Chromium on Linux
// looks for the roots that a user trusts.
//
// The database is two SQLite files. Each row is a PKCS #11 object, and each column
// is an attribute, named "a" and the attribute's number in hex.
package nssdb

import (
	"context"
	"crypto/md5"
	"crypto/sha1"
	"crypto/x509"
	"encoding/asn1"
	"encoding/binary"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Folder is where Chromium looks first, under a home.
const Folder = ".pki/nssdb"

// The names of a database's files.
const (
	CertificatesFile = "cert9.db"
	KeysFile         = "key4.db"
)

// A Database is the content of the two files. The zero value is one that does not exist yet.
type Database struct {
	Certificates, Keys []byte
}

const nickname = "Sandstile"

// NSS picks an object's id at random from 30 bits. Ours are fixed, so that a new CA
// takes the place of an earlier one.
const (
	certificateID = 0x35a4d571
	trustID       = certificateID + 1
)

type attribute uint32

// The attributes that we set, from PKCS #11 and from NSS's additions to it.
const (
	attrClass           attribute = 0x0
	attrToken           attribute = 0x1
	attrPrivate         attribute = 0x2
	attrLabel           attribute = 0x3
	attrValue           attribute = 0x11
	attrCertificateType attribute = 0x80
	attrIssuer          attribute = 0x81
	attrSerialNumber    attribute = 0x82
	attrSubject         attribute = 0x101
	attrKeyID           attribute = 0x102
	attrModifiable      attribute = 0x170
	attrServerAuth      attribute = 0xce536358
	attrClientAuth      attribute = 0xce536359
	attrCodeSigning     attribute = 0xce53635a
	attrEmailProtection attribute = 0xce53635b
	attrStepUpApproved  attribute = 0xce536360
	attrSHA1            attribute = 0xce5363b4
	attrMD5             attribute = 0xce5363b5
)

// Their values.
const (
	classCertificate = 1
	classTrust       = 0xce534353
	typeX509         = 0
	trustedCA        = 0xce534352
	mustVerify       = 0xce534353
)

// An object is a row's values, by attribute.
type object map[attribute][]byte

// Add returns the database with a CA, given as PEM, that is trusted for servers alone.
// All else that it holds stays, except for a CA that Add put there earlier. A database
// that has the CA already is returned as it is. The same input gives the same bytes.
func (d Database) Add(ctx context.Context, caPEM string) (Database, error) {
	block, _ := pem.Decode([]byte(caPEM))
	if block == nil {
		return d, errors.New("the CA is not in PEM form")
	}
	certificate, trust, err := objectsFor(block.Bytes)
	if err != nil {
		return d, err
	}

	certificates, err := open(ctx, d.Certificates, "nssPublic")
	if err != nil {
		return d, fmt.Errorf("%s: %w", CertificatesFile, err)
	}
	defer certificates.close()
	var present, taken bool
	err = certificates.conn.QueryRowContext(ctx, `SELECT
		EXISTS (SELECT 1 FROM nssPublic WHERE a11 = ?), EXISTS (SELECT 1 FROM nssPublic WHERE id IN (?, ?) AND a3 IS NOT ?)`,
		block.Bytes, certificateID, trustID, []byte(nickname)).Scan(&present, &taken)
	switch {
	case err != nil:
		return d, fmt.Errorf("%s: %w", CertificatesFile, err)
	case present:
		return d, nil
	case taken:
		return d, fmt.Errorf("%s has another entry under the id of ours", CertificatesFile)
	}

	var added Database
	if err = errors.Join(certificates.put(ctx, certificateID, certificate), certificates.put(ctx, trustID, trust)); err == nil {
		added.Certificates, err = certificates.content()
	}
	if err != nil {
		return d, fmt.Errorf("%s: %w", CertificatesFile, err)
	}
	if added.Keys, err = signTrust(ctx, d.Keys, trust); err != nil {
		return d, fmt.Errorf("%s: %w", KeysFile, err)
	}
	return added, nil
}

// objectsFor returns the two rows that `certutil -A -t C,,` would make.
func objectsFor(der []byte) (certificate, trust object, err error) {
	ca, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, nil, err
	}
	serial, err := asn1.Marshal(ca.SerialNumber)
	if err != nil {
		return nil, nil, err
	}
	shared := object{attrToken: {1}, attrPrivate: {0}, attrModifiable: {1}, attrLabel: []byte(nickname), attrIssuer: ca.RawIssuer, attrSerialNumber: serial}
	sha1Sum, md5Sum := sha1.Sum(der), md5.Sum(der)
	certificate = object{attrClass: number(classCertificate), attrCertificateType: number(typeX509), attrValue: der, attrSubject: ca.RawSubject, attrKeyID: ca.SubjectKeyId}
	trust = object{
		attrClass: number(classTrust), attrSHA1: sha1Sum[:], attrMD5: md5Sum[:], attrStepUpApproved: {0},
		attrServerAuth: number(trustedCA), attrClientAuth: number(mustVerify), attrCodeSigning: number(mustVerify), attrEmailProtection: number(mustVerify),
	}
	maps.Copy(certificate, shared)
	maps.Copy(trust, shared)
	return certificate, trust, nil
}

func number(n uint32) []byte { return binary.BigEndian.AppendUint32(nil, n) }

func (f file) put(ctx context.Context, id int, o object) error {
	columns, values := "id", []any{id}
	for _, a := range slices.Sorted(maps.Keys(o)) {
		columns, values = fmt.Sprintf("%s, a%x", columns, a), append(values, o[a])
	}
	_, err := f.conn.ExecContext(ctx, "INSERT OR REPLACE INTO nssPublic ("+columns+") VALUES (?"+strings.Repeat(", ?", len(o))+")", values...)
	return err
}
