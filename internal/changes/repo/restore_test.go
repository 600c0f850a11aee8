//go:build unix

package repo

import (
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/testrepo"
)

// sh runs a script in the work tree. $HOME is the sandbox's.
func (s sandbox) sh(script string) string {
	s.T.Helper()
	cmd := exec.CommandContext(s.T.Context(), "sh", "-ec", script)
	cmd.Dir = s.Dir
	cmd.Env = append(os.Environ(), "HOME="+s.At("../../home").Dir, "GIT_EDITOR=true",
		"GIT_AUTHOR_NAME=Agent", "GIT_AUTHOR_EMAIL=agent@example.com", "GIT_COMMITTER_NAME=Agent", "GIT_COMMITTER_EMAIL=agent@example.com")
	out, err := cmd.CombinedOutput()
	if err != nil {
		s.T.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.ReplaceAll(strings.TrimSuffix(string(out), "\n"), filepath.Dir(s.layout.Repos), "")
}

// restart is resume at the same paths, as in a container. Nothing of the old volumes is left.
func (s sandbox) restart() sandbox {
	s.T.Helper()
	kept := s.kept()
	s.At("../..").Remove("repos", "start", "home")
	s.At("../../home").Write(nil)
	return plantAt(s.T, s.source, kept, s.layout)
}

// everything prints all that an agent could ask git, and every file.
const everything = `git for-each-ref; git stash list --format='%H %gd %gs'; git worktree list --porcelain; cat .git/config
	git fsck --no-dangling --no-progress 2>&1 | grep -v '^notice' || true
	git worktree list --porcelain | sed -n 's/^worktree //p' | while read -r dir; do (
		cd "$dir" 2>/dev/null || exit 0
		git status --long; git ls-files --stage -v; git diff; git diff-files --name-only; git reflog show --format='%H %gs' 2>&1 || true
	) done
	cd ../..; find repos home -name .git -prune -o -type f -exec cksum {} + | sort`

func (s sandbox) rest() (rest Rest) {
	s.T.Helper()
	for changes, err := range Read(s.kept()) {
		must(s.T, err)
		rest.Add(changes.Rest)
	}
	return rest
}

// told returns what the user is told of the rest.
func (s sandbox) told() string {
	s.T.Helper()
	var texts []string
	rest := s.rest()
	for _, other := range rest.Others {
		texts = append(texts, other.Text)
	}
	for _, l := range rest.LeftOut {
		texts = append(texts, l.Text)
	}
	return strings.ReplaceAll(strings.Join(texts, "; "), filepath.Dir(s.layout.Repos), "")
}

// withBranches has the branches main and dev, which conflict in the file a, and a tag.
func withBranches(t *testing.T) checkout {
	host := testrepo.New(t, files{"a": "1\n", "b": "1\n", ".gitignore": "/ignored\n"})
	host.Git("tag", "--annotate", "--message=first", "v1")
	host.Git("branch", "old")
	host.Git("switch", "--create", "dev")
	host.Commit(files{"a": "dev\n"})
	host.Commit(files{"d": "dev\n"})
	host.Git("switch", "main")
	host.Commit(files{"a": "main\n"})
	return host
}

func TestResumeRestoresGitAsItWas(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ work, told, then string }{
		"a branch": {
			work: `git checkout -b fix; echo a >>a; git commit -am A; git checkout main`,
			told: "the branch fix (1 file, 1 commit)",
		},
		"moved, renamed and deleted refs": {
			work: `git commit --allow-empty -m one; git branch -f dev v1; git branch -m old old/er; git tag -d v1; git tag -am mine v2 main^; git tag -am outer v3 v2 2>&1; git tag -d v2
				git notes add -m note; git remote add up /nowhere; git update-ref refs/remotes/up/x HEAD; git remote set-head up x; git branch -u up/x; git gc -q`,
			told: "git's history (2 commits)",
		},
		"the index against the work tree": {
			work: `echo staged >a; git add a; echo later >a; echo 1 >new; git add -N new; git rm -q --cached b; echo 1 >untracked; git write-tree; git update-index --split-index`,
		},
		"only the index": {work: `echo staged >b; git add b; echo 1 >b`, told: "the index of /repos/project (1 file)"},
		"stash entries": {
			work: `echo 1 >>a; git stash push -m first; echo 2 >>b; git add b; echo u >new; git stash push -u -m second; echo 3 >>a; git stash; git stash drop`,
			told: "the stash entry stash@{0} (2 files); the stash entry stash@{1} (1 file)",
			then: `git stash pop --index; test "$(git status -s)" = "$(printf 'M  b\n?? new')"`,
		},
		"a detached HEAD":        {work: `git checkout -q --detach dev; echo x >x; git add x; git commit -m x`},
		"an unborn branch":       {work: `git checkout --orphan fresh; git rm -qf b`, then: `git commit -m root`},
		"a tag of a lost commit": {work: `echo x >>b; git commit -am x; git tag try; git reset --hard HEAD^`, told: "the tag try (1 file, 1 commit)"},
		"only the reflog":        {work: `echo x >>b; git commit -am x; git reset --hard HEAD^`, told: "git's history (1 commit)", then: `git show HEAD@{1}:b | grep x`},
		"a merge":                {work: `git merge dev || true`, then: `echo both >a; git commit -a --no-edit; test $(git rev-parse HEAD^2) = $(git rev-parse dev)`},
		"a settled merge":        {work: `git merge dev || true; echo both >a; git add a`, then: `git checkout -m a; grep '<<<' a; git merge --abort`},
		"a rebase": {
			work: `git checkout -b fix v1; echo fix >a; git commit -am one; echo fix >f; git add f; git commit -m two; echo dirty >>b; git rebase --autostash main || true`,
			told: "the branch fix (2 files, 2 commits, as it was before the unfinished rebase)",
			then: `echo both >a; git add a; git rebase --continue; test -e f; grep dirty b; test $(git branch --show-current) = fix`,
		},
		"a cherry-pick": {
			work: `git checkout -b gone v1; echo x >a; git commit -am one; echo y >y; git add y; git commit -m two; git checkout main; git cherry-pick v1..gone || true; git branch -D gone; git reflog expire --expire=now --all`,
			then: `echo both >a; git add a; git cherry-pick --continue; test -e y`,
		},
		"a worktree inside": {
			work: `git worktree add -b feat .claude/worktrees/feat; cd .claude/worktrees/feat; echo line >>b`,
			told: "the branch feat (1 file)",
		},
		"worktrees everywhere": {
			work: `git worktree add -b one ignored/one; git worktree add --detach ../trees/two dev; git worktree add --lock ~/three old; git worktree add -b four ../four
				(cd ignored/one; echo 1 >>a; git commit -am 1; echo 2 >>a; git add a; echo 3 >>a; echo new >new; ln -s a link; rm b)
				(cd ../trees/two; git merge main || true)
				(cd ~/three; echo 1 >>b; git update-index --assume-unchanged b; echo 1 >new; git add -N new)
				(cd ../four; echo 1 >>b; git commit -am 1); rm -r ../four`,
			told: "the branch one (4 files, 1 commit); the branch old (2 files); the worktree /repos/trees/two (2 files, in the middle of a merge); the branch four (1 file, 1 commit)",
		},
		"other repositories": {
			work: `for dir in tool ignored/clone ../new; do git init -q $dir; (cd $dir; echo 1 >x; git add x; git commit -m 1; git branch b; echo 2 >x; git stash); done; echo 1 >../notes.txt`,
			told: "/repos/project/ignored/clone (1 file); /repos/new (1 file); /repos/notes.txt (1 file)",
			then: `for dir in tool ignored/clone ../new; do git -C $dir stash pop; git -C $dir fsck; git -C $dir log b; done`,
		},
		"a commit left on a detached HEAD": {
			work: `git checkout -q --detach; echo x >>b; git commit -am x; git checkout -q main`,
			told: "the commit ID (1 file, 1 commit)",
		},
		"odd names": {
			work: `name=$(printf '$(x)\377'); git worktree add -b "$name" "../a b$name"; echo 1 >"../a b$name/$name"; mkdir ../plain; echo 1 >"../plain/$name"`,
			told: "the branch $(x)\ufffd (1 file); /repos/plain (1 file)",
		},
		"a sparse worktree": {
			work: `mkdir dir; echo 1 >dir/x; git add dir; git commit -m dir; git worktree add ../sparse; cd ../sparse; git sparse-checkout set other; echo 2 >>a`,
			told: "the branch sparse (2 files, 1 commit)",
		},
		"a sparse main work tree": {work: `mkdir dir; echo 1 >dir/x; git add dir; git commit -m dir; git sparse-checkout set --sparse-index other; echo 2 >>a`},
		"a shallow fetch": {
			work: `git init -q ~/far; for n in 1 2 3; do git -C ~/far commit --allow-empty -m $n; done; git fetch --depth=1 ~/far HEAD:refs/far; rm -rf ~/far`,
			told: "git's history (1 commit)",
			then: `git log refs/far`,
		},
		"a submodule": {
			work: `git init -q ~/far; (cd ~/far; echo 1 >x; git add x; git commit -m 1); git -c protocol.file.allow=always submodule add ~/far sub; rm -rf ~/far; git -C sub commit --allow-empty -m 2`,
			then: `git -C sub fsck; git -C sub log HEAD^`,
		},
		"a bisection":      {work: `git bisect start dev v1`, then: `git bisect bad; git bisect reset`},
		"a new git folder": {work: `rm -rf .git; git init -q -b again; git add .; git commit -m again`, told: "the branch again (3 files, 1 commit)"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			box := copyOf(withBranches(t))
			box.sh(c.work)
			equal(t, "what the user is told", regexp.MustCompile(`[0-9a-f]{12}`).ReplaceAllString(box.told(), "ID"), c.told)
			want, patches := box.sh(everything), box.patches(box.kept().String())
			box = box.restart().restart()
			equal(t, "git and the files", box.sh(everything), want)
			equal(t, "the patches", box.patches(box.kept().String()), patches)
			box.sh(c.then)
		})
	}
}

