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
