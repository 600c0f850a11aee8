package admin

import (
	"context"
	"net/http"

	"github.com/sandstile/sandstile/internal/session"
)

func (s *server) addCredentialRoutes() {
	route(s, operation("list-credentials", http.MethodGet, "/v1/credentials", "List the credentials and their health, never their values"),
		func(ctx context.Context, _ *struct{}) (*body[Page[session.Credential]], error) {
			return whole(s.Sessions.Credentials(ctx), nil)
		})
}
