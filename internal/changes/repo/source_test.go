//go:build unix

package repo

import (
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/testnet"
	"github.com/sandstile/sandstile/internal/testutil/testrepo"
)

func TestFindDeduplicatesAndAssignsExtraFiles(t *testing.T) {
	app := testrepo.New(t, files{"src/a": "1"}).Write(files{"src/.env": "", "data/x": ""})
	sameName := testrepo.New(t, nil)
	inner := app.At("Über uns").Write(files{"key": ""})
	inner.Git("init")
	outside := testrepo.Folder(t).Write(files{"link": "-> " + app.Dir, "deep": "-> " + app.At("src").Dir})
	t.Chdir(outside.At("deep").Dir)

	got, err := Find(t.Context(),
		[]string{".", sameName.Dir, outside.At("link").Dir, inner.Dir},
		[]string{".env", "../data/", outside.At("link/src/.env").Dir, inner.At("key").Dir})
	testnet.Check(t, err)
	equal(t, "sources", got, []Source{
		{Name: "project", Dir: app.Dir, Extra: []string{"src/.env", "data"}},
		{Name: "project-2", Dir: sameName.Dir},
		{Name: "ber-uns", Dir: inner.Dir, Extra: []string{"key"}},
	})
}

func TestFindExplainsBadArguments(t *testing.T) {
	host := testrepo.New(t, nil).Write(files{"real/a": "", "link": "-> real"})
	bare, noRepo := testrepo.New(t, nil, "--bare"), testrepo.Folder(t)
	t.Chdir(host.Dir)
	for dir, want := range map[string]string{
		noRepo.Dir: "not in a git repository",
		bare.Dir:   "bare repository",
		"missing":  "not a folder",
	} {
		_, err := Find(t.Context(), []string{dir}, nil)
		testnet.WantError(t, err, want)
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
		testnet.WantError(t, err, want)
	}
	t.Setenv("PATH", noRepo.Dir)
	_, err := Find(t.Context(), []string{"."}, nil)
	testnet.WantError(t, err, "git is not installed")
}

func TestFindIgnoresGitDirVariable(t *testing.T) {
	host, other := testrepo.New(t, nil), testrepo.New(t, nil)
	t.Setenv("GIT_DIR", other.At(".git").Dir)
	t.Setenv("GIT_WORK_TREE", other.Dir)
	got, err := Find(t.Context(), []string{host.Dir}, nil)
	testnet.Check(t, err)
	equal(t, "sources", got, []Source{newSource(host)})
}

func TestUniqueNameIsSafeAndDistinct(t *testing.T) {
	used := map[string]bool{}
	for _, c := range [][2]string{{"App", "App"}, {"app", "app-2"}, {".dotfiles", "dotfiles"}, {"-rf", "rf"}, {"日本", "repo"}, {"/", "repo-2"}} {
		equal(t, c[0], uniqueName(c[0], used), c[1])
	}
}
