package patch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/patch/pathcheck"
	"github.com/sandstile/sandstile/internal/changes/patch/swap"
)

// planApply merges the changes with the user's work tree as it is now, and sets r.from and r.to. It does not touch the work tree.
func (r *repoProposal) planApply(ctx context.Context) error {
	if err := r.loadLastApplied(ctx); err != nil {
		return err
	}
	g, err := r.workTreeGit(ctx)
	if err != nil {
		return err
	}
	r.from, err = r.snapshotWorkTree(ctx, g)
	if err != nil || r.isRefused() {
		return err
	}
	ancestor, err := r.applyAncestor(ctx)
	if err != nil {
		return err
	}
	merged, conflicts, err := r.scratch.MergeTrees(ctx, ancestor, r.from, r.end)
	if err != nil {
		return err
	}
	r.to = merged

	for _, name := range conflicts {
		r.refuse(name, "it conflicts with what your work tree has there")
	}
	if fix := r.source.Fix; fix != nil && len(conflicts) > 0 {
		r.addNote("The changes were made on " + fix.Branch + ". If you are on another branch, check that one out first.")
	}
	if r.from == r.to {
		r.Summary = "There is nothing to apply."
		return nil
	}
	r.Summary = "Put the changes in " + r.source.Dir + "."
	if len(r.parents) > 0 {
		r.addNote("The sandbox has made a merge. Its changes are applied as plain ones, and only push makes a merge commit.")
	}
	return nil
}

// workTreeGit returns the scratch repository's git, pointed at the user's work tree. It converts line ends
// and file modes as the user's git does, but knows none of the user's filters.
func (r *repoProposal) workTreeGit(ctx context.Context) (git.Git, error) {
	settings, err := r.reader.CheckoutSettings(ctx)
	g := r.scratch.WithWorkTree(r.source.Dir)
	for key, value := range settings {
		g = g.WithConfig(key + "=" + value)
	}
	return g, err
}

// snapshotWorkTree returns a copy of the start tree that has the user's current files at every path that the apply could
// change, even if git ignores them. It refuses the changes that a symlink or a non-empty folder is in the way of.
func (r *repoProposal) snapshotWorkTree(ctx context.Context, g git.Git) (string, error) {
	workTree, err := os.OpenRoot(r.source.Dir)
	if err != nil {
		return "", err
	}
	defer workTree.Close()

	changes := slices.Clone(r.agentChanges)
	isChanged := git.NameSet(git.ChangedPaths(changes))
	for name := range r.lastApplied {
		// The sandbox has reverted this file since the last apply, so this apply has to revert it too.
		if !r.isExcluded(name) && !isChanged[name] {
			isChanged[name] = true
			changes = append(changes, git.Change{Path: name, New: git.Entry{Mode: git.Absent}})
		}
	}

	isPresent := map[string]bool{}
	for _, c := range changes {
		name, info, err := lstatFirstNonDir(workTree, c.Path)
		isWritten := c.New.Mode != git.Absent
		switch {
		case err != nil:
			return "", err
		case info == nil:
		case info.Mode().Type() == fs.ModeSymlink && !isChanged[name] && isWritten:
			r.refuse(c.Path, pathcheck.ThroughSymlink)
		case !info.IsDir():
			isPresent[name] = true
		case isWritten:
			if err := r.refuseIfFolderRemains(name, isChanged); err != nil {
				return "", err
			}
		}
	}

	present := slices.Sorted(maps.Keys(isPresent))
	absent := slices.DeleteFunc(slices.Sorted(maps.Keys(isChanged)), func(name string) bool { return isPresent[name] })
	return r.scratch.EditIndex(ctx, r.start, func() error {
		return errors.Join(g.RemoveFromIndex(ctx, absent), g.ExecWithRecords(ctx, present, "update-index", "-z", "--add", "--replace", "--stdin"))
	})
}

