package patch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/archive"
	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/patch/diffview"
	"github.com/sandstile/sandstile/internal/changes/patch/scratch"
	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/changes/secrets"
	"github.com/sandstile/sandstile/internal/files/tempdir"
)

// Work is a session's stored changes, together with what the host knows about the session.
type Work struct {
	SessionID   string // the session's ID
	SessionName string // the session's name
	Sources     []repo.Source
	Changes     io.Reader // an archive, which is untrusted

	// FindCredential searches text for the real credentials.
	FindCredential secrets.CredentialFinder
	// Accepted has the secrets that the user has let into the sandbox. It may be nil.
	Accepted *secrets.Set
	// Scratch is where the proposal creates its temporary folder.
	Scratch tempdir.Root
	// Interactive lets git ask for a password on the terminal.
	Interactive bool
}

// Prepare checks a session's changes for the requested action. Apart from the objects that git fetches, it changes
// nothing. Findings, even refusals, are not errors. They are in the proposal's reports.
func Prepare(ctx context.Context, work Work, request Request) (*Proposal, error) {
	tempDir, err := work.Scratch.New(work.SessionID)
	if err != nil {
		return nil, err
	}
	p := &Proposal{Request: request, tempDir: tempDir, session: work}
	if len(work.Sources) > 0 {
		p.fix = work.Sources[0].Fix
	}
	if err := p.prepare(ctx); err != nil {
		p.Close()
		return nil, work.redactError(ctx, err)
	}
	return p, nil
}

func (p *Proposal) prepare(ctx context.Context) error {
	exclusion, err := NewExclusion(p.Exclude, p.session.Sources, p.Repository)
	if err != nil {
		return err
	}
	defer exclusion.Close()
	// The archive is read to its end first, because only then is it known to be complete.
	if err := p.readArchive(p.session, exclusion); err != nil {
		return err
	}
	for _, r := range p.repos {
		if err := r.prepare(ctx, p.Request); err != nil {
			return fmt.Errorf("%s: %w", r.Name, err)
		}
		r.redactFindings()
	}
	return exclusion.RequireAllMatched()
}

// A repoProposal is the part of a proposal that concerns one repository. Its Report is what the user sees.
type repoProposal struct {
	Report
	source  repo.Source
	session Work    // its Changes have been read
	reader  git.Git // read-only access to the user's repository
	user    git.Git // full access to the user's repository

	// These fields come from the archive, so they are only the sandbox's claims.
	versionName     string   // the branch, stash entry or worktree that the changes are from; "" for the main work tree
	branch, base    string   // where the sandbox started; either may be ""
	parents         []string // the commits that the sandbox has merged
	conflictedPaths []string // the files in which the sandbox has left conflict markers

	exclusion     *Exclusion
	excludedPaths []string // the files that the exclusion has removed from the patch, sorted

	// The step rebuild sets these fields.
	dir          string // has the patches and the scratch repository
	scratch      *scratch.Repo
	start, end   string       // the sandbox's trees
	agentChanges []git.Change // from start to end

	// The planning step sets these fields. The tree to is exactly what is applied or pushed, and from is what it replaces.
	from, to       string
	lastApplied    git.Entries // for an apply, the files that the session's previous apply has written
	target         pushTarget  // for a push
	mergeConflicts []string    // for a push, the files that conflict in the merge that the sandbox has made

	// The step check sets these fields.
	changes     []git.Change    // between from and to
	withheld    map[string]bool // the files that are never shown, because of the secrets in them
	withholdAll bool            // nothing of the changes is shown
	view        diffview.View
}

// prepare runs all steps for one repository. It stops early if a step has refused the changes.
func (r *repoProposal) prepare(ctx context.Context, request Request) error {
	err := r.rebuild(ctx)
	if err != nil || r.isRefused() {
		return err
	}

	switch request.Action {
	case Show:
		r.from, r.to = r.start, r.end
	case Apply:
		err = r.planApply(ctx)
	case Push:
		err = r.planPush(ctx, request.Branch)
	default:
		err = fmt.Errorf("there is no action %q", request.Action)
	}
	// A merge that is refused for its conflicts is still checked and shown. Both of its trees exist,
	// and the usual remedy of excluding the refused files would not resolve the conflicts.
	if err != nil || r.isRefused() && len(r.mergeConflicts) == 0 {
		return err
	}

	if err := r.check(ctx); err != nil {
		return err
	}
	if request.Action == Apply {
		return r.findUndoneWork(ctx)
	}
	return nil
}

