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
	"github.com/sandstile/sandstile/internal/changes/archive"
	"github.com/sandstile/sandstile/internal/changes/patch"
	"github.com/sandstile/sandstile/internal/changes/patch/diffview"
	"github.com/sandstile/sandstile/internal/changes/publish"
	"github.com/sandstile/sandstile/internal/server/session"
)

const (
	proposalsPath = sandboxPath + "/proposals"
	// gitTimeout stops a git or gh process that waits for input which only a terminal could give.
	gitTimeout = 10 * time.Minute
)

var errProposalGone = session.Errorf(session.ErrNotFound, "this proposal has been used, or has waited too long: check the changes again")

type consentInput struct {
	Session string `path:"session" doc:"A session's id or name"`
	ID      string `path:"id"`
	Body    patch.Consent
}

type diffInput struct {
	Session    string `path:"session" doc:"A session's id or name"`
	ID         string `path:"id" doc:"A proposal's diff_id"`
	Repository string `query:"repository" required:"true"`
	File       int    `query:"file" required:"true" doc:"The file's index in the repository's list of files"`
	Offset     int64  `query:"offset"`
}

func (s *server) addProposalRoutes() {
	register(s, withStatusCreated(operation("propose", http.MethodPost, proposalsPath, "Check a sandbox's changes, and show what would be applied or pushed")),
		func(ctx context.Context, in *sessionInput[patch.Request]) (*jsonBody[api.Proposal], error) {
			return respond(s.propose(ctx, in.Session, in.Body))
		})
	register(s, operation("read-diff", http.MethodGet, proposalsPath+"/{id}/diff", "Read a piece of one file's whole diff, as text"),
		func(ctx context.Context, in *diffInput) (*jsonBody[diffview.DiffPage], error) {
			return respond(s.readDiff(ctx, in))
		})
	register(s, operation("consent", http.MethodPost, proposalsPath+"/{id}/consent", "Apply or push a proposal, just as it was shown"),
		func(ctx context.Context, in *consentInput) (*jsonBody[api.ConsentResult], error) {
			return respond(s.publishProposal(context.WithoutCancel(ctx), in.Session, in.ID, in.Body))
		})
	register(s, operation("get-push-settings", http.MethodGet, "/v1/push/settings", "Show what the configuration says about pushes"),
		func(context.Context, *struct{}) (*jsonBody[api.PushSettings], error) {
			return respond(api.PushSettings{Automatic: s.AutomaticPush()}, nil)
		})
}

// propose checks a session's changes. It holds on to the proposal if the caller may go on to
// publish it, or to read more of its diffs.
func (s *server) propose(ctx context.Context, name string, request patch.Request) (api.Proposal, error) {
	found, err := s.Sessions.Find(ctx, name)
	if err != nil {
		return api.Proposal{}, err
	}
	readAt := time.Now().UTC()
	changes, err := s.newPublisher(found).Open(ctx)
	if err != nil {
		return api.Proposal{}, err
	}
	defer changes.Close()

	ctx, cancel := withGitTimeout(ctx)
	defer cancel()
	proposal, err := changes.CheckForDisplay(ctx, request)
	if err != nil {
		return api.Proposal{}, conflict(err)
	}
	if err := proposal.FillDiffs(ctx); err != nil {
		proposal.Close()
		return api.Proposal{}, conflict(err)
	}
	response := api.Proposal{Time: readAt, Repositories: proposal.Reports(), Fixes: proposal.FixBranch(), Remainder: proposal.Remainder()}
	response.LeftOut = withFilesInVolumes(response.LeftOut, changes.Sandbox.LeftOut)

	publishable := request.Action != patch.Show && proposal.Allows(patch.FullConsent()) == nil
	if !publishable && !proposal.HasMoreToRead() {
		proposal.Close()
		return response, nil
	}
	response.DiffID = s.Proposals.Add(found.ID, proposal)
	if publishable {
		response.ID = response.DiffID
	}
	// A discard that ran during the check could not drop this proposal, which was not added yet.
	current, err := s.Sessions.Find(context.WithoutCancel(ctx), found.ID)
	if err != nil || !current.Kept {
		s.Proposals.Drop(found.ID)
		return api.Proposal{}, cmp.Or(err, conflict(publish.ErrDiscarded))
	}
	return response, nil
}

