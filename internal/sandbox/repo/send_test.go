//go:build unix

package repo

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
)

func TestUncommittedWorkReadsAsOnTheHost(t *testing.T) {
	t.Parallel()
	host := newRepo(t, files{"staged": "1", "unstaged": "1", "both": "1", "deleted": "1", "removed": "1", "skipped": "1", "assumed": "1", "empty": "", "dir/a": "1"})
	host.write(files{"staged": "2", "both": "2", "added": "2"}).git("add", ".")
	host.git("rm", "removed")
	host.remove("deleted")
	host.write(files{"both": "3", "unstaged": "3", "new/file": "3", "intended": "3", "skipped": "3", "assumed": "3", "dir": "-> new", "new/a": "3"})
	host.git("add", "--intent-to-add", "intended")
	host.git("update-index", "--skip-worktree", "skipped")
	host.git("update-index", "--assume-unchanged", "assumed")

	before := host.at(".git").read()
	box := host.plant()
	equal(t, "the host's .git", host.at(".git").read(), before)
	box.sameAs(host)
	equal(t, "what is staged", box.git("diff", "--cached"), host.git("diff", "--cached"))
	box.write(files{"skipped": "4", "assumed": "4"})
	equal(t, "patched", box.changes().paths(), "assumed skipped")
}

func TestHistoryComesWithoutTheStash(t *testing.T) {
	t.Parallel()
	large := make([]byte, 3<<19) // more than one piece of a pack
	_, err := rand.NewChaCha8([32]byte{}).Read(large)
	must(t, err)
	host := newRepo(t, files{"a": "1", "large": string(large)})
	host.git("tag", "--annotate", "--message=first", "v1")
	host.git("tag", "blob", "HEAD:a")
	host.git("update-ref", "refs/remotes/origin/main", host.commit(files{"a": "2"}))
	host.git("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/main")
	host.git("switch", "--create", "größe", "v1")
	refs := host.git("for-each-ref", "--format=%(refname) %(objectname) %(symref)")
	host.write(files{"a": "stashed"}).git("stash")

	box := host.plant()
	equal(t, "refs", box.git("for-each-ref", "--format=%(refname) %(objectname) %(symref)"), refs)
	equal(t, "fsck", box.git("fsck"), "")
	if _, err := box.try("", "cat-file", "-e", host.git("rev-parse", "stash:a")); err == nil {
		t.Error("the stash came along")
	}
}

func TestLinkedWorktree(t *testing.T) {
	t.Parallel()
	main := newRepo(t, files{"a": "1"})
	host := main.at("../linked")
	main.git("worktree", "add", "-b", "side", host.dir)
	host.commit(files{"b": "1"})
	host.write(files{"a": "2"}).git("add", "a")
	box := host.plant()
	box.sameAs(host)
	equal(t, "git folder", box.git("rev-parse", "--git-common-dir"), ".git")
	equal(t, "HEAD", box.head(), host.head())
}

func TestShallowDetachedCheckoutLeavesItsTokensBehind(t *testing.T) {
	t.Parallel()
	origin := newRepo(t, files{"a": "1"})
	origin.commit(files{"a": "2"})
	host := origin.at("../clone")
	origin.git("clone", "--depth=1", "file://"+origin.dir, host.dir)
	host.git("switch", "--detach")
	host.git("config", "http.https://example.com/.extraheader", "Authorization: Bearer made-up-token-1")
	host.git("remote", "set-url", "origin", "https://x:made-up-token-2@example.com/r")
	host.git("config", "user.name", "-Ada \"L\"")
	host.git("config", "user.email", "ada@example.com")

	box := host.plant()
	box.sameAs(host)
	box.write(files{"a": "3"})
	for _, box := range []sandbox{box, box.resume()} {
		if bytes.Contains(box.sent, []byte("made-up-token")) {
			t.Error("a token was sent")
		}
		equal(t, "history", box.git("rev-list", "HEAD"), host.head())
		equal(t, "branch", box.git("branch", "--show-current"), "")
		var settings strings.Builder
		for line := range strings.Lines(box.git("config", "--local", "--list")) {
			if !strings.HasPrefix(line, "core.") || strings.HasPrefix(line, "core.worktree") {
				settings.WriteString(line)
			}
		}
		equal(t, "configuration", settings.String(), "user.name=-Ada \"L\"\nuser.email=ada@example.com")
	}
}

