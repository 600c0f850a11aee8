package git_test

import (
	"slices"
	"testing"

	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testrepo"
)

func TestMain(m *testing.M) { testrepo.Main(m) }

func TestResolvedCommitsKeepInputOrder(t *testing.T) {
	repo := testrepo.New(t, nil)
	commitIn := func(year string) string {
		t.Setenv("GIT_COMMITTER_DATE", year+"-01-01T00:00:00Z")
		return repo.Commit(nil)
	}
	first, second, third := commitIn("2001"), commitIn("2002"), commitIn("2003")

	got := assert.Must(git.ReadOnly(repo.Dir).ResolveCommits(t.Context(), []string{second, "missing", first, "main"}))(t)
	if want := []string{second, first, third}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestEmptyIDMatchesGit(t *testing.T) {
	for _, format := range []string{"sha1", "sha256"} {
		repo := testrepo.New(t, nil, "--object-format="+format)
		for _, objectType := range []string{"tree", "blob"} {
			got := assert.Must(git.ReadOnly(repo.Dir).EmptyID(t.Context(), objectType))(t)
			if want := repo.Git("hash-object", "-t", objectType, "--stdin"); got != want {
				t.Errorf("the empty %s in %s: got %s, want %s", objectType, format, got, want)
			}
		}
	}
}
