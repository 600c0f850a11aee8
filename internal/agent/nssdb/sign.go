package nssdb

import (
	"context"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha1"
	"crypto/sha256"
	"database/sql"
	"encoding/asn1"
	"errors"
	"fmt"
	"slices"
)

// signedAttributes are the attributes of a trust object that NSS ignores unless they are signed.
var signedAttributes = []attribute{attrServerAuth, attrClientAuth, attrCodeSigning, attrEmailProtection, attrStepUpApproved, attrSHA1, attrMD5}

// signTrust returns the keys file with signatures for the trust object added.
//
// A file on which no password has been set needs no signatures, because NSS signs all objects when the
// first password is set. Otherwise the signatures use the empty password, which is the one that
// Chromium sets. If the file has another password, NSS checks no signatures until the user enters it.
func signTrust(ctx context.Context, content []byte, trust object) ([]byte, error) {
	keys, err := openMemoryDB(ctx, content, "nssPrivate")
	if err != nil {
		return nil, err
	}
	defer keys.close()

	var salt []byte
	_, err = keys.conn.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS metaData (id PRIMARY KEY UNIQUE ON CONFLICT REPLACE, item1, item2)")
	if err == nil {
		err = keys.conn.QueryRowContext(ctx, "SELECT item1 FROM metaData WHERE id = 'password'").Scan(&salt)
	}
	if errors.Is(err, sql.ErrNoRows) {
		return keys.serialize()
	}
	if err != nil {
		return nil, err
	}
	// The key is the hash of the salt followed by the password, which is empty.
	passwordKey := sha1.Sum(salt)
	for _, a := range signedAttributes {
		signature, err := sign(passwordKey[:], slices.Concat(encodeUint32(trustID), encodeUint32(uint32(a)), trust[a]))
		if err != nil {
			return nil, err
		}
		name := fmt.Sprintf("sig_cert_%08x_%08x", trustID, a)
		if _, err := keys.conn.ExecContext(ctx, "INSERT OR REPLACE INTO metaData (id, item1) VALUES (?, ?)", name, signature); err != nil {
			return nil, err
		}
	}
	return keys.serialize()
}

var (
	oidPBMAC1     = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 5, 14}
	oidPBKDF2     = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 5, 12}
	oidHMACSHA256 = asn1.ObjectIdentifier{1, 2, 840, 113549, 2, 9}
)

// These are the ASN.1 structures of PBMAC1 (RFC 8018).
type (
	algorithm struct {
		ID         asn1.ObjectIdentifier
		Parameters any
	}
	algorithmID   struct{ ID asn1.ObjectIdentifier }
	macParameters struct {
		KeyDerivation algorithm
		MAC           algorithmID
	}
	derivationParameters struct {
		Salt                  []byte
		Iterations, KeyLength int
		Function              algorithmID
	}
	signature struct {
		Algorithm algorithm
		MAC       []byte
	}
)

// sign returns a PBMAC1 signature. It needs neither a random salt nor many iterations, because the
// password is not secret.
func sign(passwordKey, message []byte) ([]byte, error) {
	salt := sha256.Sum256(message)
	key, err := pbkdf2.Key(sha256.New, string(passwordKey), salt[:], 1, sha256.Size)
	if err != nil {
		return nil, err
	}
	mac := hmac.New(sha256.New, key)
	mac.Write(message)
	derivation := algorithm{oidPBKDF2, derivationParameters{salt[:], 1, sha256.Size, algorithmID{oidHMACSHA256}}}
	return asn1.Marshal(signature{algorithm{oidPBMAC1, macParameters{derivation, algorithmID{oidHMACSHA256}}}, mac.Sum(nil)})
}
