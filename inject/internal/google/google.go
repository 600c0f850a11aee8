// Package google gets access tokens for Google Cloud with the JSON files that its console and gcloud write.
//
// It accepts a service account's key, and a user's application default credentials. The refresh token in
// those can be redeemed any number of times, so that signs nobody out. The other types of file name
// programs to run and URLs to fetch, and are left to gcloud as a source's command.
package google

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/jwt"

	"github.com/sandstile/sandstile/inject/internal/source"
)

const (
	defaultTokenURL = "https://oauth2.googleapis.com/token" //nolint:gosec // This is no secret.
	scope           = "https://www.googleapis.com/auth/cloud-platform"
)

type keyFile struct {
	Type     string `json:"type"`
	TokenURL string `json:"token_uri"`

	Email        string `json:"client_email"`
	PrivateKey   string `json:"private_key"`
	PrivateKeyID string `json:"private_key_id"`

	ClientID     string `json:"client_id"`
	ClientSecret string `json:"client_secret"`
	RefreshToken string `json:"refresh_token"`
}

// ReadKey is a [source.Parser]'s ReadKey.
func ReadKey(document []byte) (secret string, _ source.Fetcher, _ error) {
	var key keyFile
	if json.Unmarshal(document, &key) != nil {
		return "", nil, errors.New("holds JSON that is not one of Google's credential files")
	}
	key.TokenURL = cmp.Or(key.TokenURL, defaultTokenURL)
	if !strings.HasPrefix(key.TokenURL, "https://") {
		return "", nil, errors.New("has a token_uri that does not start with https://")
	}
	switch key.Type {
	case "service_account":
		block, _ := pem.Decode([]byte(key.PrivateKey))
		if block == nil || key.Email == "" {
			return "", nil, errors.New("lacks client_email, or a private_key in PEM: download a new JSON key for the service account")
		}
		// The first third of an RSA key is a fixed header and the public key. Masking it would find other
		// keys too, and would let a sandbox extend what it knows into the rest by guessing.
		text := base64.StdEncoding.EncodeToString(block.Bytes)
		return text[len(text)/3:], key.fetch, nil
	case "authorized_user":
		if key.RefreshToken == "" {
			return "", nil, errors.New("has no refresh_token: run `gcloud auth application-default login`")
		}
		return key.RefreshToken, key.fetch, nil
	}
	return "", nil, errors.New("holds JSON whose type is neither service_account nor authorized_user: " +
		"for any other, use command: [gcloud, auth, application-default, print-access-token]")
}

func (key keyFile) fetch(ctx context.Context, transport *http.Transport) (source.Fetched, error) {
	defer transport.CloseIdleConnections()
	client := &http.Client{
		Transport:     contextTransport{ctx, transport},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	token, err := key.tokenSource(context.WithValue(ctx, oauth2.HTTPClient, client)).Token()
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return source.Fetched{}, key.explain(refusal)
	} else if err != nil {
		return source.Fetched{}, fmt.Errorf("got no token from Google: %w", err)
	}
	return source.Fetched{Token: token.AccessToken, Expires: token.Expiry}, nil
}

func (key keyFile) tokenSource(ctx context.Context) oauth2.TokenSource {
	if key.Type == "service_account" {
		config := jwt.Config{Email: key.Email, PrivateKey: []byte(key.PrivateKey), PrivateKeyID: key.PrivateKeyID, Scopes: []string{scope}, TokenURL: key.TokenURL}
		return config.TokenSource(ctx)
	}
	config := oauth2.Config{ClientID: key.ClientID, ClientSecret: key.ClientSecret, Endpoint: oauth2.Endpoint{TokenURL: key.TokenURL, AuthStyle: oauth2.AuthStyleInParams}}
	return config.TokenSource(ctx, &oauth2.Token{RefreshToken: key.RefreshToken})
}

// explain quotes only the error's code, because the rest of an answer may repeat the request.
func (key keyFile) explain(refusal *oauth2.RetrieveError) error {
	var answer struct {
		Code string `json:"error"`
	}
	_ = json.Unmarshal(refusal.Body, &answer) // A proxy's answer has no code.
	hint := "check that the service account's key is enabled, and that this machine's clock is right"
	if key.Type == "authorized_user" {
		hint = "run `gcloud auth application-default login`"
	}
	if refusal.Response.StatusCode >= http.StatusInternalServerError {
		hint = "the next request tries again"
	}
	return fmt.Errorf("got no token from Google, which answered %d %+.30q; %s", refusal.Response.StatusCode, answer.Code, hint)
}

// A contextTransport gives each request a context, which package jwt does not do.
type contextTransport struct {
	ctx  context.Context
	next http.RoundTripper
}

func (t contextTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	return t.next.RoundTrip(r.WithContext(t.ctx))
}
