package server

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sandstile/sandstile/internal/api"
)

func (s *server) addRuleRoutes() {
	route(s, operation("list-rules", http.MethodGet, "/v1/rules", "List the rules in force"),
		func(ctx context.Context, in *sessionQuery) (*body[api.Page[api.Rule]], error) {
			return respondWithList(s.Sessions.Rules(ctx, in.Session))
		})

	route(s, created(operation("add-rule", http.MethodPost, "/v1/rules", "Add a rule")),
		func(ctx context.Context, in *body[api.RuleSpec]) (*body[api.MadeRule], error) {
			return one(s.Sessions.AddRule(ctx, in.Body))
		})

	route(s, s.withWarningResponse(operation("remove-rule", http.MethodDelete, "/v1/rules/{id}", "Remove a rule")),
		func(ctx context.Context, in *idPath) (*huma.StreamResponse, error) {
			if err := s.Sessions.RemoveRule(ctx, in.ID); err != nil {
				return nil, err
			}
			return respondWithWarning(s.Sessions.AwaitStored(ctx)), nil
		})
}
