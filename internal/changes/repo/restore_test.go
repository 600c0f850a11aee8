//go:build unix

package repo

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testrepo"
)

// dumpStateScript prints all of the state that an agent could get from git, and a checksum of every file.
const dumpStateScript = `git for-each-ref; git stash list --format='%H %gd %gs'; git worktree list --porcelain; cat .git/config
	git fsck --no-dangling --no-progress 2>&1 | grep -v '^notice' || true
	git worktree list --porcelain | sed -n 's/^worktree //p' | while read -r dir; do (
		cd "$dir" 2>/dev/null || exit 0
		git status --long; git ls-files --stage -v; git diff; git diff-files --name-only; git reflog show --format='%H %gs' 2>&1 || true
	) done
	cd ../..; find repos home -name .git -prune -o -type f -exec cksum {} + | sort`

// newHostWithBranches returns a repository with a tag, the branch old, and the branches main and dev, which conflict in the file a.
func newHostWithBranches(t *testing.T) checkout {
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
	source := newSource(newHostWithBranches(t)) // No case changes the host.
	for name, c := range map[string]struct {
		work      string // the script that the agent runs
		remainder string // what the user is told besides the changes
		check     string // a script that must succeed after the resume
	}{
		"a branch": {
			work:      `git checkout -b fix; echo a >>a; git commit -am A; git checkout main`,
			remainder: "the branch fix (1 file, 1 commit)",
		},
		"moved, renamed and deleted refs": {
			work: `git commit --allow-empty -m one; git branch -f dev v1; git branch -m old old/er; git tag -d v1; git tag -am mine v2 main^; git tag -am outer v3 v2 2>&1; git tag -d v2
				git notes add -m note; git remote add up /nowhere; git update-ref refs/remotes/up/x HEAD; git remote set-head up x; git branch -u up/x; git gc -q`,
			remainder: "git's history (2 commits)",
		},
		"the index against the work tree": {
			work: `echo staged >a; git add a; echo later >a; echo 1 >new; git add -N new; git rm -q --cached b; echo 1 >untracked; git write-tree; git update-index --split-index`,
		},
		"only the index": {work: `echo staged >b; git add b; echo 1 >b`, remainder: "the index of /repos/project (1 file)"},
		"stash entries": {
			work:      `echo 1 >>a; git stash push -m first; echo 2 >>b; git add b; echo u >new; git stash push -u -m second; echo 3 >>a; git stash; git stash drop`,
			remainder: "the stash entry stash@{0} (2 files); the stash entry stash@{1} (1 file)",
			check:     `git stash pop --index; test "$(git status -s)" = "$(printf 'M  b\n?? new')"`,
		},
		"a detached HEAD":        {work: `git checkout -q --detach dev; echo x >x; git add x; git commit -m x`},
		"an unborn branch":       {work: `git checkout --orphan fresh; git rm -qf b`, check: `git commit -m root`},
		"a tag of a lost commit": {work: `echo x >>b; git commit -am x; git tag try; git reset --hard HEAD^`, remainder: "the tag try (1 file, 1 commit)"},
		"only the reflog":        {work: `echo x >>b; git commit -am x; git reset --hard HEAD^`, remainder: "git's history (1 commit)", check: `git show HEAD@{1}:b | grep x`},
		"a merge":                {work: `git merge dev || true`, check: `echo both >a; git commit -a --no-edit; test $(git rev-parse HEAD^2) = $(git rev-parse dev)`},
		"a settled merge":        {work: `git merge dev || true; echo both >a; git add a`, check: `git checkout -m a; grep '<<<' a; git merge --abort`},
		"a rebase": {
			work:      `git checkout -b fix v1; echo fix >a; git commit -am one; echo fix >f; git add f; git commit -m two; echo dirty >>b; git rebase --autostash main || true`,
			remainder: "the branch fix (2 files, 2 commits, as it was before the unfinished rebase)",
			check:     `echo both >a; git add a; git rebase --continue; test -e f; grep dirty b; test $(git branch --show-current) = fix`,
		},
		"a cherry-pick": {
			work:  `git checkout -b gone v1; echo x >a; git commit -am one; echo y >y; git add y; git commit -m two; git checkout main; git cherry-pick v1..gone || true; git branch -D gone; git reflog expire --expire=now --all`,
			check: `echo both >a; git add a; git cherry-pick --continue; test -e y`,
		},
		"a worktree inside": {
			work:      `git worktree add -b feat .claude/worktrees/feat; cd .claude/worktrees/feat; echo line >>b`,
			remainder: "the branch feat (1 file)",
		},
		"worktrees everywhere": {
			work: `git worktree add -b one ignored/one; git worktree add --detach ../trees/two dev; git worktree add --lock ~/three old; git worktree add -b four ../four
				(cd ignored/one; echo 1 >>a; git commit -am 1; echo 2 >>a; git add a; echo 3 >>a; echo new >new; ln -s a link; rm b)
				(cd ../trees/two; git merge main || true)
				(cd ~/three; echo 1 >>b; git update-index --assume-unchanged b; echo 1 >new; git add -N new)
				(cd ../four; echo 1 >>b; git commit -am 1); rm -r ../four`,
			remainder: "the branch one (4 files, 1 commit); the branch old (2 files); the worktree /repos/trees/two (2 files, in the middle of a merge); the branch four (1 file, 1 commit)",
		},
		"other repositories": {
			work:      `for dir in tool ignored/clone ../new; do git init -q $dir; (cd $dir; echo 1 >x; git add x; git commit -m 1; git branch b; echo 2 >x; git stash); done; echo 1 >../notes.txt`,
			remainder: "/repos/project/ignored/clone (1 file); /repos/new (1 file); /repos/notes.txt (1 file)",
			check:     `for dir in tool ignored/clone ../new; do git -C $dir stash pop; git -C $dir fsck; git -C $dir log b; done`,
		},
		"a commit left on a detached HEAD": {
			work:      `git checkout -q --detach; echo x >>b; git commit -am x; git checkout -q main`,
			remainder: "the commit ID (1 file, 1 commit)",
		},
		"odd names": {
			work:      `name=$(printf '$(x)\377'); git worktree add -b "$name" "../a b$name"; echo 1 >"../a b$name/$name"; mkdir ../plain; echo 1 >"../plain/$name"`,
			remainder: "the branch $(x)\ufffd (1 file); /repos/plain (1 file)",
		},
		"a sparse worktree": {
			work:      `mkdir dir; echo 1 >dir/x; git add dir; git commit -m dir; git worktree add ../sparse; cd ../sparse; git sparse-checkout set other; echo 2 >>a`,
			remainder: "the branch sparse (2 files, 1 commit)",
		},
		"a sparse main work tree": {work: `mkdir dir; echo 1 >dir/x; git add dir; git commit -m dir; git sparse-checkout set --sparse-index other; echo 2 >>a`},
		"a shallow fetch": {
			work:      `git init -q ~/far; for n in 1 2 3; do git -C ~/far commit --allow-empty -m $n; done; git fetch --depth=1 ~/far HEAD:refs/far; rm -rf ~/far`,
			remainder: "git's history (1 commit)",
			check:     `git log refs/far`,
		},
		"a submodule": {
			work:  `git init -q ~/far; (cd ~/far; echo 1 >x; git add x; git commit -m 1); git -c protocol.file.allow=always submodule add ~/far sub; rm -rf ~/far; git -C sub commit --allow-empty -m 2`,
			check: `git -C sub fsck; git -C sub log HEAD^`,
		},
		"a bisection":      {work: `git bisect start dev v1`, check: `git bisect bad; git bisect reset`},
		"a new git folder": {work: `rm -rf .git; git init -q -b again; git add .; git commit -m again`, remainder: "the branch again (3 files, 1 commit)"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			box := startSandbox(t, source, nil)
			box.sh(c.work)
			saved := box.collect().String()
			remainder := box.remainderText(strings.NewReader(saved))
			equal(t, "what the user is told", regexp.MustCompile(`[0-9a-f]{12}`).ReplaceAllString(remainder, "ID"), c.remainder)
			want, patches := box.sh(dumpStateScript), box.dumpPatches(saved)
			box = box.restartFrom(strings.NewReader(saved)).restart()
			equal(t, "git and the files", box.sh(dumpStateScript), want)
			equal(t, "the patches", box.dumpPatches(box.collect().String()), patches)
			box.sh(c.check)
		})
	}
}

