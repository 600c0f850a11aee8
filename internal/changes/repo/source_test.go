//go:build unix

package repo

import (
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testrepo"
)

func TestFindDeduplicatesAndAssignsExtraFiles(t *testing.T) {
	app := testrepo.New(t, files{"src/a": "1"}).Write(files{"src/.env": "", "data/x": ""})
	sameName := testrepo.New(t, nil)
	inner := app.Subfolder("Über uns").Write(files{"key": ""})
	inner.Git("init")
	outside := testrepo.NewFolder(t).Write(files{"link": "-> " + app.Dir, "deep": "-> " + app.Subfolder("src").Dir})
	t.Chdir(outside.Subfolder("deep").Dir)

	got, err := Find(t.Context(),
		[]string{".", sameName.Dir, outside.Subfolder("link").Dir, inner.Dir},
		[]string{".env", "../data/", outside.Subfolder("link/src/.env").Dir, inner.Subfolder("key").Dir})
	assert.NoError(t, err)
	equal(t, "sources", got, []Source{
		{Name: "project", Dir: app.Dir, Extra: []string{"src/.env", "data"}},
		{Name: "project-2", Dir: sameName.Dir},
		{Name: "ber-uns", Dir: inner.Dir, Extra: []string{"key"}},
	})
}

func TestFindExplainsBadArguments(t *testing.T) {
	host := testrepo.New(t, nil).Write(files{"real/a": "", "link": "-> real"})
	bare, noRepo := testrepo.New(t, nil, "--bare"), testrepo.NewFolder(t)
	t.Chdir(host.Dir)
	for dir, want := range map[string]string{
		noRepo.Dir: "not in a git repository",
		bare.Dir:   "bare repository",
		"missing":  "not a folder",
	} {
		_, err := Find(t.Context(), []string{dir}, nil)
		assert.ErrorContains(t, err, want)
	}
	for name, want := range map[string]string{
		"missing":     "does not exist",
		"..":          "outside the repositories",
		noRepo.Dir:    "outside the repositories",
		"link/a":      "is a link",
		"link":        "is a link",
		".git/config": "nothing in .git",
		".GIT":        "nothing in .git",
		".":           "whole repository",
	} {
		_, err := Find(t.Context(), []string{"."}, []string{name})
		assert.ErrorContains(t, err, want)
	}
	t.Setenv("PATH", noRepo.Dir)
	_, err := Find(t.Context(), []string{"."}, nil)
	assert.ErrorContains(t, err, "git is not installed")
}

func TestFindIgnoresGitDirVariable(t *testing.T) {
	host, other := testrepo.New(t, nil), testrepo.New(t, nil)
	t.Setenv("GIT_DIR", other.Subfolder(".git").Dir)
	t.Setenv("GIT_WORK_TREE", other.Dir)
	got, err := Find(t.Context(), []string{host.Dir}, nil)
	assert.NoError(t, err)
	equal(t, "sources", got, []Source{newSource(host)})
}

func TestUniqueNameIsSafeAndDistinct(t *testing.T) {
	used := map[string]bool{}
	for _, c := range [][2]string{{"App", "App"}, {"app", "app-2"}, {".dotfiles", "dotfiles"}, {"-rf", "rf"}, {"日本", "repo"}, {"/", "repo-2"}} {
		equal(t, c[0], uniqueName(c[0], used), c[1])
	}
}
