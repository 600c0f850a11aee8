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
	copyPatch := func(patch io.Reader) error {
		return EachLine(bufio.NewReaderSize(patch, MaxHeaderLine), func(line []byte, isComplete bool) {
			if isComplete {
				line = quoteHeader(line)
			}
			_, _ = out.Write(line) // Flush returns the error.
		})
	}
	err = g.Stream(ctx, nil, copyPatch, "diff-tree", "-r", "--binary", "--full-index", "--no-renames",
		"--no-ext-diff", "--no-textconv", "--src-prefix=a/", "--dst-prefix=b/", from, to, "--")
	return errors.Join(err, out.Flush(), file.Close())
}

// quoteHeader quotes the paths in a file's header if the name of one of its folders ends with a space, because
// git 2.39 cannot read the header that it writes for such a path. It returns any other line unchanged.
func quoteHeader(line []byte) []byte {
	names, isHeader := bytes.CutPrefix(line, []byte("diff --git a/"))
	if !isHeader || !bytes.Contains(names, []byte(" /")) {
		return line
	}
	// The patch has no renames, so the header has the same path twice.
	name := names[:(len(names)-len(" b/\n"))/2]
	return fmt.Appendf(nil, "diff --git \"a/%s\" \"b/%s\"\n", name, name)
}
