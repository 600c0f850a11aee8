//go:build unix

package repo

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/testrepo"
)

func TestPatchAppliesOnTheHost(t *testing.T) {
	t.Parallel()
	host := testrepo.New(t, files{
		"binary": "\x00\x01", "mode": "#!", "link": "-> a", "crlf": "a\r\nb\r\n", "größe": "1", "line\nbreak": "1", "gone/a": "1",
		"auto/.gitattributes": "*.txt text eol=crlf\n", "auto/a.txt": "a\r\nb\r\n", "auto/same.txt": "a\r\n",
	})
	box := copyOf(host)
	box.sameAs(host)
	box.Remove("gone")
	box.Commit(files{"binary": "\x00\x02\xff", "link": "-> /etc", "crlf": "a\r\nc\r\n"})
	box.Write(files{"größe": "2", "line\nbreak": "2", "auto/a.txt": "a\r\nc\r\n", "empty": "", "space /binary": "\x00", "space /text": "1\n"})
	must(t, os.Chmod(box.At("mode").Dir, 0o644))

	volumes := box.At("../..").Read()
	changes := box.changes()
	equal(t, "the volumes", box.At("../..").Read(), volumes)
	equal(t, "name, base and parents", collected{changes.Name, changes.Base, changes.Parents, ""}, collected{Name: "project", Base: host.Head()})
	_, err := host.Try(changes.Patch, "apply", "--cached")
	must(t, err)
	box.Git("add", "--all")
	equal(t, "tree", host.Git("write-tree"), box.Git("write-tree"))
	equal(t, "files after a resume", box.resume().Read(), box.Read())
}

func TestEditRightAfterTheStartIsSeen(t *testing.T) {
	t.Parallel()
	box := copyOf(testrepo.New(t, files{"a": "1"}))
	file := box.At("a").Dir
	info, err := os.Stat(file)
	must(t, err)
	// All of it happens within one tick of the file system's clock.
	must(t, os.WriteFile(file, []byte("2"), 0o644))
	must(t, os.Chtimes(file, info.ModTime(), info.ModTime()))
	must(t, os.Chtimes(box.layout.Start+"/project/index", info.ModTime(), info.ModTime()))
	equal(t, "patched", box.changes().paths(), "a")
}

func TestIgnoredFilesCountOnceTheAgentAddsThem(t *testing.T) {
	t.Parallel()
	box := copyOf(testrepo.New(t, files{".gitignore": "*.out\n"}))
	box.Write(files{"committed.out": "1", "staged.out": "1", "built.out": "1"}).Git("add", "--force", "committed.out")
	box.Commit(nil)
	box.Git("rm", "--cached", "committed.out")
	box.Git("add", "--force", "staged.out")
	box.Git("update-index", "--split-index")
	box.Git("pack-refs", "--all")
	equal(t, "patched", box.changes().paths(), "committed.out staged.out")
}

func TestAgentsRepositoriesAreCollectedAsFiles(t *testing.T) {
	t.Parallel()
	box := copyOf(testrepo.New(t, files{"was-file": "1", ".gitignore": "*.o\n"}))
	box.Write(files{"tool/a": "1", "tool/a.o": "1", "tool/deep/b": "1", "was-file/c": "1", "git~1": "1", ".GIT/x": "1"})
	for _, dir := range []string{"tool/deep", "tool", "was-file"} {
		box.At(dir).Git("init", "--template=")
		box.At(dir).Commit(nil)
	}
	box.Git("add", "tool")
	equal(t, "patched", box.resume().changes().paths(), "git~1 tool/a tool/deep/b was-file was-file/c")
}

func TestParents(t *testing.T) {
	t.Parallel()
	host := testrepo.New(t, files{"a": "1"})
	root := host.Head()
	branch := func(name string) (first, second string) {
		host.Git("switch", "--force-create", name, root)
		return host.Commit(files{name: "1"}), host.Commit(files{name: "2"})
	}
	early, one := branch("one")
	_, two := branch("two")
	host.Git("tag", "--annotate", "--message=two", "v2")
	branch("main")
	host.Git("switch", "--create", "ahead")
	ahead := host.Commit(files{"ahead": "1"})
	host.Git("switch", "main")

	for name, c := range map[string]struct {
		commands string
		want     []string
	}{
		"own branch":   {"switch -c own " + root + "; commit --allow-empty -m own; switch main; merge own", nil},
		"merge":        {"merge " + early + "; commit --allow-empty -m more", []string{early}},
		"merged twice": {"merge " + early + "; merge one; branch -D one", []string{one}},
		"unfinished":   {"merge one; merge --no-commit v2", slices.Sorted(slices.Values([]string{one, two}))},
		"fast-forward": {"merge ahead; switch --detach", []string{ahead}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			box := plant(t, sourceOf(host), nil)
			for command := range strings.SplitSeq(c.commands, ";") {
				box.Git(strings.Fields(command)...)
			}
			equal(t, "parents", box.changes().Parents, c.want)
			equal(t, "MERGE_HEAD", box.resume().At(".git").Read()["MERGE_HEAD"], box.At(".git").Read()["MERGE_HEAD"])
		})
	}
}

