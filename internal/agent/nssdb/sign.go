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

// signedAttributes are those of a trust object that NSS ignores without a signature.
var signedAttributes = []attribute{attrServerAuth, attrClientAuth, attrCodeSigning, attrEmailProtection, attrStepUpApproved, attrSHA1, attrMD5}

// signTrust returns the file of keys with the signatures of our trust object.
//
// A file that has had no password set needs none, because NSS signs all objects when
// the first is set. Otherwise we sign with the empty password, which is what Chromium
// sets. NSS checks no signature of a file with another password until that is entered.
func signTrust(ctx context.Context, content []byte, trust object) ([]byte, error) {
	keys, err := open(ctx, content, "nssPrivate")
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
		return keys.content()
	}
	if err != nil {
		return nil, err
	}
	passwordKey := sha1.Sum(salt) // of the salt and then the password
	for _, a := range signedAttributes {
		signature, err := sign(passwordKey[:], slices.Concat(number(trustID), number(uint32(a)), trust[a]))
		if err != nil {
			return nil, err
		}
		name := fmt.Sprintf("sig_cert_%08x_%08x", trustID, a)
		if _, err := keys.conn.ExecContext(ctx, "INSERT OR REPLACE INTO metaData (id, item1) VALUES (?, ?)", name, signature); err != nil {
			return nil, err
		}
	}
	return keys.content()
}

var (
	oidPBMAC1     = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 5, 14}
	oidPBKDF2     = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 5, 12}
	oidHMACSHA256 = asn1.ObjectIdentifier{1, 2, 840, 113549, 2, 9}
)

// The structures of PBMAC1, from RFC 8018.
type (
	algorithm struct {
		ID         asn1.ObjectIdentifier
		Parameters any
	}
	function      struct{ ID asn1.ObjectIdentifier }
	macParameters struct {
		KeyDerivation algorithm
		MAC           function
	}
	derivationParameters struct {
		Salt                  []byte
		Iterations, KeyLength int
		Function              function
	}
	signature struct {
		Algorithm algorithm
		MAC       []byte
	}
)

// sign needs neither a random salt nor many iterations, since the password is no secret.
func sign(passwordKey, message []byte) ([]byte, error) {
	salt := sha256.Sum256(message)
	key, err := pbkdf2.Key(sha256.New, string(passwordKey), salt[:], 1, sha256.Size)
	if err != nil {
		return nil, err
	}
	mac := hmac.New(sha256.New, key)
	mac.Write(message)
	derivation := algorithm{oidPBKDF2, derivationParameters{salt[:], 1, sha256.Size, function{oidHMACSHA256}}}
	return asn1.Marshal(signature{algorithm{oidPBMAC1, macParameters{derivation, function{oidHMACSHA256}}}, mac.Sum(nil)})
}