func TestAnUntouchedSandboxHoldsNoWork(t *testing.T) {
	t.Parallel()
	host := withBranches(t)
	host.Write(files{"a": "staged\n"}).Git("add", "a")
	box := copyOf(host.Write(files{"a": "later\n", "draft": "1\n"}))
	box.sh(`git status; git branch empty dev; git worktree add -b clean ../clean`)
	equal(t, "the rest", box.told(), "")
	equal(t, "the rest after a resume", box.restart().told(), "")
}

func TestTheUsersRepositoryMovesOn(t *testing.T) {
	t.Parallel()
	host := withBranches(t)
	host.Git("update-ref", "refs/remotes/origin/main", "main")
	host.Git("switch", "--create", "visited")
	host.Commit(files{"visited": "1"})
	host.Git("switch", "main")
	box := copyOf(host)
	box.sh(`git checkout visited; git checkout -b fix dev; echo x >>d; git commit -am x; git checkout main; git branch -D old`)
	const branches = `git rev-parse main dev fix; git log fix`
	want := box.sh(branches)

	later := host.Commit(files{"later": "1"})
	host.Git("update-ref", "refs/remotes/origin/main", later)
	host.Git("branch", "fix/theirs")
	host.Git("branch", "new")
	host.Git("branch", "--force", "old")
	host.Git("branch", "--delete", "--force", "visited")
	prune := func() {
		host.Git("reflog", "expire", "--expire=now", "--all")
		host.Git("gc", "--quiet", "--prune=now")
	}
	prune()
	host.Git("branch", "--force", "dev") // whose old commits are still there
	box = box.restart().restart()
	equal(t, "the agent's branches", box.sh(branches), want)
	equal(t, "all branches", box.sh(`git fsck --no-dangling --no-progress; git branch --format='%(refname:short)'`), "dev\nfix\nmain\nnew")
	equal(t, "origin/main", box.Git("rev-parse", "origin/main"), later)
	equal(t, "what the user is told", box.told(), "the branch fix (1 file, 1 commit)")

	prune()
	wantError(t, Send(t.Context(), io.Discard, []Source{box.source}, box.kept()), "no longer has commit "+box.Git("rev-parse", "dev"))
}

