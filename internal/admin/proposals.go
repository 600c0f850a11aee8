package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/sandstile/sandstile/internal/patch"
	"github.com/sandstile/sandstile/internal/session"
)

const (
	proposalsPath = sandboxPath + "/proposals"
	// gitPatience ends a git or gh that waits for something which only a terminal could give.
	gitPatience = 10 * time.Minute
)

// A Proposal is a sandbox's changes, checked.
type Proposal struct {
	ID           string         `json:"id,omitempty" doc:"For the consent; only if there can be one"`
	Repositories []patch.Report `json:"repositories" nullable:"false" doc:"Those with changes"`
	Fixes        string         `json:"fixes,omitempty" doc:"The only branch that the session pushes to, if it has one"`
}

// Carried is what has come of a consent.
type Carried struct {
	Outcomes []patch.Outcome `json:"outcomes,omitempty"`
	Failure  string          `json:"failure,omitempty" doc:"Why the rest of a push was not done"`
}

// PushSettings are what the configuration says under push.
type PushSettings struct {
	Automatic patch.Automatic `json:"automatic"`
}

type proposalInput struct {
	Session string `path:"session" doc:"A session's id or name"`
	Body    patch.Request
}

type consentInput struct {
	Session string `path:"session" doc:"A session's id or name"`
	ID      string `path:"id"`
	Body    patch.Consent
}

func (s *server) addProposalRoutes() {
	route(s, created(operation("propose", http.MethodPost, proposalsPath, "Check a sandbox's changes, and show what would be applied or pushed")),
		func(ctx context.Context, in *proposalInput) (*body[Proposal], error) {
			return one(s.propose(ctx, in.Session, in.Body))
		})
	route(s, operation("consent", http.MethodPost, proposalsPath+"/{id}/consent", "Apply or push a proposal, just as it was shown"),
		func(ctx context.Context, in *consentInput) (*body[Carried], error) {
			return one(s.carry(context.WithoutCancel(ctx), in.Session, in.ID, in.Body))
		})
	route(s, operation("get-push-settings", http.MethodGet, "/v1/push/settings", "Show what the configuration says about pushes"),
		func(context.Context, *struct{}) (*body[PushSettings], error) {
			return one(PushSettings{s.Automatic()}, nil)
		})
}

func (s *server) propose(ctx context.Context, name string, request patch.Request) (Proposal, error) {
	of, err := s.Sessions.Find(ctx, name)
	if err != nil {
		return Proposal{}, err
	}
	kept, err := s.Sandboxes.Kept(ctx, of.ID)
	if err != nil {
		return Proposal{}, err
	}
	changes, stale, err := s.Sandboxes.Changes(ctx, of.ID)
	if err != nil {
		return Proposal{}, err
	}
	defer changes.Close()
	if stale != nil {
		return Proposal{}, conflict(StaleError(stale.Error()))
	}

	ctx, cancel := withGitPatience(ctx)
	defer cancel()
	p, err := patch.Prepare(ctx, patch.Work{ID: of.ID, Session: of.Name, Sources: kept.Plan.Repositories, Changes: changes, Secrets: s.secretIn}, request)
	if err != nil {
		return Proposal{}, conflict(err)
	}
	err = p.FillDiffs(ctx)
	shown := Proposal{Repositories: p.Reports(), Fixes: p.Fixes()}
	if err != nil || request.Action == patch.Show || p.Allows(patch.FullConsent()) != nil {
		p.Close()
		return shown, conflict(err)
	}
	shown.ID = s.Proposals.Add(of.ID, p)
	return shown, nil
}

func (s *server) carry(ctx context.Context, name, id string, consent patch.Consent) (Carried, error) {
	of, err := s.Sessions.Find(ctx, name)
	if err != nil {
		return Carried{}, err
	}
	p := s.Proposals.Take(of.ID, id)
	if p == nil {
		return Carried{}, session.Errorf(session.ErrNotFound, "this proposal has been used, or has waited too long: check the changes again")
	}
	defer p.Close()
	if !of.Kept {
		return Carried{}, conflict(errors.New("the changes have been discarded meanwhile"))
	}

	ctx, cancel := withGitPatience(ctx)
	defer cancel()
	outcomes, err := p.Carry(ctx, consent)
	switch {
	case err != nil && len(outcomes) > 0:
		return Carried{outcomes, err.Error()}, nil
	case err == nil && p.EndsSession():
		if err := s.Sessions.End(ctx, of.ID, session.ByUser); err != nil && !errors.Is(err, session.ErrNotFound) {
			return Carried{outcomes, "the session is still open: " + err.Error()}, nil
		}
		if warning := s.Sessions.AwaitStored(ctx); warning != "" {
			return Carried{outcomes, "the session has ended: " + warning}, nil
		}
	}
	return Carried{Outcomes: outcomes}, conflict(err)
}

func withGitPatience(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, gitPatience, fmt.Errorf("git or gh took over %s: use the command, on a terminal", gitPatience))
}

// StaleError is for changes that must not leave, since the latest could not be stored.
func StaleError(why string) error {
	return errors.New("the sandbox's latest changes cannot be stored, and sandstile diff has only earlier ones: " + why)
}

// conflict marks an error that comes from the state of a repository, and not from the store.
func conflict(err error) error {
	if err == nil {
		return nil
	}
	return session.Errorf(session.ErrConflict, "%v", err)
}
