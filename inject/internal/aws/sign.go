package aws

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/sandstile/sandstile/inject/internal/source"
)

// service is the name that both Bedrock's runtime and its control plane have in a signature.
const service = "bedrock"

// keyErrors are the types of the 403s that mean bad keys, as opposed to a missing permission.
var keyErrors = []string{"ExpiredTokenException", "UnrecognizedClientException", "InvalidSignatureException"}

// Sign adds a Signature Version 4 to out. The host, the escaped path and the body are those that the
// origin will get. Sign also puts out's query in the form that it has signed.
func Sign(out *http.Request, host, path string, body io.Reader, keys source.SignIn, region string) error {
	hash := sha256.New()
	if _, err := io.Copy(hash, body); err != nil {
		return err
	}
	// The signer covers every header that it sees, so it sees none that a transport or a proxy may change.
	signed := &http.Request{Method: out.Method, Host: host, URL: &url.URL{Scheme: "https", Opaque: "//" + host + path, RawQuery: out.URL.RawQuery}, Header: http.Header{}}
	for name, values := range out.Header {
		if name == "Content-Type" || name == "Content-Encoding" || strings.HasPrefix(name, "X-Amz") {
			signed.Header[name] = values
		}
	}
	credentials := aws.Credentials{AccessKeyID: keys.KeyID.Reveal(), SecretAccessKey: keys.Token.Reveal(), SessionToken: keys.SessionToken.Reveal()}
	if err := v4.NewSigner().SignHTTP(out.Context(), credentials, signed, hex.EncodeToString(hash.Sum(nil)), service, region, time.Now()); err != nil {
		return err
	}
	maps.Copy(out.Header, signed.Header)
	out.URL.RawQuery = signed.URL.RawQuery
	return nil
}

// RejectsKeys reports whether res says that a signature's keys are wrong or have expired.
func RejectsKeys(res *http.Response) bool {
	errorType, _, _ := strings.Cut(res.Header.Get("X-Amzn-Errortype"), ":")
	return res.StatusCode == http.StatusForbidden && slices.Contains(keyErrors, errorType)
}
