package compose

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

// listArchive returns one line for each entry that c writes: the mode, the name, and the content or
// link target.
func listArchive(t *testing.T, repository string, c Copy) ([]string, error) {
	t.Helper()
	root, err := os.OpenRoot(repository)
	must(t, err)
	defer root.Close()
	var buffer bytes.Buffer
	w := tar.NewWriter(&buffer)
	if err := c.WriteTo(w, root); err != nil {
		return nil, err
	}
	must(t, w.Close())
	var list []string
	for r := tar.NewReader(&buffer); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return list, nil
		}
		must(t, err)
		content, err := io.ReadAll(r)
		must(t, err)
		list = append(list, fmt.Sprintf("%v %s %s%s", header.FileInfo().Mode(), header.Name, bytes.TrimSpace(content), header.Linkname))
	}
}

const filesToCopy = `top
-- .git/config --
-- init/run.sh --
run
-- init/module/.git --
-- init/out -> ../../outside --
-- git -> .git --
`

func TestCopyWritesArchiveEntries(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("no file is executable there")
	}
	repository := newRepository(t, filesToCopy)
	must(t, os.Chmod(filepath.Join(repository, "init/run.sh"), os.ModeSetuid|0o700))
	for source, entries := range map[string][]string{
		"":             {"-rw-r--r-- a/b content"},
		"compose.yaml": {"-rw-r--r-- a/b top"},
		"missing/too":  {"drwxr-xr-x a/b/ "},
		"init/out":     {"Lrwxr-xr-x a/b ../../outside"},
		".": {
			"drwxr-xr-x a/b/ ", "-rw-r--r-- a/b/compose.yaml top", "Lrwxr-xr-x a/b/git .git", "drwxr-xr-x a/b/init/ ",
			"drwxr-xr-x a/b/init/module/ ", "Lrwxr-xr-x a/b/init/out ../../outside", "-rwxr-xr-x a/b/init/run.sh run",
		},
	} {
		got, err := listArchive(t, repository, Copy{source, []byte("content"), "/a/b"})
		must(t, err)
		wantEqual(t, got, entries)
	}
}

func TestCopyRechecksStoredSource(t *testing.T) {
	repository := newRepository(t, filesToCopy)
	for _, source := range []string{"../outside/file", "init/out/file", ".git", "git/config"} {
		if got, err := listArchive(t, repository, Copy{Source: source, Target: "/a"}); err == nil {
			t.Errorf("%s gave %q", source, got)
		}
	}
}
