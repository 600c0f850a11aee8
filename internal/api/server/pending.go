package server

import (
	"context"
	"net/http"

	"github.com/sandstile/sandstile/internal/api"
)

type decisionInput struct {
	ID   string `path:"id"`
	Body api.Decision
}

func (s *server) addPendingRoutes() {
	route(s, operation("list-pending", http.MethodGet, "/v1/pending", "List the pending entries"),
		func(ctx context.Context, in *sessionQuery) (*body[api.Page[api.Pending]], error) {
			return respondWithList(s.Sessions.Pending(ctx, in.Session))
		})

	route(s, operation("decide", http.MethodPost, "/v1/pending/{id}/decision", "Allow or deny a pending entry by adding a rule for it"),
		func(ctx context.Context, in *decisionInput) (*body[api.MadeRule], error) {
			return one(s.Sessions.Decide(ctx, in.ID, in.Body))
		})

	route(s, operation("dismiss", http.MethodDelete, "/v1/pending/{id}", "Dismiss a pending entry and refuse its held requests"),
		func(_ context.Context, in *idPath) (*struct{}, error) {
			return nil, s.Sessions.Dismiss(in.ID)
		})
}
