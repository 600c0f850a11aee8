package server

import (
	"context"
	"net/http"

	"github.com/sandstile/sandstile/internal/api"
)

func (s *server) addCredentialRoutes() {
	register(s, operation("list-credentials", http.MethodGet, "/v1/credentials", "List the credentials and their health, without their secrets"),
		func(ctx context.Context, _ *struct{}) (*jsonBody[api.Page[api.Credential]], error) {
			return respondWithList(s.Sessions.Credentials(ctx), nil)
		})
	register(s, operation("search-for-credentials", http.MethodPost, "/v1/credentials/search", "Check whether a text contains a real credential or the admin token"),
		func(ctx context.Context, in *jsonBody[api.SecretSearch]) (*jsonBody[api.SecretSearchResult], error) {
			secretName, err := s.findSecret(ctx, in.Body.Text)
			return respond(api.SecretSearchResult{Holds: secretName}, err)
		})
}

// findSecret returns a phrase that names a secret in text, or "" if text contains none. It never
// fails; the error result lets it stand in for the same search made through the client.
func (s *server) findSecret(ctx context.Context, text []byte) (string, error) {
	if s.Tokens.appearIn(text) {
		return "Sandstile's admin token", nil
	}
	if name := s.Sessions.FindCredentialIn(ctx, text); name != "" {
		return "the credential " + name, nil
	}
	return "", nil
}
