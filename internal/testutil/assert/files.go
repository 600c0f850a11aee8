package assert

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// ReadFiles returns the content of every regular file below dir, by its slash-separated path.
func ReadFiles(t testing.TB, dir string) map[string]string {
	t.Helper()
	found := map[string]string{}
	NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			found[name] = string(Must(os.ReadFile(filepath.Join(dir, name)))(t))
		}
		return err
	}))
	return found
}

// Files fails the test unless the regular files below dir are exactly those in want.
func Files(t testing.TB, dir string, want map[string]string) {
	t.Helper()
	if diff := cmp.Diff(want, ReadFiles(t, dir)); diff != "" {
		t.Errorf("files (-want +got):\n%s", diff)
	}
}
