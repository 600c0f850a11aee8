package server

import (
	"context"
	"net/http"

	"github.com/sandstile/sandstile/internal/api"
)

func (s *server) addPendingRoutes() {
	route(s, operation("list-pending", http.MethodGet, "/v1/pending", "List the pending entries"),
		func(ctx context.Context, in *sessionQuery) (*body[api.Page[api.Pending]], error) {
			return whole(s.Sessions.Pending(ctx, in.Session))
		})

	route(s, operation("decide", http.MethodPost, "/v1/pending/{id}/decision", "Decide a pending entry by making its rule"),
		func(ctx context.Context, in *decisionInput) (*body[api.MadeRule], error) {
			rule, err := s.Sessions.Decide(ctx, in.ID, in.Body)
			return one(rule, err)
		})

	route(s, operation("dismiss", http.MethodDelete, "/v1/pending/{id}", "Dismiss a pending entry and refuse what it held"),
		func(_ context.Context, in *idPath) (*struct{}, error) {
			return nil, s.Sessions.Dismiss(in.ID)
		})
}