func TestResumeCombinesAgentRefsWithNewUserRefs(t *testing.T) {
	t.Parallel()
	host := newHostWithBranches(t)
	host.Git("update-ref", "refs/remotes/origin/main", "main")
	host.Git("switch", "--create", "visited")
	host.Commit(files{"visited": "1"})
	host.Git("switch", "main")
	box := newSandbox(host)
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
	host.Git("branch", "--force", "dev") // The old commits of dev exist until the next prune.
	box = box.restart().restart()
	equal(t, "the agent's branches", box.sh(branches), want)
	equal(t, "all branches", box.sh(`git fsck --no-dangling --no-progress; git branch --format='%(refname:short)'`), "dev\nfix\nmain\nnew")
	equal(t, "origin/main", box.Git("rev-parse", "origin/main"), later)
	equal(t, "what the user is told", box.remainderText(box.collect()), "the branch fix (1 file, 1 commit)")

	prune()
	assert.ErrorContains(t, Send(t.Context(), io.Discard, []Source{box.source}, box.collect()), "no longer has commit "+box.Git("rev-parse", "dev"))
}

func TestCollectAndResumeRunNoAgentProgram(t *testing.T) {
	t.Parallel()
	box := newSandbox(newHostWithBranches(t))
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

func TestResumeMovesWorktreeOutsideVolumesBesideRepository(t *testing.T) {
	t.Parallel()
	box := newSandbox(newHostWithBranches(t))
	box.sh(`git worktree add -b far ../../far; cd ../../far; echo 1 >>a; git commit -am 1; echo 2 >>b; git add b; cd /; rm -r "$OLDPWD"`)
	equal(t, "what the user is told", box.remainderText(box.collect()),
		"the branch far (2 files, 1 commit); Of the worktree /far only the commits and the index are stored, since the rest of it ends with the sandbox.")
	equal(t, "status", box.restart().sh(`cd ../project-far; git status -sb`), "## far\nM  b")
}
