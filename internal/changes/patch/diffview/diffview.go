// Package diffview shows the difference between two trees to a person, on a terminal or on the web page.
//
// Start with [View]. The user consents to what they have read, so the package makes sure that every file can be read
// in full and as valid UTF-8, even if it is binary, in UTF-16 or very long. It does not search for secrets: the caller
// supplies masked trees and a function that masks single blobs.
package diffview

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/patch/scratch"
	"github.com/sandstile/sandstile/internal/changes/patchfile"
)

// A View is the diff between two trees in a scratch repository.
type View struct {
	Repo     *scratch.Repo
	From, To string
	// MaskBlob returns the ID of a copy of a blob with its secrets masked.
	MaskBlob func(ctx context.Context, path, id string) (string, error)
	// KeyStores has the paths of the files that are a secret as a whole. If such a file is binary, its content is not shown.
	KeyStores map[string]bool
}

// A File describes the change to one file.
type File struct {
	Path      string `json:"path"`
	OldPath   string `json:"was,omitempty" doc:"The file's path before a rename"`
	Status    Status `json:"status" enum:"added,changed,deleted,renamed"`
	Binary    bool   `json:"binary"`
	Added     int    `json:"added" doc:"The number of added lines"`
	Removed   int    `json:"removed" doc:"The number of removed lines"`
	Diff      string `json:"diff"`
	Truncated bool   `json:"cut" doc:"The diff here is incomplete. The proposal's diff call returns all of it"`

	NeedsConsent bool   `json:"needs_consent,omitempty" doc:"The file has a finding that the user can accept"`
	Version      string `json:"version" doc:"A value that changes whenever the sandbox's copy of the file does, and is the same for every action"`

	oldEntry, newEntry git.Entry
}

// HidesContent reports whether git's ordinary diff omits some of the file's new content, as it does for a binary or renamed file.
func (f File) HidesContent() bool { return f.Binary || f.OldPath != "" }

// A Status says what happens to a file.
type Status string

// These are the statuses of a changed file.
const (
	Added   Status = "added"
	Changed Status = "changed"
	Deleted Status = "deleted"
	Renamed Status = "renamed"
)

var statusByLetter = map[byte]Status{'A': Added, 'M': Changed, 'T': Changed, 'D': Deleted, 'R': Renamed}

func (v View) diffArgs(options ...string) []string {
	return slices.Concat([]string{"diff-tree", "-r", "--find-renames", "--no-ext-diff", "--no-textconv"}, options, []string{v.From, v.To})
}

// ListFiles returns the changed files. It does not set their Diff, NeedsConsent and Version fields.
func (v View) ListFiles(ctx context.Context) ([]File, error) {
	records, err := v.Repo.OutputRecords(ctx, v.diffArgs("-z", "--raw", "--numstat")...)
	if err != nil {
		return nil, err
	}
	next := func() string {
		record := records[0]
		records = records[1:]
		return record
	}
	// Git prints the raw records of all files first, and then their line counts in the same order.
	var files []File
	for len(records) > 0 && strings.HasPrefix(records[0], ":") {
		fields := strings.Fields(strings.TrimPrefix(next(), ":")) // two modes, two IDs and the status
		file := File{
			Path:     next(),
			Status:   statusByLetter[fields[4][0]],
			oldEntry: git.Entry{Mode: git.Mode(fields[0]), ID: fields[2]},
			newEntry: git.Entry{Mode: git.Mode(fields[1]), ID: fields[3]},
		}
		if file.Status == Renamed {
			file.OldPath = file.Path
			file.Path = next()
		}
		files = append(files, file)
	}
	for i := range files {
		file := &files[i]
		counts := strings.SplitN(next(), "\t", 3)
		file.Binary = counts[0] == "-"
		file.Added, _ = strconv.Atoi(counts[0]) // A binary file has no counts.
		file.Removed, _ = strconv.Atoi(counts[1])
		if file.Status == Renamed {
			records = records[2:] // The old and the new path follow the counts.
		}
	}
	return files, nil
}

// WritePatch writes the diff of all files in git's ordinary format, which omits binary content.
// If folder is not "", it is put in front of every path.
func (v View) WritePatch(ctx context.Context, w io.Writer, folder string) error {
	options := []string{"--patch"}
	if folder != "" {
		options = append(options, "--src-prefix=a/"+folder+"/", "--dst-prefix=b/"+folder+"/")
	}
	return v.Repo.WithConfig("core.quotePath=false").Stream(ctx, nil, func(r io.Reader) error { return copyAsUTF8(w, r) }, v.diffArgs(options...)...)
}

const (
	// MaxFileDiff is the size in bytes of the longest diff in a [File] or a [DiffPage].
	MaxFileDiff = 256 << 10
	// maxTotalDiff limits the diffs of all files together. The files that need consent have a separate
	// budget of this size, so that other files cannot crowd them out.
	maxTotalDiff = 4 << 20
)

// FillDiffs sets the Diff and Truncated fields of files, which must be the result of [View.ListFiles].
func (v View) FillDiffs(ctx context.Context, files []File) error {
	return v.Repo.Stream(ctx, nil, func(patch io.Reader) error { return fillDiffs(files, patch) }, v.diffArgs("--patch")...)
}

func fillDiffs(files []File, patch io.Reader) error {
	diffs := make([][]byte, len(files))
	ordinaryBudget, consentBudget := maxTotalDiff, maxTotalDiff
	current, header := -1, ""
	inHunk, atLineStart := false, true
	err := patchfile.EachLine(bufio.NewReaderSize(patch, patchfile.MaxHeaderLine), func(piece []byte, _ bool) {
		line := string(piece)
		if atLineStart && strings.HasPrefix(line, "diff --git ") {
			if line != header { // A file that becomes a symlink has the same header twice.
				current++
			}
			header, inHunk = line, false
		}
		atLineStart = strings.HasSuffix(line, "\n")
		inHunk = inHunk || strings.HasPrefix(line, "@@ ")
		if !inHunk && !isNotableModeLine(line) {
			return
		}
		file, budget := &files[current], &ordinaryBudget
		if file.NeedsConsent {
			budget = &consentBudget
		}
		if file.Truncated || len(line) > min(*budget, MaxFileDiff-len(diffs[current])) {
			file.Truncated = true
			return
		}
		*budget -= len(line)
		diffs[current] = append(diffs[current], line...)
	})

	for i, diff := range diffs {
		completeLines := diff[:bytes.LastIndexByte(diff, '\n')+1]
		var text strings.Builder
		_ = copyAsUTF8(&text, bytes.NewReader(completeLines)) // Copying in memory cannot fail.
		file := &files[i]
		file.Diff = text.String()
		file.Truncated = file.Truncated || file.NeedsConsent && file.HidesContent()
	}
	return err
}

// isNotableModeLine reports whether a header line gives a mode that the reader could not infer from a [File].
// That is every mode, except for the default one of an added or deleted file.
func isNotableModeLine(line string) bool {
	mode := patchfile.ParseModeLine(line)
	return mode != "" && (mode != git.Regular || !strings.Contains(line, " file "))
}
