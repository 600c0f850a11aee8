//go:build unix

package patch

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/changes/patch/diffview"
	"github.com/sandstile/sandstile/internal/changes/patch/pathcheck"
	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/changes/task"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testrepo"
)

// wantNoObject checks that an object has not reached the remote.
func (p *project) wantNoObject(id string) {
	p.T.Helper()
	if _, err := p.remote.TryGit("", "cat-file", "-e", id); err == nil {
		p.T.Errorf("the remote has %s", id)
	}
}

func TestPushSendsOneCommitOfTheUsersWithWhatWasShown(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"a": tenLines, "moved": strings.Repeat(tenLines, 3)})
	p.Git("tag", "--annotate", "--message=private", "private")
	p.Git("config", "push.followTags", "true")
	p.Write(files{"a": withLines("2", "uncommitted"), "moved": strings.Repeat(tenLines, 3) + "uncommitted\n", "draft": "untracked"})
	s := p.sandbox()
	s.Git("mv", "moved", "renamed")
	agentCommit := s.Commit(files{"a": withLines("2", "uncommitted", "8", "agent")})
	proposal := s.propose(Push)
	s.Write(files{"late": "after it was shown"})

	const message = "--force $(touch x) `y`\n\n-- second"
	proposal.mustExecute(Consent{Message: message}, "Pushed", newBranch+" on origin")
	equal(t, "the files", p.cloneRemote(newBranch).Read(), files{"a": withLines("8", "agent"), "renamed": strings.Repeat(tenLines, 3)})
	equal(t, "the commit", p.remote.Git("log", "-1", "--format=%an %cn %P %B", newBranch), "User User "+p.Head()+" "+message+"\n")
	equal(t, "the tags", p.remote.Git("tag"), "")
	p.wantNoObject(agentCommit)
	p.wantNoObject(p.Git("hash-object", "draft"))
	equal(t, "the user's status", p.Status(), " M a\n M moved\n?? draft")
	p.Git("fsck", "--strict")
}

func TestPushOnUncommittedWorkNeedsItCommitted(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"a": "1\n"})
	p.Write(files{"draft": "mine\n"})
	s := p.sandbox().write(files{"draft": "mine\nagent\n"})
	s.propose(Push).wantRefused("draft: the change builds on uncommitted work")

	mine := p.Commit(nil)
	proposal := s.propose(Push)
	equal(t, "what is unpushed", proposal.Reports()[0].Unpushed, []Commit{{mine, "work"}})
	_, err := proposal.execute(Consent{Sensitive: true})
	assert.ErrorContains(t, err, ErrUnpushed.Error())
	p.wantNoObject(mine)
	proposal.mustExecute(Consent{Unpushed: true})
	equal(t, "the parent", p.remote.Git("rev-parse", newBranch+"^"), mine)
}

func TestUnpushedUsesCurrentRemoteRefs(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"a": "1"})
	p.commitOnRemote("main", files{"ahead": "1"})
	equal(t, "behind a branch that has moved on", p.sandbox().write(files{"b": "1"}).propose(Push).Reports()[0].Unpushed, nil)

	withdrawn := p.Commit(files{"withdrawn": "1"})
	p.Git("push", "origin", "HEAD:refs/heads/withdrawn")
	p.remote.Git("branch", "-D", "withdrawn")
	equal(t, "on a branch that is gone", p.sandbox().write(files{"b": "1"}).propose(Push).Reports()[0].Unpushed, []Commit{{withdrawn, "work"}})
}

func TestUnpushedUsesPushURL(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"a": "1"})
	p.Git("clone", "--bare", ".", "../public")
	private := p.Commit(files{"private": "1"})
	p.Git("push", "origin", "main")
	p.Git("remote", "set-url", "--push", "origin", "../public")
	s := p.sandbox().write(files{"b": "1"})
	equal(t, "what is unpushed", s.propose(Push).Reports()[0].Unpushed, []Commit{{private, "work"}})
	s.propose(Push).mustExecute(FullConsent())
	s.propose(Push).mustExecute(Consent{}, "has these changes already")

	p.Git("remote", "set-url", "--add", "--push", "origin", "../remote")
	_, err := s.prepare(Request{Action: Push})
	assert.ErrorContains(t, err, "several URLs")
}

func TestPushRefusesExistingOrInvalidBranch(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"a": "1"})
	work := p.sandbox().write(files{"a": "2"}).collect()
	for branch, phrase := range map[string]string{
		"main": "main on origin exists", "--force": "no name", "-d": "no name", "a:main": "no name", "HEAD": "no name", "refs/heads/main": "no name", "a b": "no name", "@{-1}": "no name",
	} {
		_, err := work.prepare(Request{Action: Push, Branch: branch})
		assert.ErrorContains(t, err, phrase)
	}
	proposal := work.propose(Push)
	p.remote.Git("branch", newBranch, "main") // The push would be a fast-forward from this branch.
	_, err := proposal.execute(Consent{})
	assert.ErrorContains(t, err, "has just changed on origin")
	equal(t, "the branch", p.remote.Git("rev-parse", newBranch), p.Head())
}