func (r *repoProposal) hasWork() bool { return len(r.changes) > 0 || len(r.Merged) > 0 }

// readArchive adds a repoProposal for each repository that the request selects and that has changes.
func (p *Proposal) readArchive(work Work, exclusion *Exclusion) error {
	isEmpty := func(c archive.Changes) bool { return c.Size == 0 && len(c.Parents) == 0 }
	var names []string
	for changes, err := range archive.ReadFrom(work.Changes, p.From) {
		if err != nil {
			return err
		}
		i := slices.IndexFunc(work.Sources, func(s repo.Source) bool { return s.Name == changes.Name })
		if i < 0 {
			return fmt.Errorf("the changes are for %s, which is not one of the session's repositories", changes.Name)
		}
		source := work.Sources[i]
		names = append(names, changes.Name)
		if p.Repository != "" && p.Repository != changes.Name {
			continue
		}
		p.remainder.Add(changes.Remainder)
		p.mayHaveMoreCommits = p.mayHaveMoreCommits || changes.Operation.MayHaveMoreCommits()
		if isEmpty(changes) {
			continue
		}

		changes, excluded, err := exclusion.Filter(changes)
		if err != nil {
			return err
		}
		if p.Action == Push && p.fix != nil && source.Fix == nil {
			if isEmpty(changes) {
				continue
			}
			return fmt.Errorf("%s has changes, but this session pushes only to a branch of %s: push --only that one, and apply the rest", changes.Name, work.Sources[0].Name)
		}
		r := newRepoProposal(work, source, changes)
		r.exclusion, r.excludedPaths = exclusion, excluded
		if err := r.savePatches(filepath.Join(p.tempDir.Path, source.Name), changes); err != nil {
			return err
		}
		p.repos = append(p.repos, r)
	}
	if p.Repository != "" && !slices.Contains(names, p.Repository) {
		return fmt.Errorf("the sandbox has no repository %q, only %s", p.Repository, strings.Join(names, ", "))
	}
	return nil
}

func newRepoProposal(work Work, source repo.Source, changes archive.Changes) *repoProposal {
	r := &repoProposal{
		Report:          Report{Name: source.Name, Folder: source.Dir},
		source:          source,
		session:         work,
		reader:          git.ReadOnly(source.Dir),
		user:            git.AsUser(source.Dir),
		versionName:     changes.From,
		branch:          strings.TrimPrefix(changes.Branch, git.BranchPrefix),
		base:            changes.Base,
		parents:         changes.Parents,
		conflictedPaths: changes.Conflicts,
	}
	if !work.Interactive {
		r.user = r.user.WithEnv("GIT_TERMINAL_PROMPT=0")
	}
	if warning := changes.Warning(); warning != "" {
		r.addNote(warning)
	}
	if changes.From != "" && changes.Base != "" {
		r.addNote(fmt.Sprintf("These are the changes of %s, which start from your commit %.12s.", secrets.Redact(changes.From), changes.Base))
	}
	return r
}

func (r *repoProposal) startPatch() string   { return filepath.Join(r.dir, "start.patch") }
func (r *repoProposal) changesPatch() string { return filepath.Join(r.dir, "changes.patch") }

// savePatches copies both patches into the new folder dir. Of an oversized patch, it keeps just enough to refuse it.
func (r *repoProposal) savePatches(dir string, changes archive.Changes) error {
	r.dir = dir
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	return cmp.Or(writeFile(r.startPatch(), changes.Start), writeFile(r.changesPatch(), io.LimitReader(changes.Patch, maxPatchBytes+1)))
}

func writeFile(name string, content io.Reader) error {
	file, err := os.Create(name)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
