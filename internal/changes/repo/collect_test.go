//go:build unix

package repo

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/sandstile/sandstile/internal/changes/collect"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testrepo"
)

func TestCollectedPatchAppliesOnHost(t *testing.T) {
	t.Parallel()
	host := testrepo.New(t, files{
		"binary": "\x00\x01", "mode": "#!", "link": "-> a", "crlf": "a\r\nb\r\n", "größe": "1", "line\nbreak": "1", "gone/a": "1",
		"auto/.gitattributes": "*.txt text eol=crlf\n", "auto/a.txt": "a\r\nb\r\n", "auto/same.txt": "a\r\n",
	})
	box := newSandbox(host)
	box.wantSameAs(host)
	box.Remove("gone")
	box.Commit(files{"binary": "\x00\x02\xff", "link": "-> /etc", "crlf": "a\r\nc\r\n"})
	box.Write(files{"größe": "2", "line\nbreak": "2", "auto/a.txt": "a\r\nc\r\n", "empty": "", "space /binary": "\x00", "space /text": "1\n"})
	assert.NoError(t, os.Chmod(box.Subfolder("mode").Dir, 0o644))

	volumes := box.Subfolder("../..").Read()
	changes := box.changes()
	equal(t, "the volumes", box.Subfolder("../..").Read(), volumes)
	equal(t, "name, base and parents", collected{changes.Name, changes.Base, changes.Parents, ""}, collected{Name: "project", Base: host.Head()})
	_, err := host.TryGit(changes.Patch, "apply", "--cached")
	assert.NoError(t, err)
	box.Git("add", "--all")
	equal(t, "tree", host.Git("write-tree"), box.Git("write-tree"))
	equal(t, "files after a resume", box.resume().Read(), box.Read())
}

func TestCollectSeesEditWithUnchangedTimestamp(t *testing.T) {
	t.Parallel()
	box := newSandbox(testrepo.New(t, files{"a": "1"}))
	file := box.Subfolder("a").Dir
	info, err := os.Stat(file)
	assert.NoError(t, err)
	// The copy and the edit appear to happen within one tick of the file system's clock.
	assert.NoError(t, os.WriteFile(file, []byte("2"), 0o644))
	assert.NoError(t, os.Chtimes(file, info.ModTime(), info.ModTime()))
	assert.NoError(t, os.Chtimes(box.layout.Start+"/project/index", info.ModTime(), info.ModTime()))
	equal(t, "patched", box.changes().paths(), "a")
}

func TestCollectIncludesIgnoredFilesThatAgentAdded(t *testing.T) {
	t.Parallel()
	box := newSandbox(testrepo.New(t, files{".gitignore": "*.out\n"}))
	box.Write(files{"committed.out": "1", "staged.out": "1", "built.out": "1"}).Git("add", "--force", "committed.out")
	box.Commit(nil)
	box.Git("rm", "--cached", "committed.out")
	box.Git("add", "--force", "staged.out")
	box.Git("update-index", "--split-index")
	box.Git("pack-refs", "--all")
	equal(t, "patched", box.changes().paths(), "committed.out staged.out")
}

func TestCollectTakesNestedRepositoriesAsFiles(t *testing.T) {
	t.Parallel()
	box := newSandbox(testrepo.New(t, files{"was-file": "1", ".gitignore": "*.o\n"}))
	box.Write(files{"tool/a": "1", "tool/a.o": "1", "tool/deep/b": "1", "was-file/c": "1", "git~1": "1", ".GIT/x": "1"})
	for _, dir := range []string{"tool/deep", "tool", "was-file"} {
		box.Subfolder(dir).Git("init", "--template=")
		box.Subfolder(dir).Commit(nil)
	}
	box.Git("add", "tool")
	equal(t, "patched", box.resume().changes().paths(), "git~1 tool/a tool/deep/b was-file was-file/c")
}