// withFilesInVolumes adds to the unstored files that the changes list those that remain in a volume.
// The changes know nothing of volumes, nor of the files of the session's earlier sandboxes.
func withFilesInVolumes(inChanges, inSession []archive.LeftOut) []archive.LeftOut {
	for _, file := range inSession {
		if file.Volume == "" {
			continue
		}
		inChanges = slices.DeleteFunc(inChanges, func(listed archive.LeftOut) bool { return listed.Path == file.Path && listed.Volume == "" })
		inChanges = append(inChanges, file)
	}
	return inChanges
}

func (s *server) readDiff(ctx context.Context, in *diffInput) (diffview.DiffPage, error) {
	found, err := s.Sessions.Find(ctx, in.Session)
	if err != nil {
		return diffview.DiffPage{}, err
	}
	proposal := s.Proposals.Peek(found.ID, in.ID)
	if proposal == nil {
		return diffview.DiffPage{}, errProposalGone
	}
	page, err := proposal.ReadDiff(ctx, in.Repository, in.File, in.Offset)
	if errors.Is(err, diffview.ErrNoSuchDiff) {
		return page, session.Errorf(session.ErrInvalid, "%v", err)
	}
	return page, conflict(err)
}

// publishProposal applies or pushes a proposal that propose has held on to. Once anything has
// been done, a failure is part of the response, so that the caller still learns what was done.
func (s *server) publishProposal(ctx context.Context, name, id string, consent patch.Consent) (api.ConsentResult, error) {
	found, err := s.Sessions.Find(ctx, name)
	if err != nil {
		return api.ConsentResult{}, err
	}
	if !found.Kept {
		return api.ConsentResult{}, conflict(publish.ErrDiscarded)
	}
	proposal := s.Proposals.Take(found.ID, id)
	if proposal == nil {
		return api.ConsentResult{}, errProposalGone
	}
	defer proposal.Close()

	ctx, cancel := withGitTimeout(ctx)
	defer cancel()
	var response api.ConsentResult
	publisher := s.newPublisher(found)
	publisher.Warn = func(warning string) { response.Warning = warning }
	response.Outcomes, err = publisher.Publish(ctx, proposal, consent)
	if err != nil && len(response.Outcomes) == 0 {
		return api.ConsentResult{}, conflict(err)
	}
	if err != nil {
		response.Failure = err.Error()
		return response, nil
	}

	warning, err := publisher.EndSessionIfDone(ctx, proposal)
	if err != nil {
		response.Failure = "the session is still open: " + err.Error()
	} else if warning != "" {
		response.Failure = "the session has ended: " + warning
	}
	return response, nil
}

func withGitTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, gitTimeout, fmt.Errorf("git or gh took over %s: use the command, on a terminal", gitTimeout))
}

// conflict turns an error that comes from the state of a repository, and not from the store,
// into one that is answered with status 409. It returns nil for nil.
func conflict(err error) error {
	if err == nil {
		return nil
	}
	return session.Errorf(session.ErrConflict, "%v", err)
}

func (s *server) newPublisher(found api.Session) *publish.Publisher {
	return &publish.Publisher{Backend: publishBackend{s}, Session: found, Scratch: s.Scratch}
}

// publishBackend implements [publish.Backend] with direct calls, where the commands use the client.
type publishBackend struct{ server *server }

func (b publishBackend) Session(ctx context.Context, id string) (api.Session, error) {
	return b.server.Sessions.Find(ctx, id)
}

func (b publishBackend) EndSession(ctx context.Context, id string) (warning string, err error) {
	err = b.server.Sessions.End(ctx, id, api.EndingUser)
	if err != nil && !errors.Is(err, session.ErrNotFound) { // Someone else may just have ended it.
		return "", err
	}
	return b.server.Sessions.AwaitStored(ctx), nil
}

func (b publishBackend) StoredSandbox(ctx context.Context, id string) (api.StoredSandbox, error) {
	return b.server.Sandboxes.StoredSandbox(ctx, id)
}

func (b publishBackend) Changes(ctx context.Context, id string) (changes io.ReadCloser, stale string, err error) {
	file, staleErr, err := b.server.Sandboxes.Changes(ctx, id)
	if err != nil {
		return nil, "", err
	}
	if staleErr != nil {
		stale = staleErr.Error()
	}
	return file, stale, nil
}

func (b publishBackend) FindSecret(ctx context.Context, text []byte) (string, error) {
	return b.server.findSecret(ctx, text)
}

func (b publishBackend) RecordPush(ctx context.Context, id string, push api.Push) error {
	return b.server.recordPush(ctx, id, push)
}
