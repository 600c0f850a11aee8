package diffview

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"unicode/utf8"
)

// A DiffPage is one page of a file's full diff.
type DiffPage struct {
	Diff string `json:"diff" doc:"The text of this page. It ends in the middle of a line only if that line is very long"`
	Next int64  `json:"next" doc:"The offset of the next page, or 0 if this is the last"`
	Size int64  `json:"size" doc:"The size of the full diff in bytes"`
}

// ErrNoSuchDiff means that a repository, a file or an offset does not exist.
var ErrNoSuchDiff = errors.New("the proposal has no such repository, file or offset")

// ReadPage returns the page that starts at offset in the output of [View.WriteFullDiff]. Several calls may run at once.
func (v View) ReadPage(ctx context.Context, f File, offset int64) (DiffPage, error) {
	diff, err := v.openFullDiff(ctx, f)
	if err != nil {
		return DiffPage{}, err
	}
	defer diff.Close()
	size, err := diff.Seek(0, io.SeekEnd)
	if err != nil {
		return DiffPage{}, err
	}
	if offset < 0 || offset > size {
		return DiffPage{}, ErrNoSuchDiff
	}
	text, err := io.ReadAll(io.NewSectionReader(diff, offset, MaxFileDiff+1))
	if err != nil {
		return DiffPage{}, err
	}
	if len(text) <= MaxFileDiff {
		return DiffPage{Diff: string(text), Size: size}, nil
	}
	// The page ends after a line if that leaves it at least half full, and otherwise after a character.
	end := bytes.LastIndexByte(text[:MaxFileDiff], '\n') + 1
	if end < MaxFileDiff/2 {
		end = MaxFileDiff
		for !utf8.RuneStart(text[end]) {
			end--
		}
	}
	return DiffPage{Diff: string(text[:end]), Next: offset + int64(end), Size: size}, nil
}

// openFullDiff opens a cached copy of a file's full diff, which it creates on first use.
func (v View) openFullDiff(ctx context.Context, f File) (*os.File, error) {
	name := v.Repo.Path(fmt.Sprintf("diff-%x", sha256.Sum256([]byte(f.Path))))
	if cached, err := os.Open(name); !errors.Is(err, fs.ErrNotExist) {
		return cached, err
	}
	// The diff gets its name only when it is complete, so a concurrent call never reads half of it.
	temp, err := v.Repo.CreateTemp()
	if err != nil {
		return nil, err
	}
	if err := errors.Join(v.WriteFullDiff(ctx, temp, f), temp.Close()); err != nil {
		return nil, err
	}
	if err := os.Rename(temp.Name(), name); err != nil {
		return nil, err
	}
	return os.Open(name)
}
