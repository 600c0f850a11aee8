package patch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/repo"
)

// The limits of one repository's changes. Bytes count for the patch, and for what it unpacks to.
const (
	maxBytes = 100 << 20
	maxFiles = 20_000
)

var (
	changesLimit = limit{maxBytes, maxFiles}
	startLimit   = limit{4 << 30, 1 << 20} // which is the user's own work
)

// A part is one repository's share of a proposal.
type part struct {
	Report
	source    repo.Source
	sessionID string
	takenFrom string // a branch or the like; "" for the work tree
	secrets   Secrets
	reader    git.Git // in the user's repository
	user      git.Git // likewise
	scratch   scratch

	exclusion *Exclusion
	left      []string // the files that it has left out of the patch, sorted

	branch, base string   // that the sandbox started on; either may be ""
	parents      []string // that it has merged
	start, end   string   // its trees
	conflicts    []string // the files in which it has left the marks of one

	// from and to are the trees that are checked and shown. To is what is applied or pushed.
	from, to string
	changes  []change        // between them
	withheld map[string]bool // the files that are never shown, for the secrets that they hold
	masked   string          // to with its secrets hidden; "" if it has none

	applied listing  // by the last apply
	target  target   // of a push
	settled []string // where the merge that it rebuilds has conflicts
}

func newPart(folder string, work Work, source repo.Source, changes repo.Changes) (*part, error) {
	p := &part{
		Report: Report{Name: source.Name, Folder: source.Dir}, source: source, sessionID: work.ID, secrets: work.Secrets,
		reader: git.Reader(source.Dir), user: git.User(source.Dir), scratch: scratch{folder: filepath.Join(folder, source.Name)},
		branch: strings.TrimPrefix(changes.Branch, git.BranchPrefix), base: changes.Base, parents: changes.Parents, conflicts: changes.Conflicts,
	}
	if warning := changes.Warning(); warning != "" {
		p.Notes = append(p.Notes, warning)
	}
	if !work.Attended {
		p.user = p.user.With("GIT_TERMINAL_PROMPT=0")
	}
	if err := os.Mkdir(p.scratch.folder, 0o700); err != nil {
		return nil, err
	}
	if err := spool(p.scratch.path(startFile), changes.Start); err != nil {
		return nil, err
	}
	return p, spool(p.scratch.path(changesFile), io.LimitReader(changes.Patch, maxBytes+1))
}

func spool(name string, content io.Reader) error {
	file, err := os.Create(name)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

// rebuild makes the sandbox's trees anew, unless it refuses the patch.
func (p *part) rebuild(ctx context.Context) error {
	if info, err := os.Stat(p.source.Dir); err != nil || !info.IsDir() {
		return fmt.Errorf("the repository is no longer in %s; move it back, or take the changes from sandstile diff", p.source.Dir)
	}
	if p.base != "" {
		switch found, err := p.reader.Commits(ctx, []string{p.base}); {
		case err != nil:
			return err
		case !slices.Contains(found, p.base):
			return fmt.Errorf("the repository no longer has commit %s, which the session started from; fetch that commit, or take the changes from sandstile diff", p.base)
		}
	}
	if _, err := scanFile(p.scratch.path(startFile), startLimit); err != nil {
		return fmt.Errorf("the work that the sandbox started with cannot be rebuilt: %w", err)
	}
	if err := p.scratch.open(ctx, p.reader); err != nil {
		return err
	}
	if err := p.vetPatch(ctx); err != nil || len(p.Refused) > 0 {
		return err
	}

	var err error
	if p.start, err = p.scratch.apply(ctx, p.base, startFile); err != nil {
		return fmt.Errorf("the work that the sandbox started with cannot be rebuilt: %w", err)
	}
	p.end, err = p.scratch.apply(ctx, p.start, changesFile)
	if failure, ok := errors.AsType[*git.Error](err); ok {
		if match := beyondLink.FindStringSubmatch(failure.Stderr); match != nil {
			p.refuse(match[1], throughLink)
		} else {
			p.refuse("", "the patch does not fit the tree that the sandbox started with: "+failure.Error())
		}
		return nil
	}
	return err
}

// shown returns the tree that diffs are made of.
func (p *part) shown() string { return cmp.Or(p.masked, p.to) }

func (p *part) hasWork() bool { return len(p.changes) > 0 || len(p.Merged) > 0 }

// handOver puts a tree's objects into the user's repository.
func (p *part) handOver(ctx context.Context, tree string) error {
	pack, err := p.scratch.output(ctx, git.Lines([]string{tree}), "pack-objects", "--quiet", "--revs", "--local", "--stdout")
	if err != nil {
		return err
	}
	defer pack.Close()
	return p.user.Do(ctx, pack, "unpack-objects", "-q")
}

var beyondLink = regexp.MustCompile(`(?s)affected file '(.*?)' is beyond a symbolic link`)

// vetPatch refuses what git must not even be given.
func (p *part) vetPatch(ctx context.Context) error {
	patched, err := scanFile(p.scratch.path(changesFile), changesLimit)
	if flaw, ok := errors.AsType[*flaw](err); ok {
		p.refuse(flaw.Path, flaw.Why)
		return nil
	} else if err != nil {
		return err
	}
	base, err := p.scratch.entries(ctx, p.base)
	if err != nil {
		return err
	}
	submodules := base.folded(git.Submodule)
	for _, file := range patched {
		if why := unsafeName(file.name); why != "" {
			p.refuse(file.name, why)
		} else if file.isSubmodule || submodules.cover(file.name) {
			p.refuse(file.name, changesSubmodule)
		}
	}
	return nil
}
