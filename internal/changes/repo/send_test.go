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

	"github.com/sandstile/sandstile/internal/changes/collect"
	"github.com/sandstile/sandstile/internal/changes/volume"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testrepo"
)

func TestCopyPreservesUncommittedWork(t *testing.T) {
	t.Parallel()
	host := testrepo.New(t, files{"staged": "1", "unstaged": "1", "both": "1", "deleted": "1", "removed": "1", "skipped": "1", "assumed": "1", "empty": "", "dir/a": "1"})
	host.Write(files{"staged": "2", "both": "2", "added": "2"}).Git("add", ".")
	host.Git("rm", "removed")
	host.Remove("deleted")
	host.Write(files{"both": "3", "unstaged": "3", "new/file": "3", "intended": "3", "skipped": "3", "assumed": "3", "dir": "-> new", "new/a": "3"})
	host.Git("add", "--intent-to-add", "intended")
	host.Git("update-index", "--skip-worktree", "skipped")
	host.Git("update-index", "--assume-unchanged", "assumed")

	before := host.Subfolder(".git").Read()
	box := newSandbox(host)
	equal(t, "the host's .git", host.Subfolder(".git").Read(), before)
	box.wantSameAs(host)
	equal(t, "what is staged", box.Git("diff", "--cached"), host.Git("diff", "--cached"))
	box.Write(files{"skipped": "4", "assumed": "4"})
	equal(t, "patched", box.changes().paths(), "assumed skipped")
}

func TestCopyHasHistoryButNoStash(t *testing.T) {
	t.Parallel()
	large := make([]byte, 3<<19) // larger than one chunk of the pack stream
	_, err := rand.NewChaCha8([32]byte{}).Read(large)
	assert.NoError(t, err)
	host := testrepo.New(t, files{"a": "1", "large": string(large)})
	host.Git("tag", "--annotate", "--message=first", "v1")
	host.Git("tag", "blob", "HEAD:a")
	host.Git("update-ref", "refs/remotes/origin/main", host.Commit(files{"a": "2"}))
	host.Git("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/main")
	host.Git("switch", "--create", "größe", "v1")
	refs := host.Git("for-each-ref", "--format=%(refname) %(objectname) %(symref)")
	host.Write(files{"a": "stashed"}).Git("stash")

	box := newSandbox(host)
	equal(t, "refs", box.Git("for-each-ref", "--format=%(refname) %(objectname) %(symref)"), refs)
	equal(t, "fsck", box.Git("fsck"), "")
	if _, err := box.TryGit("", "cat-file", "-e", host.Git("rev-parse", "stash:a")); err == nil {
		t.Error("the stash came along")
	}
}

func TestCopyOfLinkedWorktreeIsStandalone(t *testing.T) {
	t.Parallel()
	main := testrepo.New(t, files{"a": "1"})
	host := main.Subfolder("../linked")
	main.Git("worktree", "add", "-b", "side", host.Dir)
	host.Commit(files{"b": "1"})
	host.Write(files{"a": "2"}).Git("add", "a")
	box := newSandbox(host)
	box.wantSameAs(host)
	equal(t, "git folder", box.Git("rev-parse", "--git-common-dir"), ".git")
	equal(t, "HEAD", box.Head(), host.Head())
}

func TestCopyOfShallowCloneOmitsTokens(t *testing.T) {
	t.Parallel()
	origin := testrepo.New(t, files{"a": "1"})
	origin.Commit(files{"a": "2"})
	host := origin.Subfolder("../clone")
	origin.Git("clone", "--depth=1", "file://"+origin.Dir, host.Dir)
	host.Git("switch", "--detach")
	host.Git("config", "http.https://example.com/.extraheader", "Authorization: Bearer made-up-token-1")
	host.Git("remote", "set-url", "origin", "https://x:made-up-token-2@example.com/r")
	host.Git("config", "user.name", "-Ada \"L\"")
	host.Git("config", "user.email", "ada@example.com")

	box := newSandbox(host)
	box.wantSameAs(host)
	box.Write(files{"a": "3"})
	for _, box := range []sandbox{box, box.resume()} {
		if bytes.Contains(box.sent, []byte("made-up-token")) {
			t.Error("a token was sent")
		}
		equal(t, "history", box.Git("rev-list", "HEAD"), host.Head())
		equal(t, "branch", box.Git("branch", "--show-current"), "")
		var settings strings.Builder
		for line := range strings.Lines(box.Git("config", "--local", "--list")) {
			if !strings.HasPrefix(line, "core.") || strings.HasPrefix(line, "core.worktree") {
				settings.WriteString(line)
			}
		}
		equal(t, "configuration", settings.String(), "user.name=-Ada \"L\"\nuser.email=ada@example.com")
	}
}

