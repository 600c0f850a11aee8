package patchfile

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/sandstile/sandstile/internal/changes/git"
)

// Write writes the patch between two trees to the file name in gitDir, which must be g's own git folder.
// It overwrites the attributes file in that folder.
func Write(ctx context.Context, g git.Git, gitDir, name, from, to string) error {
	// Without the diff attribute, only a file's content decides whether it is binary.
	if err := git.WriteLines(gitDir, git.AttributesFile, "* !diff"); err != nil {
		return err
	}
	file, err := os.Create(filepath.Join(gitDir, name))
	if err != nil {
		return err
	}
	if from == to {
		return file.Close()
	}
	out := bufio.NewWriter(file)
	err = g.Run(ctx, nil, &headerQuoter{w: out}, "diff-tree", "-r", "--binary", "--full-index", "--no-renames",
		"--no-ext-diff", "--no-textconv", "--src-prefix=a/", "--dst-prefix=b/", from, to, "--")
	return errors.Join(err, out.Flush(), file.Close())
}

// A headerQuoter copies a patch line by line. It quotes the paths in a file's header if the name of one of
// its folders ends with a space, because git 2.39 cannot read the header that it writes for such a path.
type headerQuoter struct {
	w    io.Writer
	line []byte // the incomplete line so far
}

func (q *headerQuoter) Write(p []byte) (int, error) {
	for part := range bytes.Lines(p) {
		q.line = append(q.line, part...)
		if !bytes.HasSuffix(part, []byte("\n")) {
			break
		}
		if names, ok := bytes.CutPrefix(q.line, []byte("diff --git a/")); ok && bytes.Contains(names, []byte(" /")) {
			// The patch has no renames, so the header has the same path twice.
			name := names[:(len(names)-len(" b/\n"))/2]
			q.line = fmt.Appendf(nil, "diff --git \"a/%s\" \"b/%s\"\n", name, name)
		}
		if _, err := q.w.Write(q.line); err != nil {
			return 0, err
		}
		q.line = q.line[:0]
	}
	return len(p), nil
}
