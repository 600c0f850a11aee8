package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/changes/patch"
	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/server/session"
)

const (
	proposalsPath = sandboxPath + "/proposals"
	// gitPatience ends a git or gh that waits for something which only a terminal could give.
	gitPatience = 10 * time.Minute
)

// ErrDiscarded is for a proposal that has outlasted its changes.
var ErrDiscarded = errors.New("the changes have been discarded meanwhile")

var errProposalGone = session.Errorf(session.ErrNotFound, "this proposal has been used, or has waited too long: check the changes again")

type proposalInput struct {
	Session string `path:"session" doc:"A session's id or name"`
	Body    patch.Request
}

type consentInput struct {
	Session string `path:"session" doc:"A session's id or name"`
	ID      string `path:"id"`
	Body    patch.Consent
}

type diffInput struct {
	Session    string `path:"session" doc:"A session's id or name"`
	ID         string `path:"id" doc:"A proposal's diff_id"`
	Repository string `query:"repository" required:"true"`
	File       int    `query:"file" required:"true" doc:"Its index in the repository's files"`
	Offset     int64  `query:"offset"`
}

func (s *server) addProposalRoutes() {
	route(s, created(operation("propose", http.MethodPost, proposalsPath, "Check a sandbox's changes, and show what would be applied or pushed")),
		func(ctx context.Context, in *proposalInput) (*body[api.Proposal], error) {
			return one(s.propose(ctx, in.Session, in.Body))
		})
	route(s, operation("read-diff", http.MethodGet, proposalsPath+"/{id}/diff", "Read a piece of one file's whole diff, as text"),
		func(ctx context.Context, in *diffInput) (*body[patch.DiffPage], error) {
			return one(s.readDiff(ctx, in))
		})
	route(s, operation("consent", http.MethodPost, proposalsPath+"/{id}/consent", "Apply or push a proposal, just as it was shown"),
		func(ctx context.Context, in *consentInput) (*body[api.Carried], error) {
			return one(s.carry(context.WithoutCancel(ctx), in.Session, in.ID, in.Body))
		})
	route(s, operation("get-push-settings", http.MethodGet, "/v1/push/settings", "Show what the configuration says about pushes"),
		func(context.Context, *struct{}) (*body[api.PushSettings], error) {
			return one(api.PushSettings{Automatic: s.Automatic()}, nil)
		})
}

func (s *server) propose(ctx context.Context, name string, request patch.Request) (api.Proposal, error) {
	of, err := s.Sessions.Find(ctx, name)
	if err != nil {
		return api.Proposal{}, err
	}
	read := time.Now().UTC()
	changes, stale, err := s.Sandboxes.Changes(ctx, of.ID)
	if err != nil {
		return api.Proposal{}, err
	}
	defer changes.Close()
	if stale != nil {
		return api.Proposal{}, conflict(StaleError(stale.Error()))
	}
	// The plan is read after the changes, since a resume may have let in another secret meanwhile.
	kept, err := s.Sandboxes.Kept(ctx, of.ID)
	if err != nil {
		return api.Proposal{}, err
	}
	accepted, err := kept.Plan.AcceptedSecrets()
	if err != nil {
		return api.Proposal{}, conflict(err)
	}

	ctx, cancel := withGitPatience(ctx)
	defer cancel()
	prepare := func(request patch.Request) (*patch.Proposal, error) {
		if _, err := changes.Seek(0, io.SeekStart); err != nil {
			return nil, err
		}
		return patch.Prepare(ctx, patch.Work{ID: of.ID, Session: of.Name, Sources: kept.Plan.Repositories, Changes: changes, Secrets: s.secretIn, Accepted: accepted, Scratch: s.Scratch}, request)
	}
	p, err := prepare(request)
	if err != nil {
		return api.Proposal{}, conflict(err)
	}
	p = p.ShowingOtherFiles(prepare)
	err = p.FillDiffs(ctx)
	shown := api.Proposal{Time: read, Repositories: p.Reports(), Fixes: p.Fixes(), Rest: p.Rest()}
	for _, left := range kept.LeftOut { // an earlier sandbox's are not in the changes
		if left.Volume != "" {
			shown.LeftOut = append(slices.DeleteFunc(shown.LeftOut, func(l repo.LeftOut) bool { return l.Path == left.Path && l.Volume == "" }), left)
		}
	}
	mayCarry := request.Action != patch.Show && p.Allows(patch.FullConsent()) == nil
	if err != nil || !mayCarry && !p.HasMoreToRead() {
		p.Close()
		return shown, conflict(err)
	}
	if shown.DiffID = s.Proposals.Add(of.ID, p); mayCarry {
		shown.ID = shown.DiffID
	}
	if now, err := s.Sessions.Find(context.WithoutCancel(ctx), of.ID); err != nil || !now.Kept { // a discard did not meet this proposal
		s.Proposals.Drop(of.ID)
		return api.Proposal{}, cmp.Or(err, conflict(ErrDiscarded))
	}
	return shown, nil
}

func (s *server) readDiff(ctx context.Context, in *diffInput) (patch.DiffPage, error) {
	of, err := s.Sessions.Find(ctx, in.Session)
	if err != nil {
		return patch.DiffPage{}, err
	}
	p := s.Proposals.Peek(of.ID, in.ID)
	if p == nil {
		return patch.DiffPage{}, errProposalGone
	}
	page, err := p.ReadDiff(ctx, in.Repository, in.File, in.Offset)
	if errors.Is(err, patch.ErrNoSuchDiff) {
		return page, session.Errorf(session.ErrInvalid, "%v", err)
	}
	return page, conflict(err)
}

func (s *server) carry(ctx context.Context, name, id string, consent patch.Consent) (api.Carried, error) {
	of, err := s.Sessions.Find(ctx, name)
	if err != nil {
		return api.Carried{}, err
	}
	if !of.Kept {
		return api.Carried{}, conflict(ErrDiscarded)
	}
	p := s.Proposals.Take(of.ID, id)
	if p == nil {
		return api.Carried{}, errProposalGone
	}
	defer p.Close()

	ctx, cancel := withGitPatience(ctx)
	defer cancel()
	var carried api.Carried
	recorder := PushRecorder{Session: of.ID, Record: s.recordPush, Warn: func(warning string) { carried.Warning = warning }}
	carried.Outcomes, err = recorder.Carry(ctx, p, consent)
	switch {
	case err != nil && len(carried.Outcomes) > 0:
		carried.Failure, err = err.Error(), nil
	case err == nil && p.EndsSession():
		if err := s.Sessions.End(ctx, of.ID, api.EndingUser); err != nil && !errors.Is(err, session.ErrNotFound) {
			carried.Failure = "the session is still open: " + err.Error()
		} else if warning := s.Sessions.AwaitStored(ctx); warning != "" {
			carried.Failure = "the session has ended: " + warning
		}
	}
	return carried, conflict(err)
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
