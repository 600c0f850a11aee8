package patch

import (
	"cmp"
	"errors"
	"slices"

	"github.com/sandstile/sandstile/internal/changes/git"
)

// Some refusals stop the check before it has looked at the other files. So that the user learns of all findings at once,
// the functions in this file prepare the same changes again with the refused files excluded, and combine the results.

// maxRetries limits how often the changes are prepared again. One attempt finds all refusals of one kind,
// but only one of the files that make a patch too large.
const maxRetries = 8

// CheckRemainingFiles takes ownership of p. If a refusal has stopped the check early, it returns a new proposal with the same
// refusals, plus everything that the check finds once the refused files are excluded. That proposal can never be executed.
// Otherwise it returns p. The function prepare must prepare the same changes as those of p.
func (p *Proposal) CheckRemainingFiles(prepare func(Request) (*Proposal, error)) *Proposal {
	return p.replaceWith(p.retryWithoutRefused(p.Action, prepare))
}

// ShowRemainingFiles is like [Proposal.CheckRemainingFiles], but also lists the files that are refused only for
// this action, such as those that conflict with the work tree.
func (p *Proposal) ShowRemainingFiles(prepare func(Request) (*Proposal, error)) *Proposal {
	checked := p.retryWithoutRefused(p.Action, prepare)
	if p.Action == Show {
		return p.replaceWith(checked)
	}
	shown := p.retryWithoutRefused(Show, prepare)
	if shown == nil || checked == nil {
		return p.replaceWith(cmp.Or(shown, checked))
	}
	defer checked.Close()
	shown.inheritFindings(p, slices.Concat(checked.repos, shown.repos))
	for _, r := range shown.repos {
		if other := checked.findRepo(r.Name); other != nil {
			r.Undone, r.Unpushed = other.Undone, other.Unpushed
			r.markFilesNeedingConsent()
		}
	}
	return p.replaceWith(shown)
}

// replaceWith closes p and returns next. If next is nil, it returns p instead.
func (p *Proposal) replaceWith(next *Proposal) *Proposal {
	if next == nil {
		return p
	}
	p.Close()
	return next
}

// retryWithoutRefused prepares p's changes for an action, and excludes more files each time until no refusal stops the check.
// The result has the refusals of all attempts. It is nil if p's check was not stopped, or if no attempt gets through.
func (p *Proposal) retryWithoutRefused(action Action, prepare func(Request) (*Proposal, error)) *Proposal {
	if !p.stoppedEarly() {
		return nil
	}
	request := p.Request
	request.Action, request.Exclude = action, slices.Clone(p.Exclude)
	var attempts []*repoProposal
	previous := p
	for range maxRetries {
		// The files that are refused for another action may be fine for this one.
		if previous.Action == action {
			isExcluded := git.NameSet(request.Exclude)
			paths := slices.DeleteFunc(previous.blockingPaths(), func(path string) bool { return isExcluded[path] })
			if len(paths) == 0 {
				return nil
			}
			request.Exclude = append(request.Exclude, paths...)
		}
		next, err := prepare(request)
		if err != nil {
			// This happens if a refused path was redacted and so matches no file. The refusals of p are still worth showing.
			return nil
		}
		attempts = append(attempts, next.repos...)
		if !next.stoppedEarly() {
			next.inheritFindings(p, attempts)
			// A running sandbox may have dropped the refused repository's changes. The result must never be executable.
			if errors.Is(next.Allows(FullConsent()), ErrRefused) {
				return next
			}
		}
		next.Close()
		previous = next
	}
	return nil
}

func (p *Proposal) stoppedEarly() bool {
	return slices.ContainsFunc(p.repos, (*repoProposal).stoppedEarly)
}

// stoppedEarly reports whether a refusal has kept the check from listing the files.
func (r *repoProposal) stoppedEarly() bool {
	return r.isRefused() && (r.changes == nil || r.withholdAll)
}

// blockingPaths returns the paths to exclude so that the check gets further.
func (p *Proposal) blockingPaths() []string {
	var paths []string
	for _, r := range p.repos {
		if !r.stoppedEarly() {
			continue
		}
		prefix := sandboxReposDir + r.Name + "/"
		for name := range r.withheld { // The refusal of a withheld file may not name it.
			paths = append(paths, prefix+name)
		}
		for _, refused := range r.Refused {
			if refused.Path != "" {
				paths = append(paths, prefix+refused.Path)
			}
		}
	}
	return paths
}

// inheritFindings gives p the refusals of the original proposal and of all later attempts. It also gives p the
// original's notes and list of excluded files, since the user has not asked for the other exclusions.
func (p *Proposal) inheritFindings(original *Proposal, attempts []*repoProposal) {
	for _, r := range p.repos {
		var refused []Finding
		for _, other := range slices.Concat(original.repos, attempts) {
			if other.Name == r.Name {
				refused = appendMissing(refused, other.Refused)
			}
		}
		r.Refused = refused
		if other := original.findRepo(r.Name); other != nil {
			r.Excluded = other.Excluded
			r.Notes = appendMissing(r.Notes, other.Notes)
		}
	}
}

// appendMissing appends those of items that list does not contain yet.
func appendMissing[T comparable](list, items []T) []T {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}