func TestFixIsPushedOnlyOnTopOfItsBranch(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"a": tenLines})
	head := p.commitOnRemote("feature", files{"b": "1"})
	p.Commit(files{"unpushed": "1"})
	p.Write(files{"uncommitted": "1"})
	s := p.withFix("feature").sandbox()
	equal(t, "the sandbox", []string{s.Head(), s.Git("branch", "--show-current"), s.Status()}, []string{head, "feature", ""})
	s.Write(files{"a": withLines("2", "agent")})
	_, err := s.prepare(Request{Action: Push, Branch: "other"})
	assert.ErrorContains(t, err, "pushes only to feature")

	early := s.propose(Push)
	moved := p.commitOnRemote("feature", files{"a": withLines("8", "other")})
	_, err = early.execute(Consent{})
	assert.ErrorContains(t, err, "has just changed")
	s.propose(Push).mustExecute(Consent{}, "feature on origin")
	equal(t, "the files", p.cloneRemote("feature").Read(), files{"a": withLines("2", "agent", "8", "other"), "b": "1"})
	equal(t, "the parents", p.remote.Git("log", "-1", "--format=%P", "feature"), moved)
	s.propose(Push).mustExecute(Consent{}, "nothing to push")

	p.commitOnRemote("feature", files{"a": withLines("2", "other")})
	s.propose(Push).wantRefused("a: it conflicts with what feature on origin has gained")
	p.remote.Git("branch", "-D", "feature")
	_, err = s.prepare(Request{Action: Push})
	assert.ErrorContains(t, err, "feature on origin is gone")

	for branch, phrase := range map[string]string{"main": "default branch", "absent": "has no branch absent", "--upload-pack=x": "no name"} {
		_, err := task.FetchBranch(t.Context(), p.Dir, branch)
		assert.ErrorContains(t, err, phrase)
	}
}

func TestNoPushIsAutomaticByDefault(t *testing.T) {
	assert.ErrorContains(t, Automatic{}.Allows(t.Context(), repo.Source{Fix: &repo.Fix{PullRequest: 1}}), "push.automatic is off")
	assert.ErrorContains(t, Automatic{OwnPullRequests: true}.Allows(t.Context(), repo.Source{Fix: &repo.Fix{}}), "not for a pull request")
}

func TestPushRebuildsMergeFromRemoteCommits(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"a": tenLines})
	moveModule := func(branch, to string) string {
		c := p.cloneRemote(branch)
		c.Git("update-index", "--add", "--cacheinfo", "160000,"+strings.Repeat(to, 40)+",module")
		c.Git("commit", "-m", "the submodule")
		c.Git("push")
		return c.Head()
	}
	moveModule("main", "1")
	head := p.commitOnRemote("feature", files{"a": withLines("5", "feature")})
	p.commitOnRemote("main", files{"a": withLines("5", "main"), ".github/workflows/ci.yml": "from main"})
	main := moveModule("main", "2")

	s := p.withFix("feature").sandbox()
	if _, err := s.TryGit("", "merge", "origin/main"); err == nil {
		t.Fatal("the merge has no conflict")
	}
	s.propose(Push).wantRefused("a: it still has the marks of a conflict")
	agentCommit := s.Commit(files{"a": withLines("5", "both")})
	proposal := s.propose(Push)
	equal(t, "what is shown", proposal.Reports()[0].Files, []diffview.File{{Path: "a", Status: "changed", Added: 1, Removed: 5}})
	proposal.mustExecute(Consent{})
	equal(t, "the parents", p.remote.Git("log", "-1", "--format=%P", "feature"), head+" "+main)
	equal(t, "what differs from main", p.remote.Git("diff", "--name-only", "main", "feature"), "a")
	p.wantNoObject(agentCommit)
	s.propose(Push).mustExecute(Consent{}, "nothing to push")
}

func TestMergeCannotHideChanges(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"a": "1"})
	p.commitOnRemote("main", files{".husky/pre-commit": "a check"})
	p.commitOnRemote("contributor", files{".github/workflows/ci.yml": "hostile"})
	p.Git("fetch")
	p.Git("checkout", "-b", "private")
	private := p.Commit(files{"private": "1"})
	p.Git("checkout", "main")

	s := p.sandbox()
	s.Git("merge", "--no-ff", "origin/contributor")
	s.Remove(".husky")
	equal(t, "the sensitive files", findingPaths(s.propose(Push).Reports()[0].Sensitive), []string{"", ".github/workflows/ci.yml", ".husky/pre-commit"})
	s.Git("merge", "private")
	s.propose(Push).wantRefused("has merged commit " + private + ", which is not on origin")
	p.forge("", strings.Repeat("1", 40)).propose(Push).wantRefused("which is not on origin")

	p.Git("merge", "--no-commit", "--no-ff", "origin/contributor")
	p.source = assert.Must(repo.Find(t.Context(), []string{p.Dir}, nil))(t)[0]
	_, err := p.sandbox().prepare(Request{Action: Push})
	assert.ErrorContains(t, err, "amid a merge of yours")
}

