package server

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sandstile/sandstile/internal/api"
)

func (s *server) addRuleRoutes() {
	register(s, operation("list-rules", http.MethodGet, "/v1/rules", "List the rules in force"),
		func(ctx context.Context, in *sessionQuery) (*jsonBody[api.Page[api.Rule]], error) {
			return respondWithList(s.Sessions.Rules(ctx, in.Session))
		})

	register(s, withStatusCreated(operation("add-rule", http.MethodPost, "/v1/rules", "Add a rule")),
		func(ctx context.Context, in *jsonBody[api.RuleSpec]) (*jsonBody[api.MadeRule], error) {
			return respond(s.Sessions.AddRule(ctx, in.Body))
		})

	register(s, s.withWarningResponse(operation("remove-rule", http.MethodDelete, "/v1/rules/{id}", "Remove a rule")),
		func(ctx context.Context, in *idPath) (*huma.StreamResponse, error) {
			if err := s.Sessions.RemoveRule(ctx, in.ID); err != nil {
				return nil, err
			}
			return respondWithWarning(s.Sessions.AwaitStored(ctx)), nil
		})
}

type decisionInput struct {
	ID   string `path:"id"`
	Body api.Decision
}

func (s *server) addPendingRoutes() {
	register(s, operation("list-pending", http.MethodGet, "/v1/pending", "List the pending entries"),
		func(ctx context.Context, in *sessionQuery) (*jsonBody[api.Page[api.Pending]], error) {
			return respondWithList(s.Sessions.Pending(ctx, in.Session))
		})

	register(s, operation("decide", http.MethodPost, "/v1/pending/{id}/decision", "Allow or deny a pending entry by adding a rule for it"),
		func(ctx context.Context, in *decisionInput) (*jsonBody[api.MadeRule], error) {
			return respond(s.Sessions.Decide(ctx, in.ID, in.Body))
		})

	register(s, operation("dismiss", http.MethodDelete, "/v1/pending/{id}", "Dismiss a pending entry and refuse its held requests"),
		func(_ context.Context, in *idPath) (*struct{}, error) {
			return nil, s.Sessions.Dismiss(in.ID)
		})
}
