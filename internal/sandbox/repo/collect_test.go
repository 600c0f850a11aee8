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
)

func TestPatchAppliesOnTheHost(t *testing.T) {
	t.Parallel()
	host := newRepo(t, files{
		"binary": "\x00\x01", "mode": "#!", "link": "-> a", "crlf": "a\r\nb\r\n", "größe": "1", "line\nbreak": "1", "gone/a": "1",
		"auto/.gitattributes": "*.txt text eol=crlf\n", "auto/a.txt": "a\r\nb\r\n", "auto/same.txt": "a\r\n",
	})
	box := host.plant()
	box.sameAs(host)
	box.remove("gone")
	box.commit(files{"binary": "\x00\x02\xff", "link": "-> /etc", "crlf": "a\r\nc\r\n"})
	box.write(files{"größe": "2", "line\nbreak": "2", "auto/a.txt": "a\r\nc\r\n", "empty": "", "space /binary": "\x00", "space /text": "1\n"})
	must(t, os.Chmod(box.at("mode").dir, 0o644))

	volumes := box.at("../..").read()
	changes := box.changes()
	equal(t, "the volumes", box.at("../..").read(), volumes)
	equal(t, "name, base and parents", collected{changes.Name, changes.Base, changes.Parents, ""}, collected{Name: "project", Base: host.head()})
	_, err := host.try(changes.Patch, "apply", "--cached")
	must(t, err)
	box.git("add", "--all")
	equal(t, "tree", host.git("write-tree"), box.git("write-tree"))
	equal(t, "files after a resume", box.resume().read(), box.read())
}

func TestEditRightAfterTheStartIsSeen(t *testing.T) {
	t.Parallel()
	box := newRepo(t, files{"a": "1"}).plant()
	file := box.at("a").dir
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
	box := newRepo(t, files{".gitignore": "*.out\n"}).plant()
	box.write(files{"committed.out": "1", "staged.out": "1", "built.out": "1"}).git("add", "--force", "committed.out")
	box.commit(nil)
	box.git("rm", "--cached", "committed.out")
	box.git("add", "--force", "staged.out")
	box.git("update-index", "--split-index")
	box.git("pack-refs", "--all")
	equal(t, "patched", box.changes().paths(), "committed.out staged.out")
}

func TestAgentsRepositoriesAreCollectedAsFiles(t *testing.T) {
	t.Parallel()
	box := newRepo(t, files{"was-file": "1", ".gitignore": "*.o\n"}).plant()
	box.write(files{"tool/a": "1", "tool/a.o": "1", "tool/deep/b": "1", "was-file/c": "1", "git~1": "1", ".GIT/x": "1"})
	for _, dir := range []string{"tool/deep", "tool", "was-file"} {
		box.at(dir).git("init", "--template=")
		box.at(dir).commit(nil)
	}
	box.git("add", "tool")
	equal(t, "patched", box.resume().changes().paths(), "git~1 tool/a tool/deep/b was-file was-file/c")
}

func TestParents(t *testing.T) {
	t.Parallel()
	host := newRepo(t, files{"a": "1"})
	root := host.head()
	branch := func(name string) (first, second string) {
		host.git("switch", "--force-create", name, root)
		return host.commit(files{name: "1"}), host.commit(files{name: "2"})
	}
	early, one := branch("one")
	_, two := branch("two")
	host.git("tag", "--annotate", "--message=two", "v2")
	branch("main")
	host.git("switch", "--create", "ahead")
	ahead := host.commit(files{"ahead": "1"})
	host.git("switch", "main")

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
			box := plant(t, host.source(), nil)
			for command := range strings.SplitSeq(c.commands, ";") {
				box.git(strings.Fields(command)...)
			}
			equal(t, "parents", box.changes().Parents, c.want)
			equal(t, "MERGE_HEAD", strings.TrimSpace(box.resume().at(".git").read()["MERGE_HEAD"]), strings.Join(c.want, "\n"))
		})
	}
}