func TestPartialCloneFetchesNothing(t *testing.T) {
	t.Parallel()
	origin := newRepo(t, files{"dir/a": "1"})
	origin.commit(files{"dir/a": "2"})
	origin.git("config", "uploadpack.allowFilter", "true")
	for _, filter := range []string{"blob:none", "tree:0"} {
		host := emptyFolder(t)
		host.git("clone", "--filter="+filter, "file://"+origin.dir, ".")
		before := host.git("count-objects", "-v")
		box := host.plant()
		box.sameAs(host)
		equal(t, "the host's objects", host.git("count-objects", "-v"), before)
		equal(t, "history", box.git("rev-list", "HEAD"), host.git("rev-list", "HEAD"))
	}
	host := emptyFolder(t)
	host.git("clone", "--filter=blob:none", "--sparse", "file://"+origin.dir, ".")
	wantError(t, Send(t.Context(), io.Discard, []Source{host.source()}, nil, nil), "partial clone that lacks files")
}

func TestSparseCheckoutIsFilledIn(t *testing.T) {
	t.Parallel()
	all := files{"in/a": "1", "out/b": "2"}
	host := newRepo(t, all)
	host.git("sparse-checkout", "set", "--sparse-index", "in")
	box := host.plant()
	equal(t, "files", box.read(), all)
	equal(t, "status", box.status(), "")
	equal(t, "files after a resume", box.resume().read(), all)
}

func TestUnbornBranch(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"sha1", "sha256"} {
		host := newRepo(t, nil, "--object-format="+format)
		box := host.plant()
		box.sameAs(host)

		host.write(files{"staged": "1", "untracked": "1"}).git("add", "staged")
		box = host.plant()
		box.sameAs(host)
		box.commit(files{"new": "2"})
		host.commit(nil)
		box = box.resume()
		equal(t, "base", box.changes().Base, "")
		equal(t, "status", box.git("status", "--porcelain", "--branch"), "## No commits yet on main\n?? new\n?? staged\n?? untracked")
	}
}

func TestConflictComesAlong(t *testing.T) {
	t.Parallel()
	host := newRepo(t, files{"a": "1\n"})
	side := host.commit(files{"a": "2\n"})
	host.git("reset", "--hard", "HEAD~")
	host.commit(files{"a": "3\n"})
	_, err := host.try("", "merge", side)
	wantError(t, err, "exit status 1")
	box := host.plant()
	box.sameAs(host)
	equal(t, "parents", box.changes().Parents, []string{side})
}

func TestSubmodulesBecomePlainFiles(t *testing.T) {
	t.Parallel()
	library := newRepo(t, files{"lib.go": "1\n", ".gitignore": "*.o\n"})
	host := newRepo(t, nil)
	host.git("submodule", "add", library.dir, "sub")
	host.git("update-index", "--add", "--cacheinfo", "160000,"+library.head()+",unused")
	host.at("unused").write(nil)
	host.commit(nil)
	host.write(files{"sub/lib.o": "ignored"}).at("nested").write(files{"n": "1"}).git("init")

	box := host.plant()
	want := files{".gitmodules": host.read()[".gitmodules"], "sub/lib.go": "1\n", "sub/.gitignore": "*.o\n", "nested/n": "1"}
	equal(t, "files", box.read(), want)
	equal(t, "status", box.status(), host.status())
	want["sub/lib.go"] = "2\n"
	box.write(want)
	box = box.resume()
	equal(t, "patched", box.changes().paths(), "sub/lib.go")
	equal(t, "files after a resume", box.read(), want)
	equal(t, "status after a resume", box.status(), host.status())
}