// lstatFirstNonDir returns the file or symlink that stands in place of one of name's folders, or else whatever is at name itself.
// Info is nil if there is neither.
func lstatFirstNonDir(root *os.Root, name string) (path string, info fs.FileInfo, err error) {
	for path = range pathcheck.ParentDirsAndSelf(name) {
		info, err = root.Lstat(path)
		if errors.Is(err, fs.ErrNotExist) {
			return path, nil, nil
		}
		if err != nil || !info.IsDir() {
			break
		}
	}
	return path, info, err
}

// refuseIfFolderRemains refuses to replace a folder with a file, unless the changes remove every file in that folder.
func (r *repoProposal) refuseIfFolderRemains(folder string, isChanged map[string]bool) error {
	dir := filepath.Join(r.source.Dir, filepath.FromSlash(folder))
	return filepath.WalkDir(dir, func(file string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if name := folder + filepath.ToSlash(file[len(dir):]); !entry.IsDir() && !isChanged[name] {
			r.refuse(folder, "it conflicts with a folder in your work tree, which has "+name)
			return filepath.SkipAll
		}
		return nil
	})
}

// apply changes the work trees of all repositories, or of none.
func (p *Proposal) apply(ctx context.Context) ([]Outcome, error) {
	var swaps []*swap.Swap
	outcomes, err := p.stageAll(ctx, &swaps)
	for _, s := range swaps {
		if err == nil {
			err = s.Run()
		}
	}
	if err != nil {
		for _, s := range slices.Backward(swaps) {
			err = errors.Join(err, s.Rollback())
		}
		return nil, err
	}
	for _, s := range swaps {
		s.Commit()
	}
	for _, r := range p.repos {
		if err := r.saveLastApplied(ctx); err != nil {
			return outcomes, err
		}
	}
	return outcomes, nil
}

// stageAll prepares a swap for each repository that changes, and adds it to swaps. It returns the outcomes that running the swaps will have.
func (p *Proposal) stageAll(ctx context.Context, swaps *[]*swap.Swap) ([]Outcome, error) {
	var outcomes []Outcome
	for _, r := range p.repos {
		if len(r.changes) == 0 {
			text := r.source.Dir + " has these changes already."
			if r.start == r.end && len(r.excludedPaths) > 0 {
				text = "All changes to " + r.source.Dir + " are excluded."
			}
			outcomes = append(outcomes, Outcome{Text: text})
			continue
		}
		s, err := swap.New(r.source.Dir, r.changes)
		if err != nil {
			return nil, err
		}
		*swaps = append(*swaps, s)
		if err := r.stage(ctx, s.StagingDir()); err != nil {
			return nil, fmt.Errorf("%s: %w", r.Name, err)
		}
		backedUp, err := r.backUpUncommittedWork(ctx)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", r.Name, err)
		}
		text := fmt.Sprintf("Applied the changes to %s in %s.", english.Plural(len(r.Files), "file", ""), r.source.Dir)
		if backedUp {
			text += " The files that had uncommitted work are kept as they were: git show " + backupRef + ":FILE"
		}
		outcomes = append(outcomes, Outcome{Text: text})
	}
	return outcomes, nil
}

// stage writes the new files below stagingDir. It fails if the work tree has changed since the check.
func (r *repoProposal) stage(ctx context.Context, stagingDir string) error {
	g, err := r.workTreeGit(ctx)
	if err != nil {
		return err
	}
	current, err := r.snapshotWorkTree(ctx, g)
	if err != nil {
		return err
	}
	if current != r.from || r.isRefused() {
		return errors.New("your work tree has changed since the check, so nothing was applied; try again")
	}
	var names []string
	for _, c := range r.changes {
		if c.New.Mode != git.Absent {
			names = append(names, c.Path)
		}
	}
	if err := r.scratch.LoadIndex(ctx, r.to); err != nil {
		return err
	}
	return g.ExecWithRecords(ctx, names, "checkout-index", "-z", "--stdin", "--prefix="+stagingDir+"/")
}
