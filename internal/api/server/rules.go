package server

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sandstile/sandstile/internal/api"
)

type decisionInput struct {
	ID   string `path:"id"`
	Body api.Decision
}

func (s *server) addRuleRoutes() {
	route(s, operation("list-rules", http.MethodGet, "/v1/rules", "List the rules in force"),
		func(ctx context.Context, in *sessionQuery) (*body[api.Page[api.Rule]], error) {
			return whole(s.Sessions.Rules(ctx, in.Session))
		})

	route(s, created(operation("add-rule", http.MethodPost, "/v1/rules", "Make a rule")),
		func(ctx context.Context, in *body[api.RuleSpec]) (*body[api.MadeRule], error) {
			rule, err := s.Sessions.AddRule(ctx, in.Body)
			return one(rule, err)
		})

	route(s, s.mayWarn(operation("remove-rule", http.MethodDelete, "/v1/rules/{id}", "Remove a rule")),
		func(ctx context.Context, in *idPath) (*huma.StreamResponse, error) {
			if err := s.Sessions.RemoveRule(ctx, in.ID); err != nil {
				return nil, err
			}
			return warned(s.Sessions.AwaitStored(ctx)), nil
		})
}
