package server

import (
	"context"
	"net/http"

	"github.com/sandstile/sandstile/internal/api"
)

func (s *server) addCredentialRoutes() {
	route(s, operation("list-credentials", http.MethodGet, "/v1/credentials", "List the credentials and their health, never their values"),
		func(ctx context.Context, _ *struct{}) (*body[api.Page[api.Credential]], error) {
			return whole(s.Sessions.Credentials(ctx), nil)
		})
	route(s, operation("search-for-credentials", http.MethodPost, "/v1/credentials/search", "Say whether a text holds a real credential"),
		func(ctx context.Context, in *body[api.SecretSearch]) (*body[api.SecretSearchResult], error) {
			holds, err := s.secretIn(ctx, in.Body.Text)
			return one(api.SecretSearchResult{Holds: holds}, err)
		})
}

func (s *server) secretIn(ctx context.Context, text []byte) (string, error) {
	if s.Tokens.areIn(text) {
		return "Sandstile's admin token", nil
	}
	if name := s.Sessions.CredentialIn(ctx, text); name != "" {
		return "the credential " + name, nil
	}
	return "", nil
}