func TestCollectFindsMergedParents(t *testing.T) {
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
			box := startSandbox(t, newSource(host), nil)
			for command := range strings.SplitSeq(c.commands, ";") {
				box.Git(strings.Fields(command)...)
			}
			equal(t, "parents", box.changes().Parents, c.want)
			equal(t, "MERGE_HEAD", box.resume().Subfolder(".git").Read()["MERGE_HEAD"], box.Subfolder(".git").Read()["MERGE_HEAD"])
		})
	}
}

func TestCollectKeepsPatchWhenGitDirIsDamaged(t *testing.T) {
	t.Parallel()
	host := testrepo.New(t, files{"a": "1\n", "b": "1\n"}).Write(files{"b": "user\n"})
	edit := files{"a": "2\n", "b": "2\n", "c": "2\n", ".gitattributes": "* filter=x diff=x\n"}
	undamaged := startSandbox(t, newSource(host), nil)
	undamaged.Write(edit)
	want := undamaged.changes()
	equal(t, "patched", want.paths(), ".gitattributes a b c")

	for name, damage := range map[string]func(sandbox){
		"deleted": func(box sandbox) { box.Remove(".git") },
		"a file":  func(box sandbox) { box.Write(files{".git": "gitdir: /nowhere"}) },
		"garbage": func(box sandbox) {
			box.Subfolder(".git").Write(files{"index": "x", "packed-refs": "x", "objects": "x", "config": "[", "MERGE_HEAD": strings.Repeat("1", 40)})
		},
		"pipes": func(box sandbox) {
			for _, name := range []string{"index", "HEAD", "MERGE_HEAD", "packed-refs", "config", "../pipe"} {
				box.Subfolder(".git").Remove(name)
				assert.NoError(box.T, syscall.Mkfifo(box.Subfolder(".git").Subfolder(name).Dir, 0o644))
			}
		},
		"hostile": func(box sandbox) {
			run := "touch " + box.Subfolder("../ran").Dir
			box.Subfolder(".git").Write(files{
				"config": "[core]\nfsmonitor=" + run + "\nworktree=/nowhere\n[filter \"x\"]\nclean=" + run +
					"\n[diff]\nnoprefix=true\nexternal=" + run + "\n[diff \"x\"]\ntextconv=" + run + "\n",
				"hooks/post-index-change": "#!/bin/sh\n" + run,
				"info/exclude":            "*",
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			box := startSandbox(t, newSource(host), nil)
			box.Write(edit)
			damage(box)
			equal(t, "changes", box.changes(), want)
			if _, err := os.Stat(box.Subfolder("../ran").Dir); err == nil {
				t.Error("the agent's command ran")
			}
		})
	}
}

func TestCollectHandlesDeletedRepository(t *testing.T) {
	t.Parallel()
	one, two := testrepo.New(t, files{"a": "1", "dir/b": "1"}), testrepo.New(t, files{"c": "1"})
	sources, err := Find(t.Context(), []string{one.Dir, two.Dir}, nil)
	assert.NoError(t, err)
	var sent, saved bytes.Buffer
	layout, next := newLayout(t), newLayout(t)
	assert.NoError(t, Send(t.Context(), &sent, sources, nil))
	assert.NoError(t, Receive(t.Context(), &sent, layout))
	checkout{T: t, Dir: layout.Repos}.Write(files{"project-2/c": "2"}).Remove("project")
	assert.NoError(t, collect.Run(t.Context(), &saved, layout))
	assert.NoError(t, Send(t.Context(), &sent, sources, &saved))
	assert.NoError(t, Receive(t.Context(), &sent, next))
	equal(t, "the first", checkout{T: t, Dir: next.Repos}.Subfolder("project").Read(), files{})
	equal(t, "the second", checkout{T: t, Dir: next.Repos}.Subfolder("project-2").Read(), files{"c": "2"})

	checkout{T: t, Dir: layout.Repos}.Write(files{"project": "-> project-2"})
	assert.ErrorContains(t, collect.Run(t.Context(), io.Discard, layout), "no longer a folder")
}

func TestCollectWorksOnReadOnlyVolumes(t *testing.T) {
	dropRoot(t)
	box := newSandbox(testrepo.New(t, files{"a": "1"}))
	box.Commit(files{"a": "2"})
	box.Write(files{"b": "1"})
	chmod := func(mode string) {
		assert.NoError(t, exec.CommandContext(t.Context(), "chmod", "-R", mode, box.Subfolder("../..").Dir).Run())
	}
	chmod("a-w")
	defer chmod("u+w")
	equal(t, "patched", box.changes().paths(), "a b")
}

func TestCollectFindsNoWorkInUntouchedSandbox(t *testing.T) {
	t.Parallel()
	host := newHostWithBranches(t)
	host.Write(files{"a": "staged\n"}).Git("add", "a")
	box := newSandbox(host.Write(files{"a": "later\n", "draft": "1\n"}))
	box.sh(`git status; git branch empty dev; git worktree add -b clean ../clean`)
	equal(t, "the rest", box.remainderText(box.collect()), "")
	equal(t, "the rest after a resume", box.remainderText(box.restart().collect()), "")
}

func TestCollectOmitsUserHistory(t *testing.T) {
	t.Parallel()
	large := func() string {
		content := make([]byte, 200<<10)
		_, _ = rand.Read(content)
		return string(content)
	}
	host := testrepo.New(t, files{"large": large(), "a": "1\n"})
	host.Git("switch", "--create", "dev")
	host.Commit(files{"other": large()})
	host.Git("switch", "main")
	host.Commit(files{"large": large()})
	box := newSandbox(host)
	box.sh(`git worktree add ../dev dev; cd ../dev; echo 2 >>a; git commit -am 2; git tag -am tag v main^; echo 3 >>a; git stash; git gc -q`)
	if size := box.restart().collect().Len(); size > 20<<10 {
		t.Errorf("%d bytes are stored", size)
	}
}

// In this test the agent keeps moving a line between its files, the stash and a commit while its work is collected.
func TestCollectWhileAgentWorksCanBeResumed(t *testing.T) {
	t.Parallel()
	box := newSandbox(newHostWithBranches(t))
	box.sh(`git checkout -b fix; echo precious >>b; git commit -am precious`)
	stop := box.Subfolder("../../stop")
	var working sync.WaitGroup
	defer working.Wait()
	defer stop.Write(nil)
	working.Go(func() {
		box.sh(`while [ ! -e ` + stop.Dir + ` ]; do
			echo more >>a; echo 1 >new; git stash -uq; git stash pop -q; git commit -qam more; rm new; git pack-refs --all; git repack -adkq; sleep 0.1
		done`)
	})
	for range 3 {
		next := startSandbox(t, box.source, box.collect())
		equal(t, "the commit", next.sh(`git fsck --no-dangling --no-progress; git show fix:b`), "1\nprecious")
	}
}

func TestCollectLeavesOutOnlyHugeFiles(t *testing.T) {
	t.Parallel()
	box := newSandbox(newHostWithBranches(t))
	box.sh(`git worktree add -b side ../side; echo 1 >>a; echo 2 >>../side/a; mkdir ../new; echo 1 >../new/small`)
	for name, size := range map[string]int64{"dump": 20 << 30, "b": 200 << 20, "../side/dump": 2 << 30, "../new/dump": 3 << 30, "ignored": 2 << 30} {
		assert.NoError(t, os.Truncate(box.Write(files{name: ""}).Subfolder(name).Dir, size))
	}
	const why = " is not stored, since the changes are too large with it."
	equal(t, "what the user is told", box.remainderText(box.collect()), "the branch side (1 file); /repos/new (2 files); /repos/project/dump (20 GiB)"+why+
		"; /repos/project/b (200 MiB)"+why+"; /repos/side/dump (2.0 GiB)"+why+"; /repos/new/dump (3.0 GiB)"+why)
	equal(t, "patched", box.changes().paths(), "a")
	equal(t, "after a resume", box.restart().sh(`git status -s; git -C ../side status -s; ls ../new`), " M a\n M a\nsmall")
}

func TestCollectCountsLeftOutFilesBeyondLimit(t *testing.T) {
	t.Parallel()
	box := newSandbox(newHostWithBranches(t))
	box.layout.MaxFileBytes = 1000
	const maxNamed = 5 // as in package collect
	for i := range maxNamed + 5 {
		box.Write(files{fmt.Sprint("log", i): strings.Repeat("x", 2000)})
	}
	left := box.remainder(box.collect()).LeftOut
	equal(t, "how many are named, and how many are not", []int{len(left), left[len(left)-1].More}, []int{maxNamed, 5})
}

func TestCollectLeavesOutOnlyHugeBlobs(t *testing.T) {
	t.Parallel()
	box := newSandbox(newHostWithBranches(t))
	box.layout.MaxFileBytes, box.layout.MaxObjectBytes = 10<<10, 10<<10
	box.sh(`git checkout -b fix; head -c 20480 /dev/urandom >dump; echo 1 >>a; git add .; git commit -m all; git checkout main; git worktree add ../fix fix`)
	equal(t, "what the user is told", box.remainderText(box.collect()),
		"the branch fix (1 file, 1 commit); Git's copy of /repos/project/dump (20 KiB) is not stored, since the commits are too large with it.")
	tip := box.Git("rev-parse", "fix")
	box = box.restart().restart()
	equal(t, "the branch", box.sh(`git rev-parse fix; cat ../fix/a`), tip+"\nmain\n1")
}

func TestFileLimitDoesNotAffectCommits(t *testing.T) {
	t.Parallel()
	box := newSandbox(newHostWithBranches(t))
	box.layout.MaxFileBytes = 10 << 10
	box.sh(`git checkout -b fix; head -c 20480 /dev/urandom >model; git add .; git commit -m all; git checkout main; head -c 20480 /dev/zero >junk`)
	equal(t, "what the user is told", box.remainderText(box.collect()), "the branch fix (1 file, 1 commit); /repos/project/junk (20 KiB) is not stored, since the changes are too large with it.")
	equal(t, "after a resume", box.restart().sh(`git checkout -q fix; git fsck --no-dangling; wc -c <model`), "20480")
}

func TestCollectLeavesOutOnlyUnreadableFiles(t *testing.T) {
	dropRoot(t)
	box := newSandbox(testrepo.New(t, files{"a": "1", "tracked/a": "1", ".gitignore": "cache\n"}))
	box.Write(files{"a": "22", "tracked/a": "22", "new */b": "1", "cache/c": "1", "../beside/d": "1"})
	for _, c := range []struct {
		name           string
		mode           os.FileMode
		named, patched string
	}{
		{"tracked/a", 0, "project/tracked/a", "a new */b"},
		{"tracked", 0, "project/tracked/a project/tracked", "a new */b"},
		{"new */b", 0, "project/new */b", "a tracked/a"},
		{"new *", 0, "project/new *", "a tracked/a"},
		{"new *", 0o444, "project/new */b", "a tracked/a"},
		{"../beside", 0, "beside", "a new */b tracked/a"},
		{".git/refs", 0, "project/.git", "a new */b tracked/a"},
		{"cache", 0, "", "a new */b tracked/a"},
	} {
		assert.NoError(t, os.Chmod(box.Subfolder(c.name).Dir, c.mode))
		var named []string
		for _, l := range box.remainder(box.collect()).LeftOut {
			named = append(named, strings.TrimPrefix(l.Path, box.layout.Repos+"/"))
		}
		equal(t, "left out with "+c.name, strings.Join(named, " "), c.named)
		equal(t, "patched with "+c.name, box.changes().paths(), c.patched)
		assert.NoError(t, os.Chmod(box.Subfolder(c.name).Dir, 0o755))
	}
}