func TestSettingsOfAWindowsCheckout(t *testing.T) {
	t.Parallel()
	want := files{"text": "a\nb\n", "crlf": "a\r\n", "binary": "\x00\r\n", "script": "#!\n", "link": "-> text"}
	origin, host := newRepo(t, want), emptyFolder(t)
	host.git("clone", "-c", "core.autocrlf=true", "-c", "core.symlinks=false", origin.dir, ".")
	host.git("config", "core.filemode", "false")
	must(t, errors.Join(os.Chmod(host.at("script").dir, 0o644), os.Chmod(host.at("text").dir, 0o755)))
	host.write(files{"new": "c\r\n"})
	want["new"] = "c\n"

	box := host.plant()
	equal(t, "files", box.read(), want)
	equal(t, "status", box.status(), host.status())
}

func TestIgnoredFilesComeOnlyAsExtra(t *testing.T) {
	t.Parallel()
	host := newRepo(t, files{".gitignore": ".env\n*.key\n", "conf/tracked": "1\n"})
	host.write(files{"../ignore": "odd*\n", ".git/info/exclude": "*.tmp\n"}).git("config", "core.excludesFile", host.at("../ignore").dir)
	extra := files{".env": "secret 1", "conf/a.key": "secret 2", "conf/odd [*]\n!": "secret 3", "plain": "secret 4"}
	host.write(extra).write(files{"other.key": "left", "a.tmp": "left", "conf/draft": "1\n", "conf/x.key/.git/config": "left"})
	source := host.source(".env", "conf", "plain")

	checked := files{}
	must(t, Send(t.Context(), io.Discard, []Source{source}, func(name string, content io.Reader) error {
		text, err := io.ReadAll(content)
		checked[name] = string(text)
		return err
	}, nil))
	equal(t, "checked", checked, extra)

	box := plant(t, source, nil)
	got := box.read()
	for name, text := range extra {
		equal(t, name, got[name], text)
	}
	equal(t, "number of files", len(got), len(extra)+3)
	equal(t, "status", box.status(), "?? conf/draft")

	box.remove(".gitignore")
	box.write(files{".env": "secret 5", "conf/tracked": "2\n", "conf/draft": "2\n", "conf/new": "2\n", "b.tmp": ""}).git("add", "--force", ".env", "conf", "plain")
	box = box.resume()
	equal(t, "patched", box.changes().paths(), ".gitignore conf/draft conf/new conf/tracked")
	if strings.Contains(box.kept().String(), "secret") {
		t.Error("an Extra file was collected")
	}
}

func TestManyExtraFilesTakeOnePattern(t *testing.T) {
	t.Parallel()
	host := newRepo(t, files{"a": "1"})
	host.write(files{"../ignore": "modules\n"}).git("config", "core.excludesFile", host.at("../ignore").dir)
	for i := range maxPatterns + 1 {
		host.write(files{"modules/" + strconv.Itoa(i): ""})
	}
	equal(t, "patterns", host.plant("modules").at(".git/info").read()["exclude"], "\n# Copied in with --copy\n/modules/\n")
}

func TestCheckRefusesTheCopy(t *testing.T) {
	t.Parallel()
	host := newRepo(t, nil).write(files{".env": strings.Repeat("made-up-token", 1<<14)})
	refusal := errors.New("it holds a token")
	var sent bytes.Buffer
	err := Send(t.Context(), &sent, []Source{host.source(".env")}, func(string, io.Reader) error { return refusal }, nil)
	if !errors.Is(err, refusal) || strings.Contains(sent.String(), "made-up-token") {
		t.Errorf("got %v and %d bytes, want the refusal and nothing of the file", err, sent.Len())
	}
}

func TestPlantRefusesACopyThatWasCutShort(t *testing.T) {
	t.Parallel()
	sent := newRepo(t, files{"a": "1"}).plant().sent
	for size := 0; size < len(sent)-1024; size += 512 { // a tar ends with 1024 zeros
		at := newLayout(t)
		if err := Plant(t.Context(), bytes.NewReader(sent[:size]), at); err == nil {
			t.Errorf("%d of %d bytes were planted", size, len(sent))
		}
		if err := Collect(t.Context(), io.Discard, at); !errors.Is(err, ErrNotPlanted) {
			t.Errorf("after %d bytes, Collect gave %v", size, err)
		}
	}
}
