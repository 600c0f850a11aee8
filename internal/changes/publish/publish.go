// Package publish takes a session's stored changes through the patch check and into the user's
// work tree or remote. The apply and push commands and the admin API's proposal routes all use it.
//
// Start with [Publisher]. A caller opens the changes, checks them to get a proposal, shows the
// proposal to the user, and publishes it with the user's consent.
package publish

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/changes/patch"
	"github.com/sandstile/sandstile/internal/files/tempdir"
)

// recordTimeout limits the call that records a push, which goes on after an interrupt.
const recordTimeout = 10 * time.Second

// ErrDiscarded reports that a proposal's changes were discarded after they were checked.
var ErrDiscarded = errors.New("the changes have been discarded meanwhile")

// A Backend gives access to sessions and their stored changes. The admin API's client
// implements it for the commands, and the admin API's server implements it for its own routes.
type Backend interface {
	// Session returns a session.
	Session(ctx context.Context, id string) (api.Session, error)
	// EndSession ends a session. It returns a warning if the end is not stored yet.
	EndSession(ctx context.Context, id string) (warning string, err error)
	// StoredSandbox describes what is stored of a session's sandbox.
	StoredSandbox(ctx context.Context, id string) (api.StoredSandbox, error)
	// Changes opens a session's stored changes. If they are not the latest, stale says why.
	Changes(ctx context.Context, id string) (changes io.ReadCloser, stale string, err error)
	// FindSecret names the real credential that text contains, or returns "" if there is none.
	FindSecret(ctx context.Context, text []byte) (string, error)
	// RecordPush stores the state of a push with its session.
	RecordPush(ctx context.Context, id string, push api.Push) error
}

// A Publisher applies or pushes the changes of one session.
type Publisher struct {
	Backend Backend
	Session api.Session
	// Scratch is where the check keeps its copies of the changes.
	Scratch tempdir.Root
	// Interactive lets git ask for a password on the terminal.
	Interactive bool
	// Warn is called if the result of a push cannot be recorded. That does not stop the push.
	Warn func(warning string)
	// BeforeEnd, if it is set, is called just before the session is ended, which may take a while.
	BeforeEnd func()
}

// Publish applies or pushes a proposal. It returns what has been done even if it also returns an error.
//
// A push is recorded both before it starts and when it ends, so that one that is killed leaves a trace.
func (p *Publisher) Publish(ctx context.Context, proposal *patch.Proposal, consent patch.Consent) ([]patch.Outcome, error) {
	// A discard also empties the proposal's scratch folder.
	if current, err := p.Backend.Session(ctx, p.Session.ID); err == nil && !current.Kept {
		return nil, ErrDiscarded
	}
	nothingToPush := proposal.IsEmpty() && proposal.Allows(consent) == nil
	if proposal.Action != patch.Push || nothingToPush {
		return proposal.Execute(ctx, consent)
	}

	push := api.Push{ID: newPushID(), State: api.PushStarted}
	_ = p.record(ctx, push) // If the result cannot be recorded either, recordResult warns.
	outcomes, err := proposal.Execute(ctx, consent)
	for _, result := range proposal.Results() {
		push.Repositories = append(push.Repositories, api.PushResult(result))
	}
	push.State = api.PushDone
	if err != nil {
		push.State = api.PushFailed
		if len(push.Repositories) == 0 {
			push.Failure = err.Error()
		}
	}
	p.recordResult(ctx, push)
	return outcomes, err
}

// EndSessionIfDone ends the session if it is still open and the published proposal has completed
// its task, as a push to a pull request's branch does. It returns a warning if the end is not stored yet.
func (p *Publisher) EndSessionIfDone(ctx context.Context, published *patch.Proposal) (warning string, err error) {
	if !published.EndsSession() {
		return "", nil
	}
	current, err := p.Backend.Session(ctx, p.Session.ID)
	if err != nil || current.State != api.StateOpen {
		return "", err
	}
	if p.BeforeEnd != nil {
		p.BeforeEnd()
	}
	return p.Backend.EndSession(ctx, p.Session.ID)
}

// RecordFailedPush records a push that failed before it could send anything.
func (p *Publisher) RecordFailedPush(ctx context.Context, cause error) {
	p.recordResult(ctx, api.Push{ID: newPushID(), State: api.PushFailed, Failure: cause.Error()})
}

func (p *Publisher) recordResult(ctx context.Context, push api.Push) {
	if err := p.record(ctx, push); err != nil {
		p.Warn("the outcome of this push is not kept with the session: " + err.Error())
	}
}

func (p *Publisher) record(ctx context.Context, push api.Push) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), recordTimeout)
	defer cancel()
	push.Time = time.Now()
	return p.Backend.RecordPush(ctx, p.Session.ID, push)
}

func newPushID() string { return strings.ToLower(rand.Text()[:12]) }
