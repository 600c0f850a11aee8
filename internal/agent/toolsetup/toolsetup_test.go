package toolsetup

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// files maps slash-separated names to their content.
type files = map[string]string

func newHome(t *testing.T, initial files) string {
	dir, source := t.TempDir(), fstest.MapFS{}
	for name, content := range initial {
		source[name] = &fstest.MapFile{Data: []byte(content)}
	}
	assert.NoError(t, os.CopyFS(dir, source))
	return dir
}

func readFiles(t *testing.T, dir string) files {
	found := files{}
	assert.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			found[name] = string(assert.Must(os.ReadFile(filepath.Join(dir, name)))(t))
		}
		return err
	}))
	return found
}

func wantFiles(t *testing.T, dir string, want files) {
	t.Helper()
	if diff := cmp.Diff(want, readFiles(t, dir)); diff != "" {
		t.Errorf("files (-want +got):\n%s", diff)
	}
}
