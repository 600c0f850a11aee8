package publish

import (
	"context"
	"errors"
	"io"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/changes/patch"
)

// Changes are a session's stored changes, opened so that they can be checked.
type Changes struct {
	// Sandbox describes the sandbox that the changes come from.
	Sandbox api.StoredSandbox

	publisher *Publisher
	stream    io.ReadCloser
	stale     string // why the changes are not the latest, or ""
	consumed  bool   // whether a check has read from stream
}

// Open opens the session's changes. If its sandbox is running, the backend stores them first,
// which may take a long time. Every error is one of the backend's.
func (p *Publisher) Open(ctx context.Context) (*Changes, error) {
	stream, stale, err := p.Backend.Changes(ctx, p.Session.ID)
	if err != nil {
		return nil, err
	}
	// The description is read after the changes, because a running sandbox has just been stored,
	// and because a resume may have let in another secret meanwhile.
	sandbox, err := p.Backend.StoredSandbox(ctx, p.Session.ID)
	if err != nil {
		_ = stream.Close()
		return nil, err
	}
	return &Changes{Sandbox: sandbox, publisher: p, stream: stream, stale: stale}, nil
}

// Close closes the changes. Proposals that were made from them stay valid.
func (c *Changes) Close() { _ = c.stream.Close() }

// Check runs the patch check and returns the proposal, which the caller must close. If some files
// are refused, the proposal also has the findings for the other files.
func (c *Changes) Check(ctx context.Context, request patch.Request) (*patch.Proposal, error) {
	return c.check(ctx, request, (*patch.Proposal).CheckRemainingFiles)
}

// CheckForDisplay is like [Changes.Check], but the proposal also has the diffs of files that only
// the requested action refuses, such as files that conflict.
func (c *Changes) CheckForDisplay(ctx context.Context, request patch.Request) (*patch.Proposal, error) {
	return c.check(ctx, request, (*patch.Proposal).ShowRemainingFiles)
}

type prepareFunc = func(patch.Request) (*patch.Proposal, error)

func (c *Changes) check(ctx context.Context, request patch.Request, addOtherFiles func(*patch.Proposal, prepareFunc) *patch.Proposal) (*patch.Proposal, error) {
	prepare := func(request patch.Request) (*patch.Proposal, error) { return c.prepare(ctx, request) }
	proposal, err := prepare(request)
	if err != nil {
		return nil, err
	}
	return addOtherFiles(proposal, prepare), nil
}

// prepare makes one proposal. It refuses changes that are not the latest, which must not leave the sandbox.
func (c *Changes) prepare(ctx context.Context, request patch.Request) (*patch.Proposal, error) {
	if c.consumed {
		if err := c.rewind(ctx); err != nil {
			return nil, err
		}
	}
	c.consumed = true
	if c.stale != "" {
		return nil, errors.New("the sandbox's latest changes cannot be stored, and sandstile diff has only earlier ones: " + c.stale)
	}
	accepted, err := c.Sandbox.Plan.AcceptedSecrets()
	if err != nil {
		return nil, err
	}
	p := c.publisher
	return patch.Prepare(ctx, patch.Work{
		SessionID:      p.Session.ID,
		SessionName:    p.Session.Name,
		Sources:        c.Sandbox.Plan.Repositories,
		Changes:        c.stream,
		FindCredential: p.Backend.FindSecret,
		Accepted:       accepted,
		Scratch:        p.Scratch,
		Interactive:    p.Interactive,
	}, request)
}

// rewind goes back to the start of the changes. The server has them in a file, but a client has
// to download them again.
func (c *Changes) rewind(ctx context.Context) error {
	if file, ok := c.stream.(io.Seeker); ok {
		_, err := file.Seek(0, io.SeekStart)
		return err
	}
	c.Close()
	reopened, err := c.publisher.Open(ctx)
	if err != nil {
		return err
	}
	*c = *reopened
	return nil
}
