//go:build unix

package patch

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testrepo"
)

func TestFromNeitherPushesNorRevertsUncommittedWork(t *testing.T) {
	t.Parallel()
	const (
		first = "one\n2\n3\n4\n5\n6\nseven\n"
		users = "one\n2\n3\n4\n5\n6\nseven\nthe user's\n"
	)
	edit := func(text string) string { return strings.Replace(text, "one", "the agent's", 1) }
	stashed := func(content files) func(sandbox) {
		return func(s sandbox) {
			s.Git("stash", "--include-untracked")
			s.commitOnBranch("fix", content)
		}
	}
	for name, c := range map[string]struct {
		work            func(sandbox)
		from            string
		pushed, applied string // the expected content of the file a; "" if the action is refused
	}{
		"committed along": {func(s sandbox) { s.commitOnBranch("fix", files{"a": edit(users)}) }, "fix", edit(first), edit(users)},
		"stashed first":   {stashed(files{"a": edit(first)}), "refs/heads/fix", edit(first), edit(users)},
		"in a worktree": {func(s sandbox) {
			s.Git("worktree", "add", "-b", "fix", ".claude/worktrees/fix")
			s.Subfolder(".claude/worktrees/fix").Write(files{"a": edit(first)})
			s.Commit(nil) // This records the worktree as a submodule.
		}, "fix", edit(first), edit(users)},
		"in a stash entry": {func(s sandbox) { s.Write(files{"a": edit(users)}).Git("stash", "--include-untracked") }, "stash", edit(first), edit(users)},
		"checked out, and not committed": {func(s sandbox) {
			s.Git("stash", "--include-untracked")
			s.Git("switch", "--create", "fix")
			s.Write(files{"a": edit(first)})
		}, "fix", edit(first), edit(users)},
		"built on it":             {func(s sandbox) { s.commitOnBranch("fix", files{"a": users + "the agent's\n"}) }, "fix", "", users + "the agent's\n"},
		"rewritten":               {func(s sandbox) { s.commitOnBranch("fix", files{"a": first + "the user's, mended\n"}) }, "fix", "", first + "the user's, mended\n"},
		"apart, at the same line": {stashed(files{"a": first + "the agent's\n"}), "fix", first + "the agent's\n", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, files{"a": first, "b": "1\n", "c": "1\n"})
			p.Write(files{"a": users, "b": "the user's\n", "draft": "the user's\n"}).Remove("c")
			box := p.sandbox()
			c.work(box)
			work := box.collect()

			if push := work.proposeFrom(Push, c.from); c.pushed == "" {
				push.wantRefused("a: the change builds on uncommitted work of yours")
			} else {
				push.mustExecute(Consent{})
				equal(t, "what is pushed", p.cloneRemote(newBranch).Read(), files{"a": c.pushed, "b": "1\n", "c": "1\n"})
				equal(t, "its history", p.remote.Git("log", "--format=%an", newBranch), "User\nTester")
			}
			if apply := work.proposeFrom(Apply, c.from); c.applied == "" {
				apply.wantRefused("a: it conflicts")
			} else {
				apply.mustExecute(Consent{})
				equal(t, "the work tree", p.Read(), files{"a": c.applied, "b": "the user's\n", "draft": "the user's\n"})
			}
		})
	}
}

func TestFromOmitsPartlyIncludedUncommittedWork(t *testing.T) {
	t.Parallel()
	text := func(top, middle, end string) files {
		return files{"a": top + "\n2\n3\n4\n" + middle + "\n6\n7\n8\n" + end + "\n"}
	}
	p := newProject(t, text("top", "middle", "end"))
	p.Write(text("the user's top", "middle", "the user's end"))
	box := p.sandbox().commitOnBranch("fix", text("the user's top", "the agent's", "end"))
	work := box.collect()
	work.proposeFrom(Push, "fix").mustExecute(Consent{})
	equal(t, "what is pushed", p.cloneRemote(newBranch).Read(), text("top", "the agent's", "end"))
	work.proposeFrom(Apply, "fix").mustExecute(Consent{})
	equal(t, "the work tree", p.Read(), text("the user's top", "the agent's", "the user's end"))
}

// Claude Code starts a worktree from origin/HEAD, whichever branch the user is on.
func TestFromUsesBaseOfBranch(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"a": "1\n"})
	upstream := p.Head()
	p.Git("switch", "--create", "dev")
	dev := p.Commit(files{"dev": "not pushed\n"})
	p.Git("switch", "--create", "mine", "main")
	p.Commit(files{"mine": "not pushed\n"})
	box := p.sandbox()
	box.Git("worktree", "add", "-b", "feat", "../feat", "origin/main")
	box.Subfolder("../feat").Write(files{"a": "1\n2\n"})
	box.Git("worktree", "add", "../dev", "dev")
	box.Subfolder("../dev").Commit(files{"new": "1\n"})

	work := box.collect()
	push := work.proposeFrom(Push, "feat")
	push.mustExecute(Consent{})
	equal(t, "its parent, and where it is to be merged", []string{p.remote.Git("rev-parse", newBranch+"^"), push.repos[0].target.baseBranch}, []string{upstream, "main"})
	equal(t, "what is pushed", p.cloneRemote(newBranch).Read(), files{"a": "1\n2\n"})

	onDev := assert.Must(work.prepare(Request{Action: Push, From: "dev", Branch: "second"}))(t)
	equal(t, "the user's commits that would go along", onDev.Reports()[0].Unpushed, []Commit{{dev, "work"}})

	// The second apply must not revert the first.
	work.proposeFrom(Apply, "feat").mustExecute(Consent{})
	work.proposeFrom(Apply, "dev").mustExecute(Consent{})
	equal(t, "the work tree", p.Read(), files{"a": "1\n2\n", "mine": "not pushed\n", "new": "1\n"})
}

