package tempdir

import (
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func fill(t *testing.T, r Root, owner string) *Dir {
	t.Helper()
	d := testnet.Must(r.New(owner))(t)
	t.Cleanup(d.Close)
	testnet.Check(t, os.WriteFile(filepath.Join(d.Path, owner), nil, 0o600))
	return d
}

func wantFiles(t *testing.T, r Root, want ...string) {
	t.Helper()
	var got []string
	for _, path := range testnet.Must(filepath.Glob(filepath.Join(string(r), "*", "[^.]*")))(t) {
		got = append(got, filepath.Base(path))
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("the folders have %q, want %q", got, want)
	}
}

func TestOnlyFoldersInUseOutlastASweep(t *testing.T) {
	r := Root(filepath.Join(t.TempDir(), "root"))
	testnet.Check(t, r.Sweep())
	fill(t, r, "used")
	testnet.Check(t, fill(t, r, "killed").lock.Close()) // as the system does for a process that dies
	fill(t, r, "closed").Close()
	wantFiles(t, r, "killed", "used")
	testnet.Check(t, r.Sweep())
	wantFiles(t, r, "used")
}

func TestAnOwnersFilesAreRemovedWhileInUse(t *testing.T) {
	r := Root(t.TempDir())
	for _, owner := range []string{"a", "a", "ab"} {
		fill(t, r, owner)
	}
	testnet.Check(t, r.RemoveOwned("a"))
	wantFiles(t, r, "ab")
}

func TestASweepSparesAFolderThatIsBeingMade(t *testing.T) {
	r := Root(t.TempDir())
	var sweeps sync.WaitGroup
	for range 50 {
		sweeps.Go(func() {
			if err := r.Sweep(); err != nil {
				t.Error(err)
			}
		})
		fill(t, r, "a")
	}
	sweeps.Wait()
	wantFiles(t, r, slices.Repeat([]string{"a"}, 50)...)
}