func TestNothingInTheAgentsGitFolderLosesThePatch(t *testing.T) {
	t.Parallel()
	host := newRepo(t, files{"a": "1\n", "b": "1\n"}).write(files{"b": "user\n"})
	edit := files{"a": "2\n", "b": "2\n", "c": "2\n", ".gitattributes": "* filter=x diff=x\n"}
	plain := plant(t, host.source(), nil)
	plain.write(edit)
	want := plain.changes()
	equal(t, "patched", want.paths(), ".gitattributes a b c")

	for name, damage := range map[string]func(sandbox){
		"deleted": func(box sandbox) { box.remove(".git") },
		"a file":  func(box sandbox) { box.write(files{".git": "gitdir: /nowhere"}) },
		"garbage": func(box sandbox) {
			box.at(".git").write(files{"index": "x", "packed-refs": "x", "objects": "x", "config": "[", "MERGE_HEAD": strings.Repeat("1", 40)})
		},
		"pipes": func(box sandbox) {
			for _, name := range []string{"index", "HEAD", "MERGE_HEAD", "packed-refs", "config", "../pipe"} {
				box.at(".git").remove(name)
				must(box.t, syscall.Mkfifo(box.at(".git").at(name).dir, 0o644))
			}
		},
		"hostile": func(box sandbox) {
			run := "touch " + box.at("../ran").dir
			box.at(".git").write(files{
				"config": "[core]\nfsmonitor=" + run + "\nworktree=/nowhere\n[filter \"x\"]\nclean=" + run +
					"\n[diff]\nnoprefix=true\nexternal=" + run + "\n[diff \"x\"]\ntextconv=" + run + "\n",
				"hooks/post-index-change": "#!/bin/sh\n" + run,
				"info/exclude":            "*",
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			box := plant(t, host.source(), nil)
			box.write(edit)
			damage(box)
			equal(t, "changes", box.changes(), want)
			if _, err := os.Stat(box.at("../ran").dir); err == nil {
				t.Error("the agent's command ran")
			}
		})
	}
}

func TestDeletedRepositoryAmongSeveral(t *testing.T) {
	t.Parallel()
	one, two := newRepo(t, files{"a": "1", "dir/b": "1"}), newRepo(t, files{"c": "1"})
	sources, err := Find(t.Context(), []string{one.dir, two.dir}, nil)
	must(t, err)
	var sent, kept bytes.Buffer
	at, next := newLayout(t), newLayout(t)
	must(t, Send(t.Context(), &sent, sources, nil, nil))
	must(t, Plant(t.Context(), &sent, at))
	checkout{t, at.Repos}.write(files{"project-2/c": "2"}).remove("project")
	must(t, Collect(t.Context(), &kept, at))
	must(t, Send(t.Context(), &sent, sources, nil, &kept))
	must(t, Plant(t.Context(), &sent, next))
	equal(t, "the first", checkout{t, next.Repos}.at("project").read(), files{})
	equal(t, "the second", checkout{t, next.Repos}.at("project-2").read(), files{"c": "2"})

	checkout{t, at.Repos}.write(files{"project": "-> project-2"})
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
	box := newRepo(t, files{"a": "1"}).plant()
	box.commit(files{"a": "2"})
	box.write(files{"b": "1"})
	chmod := func(mode string) {
		must(t, exec.CommandContext(t.Context(), "chmod", "-R", mode, box.at("../..").dir).Run())
	}
	chmod("a-w")
	defer chmod("u+w")
	equal(t, "patched", box.changes().paths(), "a b")
}

func TestUnreadableFileFailsCollect(t *testing.T) {
	obeyModes(t)
	box := newRepo(t, files{"tracked/a": "1", ".gitignore": "cache\n"}).plant()
	box.write(files{"tracked/a": "22", "new/b": "1", "cache/c": "1"})
	with := func(name string, mode os.FileMode) error {
		must(t, os.Chmod(box.at(name).dir, mode))
		defer func() { must(t, os.Chmod(box.at(name).dir, 0o755)) }()
		return Collect(t.Context(), io.Discard, box.layout)
	}
	for _, name := range []string{"tracked/a", "tracked", "new/b", "new"} {
		wantError(t, with(name, 0), "ermission denied")
	}
	wantError(t, with("new", 0o444), "ermission denied")
	must(t, with("cache", 0))
}
