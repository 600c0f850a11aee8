package patch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/sandstile/sandstile/internal/changes/git"
)

// planApply merges the changes with the user's work tree as it is now.
func (p *part) planApply(ctx context.Context) (err error) {
	if p.applied, err = p.readApplied(ctx); err != nil {
		return err
	}
	if p.from, err = p.readWorkTree(ctx); err != nil || len(p.Refused) > 0 {
		return err
	}
	ancestor, err := p.ancestor(ctx)
	if err != nil {
		return err
	}
	var conflicts []string
	if p.to, conflicts, err = p.scratch.threeWay(ctx, ancestor, p.from, p.end); err != nil {
		return err
	}
	for _, name := range conflicts {
		p.refuse(name, "it conflicts with what your work tree has there")
	}
	if fix := p.source.Fix; fix != nil && len(conflicts) > 0 {
		p.Notes = append(p.Notes, "The changes were made on "+fix.Branch+". If you are on another branch, check that one out first.")
	}
	if p.from == p.to {
		p.Summary = "There is nothing to apply."
		return nil
	}
	if p.Summary = "Put the changes in " + p.source.Dir + "."; len(p.parents) > 0 {
		p.Notes = append(p.Notes, "The sandbox has made a merge. Its changes are applied as plain ones, and only push makes a merge commit.")
	}
	return nil
}

// inWorkTree returns the scratch's git with the user's work tree. It converts line ends as
// the user's does, but has none of their filters.
func (p *part) inWorkTree(ctx context.Context) (git.Git, error) {
	g := p.scratch.With("GIT_WORK_TREE=" + p.source.Dir)
	g.Dir = p.source.Dir
	for _, key := range []string{"core.autocrlf", "core.eol", "core.fileMode", "core.symlinks"} {
		value, err := p.reader.LookUp(ctx, "config", "--type=bool-or-str", key)
		if err != nil {
			return g, err
		}
		if value != "" {
			g = g.Set(key + "=" + value)
		}
	}
	return g, nil
}

// readWorkTree returns the start tree with what the user's work tree has at the changed paths,
// or in their way, even if git ignores it.
func (p *part) readWorkTree(ctx context.Context) (string, error) {
	changes, errChanges := p.scratch.changes(ctx, p.start, p.end)
	g, errGit := p.inWorkTree(ctx)
	if err := cmp.Or(errChanges, errGit); err != nil {
		return "", err
	}
	work, err := os.OpenRoot(p.source.Dir)
	if err != nil {
		return "", err
	}
	defer work.Close()

	changed, present := setOf(pathsIn(changes)), map[string]bool{}
	for name := range p.applied {
		if !p.excludes(name) && !changed[name] { // the sandbox has taken that change back since
			changed[name], changes = true, append(changes, change{path: name, now: entry{mode: git.Absent}})
		}
	}
	for _, c := range changes {
		name, info, err := firstFile(work, c.path)
		switch {
		case err != nil:
			return "", err
		case info == nil:
		case info.Mode().Type() == fs.ModeSymlink && !changed[name] && c.now.mode != git.Absent:
			p.refuse(c.path, throughLink)
		case !info.IsDir():
			present[name] = true
		case c.now.mode != git.Absent:
			if err := p.refuseIfHolding(work, name, changed); err != nil {
				return "", err
			}
		}
	}
	maps.DeleteFunc(changed, func(name string, _ bool) bool { return present[name] })
	return p.scratch.edit(ctx, p.start, func() error {
		return errors.Join(
			g.Feed(ctx, slices.Sorted(maps.Keys(changed)), "update-index", "-z", "--force-remove", "--stdin"),
			g.Feed(ctx, slices.Sorted(maps.Keys(present)), "update-index", "-z", "--add", "--replace", "--stdin"))
	})
}

// firstFile returns what is at name, or else what is in place of one of its folders. Info
// is nil if there is neither.
func firstFile(work *os.Root, name string) (at string, info fs.FileInfo, err error) {
	for at = range foldersOf(name + "/") {
		if info, err = work.Lstat(at); errors.Is(err, fs.ErrNotExist) {
			return at, nil, nil
		} else if err != nil || !info.IsDir() {
			break
		}
	}
	return at, info, err
}

// refuseIfHolding lets a file take a folder's place only if all that is in it goes too.
func (p *part) refuseIfHolding(work *os.Root, folder string, going map[string]bool) error {
	top := filepath.Join(work.Name(), filepath.FromSlash(folder))
	return filepath.WalkDir(top, func(file string, e fs.DirEntry, err error) error {
		if name := folder + filepath.ToSlash(file[len(top):]); err == nil && !e.IsDir() && !going[name] {
			p.refuse(folder, "it conflicts with a folder in your work tree, which has "+name)
			return filepath.SkipAll
		}
		return err
	})
}

func (p *Proposal) apply(ctx context.Context) ([]Outcome, error) {
	outcomes, err := p.swapAll(ctx)
	for _, part := range p.parts {
		if err == nil {
			err = part.writeApplied(ctx)
		}
	}
	return outcomes, err
}

func (p *Proposal) swapAll(ctx context.Context) (outcomes []Outcome, err error) {
	var swaps []*swap
	defer func() {
		for _, s := range slices.Backward(swaps) {
			if undone := s.finish(err != nil); undone != nil {
				err = errors.Join(err, undone)
			}
		}
	}()
	for _, part := range p.parts {
		if len(part.changes) == 0 {
			text := part.source.Dir + " has these changes already."
			if part.start == part.end && len(part.left) > 0 {
				text = "All changes to " + part.source.Dir + " are excluded."
			}
			outcomes = append(outcomes, Outcome{Text: text})
			continue
		}
		s, err := newSwap(part.source.Dir, part.changes)
		if err != nil {
			return nil, err
		}
		swaps = append(swaps, s)
		if err := part.stage(ctx, s.stagingFolder()); err != nil {
			return nil, fmt.Errorf("%s: %w", part.Name, err)
		}
		text := fmt.Sprintf("Applied the changes to %s in %s.", counted(len(part.Files), "file"), part.source.Dir)
		if kept, err := part.keepReplaced(ctx, p.session); err != nil {
			return nil, fmt.Errorf("%s: %w", part.Name, err)
		} else if kept {
			text += " The files that had uncommitted work are kept as they were: git show " + replacedRef + ":FILE"
		}
		outcomes = append(outcomes, Outcome{Text: text})
	}
	for _, s := range swaps {
		if err := s.run(); err != nil {
			return nil, err
		}
	}
	return outcomes, nil
}

// stage writes the new files below a folder, if the work tree is still as it was.
func (p *part) stage(ctx context.Context, folder string) error {
	switch now, err := p.readWorkTree(ctx); {
	case err != nil:
		return err
	case now != p.from || len(p.Refused) > 0:
		return errors.New("your work tree has changed since the check, so nothing was applied; try again")
	}
	g, err := p.inWorkTree(ctx)
	if err != nil {
		return err
	}
	var names []string
	for _, c := range p.changes {
		if c.now.mode != git.Absent {
			names = append(names, c.path)
		}
	}
	_, err = p.scratch.edit(ctx, p.to, func() error {
		return g.Feed(ctx, names, "checkout-index", "-z", "--stdin", "--prefix="+folder+"/")
	})
	return err
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
