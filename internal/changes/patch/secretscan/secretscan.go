// Package secretscan searches a sandbox's changes for secrets, and builds the masked trees from which diffs are shown.
// Package secrets does the matching, and this package decides which text to search and what follows from a match.
//
// Start with [Scanner.Scan]. It distinguishes three cases:
//
//   - A real credential or a stand-in is refused, and the file's content is never shown.
//   - A lookalike is new text that looks like a secret. It needs the user's consent, and is shown masked.
//   - An accepted secret is one that the user has let into the sandbox. It is treated like a lookalike when it leaves.
package secretscan

import (
	"context"
	"maps"
	"slices"

	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/patch/scratch"
	"github.com/sandstile/sandstile/internal/changes/secrets"
)

// A Scanner searches the blobs of one scratch repository.
type Scanner struct {
	Repo           *scratch.Repo
	FindCredential secrets.CredentialFinder
	Accepted       *secrets.Set // may be nil
	// Refuse is called with each reason why the changes cannot leave the sandbox. Path is "" if no file can be named.
	Refuse func(path, why string)
	// Report is called for each secret that needs consent.
	Report func(path string, match secrets.Match)
}

// A Diff is the input of a scan.
type Diff struct {
	From, To    string // trees
	FromEntries git.Entries
	Changes     []git.Change
}

// A Result is the outcome of a scan.
type Result struct {
	// Withheld has the paths of the refused files whose content must not be shown.
	Withheld map[string]bool
	// WithholdAll is set if nothing of the changes may be shown, not even file names. The scan stops early in that case.
	WithholdAll bool
	// MaskedFrom and MaskedTo are the trees to show a diff of. They have the secrets masked, and do not differ in the withheld files.
	MaskedFrom, MaskedTo string
}

// A scan holds the state of one call of Scan.
type scan struct {
	Scanner
	Diff
	oldBlobs map[string]bool // the IDs in FromEntries
	result   Result
}

// Scan searches the changes for all three kinds of secret.
func (s Scanner) Scan(ctx context.Context, diff Diff) (Result, error) {
	run := &scan{Scanner: s, Diff: diff, oldBlobs: map[string]bool{}}
	run.result = Result{Withheld: map[string]bool{}, MaskedFrom: diff.From, MaskedTo: diff.To}
	for _, entry := range diff.FromEntries {
		run.oldBlobs[entry.ID] = true
	}
	if err := run.refuseCredentials(ctx); err != nil || run.result.WithholdAll {
		return run.result, err
	}
	run.refuseSecretNames()
	lookalikes, err := run.findLookalikes(ctx)
	if err != nil {
		return Result{}, err
	}
	accepted, err := run.findAccepted(ctx)
	if err != nil {
		return Result{}, err
	}
	matches := map[string]fileMatches{}
	for _, path := range slices.Sorted(maps.Keys(run.newFiles())) {
		matches[path] = fileMatches{lookalikes[path], accepted[path]}
		for _, m := range matches[path].distinct() {
			s.Report(path, m)
		}
	}
	err = run.buildMaskedTrees(ctx, matches)
	return run.result, err
}

// newFiles returns the new content of each changed file that is not withheld.
func (s *scan) newFiles() git.Entries {
	files := git.Entries{}
	for _, c := range s.Changes {
		if c.New.IsBlob() && !s.result.Withheld[c.Path] {
			files[c.Path] = c.New
		}
	}
	return files
}

// oldFiles returns the old content of each changed or deleted file for which include returns true.
func (s *scan) oldFiles(include func(path string) bool) git.Entries {
	files := git.Entries{}
	for _, c := range s.Changes {
		if c.Old.IsBlob() && include(c.Path) {
			files[c.Path] = c.Old
		}
	}
	return files
}
