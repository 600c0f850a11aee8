package patch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/changes/secrets"
	"github.com/sandstile/sandstile/internal/files/tempdir"
)

// An Action is what a proposal is for.
type Action string

// The actions.
const (
	Show  Action = "show" // which cannot be carried out
	Apply Action = "apply"
	Push  Action = "push"
)

// A Request is what the user wants done with a session's changes.
type Request struct {
	Action     Action   `json:"action" enum:"show,apply,push"`
	Repository string   `json:"repository,omitempty" doc:"Only the one with this name"`
	Branch     string   `json:"branch,omitempty" doc:"The new one to push; default: sandstile/ and the session's name"`
	From       string   `json:"from,omitempty" doc:"A branch, stash entry or worktree, as others names it; default: the work tree"`
	Exclude    []string `json:"exclude,omitempty" doc:"Files and folders to leave out, each from a repository's top or like /repos/NAME/PATH. Each must have a change"`
}

// Work is a session's, with what the host knows of it.
type Work struct {
	ID, Session string // its id and name
	Sources     []repo.Source
	Changes     io.Reader
	Secrets     Secrets
	// Accepted are the secrets that the user has let into the sandbox.
	Accepted *secrets.Set
	// Scratch gets the copies of the changes, in a folder that ID owns.
	Scratch tempdir.Root
	// Attended lets git ask for a password on the terminal.
	Attended bool
}

// A Consent is the user's yes to a proposal.
type Consent struct {
	Sensitive   bool    `json:"accept_sensitive,omitempty" doc:"To the changes to what runs by itself"`
	Secrets     bool    `json:"accept_secrets,omitempty" doc:"To what looks like a secret"`
	Unpushed    bool    `json:"accept_unpushed,omitempty" doc:"To the user's own commits that would go along"`
	Undone      bool    `json:"accept_undone,omitempty" doc:"To deleting uncommitted work of the user's, as the sandbox has"`
	Message     string  `json:"message,omitempty" doc:"The commit's"`
	Title       string  `json:"title,omitempty" doc:"The pull request's; default: the message's first line"`
	PullRequest Opening `json:"pull_request,omitempty" enum:"draft,ready,none" doc:"For a new branch; default: draft"`
}

// The errors of a proposal that cannot be carried out, or not with that consent.
var (
	ErrRefused   = errors.New("the check refuses these changes")
	ErrSensitive = errors.New("some of these changes are sensitive, and have not been accepted")
	ErrSecrets   = errors.New("these changes have what looks like a secret, and that has not been accepted")
	ErrUnpushed  = errors.New("commits of your own would go along, and have not been accepted")
	ErrUndone    = errors.New("these changes delete uncommitted work of yours, and that has not been accepted")
)

// FullConsent accepts all that can be accepted.
func FullConsent() Consent {
	return Consent{Sensitive: true, Secrets: true, Unpushed: true, Undone: true}
}

// A Proposal is checked changes that wait for consent. It must be closed.
type Proposal struct {
	Request
	session string
	fix     *repo.Fix
	folder  *tempdir.Dir
	parts   []*part
	rest    repo.Rest
	halfWay bool
	redact  func(context.Context, error) error
	results []Result // of a push
}

// Prepare changes nothing but the objects that git has fetched. What the check finds is in
// the proposal's reports, and is no error.
func Prepare(ctx context.Context, work Work, request Request) (_ *Proposal, err error) {
	p := &Proposal{Request: request, session: work.Session, redact: work.redact}
	if len(work.Sources) > 0 {
		p.fix = work.Sources[0].Fix
	}
	if p.folder, err = work.Scratch.New(work.ID); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			p.Close()
			err = p.redact(ctx, err)
		}
	}()
	exclusion, err := NewExclusion(request.Exclude, work.Sources, request.Repository)
	if err != nil {
		return nil, err
	}
	defer exclusion.Close()
	if err := p.receive(work, exclusion); err != nil {
		return nil, err
	}
	for _, part := range p.parts {
		if err := p.prepare(ctx, part); err != nil {
			return nil, fmt.Errorf("%s: %w", part.Name, err)
		}
		part.redactFindings()
	}
	if err := exclusion.Unmatched(); err != nil {
		return nil, err
	}
	return p, nil
}

