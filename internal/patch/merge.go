package patch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/sandstile/sandstile/internal/git"
)

// planMerge takes the parents that the sandbox has merged, if the remote has them.
//
// What the base branch brings along is not the sandbox's work, so the check starts from the
// merge of that which the host makes itself. What any other branch brings is checked in full.
func (p *part) planMerge(ctx context.Context) error {
	if p.source.Merging {
		return errors.New("the session started amid a merge of yours, which a push would leave half out; use sandstile apply")
	}
	t := &p.target
	if err := p.fetchBranches(ctx, t.into); err != nil {
		return err
	}
	var fromBase []string
	for _, parent := range p.parents {
		switch needed, err := p.vetParent(ctx, parent); {
		case err != nil:
			return err
		case !needed:
			continue
		}
		described, err := p.describe(ctx, []string{parent}, "--no-walk")
		if p.Merged = append(p.Merged, described...); err == nil && t.into != "" {
			var inBase bool
			if inBase, err = p.reader.Leads(ctx, t.listing.Branches[t.into], parent); inBase {
				fromBase = append(fromBase, parent)
			}
		}
		if err != nil {
			return err
		}
	}
	if len(fromBase) == 0 || t.onto == "" {
		return nil
	}
	p.Notes = append(p.Notes, fmt.Sprintf("What merging %s brings along is not shown, only what the sandbox has changed beyond that.", t.into))
	return p.mergeOnHost(ctx, fromBase)
}

// vetParent refuses a commit that the remote lacks. One that the branch has by now is not needed.
func (p *part) vetParent(ctx context.Context, parent string) (needed bool, _ error) {
	t := &p.target
	here, err := p.reader.Commits(ctx, []string{parent})
	if err != nil {
		return false, err
	}
	if slices.Contains(here, parent) {
		if t.onto != "" {
			if has, err := p.reader.Leads(ctx, t.onto, parent); has || err != nil {
				return false, err
			}
		}
		if local, err := p.notUpstream(ctx, parent); len(local) == 0 {
			return err == nil, err
		}
	}
	p.refuse("", fmt.Sprintf("the sandbox has merged commit %s, which is not on %s", parent, t.upstream.Name))
	return false, nil
}

// mergeOnHost makes its result the tree that is checked against. It also gives the pushed tree
// that merge's submodules, since a sandbox has only their files.
func (p *part) mergeOnHost(ctx context.Context, parents []string) error {
	shallow, err := p.reader.ReadFile(ctx, "shallow")
	if err := cmp.Or(err, os.WriteFile(p.scratch.path("git/shallow"), shallow, 0o600)); err != nil {
		return err
	}
	first, merged := p.from, p.target.onto
	var conflicts []string
	for _, parent := range parents {
		var more []string
		if p.from, more, err = p.scratch.merge(ctx, merged, parent); err != nil {
			return err
		}
		conflicts = append(conflicts, more...)
		if merged, err = p.scratch.commit(ctx, p.from, merged, parent); err != nil {
			return err
		}
	}

	brought, err := p.scratch.changes(ctx, first, p.from)
	if err != nil {
		return err
	}
	var submodules []string
	for _, c := range brought {
		if c.now.mode == git.Submodule || c.was.mode == git.Submodule && c.now.mode == git.Absent {
			submodules = append(submodules, string(c.now.mode)+" "+c.now.id+"\t"+c.path)
		}
	}
	entries, err := p.scratch.entries(ctx, p.from)
	if err != nil {
		return err
	}
	for _, name := range conflicts {
		if entries[name].mode == git.Submodule {
			p.refuse(name, "both sides of the merge change this submodule, which a sandbox cannot settle")
		}
	}
	p.to, err = p.scratch.edit(ctx, p.to, func() error { return p.scratch.Feed(ctx, submodules, "update-index", "-z", "--index-info") })
	return err
}
