// Package nssdb adds a CA certificate to an NSS database, which is where Chromium on Linux looks for
// the roots that a user trusts. It does the job of `certutil -A` without needing that program. Start
// reading at [Database.Add].
//
// The database consists of two SQLite files. Each row is a PKCS #11 object, and each column is an
// attribute, named "a" followed by the attribute's number in hex.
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
)

// Folder is where Chromium first looks for the database, relative to the home.
const Folder = ".pki/nssdb"

// These are the names of a database's files.
const (
	CertificatesFile = "cert9.db"
	KeysFile         = "key4.db"
)

// A Database holds the content of the two files. The zero value is a database that does not exist yet.
type Database struct {
	Certificates, Keys []byte
}

const nickname = "Sandstile"

// NSS picks a random 30-bit id for each object. Sandstile's ids are fixed, so that a new CA replaces
// the previous one.
const (
	certificateID = 0x35a4d571
	trustID       = certificateID + 1
)

type attribute uint32

// These attributes come from PKCS #11 and from NSS's extensions to it.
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

// These are values of the attributes.
const (
	classCertificate = 1
	classTrust       = 0xce534353
	typeX509         = 0
	trustedCA        = 0xce534352
	mustVerify       = 0xce534353
)

// An object holds the values of one row, by attribute.
type object map[attribute][]byte

// Add returns the database with a CA, given as PEM, added and trusted for servers only. It keeps all
// other entries, except for a CA that an earlier Add put there. If the database already has the CA, it
// is returned unchanged. The result is deterministic.
func (d Database) Add(ctx context.Context, caPEM string) (Database, error) {
	block, _ := pem.Decode([]byte(caPEM))
	if block == nil {
		return d, errors.New("the CA is not in PEM form")
	}
	certificate, trust, err := caObjects(block.Bytes)
	if err != nil {
		return d, err
	}

	certificates, err := openMemoryDB(ctx, d.Certificates, "nssPublic")
	if err != nil {
		return d, fmt.Errorf("%s: %w", CertificatesFile, err)
	}
	defer certificates.close()
	var present, idTaken bool
	err = certificates.conn.QueryRowContext(ctx, `SELECT
		EXISTS (SELECT 1 FROM nssPublic WHERE a11 = ?), EXISTS (SELECT 1 FROM nssPublic WHERE id IN (?, ?) AND a3 IS NOT ?)`,
		block.Bytes, certificateID, trustID, []byte(nickname)).Scan(&present, &idTaken)
	switch {
	case err != nil:
		return d, fmt.Errorf("%s: %w", CertificatesFile, err)
	case present:
		return d, nil
	case idTaken:
		return d, fmt.Errorf("%s has another entry under the id of ours", CertificatesFile)
	}

	var added Database
	err = errors.Join(certificates.insertObject(ctx, certificateID, certificate), certificates.insertObject(ctx, trustID, trust))
	if err == nil {
		added.Certificates, err = certificates.serialize()
	}
	if err != nil {
		return d, fmt.Errorf("%s: %w", CertificatesFile, err)
	}
	added.Keys, err = signTrust(ctx, d.Keys, trust)
	if err != nil {
		return d, fmt.Errorf("%s: %w", KeysFile, err)
	}
	return added, nil
}

// caObjects returns the two rows that `certutil -A -t C,,` would create.
func caObjects(der []byte) (certificate, trust object, err error) {
	ca, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, nil, err
	}
	serial, err := asn1.Marshal(ca.SerialNumber)
	if err != nil {
		return nil, nil, err
	}
	shared := object{
		attrToken: {1}, attrPrivate: {0}, attrModifiable: {1},
		attrLabel: []byte(nickname), attrIssuer: ca.RawIssuer, attrSerialNumber: serial,
	}
	sha1Sum, md5Sum := sha1.Sum(der), md5.Sum(der)
	certificate = object{
		attrClass: encodeUint32(classCertificate), attrCertificateType: encodeUint32(typeX509),
		attrValue: der, attrSubject: ca.RawSubject, attrKeyID: ca.SubjectKeyId,
	}
	trust = object{
		attrClass: encodeUint32(classTrust), attrSHA1: sha1Sum[:], attrMD5: md5Sum[:], attrStepUpApproved: {0},
		attrServerAuth: encodeUint32(trustedCA), attrClientAuth: encodeUint32(mustVerify),
		attrCodeSigning: encodeUint32(mustVerify), attrEmailProtection: encodeUint32(mustVerify),
	}
	maps.Copy(certificate, shared)
	maps.Copy(trust, shared)
	return certificate, trust, nil
}

func encodeUint32(n uint32) []byte { return binary.BigEndian.AppendUint32(nil, n) }