func TestTheUsersHistoryIsNotStored(t *testing.T) {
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
	box := copyOf(host)
	box.sh(`git worktree add ../dev dev; cd ../dev; echo 2 >>a; git commit -am 2; git tag -am tag v main^; echo 3 >>a; git stash; git gc -q`)
	if size := box.restart().kept().Len(); size > 20<<10 {
		t.Errorf("%d bytes are stored", size)
	}
}

func TestNothingOfTheAgentsRunsInCollectOrPlant(t *testing.T) {
	t.Parallel()
	box := copyOf(withBranches(t))
	ran := filepath.Join(t.TempDir(), "ran")
	box.sh(`git worktree add ../side dev; for dir in . ../side; do (cd $dir; echo '* filter=x diff=x merge=x' >.gitattributes; git add .; git commit -m 1; echo 2 >>a; git stash; echo 3 >>a); done
		printf '#!/bin/sh\ntouch ` + ran + `\n' >.git/run; chmod +x .git/run
		for hook in post-index-change reference-transaction post-checkout; do ln -s ../run .git/hooks/$hook; done
		for key in core.fsmonitor filter.x.clean filter.x.smudge diff.x.textconv diff.external merge.x.driver core.alternateRefsCommand; do git config $key $PWD/.git/run; done`)
	box = box.restart().restart()
	if _, err := os.Stat(ran); err == nil {
		t.Fatal("the agent's program ran")
	}
	box.sh(`git branch by-the-agent; test -e ` + ran)
}