func TestCopyOfPartialCloneFetchesNothing(t *testing.T) {
	t.Parallel()
	origin := testrepo.New(t, files{"dir/a": "1"})
	origin.Commit(files{"dir/a": "2"})
	origin.Git("config", "uploadpack.allowFilter", "true")
	for _, filter := range []string{"blob:none", "tree:0"} {
		host := testrepo.NewFolder(t)
		host.Git("clone", "--filter="+filter, "file://"+origin.Dir, ".")
		before := host.Git("count-objects", "-v")
		box := newSandbox(host)
		box.wantSameAs(host)
		equal(t, "the host's objects", host.Git("count-objects", "-v"), before)
		equal(t, "history", box.Git("rev-list", "HEAD"), host.Git("rev-list", "HEAD"))
	}
	host := testrepo.NewFolder(t)
	host.Git("clone", "--filter=blob:none", "--sparse", "file://"+origin.Dir, ".")
	assert.ErrorContains(t, Send(t.Context(), io.Discard, []Source{newSource(host)}, nil), "partial clone that lacks files")
}

func TestCopyOfSparseCheckoutHasAllFiles(t *testing.T) {
	t.Parallel()
	all := files{"in/a": "1", "out/b": "2"}
	host := testrepo.New(t, all)
	host.Git("sparse-checkout", "set", "--sparse-index", "in")
	box := newSandbox(host)
	equal(t, "files", box.Read(), all)
	equal(t, "status", box.Status(), "")
	equal(t, "files after a resume", box.resume().Read(), all)
}

func TestCopyAndResumeWithoutCommits(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"sha1", "sha256"} {
		host := testrepo.New(t, nil, "--object-format="+format)
		box := newSandbox(host)
		box.wantSameAs(host)

		host.Write(files{"staged": "1", "untracked": "1"}).Git("add", "staged")
		box = newSandbox(host)
		box.wantSameAs(host)
		box.Commit(files{"new": "2"})
		host.Commit(nil)
		box = box.resume()
		equal(t, "base", box.changes().Base, "")
		equal(t, "status", box.Git("status", "--porcelain", "--branch"), "## main")
		equal(t, "patched", box.changes().paths(), "new")
	}
}

func TestCopyPreservesMergeConflict(t *testing.T) {
	t.Parallel()
	host := testrepo.New(t, files{"a": "1\n"})
	side := host.Commit(files{"a": "2\n"})
	host.Git("reset", "--hard", "HEAD~")
	host.Commit(files{"a": "3\n"})
	_, err := host.TryGit("", "merge", side)
	assert.ErrorContains(t, err, "exit status 1")
	box := newSandbox(host)
	box.wantSameAs(host)
	equal(t, "parents", box.changes().Parents, []string{side})
}

func TestCopyTurnsSubmodulesIntoFiles(t *testing.T) {
	t.Parallel()
	library := testrepo.New(t, files{"lib.go": "1\n", ".gitignore": "*.o\n"})
	host := testrepo.New(t, nil)
	host.Git("submodule", "add", library.Dir, "sub")
	host.Git("update-index", "--add", "--cacheinfo", "160000,"+library.Head()+",unused")
	host.Subfolder("unused").Write(nil)
	host.Commit(nil)
	host.Write(files{"sub/lib.o": "ignored"}).Subfolder("nested").Write(files{"n": "1"}).Git("init")

	box := newSandbox(host)
	want := files{".gitmodules": host.Read()[".gitmodules"], "sub/lib.go": "1\n", "sub/.gitignore": "*.o\n", "nested/n": "1"}
	equal(t, "files", box.Read(), want)
	equal(t, "status", box.Status(), host.Status())
	want["sub/lib.go"] = "2\n"
	box.Write(want)
	box = box.resume()
	equal(t, "patched", box.changes().paths(), "sub/lib.go")
	equal(t, "files after a resume", box.Read(), want)
	equal(t, "status after a resume", box.Status(), host.Status())
}