func TestPushChecksAllRepositoriesFirstAndCanBeRetried(t *testing.T) {
	t.Parallel()
	first, second := newProject(t, files{"a": "1"}), newProject(t, files{"b": "1"})
	second.source.Name = "second"
	s := first.sandbox(second).write(files{"a": "2", "../second/b": realSecret})
	s.propose(Push).wantRefused("b: it holds")
	equal(t, "the first's branches", first.remote.Git("branch"), "* main")

	second.remote.Write(files{"hooks/pre-receive": "#!/bin/sh\necho not today; exit 1"})
	outcomes, err := s.write(files{"../second/b": "2"}).propose(Push).execute(Consent{})
	assert.Contains(t, outcomes, "project: Pushed")
	assert.ErrorContains(t, err, "second: origin did not take", "not today", "pushing again")
	pushed := first.remote.Git("rev-parse", newBranch)

	second.remote.Remove("hooks")
	s.propose(Push).mustExecute(Consent{}, "project: The branch "+newBranch+" on origin has these changes already", "second: Pushed")
	equal(t, "the first's branch", first.remote.Git("rev-parse", newBranch), pushed)
	equal(t, "the second's files", second.cloneRemote(newBranch).Read(), files{"b": "2"})
}

func TestPushOmitsSubmoduleFiles(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"a": "1"})
	p.Git("submodule", "add", testrepo.New(t, files{"inner": "1"}).Dir, "module")
	p.Commit(nil)
	s := p.sandbox().write(files{"a": "2"})
	s.propose(Push).mustExecute(FullConsent())
	equal(t, "what has changed", p.remote.Git("diff", "--name-only", p.Head(), newBranch), "a")
	s.write(files{"module/inner": "2"}).propose(Apply).wantRefused("module/inner: " + pathcheck.ChangesSubmodule)
}

func TestPushFromShallowDetachedOrEmptyCheckout(t *testing.T) {
	t.Parallel()
	for name, setUp := range map[string]string{
		"shallow":   "clone --depth=1 file://%s ../odd",
		"worktree":  "worktree add --detach ../odd%.0s",
		"no commit": "init --initial-branch=other ../odd%.0s",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, files{"a": "1"})
			p.commitOnRemote("main", files{"b": "1"})
			p.Git(strings.Fields(fmt.Sprintf(setUp, p.remote.Dir))...)
			p.checkout = p.Subfolder("../odd")
			p.source.Dir = p.Dir
			for key, value := range map[string]string{"user.name": "User", "user.email": "user@example.com", "remote.origin.url": p.remote.Dir} {
				p.Git("config", key, value)
			}
			s := p.sandbox().write(files{"new": "1"})
			s.propose(Push).mustExecute(Consent{})
			equal(t, "the branch", p.cloneRemote(newBranch).Read(), s.Read())
		})
	}
}

func TestFailedPushReportsEachRepositoryWithoutCredentials(t *testing.T) {
	t.Parallel()
	good, bad := newProject(t, files{"a": "a\n"}), newProject(t, files{"a": "a\n"})
	bad.source.Name = "other"
	bad.Git("remote", "add", "mirror", "https://me:a-made-up-password@example.com/other.git")
	s := good.sandbox(bad).write(files{"a": "new\n"})
	s.Subfolder("../other").Write(files{"a": "new\n"})
	hook := filepath.Join(bad.remote.Dir, "hooks", "pre-receive")
	assert.NoError(t, os.MkdirAll(filepath.Dir(hook), 0o700))
	for hookOutput, want := range map[string]string{"not with a-made-up-password": "not with [redacted]", "not with " + realSecret: "since it holds the credential search"} {
		assert.NoError(t, os.WriteFile(hook, []byte("#!/bin/sh\necho "+hookOutput+"; exit 1\n"), 0o700))
		p := s.propose(Push)
		_, err := p.execute(Consent{})
		assert.ErrorContains(t, err, want)
		results := p.Results()
		if len(results) != 2 {
			t.Fatalf("got %+v", results)
		}
		for _, r := range results {
			if failed := r.Name == "other"; strings.Contains(r.Failure, want) != failed || strings.Contains(r.Text, newBranch) == failed {
				t.Errorf("got %+v", r)
			}
		}
	}
}