func TestNothingInTheAgentsGitFolderLosesThePatch(t *testing.T) {
	t.Parallel()
	host := testrepo.New(t, files{"a": "1\n", "b": "1\n"}).Write(files{"b": "user\n"})
	edit := files{"a": "2\n", "b": "2\n", "c": "2\n", ".gitattributes": "* filter=x diff=x\n"}
	plain := plant(t, sourceOf(host), nil)
	plain.Write(edit)
	want := plain.changes()
	equal(t, "patched", want.paths(), ".gitattributes a b c")

	for name, damage := range map[string]func(sandbox){
		"deleted": func(box sandbox) { box.Remove(".git") },
		"a file":  func(box sandbox) { box.Write(files{".git": "gitdir: /nowhere"}) },
		"garbage": func(box sandbox) {
			box.At(".git").Write(files{"index": "x", "packed-refs": "x", "objects": "x", "config": "[", "MERGE_HEAD": strings.Repeat("1", 40)})
		},
		"pipes": func(box sandbox) {
			for _, name := range []string{"index", "HEAD", "MERGE_HEAD", "packed-refs", "config", "../pipe"} {
				box.At(".git").Remove(name)
				must(box.T, syscall.Mkfifo(box.At(".git").At(name).Dir, 0o644))
			}
		},
		"hostile": func(box sandbox) {
			run := "touch " + box.At("../ran").Dir
			box.At(".git").Write(files{
				"config": "[core]\nfsmonitor=" + run + "\nworktree=/nowhere\n[filter \"x\"]\nclean=" + run +
					"\n[diff]\nnoprefix=true\nexternal=" + run + "\n[diff \"x\"]\ntextconv=" + run + "\n",
				"hooks/post-index-change": "#!/bin/sh\n" + run,
				"info/exclude":            "*",
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			box := plant(t, sourceOf(host), nil)
			box.Write(edit)
			damage(box)
			equal(t, "changes", box.changes(), want)
			if _, err := os.Stat(box.At("../ran").Dir); err == nil {
				t.Error("the agent's command ran")
			}
		})
	}
}

func TestDeletedRepositoryAmongSeveral(t *testing.T) {
	t.Parallel()
	one, two := testrepo.New(t, files{"a": "1", "dir/b": "1"}), testrepo.New(t, files{"c": "1"})
	sources, err := Find(t.Context(), []string{one.Dir, two.Dir}, nil)
	must(t, err)
	var sent, kept bytes.Buffer
	at, next := newLayout(t), newLayout(t)
	must(t, Send(t.Context(), &sent, sources, nil))
	must(t, Plant(t.Context(), &sent, at))
	checkout{T: t, Dir: at.Repos}.Write(files{"project-2/c": "2"}).Remove("project")
	must(t, Collect(t.Context(), &kept, at))
	must(t, Send(t.Context(), &sent, sources, &kept))
	must(t, Plant(t.Context(), &sent, next))
	equal(t, "the first", checkout{T: t, Dir: next.Repos}.At("project").Read(), files{})
	equal(t, "the second", checkout{T: t, Dir: next.Repos}.At("project-2").Read(), files{"c": "2"})

	checkout{T: t, Dir: at.Repos}.Write(files{"project": "-> project-2"})
	wantError(t, Collect(t.Context(), io.Discard, at), "no longer a folder")
}

// obeyModes makes root someone else until the test ends, so the test cannot be parallel.
func obeyModes(t *testing.T) {
	if os.Geteuid() == 0 {
		must(t, syscall.Seteuid(65534))
		t.Cleanup(func() { must(t, syscall.Seteuid(0)) })
		t.Setenv("HOME", t.TempDir())
	}
}

func TestCollectFromReadOnlyFolders(t *testing.T) {
	obeyModes(t)
	box := copyOf(testrepo.New(t, files{"a": "1"}))
	box.Commit(files{"a": "2"})
	box.Write(files{"b": "1"})
	chmod := func(mode string) {
		must(t, exec.CommandContext(t.Context(), "chmod", "-R", mode, box.At("../..").Dir).Run())
	}
	chmod("a-w")
	defer chmod("u+w")
	equal(t, "patched", box.changes().paths(), "a b")
}