func TestCopyUndoesWindowsCheckoutSettings(t *testing.T) {
	t.Parallel()
	want := files{"text": "a\nb\n", "crlf": "a\r\n", "binary": "\x00\r\n", "script": "#!\n", "link": "-> text"}
	origin, host := testrepo.New(t, want), testrepo.NewFolder(t)
	host.Git("clone", "-c", "core.autocrlf=true", "-c", "core.symlinks=false", origin.Dir, ".")
	host.Git("config", "core.filemode", "false")
	assert.NoError(t, errors.Join(os.Chmod(host.Subfolder("script").Dir, 0o644), os.Chmod(host.Subfolder("text").Dir, 0o755)))
	host.Write(files{"new": "c\r\n"})
	want["new"] = "c\n"

	box := newSandbox(host)
	equal(t, "files", box.Read(), want)
	equal(t, "status", box.Status(), host.Status())
}

func TestIgnoredFilesAreCopiedOnlyAsExtra(t *testing.T) {
	t.Parallel()
	host := testrepo.New(t, files{".gitignore": ".env\n*.key\n", "conf/tracked": "1\n"})
	host.Write(files{"../ignore": "odd*\n", ".git/info/exclude": "*.tmp\n"}).Git("config", "core.excludesFile", host.Subfolder("../ignore").Dir)
	extra := files{".env": "secret 1", "conf/a.key": "secret 2", "conf/odd [*]\n!": "secret 3", "plain": "secret 4"}
	host.Write(extra).Write(files{"other.key": "left", "a.tmp": "left", "conf/draft": "1\n", "conf/x.key/.git/config": "left"})
	source := newSource(host, ".env", "conf", "plain")

	box := startSandbox(t, source, nil)
	got := box.Read()
	for name, text := range extra {
		equal(t, name, got[name], text)
	}
	equal(t, "number of files", len(got), len(extra)+3)
	equal(t, "status", box.Status(), "?? conf/draft")

	box.Remove(".gitignore")
	box.Write(files{".env": "secret 5", "conf/tracked": "2\n", "conf/draft": "2\n", "conf/new": "2\n", "b.tmp": ""}).Git("add", "--force", ".env", "conf", "plain")
	box = box.resume()
	equal(t, "patched", box.changes().paths(), ".gitignore conf/draft conf/new conf/tracked")
	if strings.Contains(box.dumpPatches(box.collect().String()), "secret") {
		t.Error("an Extra file is in a patch")
	}
}

func TestManyExtraFilesShareOneExcludePattern(t *testing.T) {
	t.Parallel()
	host := testrepo.New(t, files{"a": "1"})
	host.Write(files{"../ignore": "modules\n"}).Git("config", "core.excludesFile", host.Subfolder("../ignore").Dir)
	for i := range maxExcludePatterns + 1 {
		host.Write(files{"modules/" + strconv.Itoa(i): ""})
	}
	equal(t, "patterns", newSandbox(host, "modules").Subfolder(".git/info").Read()["exclude"], "\n# Copied in with --copy\n/modules/\n")
}

func TestReceiveRejectsTruncatedStream(t *testing.T) {
	t.Parallel()
	sent := newSandbox(testrepo.New(t, files{"a": "1"})).sent
	for size := 0; size < len(sent)-1024; size += 512 { // A tar ends with 1024 zero bytes.
		layout := newLayout(t)
		if err := Receive(t.Context(), bytes.NewReader(sent[:size]), layout); err == nil {
			t.Errorf("%d of %d bytes were accepted", size, len(sent))
		}
		if err := collect.Run(t.Context(), io.Discard, layout); !errors.Is(err, volume.ErrNotCopied) {
			t.Errorf("after %d bytes, Collect gave %v", size, err)
		}
	}
}
