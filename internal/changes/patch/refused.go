package patch

import (
	"cmp"
	"errors"
	"slices"
)

// maxRounds bounds the search for what can be shown. A round finds all the refusals of one kind,
// but only one of the files that make a patch too large.
const maxRounds = 8

// CheckingOtherFiles takes p over. If a refusal has stopped the check of a repository before it came to
// the files, it returns a proposal with the same refusals, and with all that the same action would find
// once those files are left out. That one can never be carried out. The function prepare must give
// proposals of the same changes as p's.
func (p *Proposal) CheckingOtherFiles(prepare func(Request) (*Proposal, error)) *Proposal {
	return p.replaceWith(p.withoutRefused(p.Action, prepare))
}

// ShowingOtherFiles is like [Proposal.CheckingOtherFiles], and also shows the files that only the action refuses, as for a conflict.
func (p *Proposal) ShowingOtherFiles(prepare func(Request) (*Proposal, error)) *Proposal {
	checked := p.withoutRefused(p.Action, prepare)
	if p.Action == Show {
		return p.replaceWith(checked)
	}
	shown := p.withoutRefused(Show, prepare)
	if shown == nil || checked == nil {
		return p.replaceWith(cmp.Or(shown, checked))
	}
	defer checked.Close()
	shown.takeFindings(p, slices.Concat(checked.parts, shown.parts))
	for _, part := range shown.parts {
		for _, other := range checked.parts {
			if other.Name == part.Name {
				part.Undone, part.Unpushed = other.Undone, other.Unpushed
				part.markNeedingConsent()
			}
		}
	}
	return p.replaceWith(shown)
}

// replaceWith closes p and returns next, unless that is nil.
func (p *Proposal) replaceWith(next *Proposal) *Proposal {
	if next == nil {
		return p
	}
	p.Close()
	return next
}

// withoutRefused prepares p's changes for an action, and leaves out files until no refusal stops the
// check. The result has all of those refusals. It is nil if p was not stopped, or if that cannot be done.
func (p *Proposal) withoutRefused(action Action, prepare func(Request) (*Proposal, error)) *Proposal {
	if !slices.ContainsFunc(p.parts, (*part).wasStopped) {
		return nil
	}
	request := p.Request
	request.Action, request.Exclude = action, slices.Clone(p.Exclude)
	var later []*part
	for last, round := p, 0; round < maxRounds; round++ {
		if last.Action == action {
			excluded := setOf(request.Exclude)
			paths := slices.DeleteFunc(last.stoppedAt(), func(path string) bool { return excluded[path] })
			if len(paths) == 0 {
				break
			}
			request.Exclude = append(request.Exclude, paths...)
		}
		next, err := prepare(request)
		if err != nil { // as for a name that had to be redacted; the refusals are still worth showing
			break
		}
		later = append(later, next.parts...)
		if !slices.ContainsFunc(next.parts, (*part).wasStopped) {
			next.takeFindings(p, later)
			if errors.Is(next.Allows(FullConsent()), ErrRefused) { // or else a running sandbox has moved on
				return next
			}
		}
		next.Close()
		last = next
	}
	return nil
}

// wasStopped reports whether a refusal has kept the files from being listed.
func (p *part) wasStopped() bool { return len(p.Refused) > 0 && (p.changes == nil || p.holdsSecret) }

func (p *Proposal) stoppedAt() (paths []string) {
	for _, part := range p.parts {
		if !part.wasStopped() {
			continue
		}
		for name := range part.withheld { // whose refusals may not name them
			paths = append(paths, reposFolder+part.Name+"/"+name)
		}
		for _, refused := range part.Refused {
			if refused.Path != "" {
				paths = append(paths, reposFolder+part.Name+"/"+refused.Path)
			}
		}
	}
	return paths
}

// takeFindings gives p the refusals of first and of the parts that were prepared after it, and only first's exclusions.
func (p *Proposal) takeFindings(first *Proposal, later []*part) {
	for _, part := range p.parts {
		var refused []Finding
		for _, other := range slices.Concat(first.parts, later) {
			if other.Name != part.Name {
				continue
			}
			for _, finding := range other.Refused {
				if !slices.Contains(refused, finding) {
					refused = append(refused, finding)
				}
			}
		}
		part.Refused = refused
		if i := slices.IndexFunc(first.Reports(), func(r Report) bool { return r.Name == part.Name }); i >= 0 {
			part.Excluded = first.parts[i].Excluded
			for _, note := range first.parts[i].Notes {
				if !slices.Contains(part.Notes, note) {
					part.Notes = append(part.Notes, note)
				}
			}
		}
	}
}
