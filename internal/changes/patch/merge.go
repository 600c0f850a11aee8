package patch

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
)

// planMerge takes the parents that the sandbox has merged, if the remote has them.
//
// What they bring along of the base branch is not the sandbox's work, so the check starts from
// the merge of that which the host makes itself. Then it sees what the sandbox has dropped of it,
// too. Whatever else they bring is checked in full.
func (p *part) planMerge(ctx context.Context) error {
	if len(p.parents) == 0 {
		return nil
	}
	if p.source.Merging {
		return errors.New("the session started amid a merge of yours, which a push would leave half out; use sandstile apply")
	}
	t := &p.target
	if err := p.fetchBranches(ctx, t.into); err != nil {
		return err
	}
	var ofBase []string
	for _, parent := range p.parents {
		switch needed, err := p.vetParent(ctx, parent); {
		case err != nil:
			return err
		case !needed:
			continue
		}
		described, errParent := p.describe(ctx, []string{parent}, "--no-walk")
		shared, errShared := p.sharedWithBase(ctx, parent)
		if err := cmp.Or(errParent, errShared); err != nil {
			return err
		}
		if p.Merged, ofBase = append(p.Merged, described...), append(ofBase, shared...); !slices.Contains(shared, parent) {
			p.Sensitive = append(p.Sensitive, Finding{Why: fmt.Sprintf("%.12s is not from the base branch, and would count as merged, whatever has been kept of it", parent)})
		}
	}
	if len(ofBase) == 0 || t.onto == "" {
		return nil
	}
	p.Notes = append(p.Notes, fmt.Sprintf("What the merge brings along of %s is not shown, only what the sandbox has changed beyond that.", t.into))
	return p.mergeOnHost(ctx, ofBase)
}

// sharedWithBase returns the latest commits of the base branch that are in a commit's history.
func (p *part) sharedWithBase(ctx context.Context, commit string) ([]string, error) {
	tip := p.target.listing.Branches[p.target.into]
	if tip == "" {
		return nil, nil
	}
	shared, err := p.reader.LookUp(ctx, "merge-base", "--all", commit, tip)
	return strings.Fields(shared), err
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
			if has, err := p.reader.Contains(ctx, t.onto, parent); has || err != nil {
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
// that merge's submodules, since a sandbox has only their files, and its excluded files.
func (p *part) mergeOnHost(ctx context.Context, parents []string) error {
	shallow, err := p.reader.ReadFile(ctx, "shallow")
	if err := cmp.Or(err, os.WriteFile(p.scratch.path("git/shallow"), shallow, 0o600)); err != nil {
		return err
	}
	first, merged := p.from, p.target.onto
	for _, parent := range parents {
		var conflicts []string
		if p.from, conflicts, err = p.scratch.merge(ctx, merged, parent); err != nil {
			return err
		}
		p.settled = append(p.settled, conflicts...)
		if merged, err = p.scratch.commit(ctx, p.from, merged, parent); err != nil {
			return err
		}
	}

	brought, err := p.scratch.changes(ctx, first, p.from)
	if err != nil {
		return err
	}
	taken := listing{}
	for _, c := range brought {
		if c.now.mode == git.Submodule || c.was.mode == git.Submodule && c.now.mode == git.Absent || p.excludes(c.path) {
			taken[c.path] = c.now
		}
	}
	if p.to, err = p.scratch.with(ctx, p.to, taken); err != nil || len(p.settled) == 0 {
		return err
	}
	p.Notes = append(p.Notes, "The merge had conflicts in "+strings.Join(p.settled, ", ")+".")
	return p.refuseUnsettled(ctx, append(parents, p.target.onto))
}

// refuseUnsettled refuses a file of the merge's conflicts that has more marks than any side has.
func (p *part) refuseUnsettled(ctx context.Context, sides []string) error {
	tree, err := p.scratch.entries(ctx, p.to)
	if err != nil {
		return err
	}
	marks, err := p.countMarks(ctx, tree)
	if err != nil {
		return err
	}
	for _, side := range sides {
		files, err := p.scratch.entries(ctx, side)
		if err != nil {
			return err
		}
		intended, err := p.countMarks(ctx, files)
		if err != nil {
			return err
		}
		maps.DeleteFunc(marks, func(name string, n int) bool { return n <= intended[name] })
	}
	for _, name := range p.settled {
		if tree[name].mode == git.Submodule {
			p.refuse(name, "both sides of the merge change this submodule, which a sandbox cannot settle")
		} else if marks[name] > 0 {
			p.refuse(name, hasMarks)
		}
	}
	return nil
}

// countMarks returns how many conflicts seem to begin in each file of the merge's conflicts.
func (p *part) countMarks(ctx context.Context, tree listing) (map[string]int, error) {
	var names, ids []string
	for name := range setOf(p.settled) {
		if e, present := tree[name]; present && e.mode != git.Submodule {
			names, ids = append(names, name), append(ids, e.id)
		}
	}
	marks := map[string]int{}
	return marks, p.scratch.eachBlob(ctx, ids, func(i int, content io.Reader) error {
		return eachLine(bufio.NewReader(content), func(line []byte, _ bool) {
			if bytes.HasPrefix(line, []byte("<<<<<<< ")) {
				marks[names[i]]++
			}
		})
	})
}
