//go:build unix

package repo

import (
	"testing"
)

func TestFind(t *testing.T) {
	app := newRepo(t, files{"src/a": "1"}).write(files{"src/.env": "", "data/x": ""})
	twin := newRepo(t, nil)
	inner := app.at("Über uns").write(files{"key": ""})
	inner.git("init")
	outside := emptyFolder(t).write(files{"link": "-> " + app.dir, "deep": "-> " + app.at("src").dir})
	t.Chdir(outside.at("deep").dir)

	got, err := Find(t.Context(),
		[]string{".", twin.dir, outside.at("link").dir, inner.dir},
		[]string{".env", "../data/", outside.at("link/src/.env").dir, inner.at("key").dir})
	must(t, err)
	equal(t, "sources", got, []Source{
		{Name: "project", Dir: app.dir, Extra: []string{"src/.env", "data"}},
		{Name: "project-2", Dir: twin.dir},
		{Name: "ber-uns", Dir: inner.dir, Extra: []string{"key"}},
	})
}

func TestFindSaysWhatIsWrong(t *testing.T) {
	host := newRepo(t, nil).write(files{"real/a": "", "link": "-> real"})
	bare, plain := newRepo(t, nil, "--bare"), emptyFolder(t)
	t.Chdir(host.dir)
	for dir, want := range map[string]string{
		plain.dir: "not in a git repository",
		bare.dir:  "bare repository",
		"missing": "not a folder",
	} {
		_, err := Find(t.Context(), []string{dir}, nil)
		wantError(t, err, want)
	}
	for name, want := range map[string]string{
		"missing":     "does not exist",
		"..":          "outside the repositories",
		plain.dir:     "outside the repositories",
		"link/a":      "is a link",
		"link":        "is a link",
		".git/config": "nothing in .git",
		".GIT":        "nothing in .git",
		".":           "whole repository",
	} {
		_, err := Find(t.Context(), []string{"."}, []string{name})
		wantError(t, err, want)
	}
	t.Setenv("PATH", plain.dir)
	_, err := Find(t.Context(), []string{"."}, nil)
	wantError(t, err, "git is not installed")
}

func TestFindInAHook(t *testing.T) {
	host, other := newRepo(t, nil), newRepo(t, nil)
	t.Setenv("GIT_DIR", other.at(".git").dir)
	t.Setenv("GIT_WORK_TREE", other.dir)
	got, err := Find(t.Context(), []string{host.dir}, nil)
	must(t, err)
	equal(t, "sources", got, []Source{host.source()})
}

func TestFreeName(t *testing.T) {
	taken := map[string]bool{}
	for _, c := range [][2]string{{"App", "App"}, {"app", "app-2"}, {".dotfiles", "dotfiles"}, {"-rf", "rf"}, {"日本", "repo"}, {"/", "repo-2"}} {
		equal(t, c[0], freeName(c[0], taken), c[1])
	}
}
