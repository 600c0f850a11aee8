package admin

import (
	"context"
	"net/http"

	"github.com/sandstile/sandstile/internal/session"
)

type decisionInput struct {
	ID   string `path:"id"`
	Body session.Decision
}

func (s *server) addPendingRoutes() {
	route(s, operation("list-pending", http.MethodGet, "/v1/pending", "List the pending entries"),
		func(ctx context.Context, in *sessionQuery) (*body[Page[session.Pending]], error) {
			return whole(s.Sessions.Pending(ctx, in.Session))
		})

	route(s, operation("decide", http.MethodPost, "/v1/pending/{id}/decision", "Decide a pending entry by making its rule"),
		func(ctx context.Context, in *decisionInput) (*body[session.MadeRule], error) {
			rule, err := s.Sessions.Decide(ctx, in.ID, in.Body)
			return &body[session.MadeRule]{rule}, err
		})

	route(s, operation("dismiss", http.MethodDelete, "/v1/pending/{id}", "Dismiss a pending entry and refuse what it held"),
		func(_ context.Context, in *idPath) (*struct{}, error) {
			return nil, s.Sessions.Dismiss(in.ID)
		})
}

func (s *server) addRuleRoutes() {
	route(s, operation("list-rules", http.MethodGet, "/v1/rules", "List the rules in force"),
		func(ctx context.Context, in *sessionQuery) (*body[Page[session.Rule]], error) {
			return whole(s.Sessions.Rules(ctx, in.Session))
		})

	route(s, created(operation("add-rule", http.MethodPost, "/v1/rules", "Make a rule")),
		func(ctx context.Context, in *body[session.RuleSpec]) (*body[session.MadeRule], error) {
			rule, err := s.Sessions.AddRule(ctx, in.Body)
			return &body[session.MadeRule]{rule}, err
		})

	route(s, operation("remove-rule", http.MethodDelete, "/v1/rules/{id}", "Remove a rule"),
		func(ctx context.Context, in *idPath) (*struct{}, error) {
			return nil, s.Sessions.RemoveRule(ctx, in.ID)
		})
}