func TestFromIsCheckedLikeTheWorkTree(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"a": "1\n", ".gitignore": ".env\n"})
	p.Write(files{".env": "copied in\n"})
	p.source.Extra = []string{".env"}
	box := p.sandbox().commitOnBranch("leak", files{"key": realSecret}).commitOnBranch("$(ci);", files{".github/workflows/x.yml": "on: push\n"})
	box.Git("add", "--force", ".env")
	box.commitOnBranch("forced", files{"a": "2\n"})

	work := box.collect()
	work.proposeFrom(Push, "leak").wantRefused("key")
	_, err := work.proposeFrom(Apply, "$(ci);").execute(Consent{})
	assert.ErrorContains(t, err, ErrSensitive.Error())
	equal(t, "the files with one from --copy", git.ChangedPaths(work.proposeFrom(Show, "forced").repos[0].changes), []string{"a"})
	_, err = work.prepare(Request{Action: Apply, From: "other"})
	assert.ErrorContains(t, err, `"other" is not a name that the sandbox's work can be taken by; the names are ["$(ci);" "forced" "leak"]`)

	shown := work.propose(Show)
	equal(t, "the reports and the other branches", []int{len(shown.Reports()), len(shown.Remainder().Others)}, []int{0, 3})
}

func TestFromPushesFixWithItsMerge(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"a": "1\n"})
	head, later := p.commitOnRemote("fix", files{"fix": "1\n"}), p.commitOnRemote("main", files{"later": "1\n"})
	box := p.withFix("fix").sandbox()
	box.Git("switch", "--create", "try")
	box.Git("merge", "origin/main")
	box.Commit(files{"a": "2\n"})
	box.Git("switch", "fix")
	box.collect().proposeFrom(Push, "try").mustExecute(Consent{})
	equal(t, "the parents", p.remote.Git("log", "-1", "--format=%P", "fix"), head+" "+later)
	equal(t, "what is pushed", p.cloneRemote("fix").Read(), files{"a": "2\n", "fix": "1\n", "later": "1\n"})
}

// A released version of Sandstile wrote the archive in testdata. The user had edited the file b, and the agent had merged the branch side.
func TestFormat1ArchiveIsAppliedPushedAndResumed(t *testing.T) {
	t.Parallel()
	data := assert.Must(filepath.Abs("testdata/format1"))(t)
	stored := assert.Must(os.ReadFile(filepath.Join(data, "changes")))(t)
	remote, host := testrepo.NewFolder(t), testrepo.NewFolder(t)
	remote.Git("clone", "--bare", "--template=", "--branch=main", filepath.Join(data, "project.bundle"), ".")
	host.Git("clone", "--template=", "--config=user.name=User", "--config=user.email=user@example.com", remote.Dir, ".")
	p := &project{host.Write(files{"b": "user\n"}), remote, repo.Source{Name: "project", Dir: host.Dir}}
	sources, side := []repo.Source{p.source}, host.Git("rev-parse", "origin/side")
	want := files{"a": "agent\n", "b": "user\n", "c": "1\n", "side": "1\n", "binary": "\x00\x01"}

	box := startSandbox(t, sources, bytes.NewReader(stored))
	equal(t, "the files after a resume", box.Read(), want)
	equal(t, "what is being merged", box.Git("rev-parse", "MERGE_HEAD"), side)
	equal(t, "its changes", git.ChangedPaths(box.propose(Show).repos[0].changes), []string{"a", "binary", "gone", "side"})

	for _, action := range []Action{Push, Apply} {
		storedWork{t: t, sources: sources, archive: string(stored)}.propose(action).mustExecute(FullConsent())
	}
	equal(t, "the work tree", p.Read(), want)
	want["b"] = "1\n"
	equal(t, "what is pushed", p.cloneRemote(newBranch).Read(), want)
	equal(t, "its second parent", remote.Git("rev-parse", newBranch+"^2"), side)
}

func TestFromAcceptsWorktreePath(t *testing.T) {
	t.Parallel()
	s := newProject(t, files{"a": "1\n"}).sandbox().write(files{"main": "1\n"})
	s.Git("worktree", "add", "-b", "feat", "../wt")
	s.Git("worktree", "add", "-b", "idle", "../idle")
	linked := s.Subfolder("../wt")
	linked.Commit(files{"committed": "1\n"})
	linked.Write(files{"draft": "1\n"}).Git("tag", "v2")
	work := s.collect()
	for _, from := range []string{linked.Dir, linked.Dir + "/", "../wt"} {
		shown := work.proposeFrom(Show, from).repos[0]
		equal(t, "the branch and its files", append(git.ChangedPaths(shown.changes), shown.versionName), []string{"committed", "draft", "feat"})
	}
	equal(t, "the main one's files", git.ChangedPaths(work.proposeFrom(Show, s.Dir).repos[0].changes), []string{"main"})
	equal(t, "the reports of one with no work", len(work.proposeFrom(Show, s.Subfolder("../idle").Dir).Reports()), 0)
	_, err := work.prepare(Request{Action: Show, From: "v2"})
	assert.ErrorContains(t, err, `"v2" is not a name that the sandbox's work can be taken by; the names are ["main" "feat"]`)
}
