package testcloud

import (
	"cmp"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"
)

const (
	// TokenHost serves Google's token endpoint.
	TokenHost = "oauth2.googleapis.com"

	tokenURL = "https://" + TokenHost + "/token"
	email    = "agent@made-up.iam.gserviceaccount.com"
)

var privateKey = sync.OnceValue(func() *rsa.PrivateKey {
	key, _ := rsa.GenerateKey(rand.Reader, 2048) // The size is valid.
	return key
})

// PrivateKeyPEM returns the key of the made-up service account.
func PrivateKeyPEM() string {
	der, _ := x509.MarshalPKCS8PrivateKey(privateKey()) // The key is valid.
	return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
}

// ServiceAccountKey returns the JSON key of the made-up service account.
func ServiceAccountKey() string {
	return fmt.Sprintf(`{"type":"service_account","client_email":%q,"private_key":%q,"token_uri":%q}`, email, PrivateKeyPEM(), tokenURL)
}

// ServeToken answers a request for a token with this one, if the service account has signed the request.
func ServeToken(w http.ResponseWriter, r *http.Request, token string, lifetime time.Duration) {
	w.Header().Set("Content-Type", "application/json")
	if r.URL.Path != "/token" || r.PostFormValue("grant_type") != "urn:ietf:params:oauth:grant-type:jwt-bearer" || !isValidAssertion(r.PostFormValue("assertion"), cmp.Or(r.Host, r.URL.Host)) {
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, `{"error":"invalid_grant","error_description":%q}`, r.PostForm.Encode())
		return
	}
	fmt.Fprintf(w, `{"access_token":%q,"expires_in":%.0f,"token_type":"Bearer"}`, token, lifetime.Seconds())
}

func isValidAssertion(assertion, host string) bool {
	parts := strings.Split(assertion, ".")
	if len(parts) != 3 {
		return false
	}
	var claims struct {
		Iss, Aud, Scope string
		Exp             int64
	}
	payload, _ := base64.RawURLEncoding.DecodeString(parts[1])
	signature, _ := base64.RawURLEncoding.DecodeString(parts[2])
	hash := sha256.Sum256([]byte(parts[0] + "." + parts[1]))
	return json.Unmarshal(payload, &claims) == nil && rsa.VerifyPKCS1v15(&privateKey().PublicKey, crypto.SHA256, hash[:], signature) == nil &&
		claims.Iss == email && claims.Aud == "https://"+host+"/token" && claims.Scope == "https://www.googleapis.com/auth/cloud-platform" && claims.Exp > time.Now().Unix()
}
