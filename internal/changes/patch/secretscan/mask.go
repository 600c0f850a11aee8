package secretscan

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/secrets"
)

// fileMatches are the matches in one file. Each list is sorted, and the two lists may overlap each other.
type fileMatches struct{ lookalikes, accepted []secrets.Match }

func (f fileMatches) isEmpty() bool { return len(f.lookalikes) == 0 && len(f.accepted) == 0 }

// distinct returns one match for each secret, in order. Where the lists overlap, it prefers the accepted secret.
func (f fileMatches) distinct() []secrets.Match {
	all := slices.Clone(f.accepted)
	for _, m := range f.lookalikes {
		if !slices.ContainsFunc(f.accepted, func(a secrets.Match) bool { return a.Start < m.End && m.Start < a.End }) {
			all = append(all, m)
		}
	}
	slices.SortStableFunc(all, func(a, b secrets.Match) int { return cmp.Compare(a.Start, b.Start) })
	return all
}

// copyMasked copies a file's content with all matches masked. Masking keeps the length, so the
// offsets in the second list are still valid after the first pass.
func (f fileMatches) copyMasked(w io.Writer, content io.Reader) error {
	return git.Pipe(
		func(w io.Writer) error { return maskMatches(w, secrets.DecodeBOM(content), f.lookalikes, secrets.Mask) },
		func(r io.Reader) error { return maskMatches(w, r, f.accepted, secrets.MaskAll) })
}

func maskMatches(w io.Writer, text io.Reader, matches []secrets.Match, mask func(string) string) error {
	var offset int64
	for _, m := range matches {
		if _, err := io.CopyN(w, text, m.Start-offset); err != nil {
			return err
		}
		secret := make([]byte, m.End-m.Start)
		if _, err := io.ReadFull(text, secret); err != nil {
			return err
		}
		if _, err := io.WriteString(w, mask(string(secret))); err != nil {
			return err
		}
		offset = m.End
	}
	_, err := io.Copy(w, text)
	return err
}

// buildMaskedTrees sets the two trees of the result, given the matches in the new files.
func (s *scan) buildMaskedTrees(ctx context.Context, matches map[string]fileMatches) error {
	maskedNew, err := s.storeMasked(ctx, s.newFiles(), matches)
	if err != nil {
		return err
	}
	maskedOld, err := s.maskOldFiles(ctx, matches)
	if err != nil {
		return err
	}
	// A file whose two sides are the same after masking would vanish from the diff, so its old side is left as it is.
	maps.DeleteFunc(maskedOld, func(path string, entry git.Entry) bool { return entry == maskedNew[path] })
	s.result.MaskedFrom, err = s.Repo.Replace(ctx, s.From, maskedOld)
	if err != nil {
		return err
	}

	for _, c := range s.Changes {
		if s.result.Withheld[c.Path] {
			maskedNew[c.Path] = c.Old
		}
	}
	s.result.MaskedTo, err = s.Repo.Replace(ctx, s.To, maskedNew)
	return err
}

// maskOldFiles masks the accepted secrets in the old content of the files whose new content has some. Otherwise
// the diff would show a secret that has not moved as a removed line, next to its masked form.
func (s *scan) maskOldFiles(ctx context.Context, newMatches map[string]fileMatches) (git.Entries, error) {
	files := s.oldFiles(func(path string) bool { return len(newMatches[path].accepted) > 0 })
	oldMatches := map[string]fileMatches{}
	err := s.Repo.EachFile(ctx, files, func(path string, content io.Reader) error {
		accepted, err := collectMatches(s.Accepted.Search(ctx, content))
		oldMatches[path] = fileMatches{accepted: accepted}
		return err
	})
	if err != nil {
		return nil, err
	}
	return s.storeMasked(ctx, files, oldMatches)
}

// storeMasked stores a masked copy of each file that has matches, and returns the entries of those copies.
func (s Scanner) storeMasked(ctx context.Context, files git.Entries, matches map[string]fileMatches) (git.Entries, error) {
	files = files.Filter(func(path string, _ git.Entry) bool { return !matches[path].isEmpty() })
	masked := git.Entries{}
	if len(files) == 0 {
		return masked, nil
	}
	var paths, copies []string
	err := s.Repo.EachFile(ctx, files, func(path string, content io.Reader) error {
		temp, err := s.Repo.CreateTemp()
		if err != nil {
			return err
		}
		paths, copies = append(paths, path), append(copies, temp.Name())
		out := bufio.NewWriter(temp)
		return errors.Join(matches[path].copyMasked(out, content), out.Flush(), temp.Close())
	})
	if err != nil {
		return nil, err
	}
	ids, err := s.Repo.Output(ctx, git.Lines(copies), "hash-object", "-w", "--no-filters", "--stdin-paths")
	for i, id := range strings.Fields(ids) {
		masked[paths[i]] = git.Entry{Mode: files[paths[i]].Mode, ID: id}
	}
	return masked, err
}

// MaskBlob returns the ID of a copy of a blob in which all secrets are masked, even those that are not new
// and therefore need no consent. Path is the file that the blob belongs to. Several calls may run at once.
func (s Scanner) MaskBlob(ctx context.Context, path, id string) (string, error) {
	var matches fileMatches
	// The blob is read twice, once for each search.
	err := s.Repo.EachBlob(ctx, []string{id, id}, func(i int, content io.Reader) (err error) {
		if i == 0 {
			matches.lookalikes, err = collectMatches(searchLookalikes(ctx, path, content))
		} else {
			matches.accepted, err = collectMatches(s.Accepted.Search(ctx, content))
		}
		return err
	})
	if err != nil || matches.isEmpty() {
		return id, err
	}
	masked, err := s.storeMasked(ctx, git.Entries{path: {ID: id}}, map[string]fileMatches{path: matches})
	return masked[path].ID, err
}

// collectMatches returns the matches that have a position in the file, and skips those that are about its name.
func collectMatches(search iter.Seq2[secrets.Match, error]) ([]secrets.Match, error) {
	var matches []secrets.Match
	for m, err := range search {
		if err != nil {
			return nil, err
		}
		if m.Line > 0 {
			matches = append(matches, m)
		}
	}
	return matches, nil
}