func TestAWorktreeInNoVolumeComesBackBesideItsRepository(t *testing.T) {
	t.Parallel()
	box := copyOf(withBranches(t))
	box.sh(`git worktree add -b far ../../far; cd ../../far; echo 1 >>a; git commit -am 1; echo 2 >>b; git add b; cd /; rm -r "$OLDPWD"`)
	equal(t, "what the user is told", box.told(),
		"the branch far (2 files, 1 commit); Of the worktree /far only the commits and the index are stored, since the rest of it ends with the sandbox.")
	equal(t, "status", box.restart().sh(`cd ../project-far; git status -sb`), "## far\nM  b")
}

// The agent moves a line between its files, the stash and a commit, while its work is stored.
func TestAStoreAmidTheAgentsWorkCanBeResumed(t *testing.T) {
	t.Parallel()
	box := copyOf(withBranches(t))
	box.sh(`git checkout -b fix; echo precious >>b; git commit -am precious`)
	stop := box.At("../../stop")
	var working sync.WaitGroup
	defer working.Wait()
	defer stop.Write(nil)
	working.Go(func() {
		box.sh(`while [ ! -e ` + stop.Dir + ` ]; do
			echo more >>a; echo 1 >new; git stash -uq; git stash pop -q; git commit -qam more; rm new; git pack-refs --all; git repack -adkq; sleep 0.1
		done`)
	})
	for range 3 {
		next := plant(t, box.source, box.kept())
		equal(t, "the commit", next.sh(`git fsck --no-dangling --no-progress; git show fix:b`), "1\nprecious")
	}
}

