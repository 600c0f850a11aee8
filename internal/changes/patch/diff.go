package patch

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/piped"
)

// The most of a diff that a report has, for one file and for a repository. The files that need
// consent have that room a second time, so that no other file can take theirs.
const (
	maxFileDiff = 256 << 10
	maxDiff     = 4 << 20
)

// markNeedingConsent marks the files of the findings that the user can accept.
func (r *Report) markNeedingConsent() {
	paths := map[string]bool{}
	for _, finding := range slices.Concat(r.Sensitive, r.Secrets, r.Undone) {
		paths[finding.Path] = finding.Path != ""
	}
	for i, f := range r.Files {
		r.Files[i].NeedsConsent = paths[f.Path] || paths[f.Was]
	}
}

// hidesContent reports whether git's ordinary diff leaves out some of what the file would hold.
func (f File) hidesContent() bool { return f.Binary || f.Was != "" }

// WriteDiff writes all of the changes for a person to read. It leaves binary content out, except
// where that needs consent.
func (p *Proposal) WriteDiff(ctx context.Context, w io.Writer) error {
	for _, part := range p.parts {
		if len(part.Files) == 0 {
			continue
		}
		options := []string{"--patch"}
		if len(p.parts) > 1 {
			options = append(options, "--src-prefix=a/"+part.Name+"/", "--dst-prefix=b/"+part.Name+"/")
		}
		diff := func(w io.Writer) error {
			return part.scratch.Set("core.quotePath=false").Run(ctx, nil, w, part.diffCall(options...)...)
		}
		if err := piped.Through(diff, func(r io.Reader) error { return copyAsText(w, r) }); err != nil {
			return err
		}
	}
	return p.writeNeedingConsent(ctx, w, File.hidesContent)
}

// WriteNeedingConsent writes, in full, only the changes that need a consent of their own.
func (p *Proposal) WriteNeedingConsent(ctx context.Context, w io.Writer) error {
	return p.writeNeedingConsent(ctx, w, func(File) bool { return true })
}

func (p *Proposal) writeNeedingConsent(ctx context.Context, w io.Writer, wanted func(File) bool) error {
	for _, part := range p.parts {
		for _, f := range part.Files {
			if !f.NeedsConsent || !wanted(f) {
				continue
			}
			if _, err := fmt.Fprintf(w, "# %s: %q needs your consent, so here is all of its change.\n", part.Name, f.Path); err != nil {
				return err
			}
			if err := part.writeWhole(ctx, w, f); err != nil {
				return err
			}
		}
	}
	return nil
}

// FillDiffs gives each file in the reports its diff, or the start of a long one.
func (p *Proposal) FillDiffs(ctx context.Context) error {
	for _, part := range p.parts {
		if len(part.Files) == 0 {
			continue
		}
		if err := part.fillDiffs(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (p *part) fillDiffs(ctx context.Context) error {
	out, err := p.scratch.output(ctx, nil, p.diffCall("--patch")...)
	if err != nil {
		return err
	}
	defer out.Close()
	diffs := make([][]byte, len(p.Files))
	room := map[bool]int{true: maxDiff, false: maxDiff} // by whether a file needs consent
	i, header, inHunk, startsLine := -1, "", false, true
	err = eachLine(bufio.NewReaderSize(out, maxHeaderLine), func(piece []byte, _ bool) {
		line, atStart := string(piece), startsLine
		startsLine = strings.HasSuffix(line, "\n")
		if atStart && strings.HasPrefix(line, "diff --git ") {
			if line != header { // a file that becomes a link has two
				i++
			}
			header, inHunk = line, false
		}
		switch inHunk = inHunk || strings.HasPrefix(line, "@@ "); {
		case !inHunk && !saysMode(line):
		case p.Files[i].Cut || len(line) > min(room[p.Files[i].NeedsConsent], maxFileDiff-len(diffs[i])):
			p.Files[i].Cut = true
		default:
			room[p.Files[i].NeedsConsent] -= len(line)
			diffs[i] = append(diffs[i], line...)
		}
	})
	for i, diff := range diffs {
		var text strings.Builder
		f := &p.Files[i]
		_ = copyAsText(&text, bytes.NewReader(diff[:bytes.LastIndexByte(diff, '\n')+1])) // neither side can fail
		f.Diff, f.Cut = text.String(), f.Cut || f.NeedsConsent && f.hidesContent()
	}
	return err
}

// saysMode reports whether a line of a diff's header says more than a [File] does.
func saysMode(line string) bool {
	match := modeLine.FindStringSubmatch(line)
	return match != nil && match[1] != "" && (git.Mode(match[1]) != git.Regular || !strings.Contains(line, " file "))
}

// A DiffPage is a piece of one file's whole diff.
type DiffPage struct {
	Diff string `json:"diff" doc:"It ends amid a line only if that is very long"`
	Next int64  `json:"next" doc:"The offset of the next piece; 0 after the last"`
	Size int64  `json:"size" doc:"Of the whole, in bytes"`
}

// ErrNoSuchDiff is for a repository, a file or an offset that a proposal does not have.
var ErrNoSuchDiff = errors.New("the proposal has no such repository, file or offset")

// ReadDiff returns a piece of the whole diff of the file with that index in a repository's report.
// The diff is text whatever the file holds. Several calls may run at once.
func (p *Proposal) ReadDiff(ctx context.Context, repository string, index int, offset int64) (DiffPage, error) {
	i := slices.IndexFunc(p.parts, func(part *part) bool { return part.Name == repository })
	if i < 0 || index < 0 || index >= len(p.parts[i].Files) {
		return DiffPage{}, ErrNoSuchDiff
	}
	file, err := p.parts[i].openWhole(ctx, index)
	if err != nil {
		return DiffPage{}, err
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return DiffPage{}, err
	}
	if offset < 0 || offset > size {
		return DiffPage{}, ErrNoSuchDiff
	}
	piece, err := io.ReadAll(io.NewSectionReader(file, offset, maxFileDiff+1))
	if len(piece) <= maxFileDiff {
		return DiffPage{Diff: string(piece), Size: size}, err
	}
	end := bytes.LastIndexByte(piece[:maxFileDiff], '\n') + 1
	if end < maxFileDiff/2 {
		for end = maxFileDiff; !utf8.RuneStart(piece[end]); {
			end--
		}
	}
	return DiffPage{Diff: string(piece[:end]), Next: offset + int64(end), Size: size}, err
}

// openWhole makes a file's whole diff on the first call.
func (p *part) openWhole(ctx context.Context, index int) (*os.File, error) {
	name := p.scratch.path(fmt.Sprint("diff-", index))
	if file, err := os.Open(name); !errors.Is(err, fs.ErrNotExist) {
		return file, err
	}
	file, err := os.CreateTemp(p.scratch.folder, outputFile)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(p.writeWhole(ctx, file, p.Files[index]), file.Close()); err != nil {
		return nil, err
	}
	if err := os.Rename(file.Name(), name); err != nil {
		return nil, err
	}
	return os.Open(name)
}

// HasMoreToRead reports whether [Proposal.ReadDiff] has anything that the filled reports lack.
func (p *Proposal) HasMoreToRead() bool {
	return slices.ContainsFunc(p.parts, func(part *part) bool {
		return slices.ContainsFunc(part.Files, func(f File) bool { return f.Cut || f.Binary })
	})
}
