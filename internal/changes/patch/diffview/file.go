package diffview

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
)

// WriteFullDiff writes the complete diff of one file as text, whatever the file contains. A renamed file that needs
// consent is shown as if it were new, because its new name is what makes the content dangerous.
func (v View) WriteFullDiff(ctx context.Context, w io.Writer, f File) error {
	if f.Binary && v.KeyStores[f.Path] {
		_, err := fmt.Fprintln(w, "All of it is a secret, so it is not shown.")
		return err
	}
	var notes []string
	oldEntry, newEntry := f.oldEntry, f.newEntry
	if f.NeedsConsent && f.OldPath != "" {
		oldEntry = git.Entry{Mode: git.Absent}
		notes = append(notes, fmt.Sprintf("It was %q. This is all that it holds under its new name.", f.OldPath))
	}
	// The mode of an ordinary file is not worth mentioning.
	if mode := oldEntry.Mode; mode != newEntry.Mode && mode != git.Absent && mode != git.Regular {
		notes = append(notes, "old mode "+string(mode))
	}
	if mode := newEntry.Mode; mode != oldEntry.Mode && mode != git.Absent && mode != git.Regular {
		notes = append(notes, "new mode "+string(mode))
	}

	oldText, errOld := v.loadText(ctx, oldEntry)
	newText, errNew := v.loadText(ctx, newEntry)
	if err := cmp.Or(errOld, errNew); err != nil {
		return err
	}
	if !oldText.isUTF16() && !newText.isUTF16() {
		return v.writeHunks(ctx, w, f.Path, notes, oldText.raw, newText.raw)
	}

	notes = append(notes, "This is decoded from UTF-16.")
	if oldText.decoded == newText.decoded {
		notes = append(notes, "Only the encoding changes.")
	}
	if err := v.writeHunks(ctx, w, f.Path, notes, oldText.decoded, newText.decoded); err != nil || !newText.ambiguous {
		return err
	}
	notes = []string{"This is the same change byte by byte, as a program that does not know UTF-16 reads it."}
	return v.writeHunks(ctx, w, f.Path, notes, oldText.raw, newText.raw)
}

// writeHunks writes the notes, and then the diff of two blobs without its header. It masks both blobs
// first, so that secrets which the file already had do not appear in context lines or removed lines.
func (v View) writeHunks(ctx context.Context, w io.Writer, path string, notes []string, oldID, newID string) error {
	maskedOld, errOld := v.MaskBlob(ctx, path, oldID)
	maskedNew, errNew := v.MaskBlob(ctx, path, newID)
	if err := cmp.Or(errOld, errNew); err != nil {
		return err
	}
	if maskedOld == maskedNew && oldID != newID {
		notes = append(notes, "Only what is masked changes.")
	}
	for _, note := range notes {
		if _, err := fmt.Fprintln(w, note); err != nil {
			return err
		}
	}

	return v.Repo.Stream(ctx, nil, func(diff io.Reader) error { return copyHunks(w, diff) }, "diff", "--text", "--no-ext-diff", "--no-textconv", maskedOld, maskedNew)
}

// copyHunks copies the diff of one file without its header.
func copyHunks(w io.Writer, diff io.Reader) error {
	in := bufio.NewReader(diff)
	for {
		line, err := in.ReadString('\n')
		switch {
		case errors.Is(err, io.EOF): // The blobs are the same.
			return nil
		case err != nil:
			return err
		case strings.HasPrefix(line, "+++ "): // This is the last line of the header.
			return copyAsUTF8(w, in)
		}
	}
}