func TestAHugeFileIsLeftOutAndTheRestIsStored(t *testing.T) {
	t.Parallel()
	box := copyOf(withBranches(t))
	box.sh(`git worktree add -b side ../side; echo 1 >>a; echo 2 >>../side/a; mkdir ../new; echo 1 >../new/small`)
	for name, size := range map[string]int64{"dump": 20 << 30, "b": 200 << 20, "../side/dump": 2 << 30, "../new/dump": 3 << 30, "ignored": 2 << 30} {
		must(t, os.Truncate(box.Write(files{name: ""}).At(name).Dir, size))
	}
	const why = " is not stored, since the changes are too large with it."
	equal(t, "what the user is told", box.told(), "the branch side (1 file); /repos/new (2 files); /repos/project/dump (20 GiB)"+why+
		"; /repos/project/b (200 MiB)"+why+"; /repos/side/dump (2.0 GiB)"+why+"; /repos/new/dump (3.0 GiB)"+why)
	equal(t, "patched", box.changes().paths(), "a")
	equal(t, "after a resume", box.restart().sh(`git status -s; git -C ../side status -s; ls ../new`), " M a\n M a\nsmall")
}

func TestManyFilesThatAreLeftOutAreCounted(t *testing.T) {
	t.Parallel()
	box := copyOf(withBranches(t))
	box.layout.Room = 1000
	for i := range maxNamed + 5 {
		box.Write(files{fmt.Sprint("log", i): strings.Repeat("x", 2000)})
	}
	left := box.rest().LeftOut
	equal(t, "how many are named, and how many are not", []int{len(left), left[len(left)-1].More}, []int{maxNamed, 5})
}

func TestAHugeCommittedFileCostsNoOtherWork(t *testing.T) {
	t.Parallel()
	box := copyOf(withBranches(t))
	box.layout.Room, box.layout.ObjectsRoom = 10<<10, 10<<10
	box.sh(`git checkout -b fix; head -c 20480 /dev/urandom >dump; echo 1 >>a; git add .; git commit -m all; git checkout main; git worktree add ../fix fix`)
	equal(t, "what the user is told", box.told(),
		"the branch fix (1 file, 1 commit); Git's copy of /repos/project/dump (20 KiB) is not stored, since the commits are too large with it.")
	tip := box.Git("rev-parse", "fix")
	box = box.restart().restart()
	equal(t, "the branch", box.sh(`git rev-parse fix; cat ../fix/a`), tip+"\nmain\n1")
}

func TestLittleRoomForFilesLeavesTheCommitsWhole(t *testing.T) {
	t.Parallel()
	box := copyOf(withBranches(t))
	box.layout.Room = 10 << 10
	box.sh(`git checkout -b fix; head -c 20480 /dev/urandom >model; git add .; git commit -m all; git checkout main; head -c 20480 /dev/zero >junk`)
	equal(t, "what the user is told", box.told(), "the branch fix (1 file, 1 commit); /repos/project/junk (20 KiB) is not stored, since the changes are too large with it.")
	equal(t, "after a resume", box.restart().sh(`git checkout -q fix; git fsck --no-dangling; wc -c <model`), "20480")
}

func TestWhatCannotBeReadIsNamedAndTheRestIsStored(t *testing.T) {
	obeyModes(t)
	box := copyOf(testrepo.New(t, files{"a": "1", "tracked/a": "1", ".gitignore": "cache\n"}))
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
		must(t, os.Chmod(box.At(c.name).Dir, c.mode))
		var named []string
		for _, l := range box.rest().LeftOut {
			named = append(named, strings.TrimPrefix(l.Path, box.layout.Repos+"/"))
		}
		equal(t, "left out with "+c.name, strings.Join(named, " "), c.named)
		equal(t, "patched with "+c.name, box.changes().paths(), c.patched)
		must(t, os.Chmod(box.At(c.name).Dir, 0o755))
	}
}