// receive keeps the patches of the repositories that are wanted, and have changed.
func (p *Proposal) receive(work Work, exclusion *Exclusion) error {
	var names []string
	for changes, err := range repo.ReadFrom(work.Changes, p.From) {
		if err != nil {
			return err
		}
		i := slices.IndexFunc(work.Sources, func(s repo.Source) bool { return s.Name == changes.Name })
		if i < 0 {
			return fmt.Errorf("the changes are for %s, which is not one of the session's repositories", changes.Name)
		}
		names = append(names, changes.Name)
		if p.Repository == "" || p.Repository == changes.Name {
			p.rest.Add(changes.Rest)
			p.halfWay = p.halfWay || changes.Operation.MayHaveMoreCommits()
		}
		if changes.Size == 0 && len(changes.Parents) == 0 || p.Repository != "" && p.Repository != changes.Name {
			continue
		}
		changes, left, err := exclusion.Filter(changes)
		if err != nil {
			return err
		}
		if p.Action == Push && p.fix != nil && work.Sources[i].Fix == nil {
			if changes.Size == 0 && len(changes.Parents) == 0 {
				continue
			}
			return fmt.Errorf("%s has changes, but this session pushes only to a branch of %s: push --only that one, and apply the rest", changes.Name, work.Sources[0].Name)
		}
		part, err := newPart(p.folder.Path, work, work.Sources[i], changes)
		if err != nil {
			return err
		}
		if part.takenFrom = changes.From; changes.From != "" && changes.Base != "" {
			part.Notes = append(part.Notes, fmt.Sprintf("These are the changes of %s, which start from your commit %.12s.", secrets.Redact(changes.From), changes.Base))
		}
		part.accepted = work.Accepted
		part.leaveOut(exclusion, left)
		p.parts = append(p.parts, part)
	}
	if p.Repository != "" && !slices.Contains(names, p.Repository) {
		return fmt.Errorf("the sandbox has no repository %q, only %s", p.Repository, strings.Join(names, ", "))
	}
	return nil
}

func (p *Proposal) prepare(ctx context.Context, part *part) error {
	err := part.rebuild(ctx)
	if err != nil || len(part.Refused) > 0 {
		return err
	}
	switch p.Action {
	case Show:
		part.from, part.to = part.start, part.end
	case Apply:
		err = part.planApply(ctx)
	case Push:
		err = part.planPush(ctx, p.Branch, "sandstile/"+p.session)
	default:
		err = fmt.Errorf("there is no action %q", p.Action)
	}
	// A merge with an unsettled conflict has both of its trees, and leaving the file out would not settle it.
	if err != nil || len(part.Refused) > 0 && len(part.settled) == 0 {
		return err
	}
	if err := part.check(ctx); err != nil || p.Action != Apply {
		return err
	}
	err = part.findUndone(ctx)
	part.markNeedingConsent()
	return err
}

// Reports returns one for each repository that has changes.
func (p *Proposal) Reports() []Report {
	reports := make([]Report, len(p.parts))
	for i, part := range p.parts {
		reports[i] = part.Report
	}
	return reports
}

// IsHalfWay reports whether a rebase or the like has stopped in one of the work trees.
func (p *Proposal) IsHalfWay() bool { return p.halfWay }

// Rest returns the work that the work trees' changes do not have, wherever the proposal is from.
func (p *Proposal) Rest() repo.Rest { return p.rest }

// Fixes returns the only branch that the session pushes to, or "" if it pushes a new one.
func (p *Proposal) Fixes() string {
	if p.fix == nil {
		return ""
	}
	return p.fix.Branch
}

// IsEmpty reports whether the changes come to nothing where they would go.
func (p *Proposal) IsEmpty() bool { return !slices.ContainsFunc(p.parts, (*part).hasWork) }

// EndsSession reports whether the session is done once the proposal has been carried out.
func (p *Proposal) EndsSession() bool { return p.Action == Push && p.fix != nil && len(p.parts) > 0 }

// Allows returns nil if consent is enough for all of the proposal.
func (p *Proposal) Allows(consent Consent) error {
	has := func(found func(Report) int) bool {
		return slices.ContainsFunc(p.parts, func(part *part) bool { return found(part.Report) > 0 })
	}
	switch {
	case has(func(r Report) int { return len(r.Refused) }):
		return ErrRefused
	case has(func(r Report) int { return len(r.Sensitive) }) && !consent.Sensitive:
		return ErrSensitive
	case has(func(r Report) int { return len(r.Secrets) }) && !consent.Secrets:
		return ErrSecrets
	case has(func(r Report) int { return len(r.Unpushed) }) && !consent.Unpushed:
		return ErrUnpushed
	case has(func(r Report) int { return len(r.Undone) }) && !consent.Undone:
		return ErrUndone
	}
	return nil
}

// An Outcome says what has been done in one repository.
type Outcome struct {
	Text string `json:"text"`
	Link string `json:"link,omitempty" doc:"To a pull request, or to the page that opens one"`
}

// Carry applies all of the proposal or none. Of a push, it returns what has been done even with an error.
func (p *Proposal) Carry(ctx context.Context, consent Consent) ([]Outcome, error) {
	if err := p.Allows(consent); err != nil {
		return nil, err
	}
	switch p.Action {
	case Apply:
		return p.apply(ctx)
	case Push:
		return p.push(ctx, consent)
	default:
		return nil, errors.New("these changes were prepared only to be shown")
	}
}

// Close removes the scratch repositories.
func (p *Proposal) Close() { p.folder.Close() }
