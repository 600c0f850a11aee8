package tempdir

import (
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// newDirWithFile creates a folder that has one file, which is named after the owner.
func newDirWithFile(t *testing.T, r Root, owner string) *Dir {
	t.Helper()
	d := assert.Must(r.New(owner))(t)
	t.Cleanup(d.Close)
	assert.NoError(t, os.WriteFile(filepath.Join(d.Path, owner), nil, 0o600))
	return d
}

func wantFiles(t *testing.T, r Root, want ...string) {
	t.Helper()
	var got []string
	for _, path := range assert.Must(filepath.Glob(filepath.Join(string(r), "*", "[^.]*")))(t) {
		got = append(got, filepath.Base(path))
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		t.Errorf("the folders have %q, want %q", got, want)
	}
}

func TestOnlyFoldersOfDeadProcessesAreRemoved(t *testing.T) {
	r := Root(filepath.Join(t.TempDir(), "root"))
	assert.NoError(t, r.RemoveStale())
	newDirWithFile(t, r, "used")
	assert.NoError(t, newDirWithFile(t, r, "killed").lock.Close()) // The system does this when a process dies.
	newDirWithFile(t, r, "closed").Close()
	wantFiles(t, r, "killed", "used")
	assert.NoError(t, r.RemoveStale())
	wantFiles(t, r, "used")
}

func TestRemoveOwnedEmptiesFoldersInUse(t *testing.T) {
	r := Root(t.TempDir())
	for _, owner := range []string{"a", "a", "ab"} {
		newDirWithFile(t, r, owner)
	}
	assert.NoError(t, r.RemoveOwned("a"))
	wantFiles(t, r, "ab")
}

func TestCleanUpSparesAFolderThatIsBeingCreated(t *testing.T) {
	r := Root(t.TempDir())
	var cleanUps sync.WaitGroup
	for range 50 {
		cleanUps.Go(func() {
			if err := r.RemoveStale(); err != nil {
				t.Error(err)
			}
		})
		newDirWithFile(t, r, "a")
	}
	cleanUps.Wait()
	wantFiles(t, r, slices.Repeat([]string{"a"}, 50)...)
}
