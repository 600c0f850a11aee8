package secretscan

import (
	"context"
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/secrets"
)

// maxMatches is more matches than anyone could give informed consent to.
const maxMatches = 5000

type matchesByPath map[string][]secrets.Match

// A searchFunc searches the content of the file with the given path.
type searchFunc func(ctx context.Context, path string, content io.Reader) iter.Seq2[secrets.Match, error]

func searchLookalikes(ctx context.Context, path string, content io.Reader) iter.Seq2[secrets.Match, error] {
	return secrets.Search(ctx, path, content, secrets.WithGuesses)
}

func (s Scanner) searchAccepted(ctx context.Context, _ string, content io.Reader) iter.Seq2[secrets.Match, error] {
	return s.Accepted.Search(ctx, content)
}

// refuseSecretNames refuses and withholds the new files whose path contains a lookalike or an accepted secret. A path cannot be masked.
func (s *scan) refuseSecretNames() {
	for _, c := range s.Changes {
		if c.Old.Mode != git.Absent || !c.New.IsBlob() || s.result.Withheld[c.Path] {
			continue
		}
		if redacted := secrets.Redact(s.Accepted.Redact(c.Path)); redacted != c.Path {
			s.Refuse("", "the name of "+redacted+" holds what looks like a secret")
			s.result.Withheld[c.Path] = true
		}
	}
}

// findLookalikes returns the new text that looks like a secret. It skips moved and copied files, and the matches that any
// changed file had before. So a dummy key in the user's own tests needs no consent when its file is edited or renamed.
func (s *scan) findLookalikes(ctx context.Context) (matchesByPath, error) {
	files := s.newFiles().Filter(func(_ string, e git.Entry) bool { return !s.oldBlobs[e.ID] })
	found, err := s.searchFiles(ctx, files, searchLookalikes)
	if err != nil || len(found) == 0 {
		return found, err
	}

	isNew := map[secrets.Digest]bool{}
	for _, matches := range found {
		for _, m := range matches {
			isNew[m.Digest] = true
		}
	}
	allOldFiles := s.oldFiles(func(string) bool { return true })
	err = s.Repo.EachFile(ctx, allOldFiles, func(path string, content io.Reader) error {
		for m, err := range searchLookalikes(ctx, path, content) {
			if err != nil {
				return err
			}
			// A match by file name says nothing about the content, so a changed key store still counts as new.
			if m.Line > 0 {
				delete(isNew, m.Digest)
			}
		}
		return nil
	})
	for path, matches := range found {
		found[path] = slices.DeleteFunc(matches, func(m secrets.Match) bool { return !isNew[m.Digest] })
	}
	return found, err
}

// findAccepted returns the occurrences of the accepted secrets. Consent to let a secret in is not consent to let it
// out, so it counts even in a copied file. It is ignored only if the same file had it at least as often before.
func (s *scan) findAccepted(ctx context.Context) (matchesByPath, error) {
	if s.Accepted == nil {
		return nil, nil
	}
	found, err := s.searchFiles(ctx, s.newFiles(), s.searchAccepted)
	if err != nil {
		return nil, err
	}
	oldFiles := s.oldFiles(func(path string) bool { return len(found[path]) > 0 })
	err = s.Repo.EachFile(ctx, oldFiles, func(path string, content io.Reader) error {
		increase := map[secrets.Digest]int{}
		for _, m := range found[path] {
			increase[m.Digest]++
		}
		for m, err := range s.Accepted.Search(ctx, content) {
			if err != nil {
				return err
			}
			increase[m.Digest]--
		}
		found[path] = slices.DeleteFunc(found[path], func(m secrets.Match) bool { return increase[m.Digest] <= 0 })
		return nil
	})
	return found, err
}

// searchFiles returns the matches of search in each file. It refuses and withholds a file that takes their total above maxMatches.
func (s *scan) searchFiles(ctx context.Context, files git.Entries, search searchFunc) (matchesByPath, error) {
	found, total := matchesByPath{}, 0
	err := s.Repo.EachFile(ctx, files, func(path string, content io.Reader) error {
		var matches []secrets.Match
		for m, err := range search(ctx, path, content) {
			if err != nil {
				return err
			}
			matches = append(matches, m)
			if total+len(matches) > maxMatches {
				s.Refuse(path, fmt.Sprintf("with it the changes have more than %d texts that look like secrets", maxMatches))
				s.result.Withheld[path] = true
				return nil
			}
		}
		if len(matches) > 0 {
			found[path] = matches
			total += len(matches)
		}
		return nil
	})
	return found, err
}
