package patch

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/piped"
	"github.com/sandstile/sandstile/internal/changes/secrets"
)

// fileSecrets are the matches in one file. Each list is in order, and one may overlap the other.
type fileSecrets struct{ lookalikes, accepted []secrets.Match }

// distinct returns one match for each secret, in order.
func (s fileSecrets) distinct() []secrets.Match {
	all := slices.Clone(s.accepted)
	for _, m := range s.lookalikes {
		if !slices.ContainsFunc(s.accepted, func(a secrets.Match) bool { return a.Start < m.End && m.Start < a.End }) {
			all = append(all, m)
		}
	}
	slices.SortStableFunc(all, func(a, b secrets.Match) int { return cmp.Compare(a.Start, b.Start) })
	return all
}

// mask copies a file with its secrets masked. A mask keeps the length, so the second list's places still hold.
func (s fileSecrets) mask(w io.Writer, content io.Reader) error {
	return piped.Through(
		func(w io.Writer) error { return writeMasked(w, secrets.Decoded(content), s.lookalikes, secrets.Mask) },
		func(r io.Reader) error { return writeMasked(w, r, s.accepted, secrets.MaskAll) })
}

func writeMasked(w io.Writer, text io.Reader, matches []secrets.Match, mask func(string) string) error {
	var done int64
	for _, m := range matches {
		secret := make([]byte, m.End-m.Start)
		if _, err := io.CopyN(w, text, m.Start-done); err != nil {
			return err
		}
		if _, err := io.ReadFull(text, secret); err != nil {
			return err
		}
		if _, err := io.WriteString(w, mask(string(secret))); err != nil {
			return err
		}
		done = m.End
	}
	_, err := io.Copy(w, text)
	return err
}

// maskFiles stores the files with their matches masked.
func (p *part) maskFiles(ctx context.Context, files []change, found map[string]fileSecrets) (listing, error) {
	masked := listing{}
	if len(files) == 0 {
		return masked, nil
	}
	copies := make([]string, len(files))
	err := p.scratch.eachBlob(ctx, idsOf(files, change.after), func(i int, content io.Reader) error {
		copies[i] = p.scratch.path(fmt.Sprint("masked-", i))
		file, err := os.Create(copies[i])
		if err != nil {
			return err
		}
		out := bufio.NewWriter(file)
		return errors.Join(found[files[i].path].mask(out, content), out.Flush(), file.Close())
	})
	if err != nil {
		return nil, err
	}
	ids, err := p.scratch.Text(ctx, git.Lines(copies), "hash-object", "-w", "--no-filters", "--stdin-paths")
	for i, id := range strings.Fields(ids) {
		masked[files[i].path] = entry{files[i].now.mode, id}
	}
	return masked, err
}

// maskBlob returns a blob with all of its secrets masked, also those that need no consent since they are not new.
func (p *part) maskBlob(ctx context.Context, name, id string) (masked string, _ error) {
	var found fileSecrets
	err := p.scratch.eachBlob(ctx, []string{id, id}, func(i int, content io.Reader) (err error) {
		if i == 0 {
			found.lookalikes, err = allOf(secrets.Search(ctx, name, content, secrets.AndGuesses))
		} else {
			found.accepted, err = allOf(p.accepted.Search(ctx, content))
		}
		return err
	})
	if err != nil || len(found.lookalikes)+len(found.accepted) == 0 {
		return id, err
	}
	err = p.scratch.eachBlob(ctx, []string{id}, func(_ int, content io.Reader) error {
		return piped.Through(func(w io.Writer) error { return found.mask(w, content) }, func(r io.Reader) (err error) {
			masked, err = p.scratch.Text(ctx, r, "hash-object", "-w", "--no-filters", "--stdin")
			return err
		})
	})
	return masked, err
}

// allOf returns the matches that have a place in their file.
func allOf(search matches) (all []secrets.Match, _ error) {
	for m, err := range search {
		if err != nil {
			return nil, err
		}
		if m.Line > 0 {
			all = append(all, m)
		}
	}
	return all, nil
}

// writeMaskedHunks keeps the secrets that a file had already out of the context and the removed lines.
func (p *part) writeMaskedHunks(ctx context.Context, w io.Writer, name string, notes []string, from, to string) error {
	before, errBefore := p.maskBlob(ctx, name, from)
	after, errAfter := p.maskBlob(ctx, name, to)
	if err := cmp.Or(errBefore, errAfter); err != nil {
		return err
	}
	if before == after && from != to {
		notes = append(notes, "Only what is masked changes.")
	}
	return p.scratch.writeHunks(ctx, w, notes, before, after)
}

// isKeyStore reports whether a binary file is a secret as a whole, which leaves nothing to show
// beside a mask. One that runs by itself is none, whatever its name says.
func (p *part) isKeyStore(f File) bool {
	return f.Binary && slices.ContainsFunc(p.Secrets, func(s Finding) bool { return s.Path == f.Path && s.Line == 0 }) &&
		!slices.ContainsFunc(p.Sensitive, func(s Finding) bool { return s.Path == f.Path })
}
