package patch

import (
	"context"
	"errors"
	"slices"

	"github.com/sandstile/sandstile/internal/changes/archive"
	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/files/tempdir"
)

// An Action says what a proposal does with the changes.
type Action string

// These are the actions. A proposal for Show can only be read, and cannot be executed.
const (
	Show  Action = "show"
	Apply Action = "apply"
	Push  Action = "push"
)

// A Request says what the user wants to do with a session's changes.
type Request struct {
	Action     Action   `json:"action" enum:"show,apply,push"`
	Repository string   `json:"repository,omitempty" doc:"The name of the only repository to include. The default is all of them"`
	Branch     string   `json:"branch,omitempty" doc:"The new branch to push. The default is sandstile/ followed by the session's name"`
	From       string   `json:"from,omitempty" doc:"A branch, stash entry or worktree, as it is named in others. The default is the work tree"`
	Exclude    []string `json:"exclude,omitempty" doc:"Files and folders to leave out, each relative to a repository's top or like /repos/NAME/PATH. Each must have a change"`
}

// A Consent is the user's approval of a proposal.
type Consent struct {
	Sensitive   bool            `json:"accept_sensitive,omitempty" doc:"Accepts changes to files that run by themselves"`
	Secrets     bool            `json:"accept_secrets,omitempty" doc:"Accepts text that looks like a secret"`
	Unpushed    bool            `json:"accept_unpushed,omitempty" doc:"Accepts that commits of the user's own are pushed too"`
	Undone      bool            `json:"accept_undone,omitempty" doc:"Accepts that uncommitted work of the user's is deleted, as it was in the sandbox"`
	Message     string          `json:"message,omitempty" doc:"The commit message"`
	Title       string          `json:"title,omitempty" doc:"The pull request's title. The default is the message's first line"`
	PullRequest PullRequestKind `json:"pull_request,omitempty" enum:"draft,ready,none" doc:"The kind of pull request to open for a new branch. The default is draft"`
}

// FullConsent returns a Consent that accepts everything that can be accepted.
func FullConsent() Consent {
	return Consent{Sensitive: true, Secrets: true, Unpushed: true, Undone: true}
}

// [Proposal.Allows] returns these errors. No consent overrides ErrRefused.
var (
	ErrRefused   = errors.New("the check refuses these changes")
	ErrSensitive = errors.New("some of these changes are sensitive, and have not been accepted")
	ErrSecrets   = errors.New("these changes have what looks like a secret, and that has not been accepted")
	ErrUnpushed  = errors.New("commits of your own would go along, and have not been accepted")
	ErrUndone    = errors.New("these changes delete uncommitted work of yours, and that has not been accepted")
)

// A Proposal is a set of checked changes that waits for the user's consent. It must be closed.
type Proposal struct {
	Request
	fix     *repo.Fix // set if the session pushes only to an existing branch
	tempDir *tempdir.Dir
	session Work

	repos              []*repoProposal // only the repositories that have changes
	remainder          archive.Remainder
	mayHaveMoreCommits bool
	pushResults        []Result
}

// Reports returns a report for each repository that has changes.
func (p *Proposal) Reports() []Report {
	reports := make([]Report, len(p.repos))
	for i, r := range p.repos {
		reports[i] = r.Report
	}
	return reports
}

// MayHaveMoreCommits reports whether a rebase or a similar command has stopped in one of the work trees,
// so that the changes may lack some of the agent's commits.
func (p *Proposal) MayHaveMoreCommits() bool { return p.mayHaveMoreCommits }

// Remainder returns the work that the changes of the main work trees do not include, regardless of [Request.From].
func (p *Proposal) Remainder() archive.Remainder { return p.remainder }

// FixBranch returns the only branch that the session may push to, or "" if it pushes a new branch.
func (p *Proposal) FixBranch() string {
	if p.fix == nil {
		return ""
	}
	return p.fix.Branch
}

// IsEmpty reports whether executing the proposal would change nothing.
func (p *Proposal) IsEmpty() bool { return !slices.ContainsFunc(p.repos, (*repoProposal).hasWork) }

// EndsSession reports whether the session is finished once the proposal has been executed.
func (p *Proposal) EndsSession() bool { return p.Action == Push && p.fix != nil && len(p.repos) > 0 }

// Allows returns nil if nothing is refused, and consent covers every finding in every repository.
func (p *Proposal) Allows(consent Consent) error {
	var refused, sensitive, secrets, unpushed, undone int
	for _, r := range p.repos {
		refused += len(r.Refused)
		sensitive += len(r.Sensitive)
		secrets += len(r.Secrets)
		unpushed += len(r.Unpushed)
		undone += len(r.Undone)
	}
	switch {
	case refused > 0:
		return ErrRefused
	case sensitive > 0 && !consent.Sensitive:
		return ErrSensitive
	case secrets > 0 && !consent.Secrets:
		return ErrSecrets
	case unpushed > 0 && !consent.Unpushed:
		return ErrUnpushed
	case undone > 0 && !consent.Undone:
		return ErrUndone
	}
	return nil
}

// An Outcome describes one thing that executing a proposal has done.
type Outcome struct {
	Text string `json:"text"`
	Link string `json:"link,omitempty" doc:"A link to a pull request, or to the page that opens one"`
}

// Execute applies or pushes the changes, if consent allows it. An apply changes either all repositories or none.
// A push can succeed for only some of them, so it returns the outcomes of those even with an error.
func (p *Proposal) Execute(ctx context.Context, consent Consent) ([]Outcome, error) {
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
func (p *Proposal) Close() { p.tempDir.Close() }
