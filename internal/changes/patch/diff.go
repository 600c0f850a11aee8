package patch

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/sandstile/sandstile/internal/changes/patch/diffview"
)

// WriteDiff writes all changes for a person to read. It omits binary content, except in files that need consent.
func (p *Proposal) WriteDiff(ctx context.Context, w io.Writer) error {
	for _, r := range p.repos {
		if len(r.Files) == 0 {
			continue
		}
		folder := ""
		if len(p.repos) > 1 {
			folder = r.Name
		}
		if err := r.view.WritePatch(ctx, w, folder); err != nil {
			return err
		}
	}
	return p.writeFullDiffs(ctx, w, func(f diffview.File) bool { return f.NeedsConsent && f.HidesContent() })
}

// WriteNeedingConsent writes the full diff of each file that needs consent, and nothing else.
func (p *Proposal) WriteNeedingConsent(ctx context.Context, w io.Writer) error {
	return p.writeFullDiffs(ctx, w, func(f diffview.File) bool { return f.NeedsConsent })
}

func (p *Proposal) writeFullDiffs(ctx context.Context, w io.Writer, include func(diffview.File) bool) error {
	for _, r := range p.repos {
		for _, f := range r.Files {
			if !include(f) {
				continue
			}
			if _, err := fmt.Fprintf(w, "# %s: %q needs your consent, so here is all of its change.\n", r.Name, f.Path); err != nil {
				return err
			}
			if err := r.view.WriteFullDiff(ctx, w, f); err != nil {
				return err
			}
		}
	}
	return nil
}

// FillDiffs sets the Diff field of each file in the reports. A long diff is truncated.
func (p *Proposal) FillDiffs(ctx context.Context) error {
	for _, r := range p.repos {
		if len(r.Files) == 0 {
			continue
		}
		if err := r.view.FillDiffs(ctx, r.Files); err != nil {
			return err
		}
	}
	return nil
}

// ReadDiff returns one page of the full diff of the file with the given index in a repository's report. If there
// is no such page, the error is [diffview.ErrNoSuchDiff]. Several calls may run at once.
func (p *Proposal) ReadDiff(ctx context.Context, repository string, index int, offset int64) (diffview.DiffPage, error) {
	r := p.findRepo(repository)
	if r == nil || index < 0 || index >= len(r.Files) {
		return diffview.DiffPage{}, diffview.ErrNoSuchDiff
	}
	return r.view.ReadPage(ctx, r.Files[index], offset)
}

// HasMoreToRead reports whether [Proposal.ReadDiff] can return anything that [Proposal.FillDiffs] has left out.
func (p *Proposal) HasMoreToRead() bool {
	return slices.ContainsFunc(p.repos, func(r *repoProposal) bool {
		return slices.ContainsFunc(r.Files, func(f diffview.File) bool { return f.Truncated || f.Binary })
	})
}

// findRepo returns nil if the proposal has no changes for a repository of that name.
func (p *Proposal) findRepo(name string) *repoProposal {
	for _, r := range p.repos {
		if r.Name == name {
			return r
		}
	}
	return nil
}
