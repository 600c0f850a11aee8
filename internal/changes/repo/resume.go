package repo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
)

// restoreHead starts where an earlier sandbox did, wherever its branch is by now.
func (m *manifest) restoreHead(ctx context.Context, g git.Git, kept header) (err error) {
	m.FromPatches, m.Branch, m.Base = true, kept.Branch, kept.Base
	m.Refs = slices.DeleteFunc(m.Refs, func(r ref) bool {
		return m.Branch != "" && (within(r.Name, m.Branch) || within(m.Branch, r.Name))
	})
	if m.Base != "" {
		switch found, err := g.Commits(ctx, []string{m.Base}); {
		case err != nil && ctx.Err() != nil:
			return err
		case !slices.Contains(found, m.Base):
			return fmt.Errorf("it no longer has commit %s, which the session started from; fetch that commit, or take the changes from sandstile diff", m.Base)
		}
	}
	// A parent or a branch of the user's that is gone is no reason to give up the work.
	if !kept.HasState {
		m.Merging, err = g.Commits(ctx, kept.Parents)
		return err
	}
	if m.Kept, err = g.Commits(ctx, slices.Concat(kept.Needs, kept.Wants)); err != nil {
		return err
	}
	found := setOf(m.Kept)
	if i := slices.IndexFunc(kept.Needs, func(id string) bool { return !found[id] }); i >= 0 {
		return fmt.Errorf("it no longer has commit %s, which work of the agent's builds on; fetch that commit, or take the changes from sandstile diff, which has --from for each branch", kept.Needs[i])
	}
	return nil
}

// within reports whether a slash path is top, or below it.
func within(name, top string) bool { return name == top || strings.HasPrefix(name, top+"/") }

// resumeWork is plantWork from the kept patches. It leaves all of their work unstaged,
// which is how it stays unless the agent's git folder is restored afterwards.
func (p *planting) resumeWork(ctx context.Context, r archiveReader) (tree string, extra []string, err error) {
	if p.Base != "" {
		if err := errors.Join(p.agent.Do(ctx, nil, "read-tree", p.Base), p.start.Do(ctx, nil, "read-tree", p.Base)); err != nil {
			return "", nil, err
		}
	}
	if p.Index, err = entriesOf(ctx, p.agent); err != nil {
		return "", nil, err
	}
	if err := p.apply(ctx, r, startEntry); err != nil {
		return "", nil, err
	}
	// A submodule that the start patch does not replace with files is an empty folder.
	entries, err := entriesOf(ctx, p.start)
	if err != nil {
		return "", nil, err
	}
	if err := removeEntries(ctx, p.start, pathsOf(entries, func(e entry) bool { return e.Mode == git.Submodule })); err != nil {
		return "", nil, err
	}
	if tree, err = writeTree(ctx, p.start, nil); err != nil {
		return "", nil, err
	}
	started, err := p.start.List(ctx, "ls-files", "-z")
	if err != nil {
		return "", nil, err
	}
	if err := p.apply(ctx, r, changesEntry); err != nil {
		return "", nil, err
	}
	// With ident, the files would not be as they were committed: code can hide in an $Id$.
	if err := writeLines(p.startDir, "info/attributes", "* !ident"); err != nil {
		return "", nil, err
	}
	// The index stays as it is now, so ignored files that the agent had added stay in the changes.
	if err := p.start.Do(ctx, nil, "checkout-index", "--all", "--index"); err != nil {
		return "", nil, err
	}
	_, extra, err = p.unpack(r, setOf(started))
	return tree, extra, err
}

// apply changes only the index, where no attribute can change a byte.
func (p *planting) apply(ctx context.Context, r archiveReader, name string) error {
	if size, err := r.expect(name); size == 0 {
		return err
	}
	return p.start.Do(ctx, r, "apply", "--cached", "--whitespace=nowarn")
}
