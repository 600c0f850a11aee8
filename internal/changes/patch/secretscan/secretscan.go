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

	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/patch/scratch"
	"github.com/sandstile/sandstile/internal/changes/secrets"
)

// A Scanner searches the blobs of one scratch repository.
type Scanner struct {
	Repo           *scratch.Repo
	FindCredential secrets.CredentialFinder
	Accepted       *secrets.Set // may be nil
}

// A Diff is the input of a scan.
type Diff struct {
	From, To    string // trees
	FromEntries git.Entries
	Changes     []git.Change
}

// A Result is the outcome of a scan.
type Result struct {
	Refusals []Refusal
	Findings []Finding // the secrets that need consent
	// Withheld has the paths of the refused files whose content must not be shown.
	Withheld map[string]bool
	// WithholdAll is set if nothing of the changes may be shown, not even file names. The scan stops early in that case.
	WithholdAll bool
	// MaskedFrom and MaskedTo are the trees to show a diff of. They have the secrets masked, and do not differ in the withheld files.
	MaskedFrom, MaskedTo string
}

// A Refusal says why the changes cannot leave the sandbox. Path is "" if no file can be named.
type Refusal struct{ Path, Why string }

// A Finding is a secret in a file.
type Finding struct {
	Path string
	secrets.Match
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
	run := &scan{
		Scanner:  s,
		Diff:     diff,
		oldBlobs: diff.FromEntries.IDs(),
		result:   Result{Withheld: map[string]bool{}, MaskedFrom: diff.From, MaskedTo: diff.To},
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
	matches := run.recordFindings(lookalikes, accepted)
	err = run.buildMaskedTrees(ctx, matches)
	return run.result, err
}

func (s *scan) refuse(path, why string) {
	s.result.Refusals = append(s.result.Refusals, Refusal{path, why})
}

// recordFindings adds the matches in the files that are not withheld to the result, and returns them by path.
func (s *scan) recordFindings(lookalikes, accepted matchesByPath) map[string]fileMatches {
	byPath := map[string]fileMatches{}
	for _, file := range s.newFiles() {
		matches := fileMatches{lookalikes: lookalikes[file.Path], accepted: accepted[file.Path]}
		for _, m := range matches.distinct() {
			s.result.Findings = append(s.result.Findings, Finding{file.Path, m})
			byPath[file.Path] = matches
		}
	}
	return byPath
}

// newFiles returns the new content of each changed file that is not withheld.
func (s *scan) newFiles() []scratch.File {
	var files []scratch.File
	for _, c := range s.Changes {
		if c.New.IsBlob() && !s.result.Withheld[c.Path] {
			files = append(files, scratch.File{Path: c.Path, Entry: c.New})
		}
	}
	return files
}

// oldFiles returns the old content of each changed or deleted file for which include returns true.
func (s *scan) oldFiles(include func(path string) bool) []scratch.File {
	var files []scratch.File
	for _, c := range s.Changes {
		if c.Old.IsBlob() && include(c.Path) {
			files = append(files, scratch.File{Path: c.Path, Entry: c.Old})
		}
	}
	return files
}
