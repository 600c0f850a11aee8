package patch

import (
	"slices"
)

// maxRounds bounds the search for what can be shown. A round finds all the refusals of one kind,
// but only one of the files that make a patch too large.
const maxRounds = 8

// ShowingOtherFiles takes p over. If a refusal has stopped the check of a repository before it came to
// the files, it returns a proposal with the same refusals that shows all the other files. That one
// can never be carried out. The function prepare must give proposals of the same changes as p's.
func (p *Proposal) ShowingOtherFiles(prepare func(Request) (*Proposal, error)) *Proposal {
	if !slices.ContainsFunc(p.parts, (*part).wasStopped) {
		return p
	}
	request := p.Request
	request.Action, request.Exclude = Show, slices.Clone(p.Exclude) // which has no conflicts, and so shows those files too
	var later []*part
	for last := p; len(later) < maxRounds*len(p.parts); {
		if last.Action == Show {
			paths := last.stoppedAt()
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
			p.Close()
			return next
		}
		next.Close()
		last = next
	}
	return p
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
