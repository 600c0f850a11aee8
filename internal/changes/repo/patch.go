package repo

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

// writePatch writes the patch between two trees to a file in g's own git folder.
func writePatch(ctx context.Context, g git.Git, gitDir, name, from, to string) error {
	// Only a file's content decides whether it is binary.
	if err := writeLines(gitDir, "info/attributes", "* !diff"); err != nil {
		return err
	}
	file, err := os.Create(filepath.Join(gitDir, name))
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file)
	err = g.Run(ctx, nil, &headerQuoter{to: out}, "diff-tree", "-r", "--binary", "--full-index", "--no-renames",
		"--no-ext-diff", "--no-textconv", "--src-prefix=a/", "--dst-prefix=b/", from, to, "--")
	return errors.Join(err, out.Flush(), file.Close())
}

// A headerQuoter passes a patch on, line by line. It quotes the names in a header if a
// folder's name ends with a space, since git 2.39 cannot read its own header for those.
type headerQuoter struct {
	to   io.Writer
	line []byte
}

func (q *headerQuoter) Write(p []byte) (int, error) {
	for part := range bytes.Lines(p) {
		if q.line = append(q.line, part...); part[len(part)-1] != '\n' {
			break
		}
		if names, ok := bytes.CutPrefix(q.line, []byte("diff --git a/")); ok && bytes.Contains(names, []byte(" /")) {
			name := names[:(len(names)-len(" b/\n"))/2] // with no renames, it is there twice
			q.line = fmt.Appendf(nil, "diff --git \"a/%s\" \"b/%s\"\n", name, name)
		}
		if _, err := q.to.Write(q.line); err != nil {
			return 0, err
		}
		q.line = q.line[:0]
	}
	return len(p), nil
}
