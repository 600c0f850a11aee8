//go:build unix

package patch

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
	"github.com/sandstile/sandstile/internal/testutil/testrepo"
)

func (s sandbox) proposeFrom(action Action, from string) proposal {
	s.T.Helper()
	return proposal{s.T, testnet.Must(s.try(Request{Action: action, From: from}))(s.T)}
}

// onBranch commits content on a new branch, with all that the work tree has, and goes back to main.
func (s sandbox) onBranch(name string, content files) sandbox {
	s.Git("switch", "--create", name)
	s.Commit(content)
	s.Git("switch", "main")
	return s
}

func TestFromNeitherSendsTheUsersUncommittedWorkNorTakesItBack(t *testing.T) {
	t.Parallel()
	const (
		first = "one\n2\n3\n4\n5\n6\nseven\n"
		users = "one\n2\n3\n4\n5\n6\nseven\nthe user's\n"
	)
	edit := func(text string) string { return strings.Replace(text, "one", "the agent's", 1) }
	stashed := func(content files) func(sandbox) {
		return func(s sandbox) {
			s.Git("stash", "--include-untracked")
			s.onBranch("fix", content)
		}
	}
	for name, c := range map[string]struct {
		work            func(sandbox)
		from            string
		pushed, applied string // the file a; "" if that is refused
	}{
		"committed along": {func(s sandbox) { s.onBranch("fix", files{"a": edit(users)}) }, "fix", edit(first), edit(users)},
		"stashed first":   {stashed(files{"a": edit(first)}), "refs/heads/fix", edit(first), edit(users)},
		"in a worktree": {func(s sandbox) {
			s.Git("worktree", "add", "-b", "fix", ".claude/worktrees/fix")
			s.At(".claude/worktrees/fix").Write(files{"a": edit(first)})
			s.Commit(nil) // which takes the worktree for a submodule
		}, "fix", edit(first), edit(users)},
		"in a stash entry": {func(s sandbox) { s.Write(files{"a": edit(users)}).Git("stash", "--include-untracked") }, "stash", edit(first), edit(users)},
		"checked out, and not committed": {func(s sandbox) {
			s.Git("stash", "--include-untracked")
			s.Git("switch", "--create", "fix")
			s.Write(files{"a": edit(first)})
		}, "fix", edit(first), edit(users)},
		"built on it":             {func(s sandbox) { s.onBranch("fix", files{"a": users + "the agent's\n"}) }, "fix", "", users + "the agent's\n"},
		"rewritten":               {func(s sandbox) { s.onBranch("fix", files{"a": first + "the user's, mended\n"}) }, "fix", "", first + "the user's, mended\n"},
		"apart, at the same line": {stashed(files{"a": first + "the agent's\n"}), "fix", first + "the agent's\n", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, files{"a": first, "b": "1\n", "c": "1\n"})
			p.Write(files{"a": users, "b": "the user's\n", "draft": "the user's\n"}).Remove("c")
			box := p.sandbox()
			c.work(box)

			if push := box.proposeFrom(Push, c.from); c.pushed == "" {
				push.wantRefused("a: the change builds on uncommitted work of yours")
			} else {
				push.carry(Consent{})
				equal(t, "what is pushed", p.pushed(newBranch).Read(), files{"a": c.pushed, "b": "1\n", "c": "1\n"})
				equal(t, "its history", p.remote.Git("log", "--format=%an", newBranch), "User\nTester")
			}
			if apply := box.proposeFrom(Apply, c.from); c.applied == "" {
				apply.wantRefused("a: it conflicts")
			} else {
				apply.carry(Consent{})
				equal(t, "the work tree", p.Read(), files{"a": c.applied, "b": "the user's\n", "draft": "the user's\n"})
			}
		})
	}
}

func TestFromLeavesOutAPartOfTheUsersWorkThatABranchHas(t *testing.T) {
	t.Parallel()
	text := func(top, middle, end string) files {
		return files{"a": top + "\n2\n3\n4\n" + middle + "\n6\n7\n8\n" + end + "\n"}
	}
	p := newProject(t, text("top", "middle", "end"))
	p.Write(text("the user's top", "middle", "the user's end"))
	box := p.sandbox().onBranch("fix", text("the user's top", "the agent's", "end"))
	box.proposeFrom(Push, "fix").carry(Consent{})
	equal(t, "what is pushed", p.pushed(newBranch).Read(), text("top", "the agent's", "end"))
	box.proposeFrom(Apply, "fix").carry(Consent{})
	equal(t, "the work tree", p.Read(), text("the user's top", "the agent's", "the user's end"))
}

// Claude Code starts a worktree from origin/HEAD, wherever the user is.
func TestFromStartsWhereTheBranchDoes(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"a": "1\n"})
	upstream := p.Head()
	p.Git("switch", "--create", "dev")
	dev := p.Commit(files{"dev": "not pushed\n"})
	p.Git("switch", "--create", "mine", "main")
	p.Commit(files{"mine": "not pushed\n"})
	box := p.sandbox()
	box.Git("worktree", "add", "-b", "feat", "../feat", "origin/main")
	box.At("../feat").Write(files{"a": "1\n2\n"})
	box.Git("worktree", "add", "../dev", "dev")
	box.At("../dev").Commit(files{"new": "1\n"})

	push := box.proposeFrom(Push, "feat")
	push.carry(Consent{})
	equal(t, "its parent, and where it is to be merged", []string{p.remote.Git("rev-parse", newBranch+"^"), push.parts[0].target.into}, []string{upstream, "main"})
	equal(t, "what is pushed", p.pushed(newBranch).Read(), files{"a": "1\n2\n"})

	onDev := testnet.Must(box.try(Request{Action: Push, From: "dev", Branch: "second"}))(t)
	equal(t, "the user's commits that would go along", onDev.Reports()[0].Unpushed, []Commit{{dev, "work"}})

	// The second does not take the first back.
	box.proposeFrom(Apply, "feat").carry(Consent{})
	box.proposeFrom(Apply, "dev").carry(Consent{})
	equal(t, "the work tree", p.Read(), files{"a": "1\n2\n", "mine": "not pushed\n", "new": "1\n"})
}

func TestFromIsCheckedLikeTheWorkTree(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"a": "1\n", ".gitignore": ".env\n"})
	p.Write(files{".env": "copied in\n"})
	p.source.Extra = []string{".env"}
	box := p.sandbox().onBranch("leak", files{"key": realSecret}).onBranch("$(ci);", files{".github/workflows/x.yml": "on: push\n"})
	box.Git("add", "--force", ".env")
	box.onBranch("forced", files{"a": "2\n"})

	box.proposeFrom(Push, "leak").wantRefused("key")
	_, err := box.proposeFrom(Apply, "$(ci);").try(Consent{})
	testnet.WantError(t, err, ErrSensitive.Error())
	equal(t, "the files with one from --copy", pathsIn(box.proposeFrom(Show, "forced").parts[0].changes), []string{"a"})
	_, err = box.try(Request{Action: Apply, From: "other"})
	testnet.WantError(t, err, `"other" is not a name that the sandbox's work can be taken by; the names are ["$(ci);" "forced" "leak"]`)

	shown := box.propose(Show)
	equal(t, "the reports and the other branches", []int{len(shown.Reports()), len(shown.Rest().Others)}, []int{0, 3})
}

func TestFromPushesAFixWithItsMerge(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"a": "1\n"})
	head, later := p.elsewhere("fix", files{"fix": "1\n"}), p.elsewhere("main", files{"later": "1\n"})
	box := p.fix("fix").sandbox()
	box.Git("switch", "--create", "try")
	box.Git("merge", "origin/main")
	box.Commit(files{"a": "2\n"})
	box.Git("switch", "fix")
	box.proposeFrom(Push, "try").carry(Consent{})
	equal(t, "the parents", p.remote.Git("log", "-1", "--format=%P", "fix"), head+" "+later)
	equal(t, "what is pushed", p.pushed("fix").Read(), files{"a": "2\n", "fix": "1\n", "later": "1\n"})
}

// The released code wrote these changes. Its user had edited b, and its agent had merged the branch side.
func TestChangesOfTheFirstFormatAreAppliedPushedAndResumed(t *testing.T) {
	t.Parallel()
	data := testnet.Must(filepath.Abs("testdata/format1"))(t)
	stored := testnet.Must(os.ReadFile(filepath.Join(data, "changes")))(t)
	remote, host := testrepo.Folder(t), testrepo.Folder(t)
	remote.Git("clone", "--bare", "--template=", "--branch=main", filepath.Join(data, "project.bundle"), ".")
	host.Git("clone", "--template=", "--config=user.name=User", "--config=user.email=user@example.com", remote.Dir, ".")
	p := &project{host.Write(files{"b": "user\n"}), remote, repo.Source{Name: "project", Dir: host.Dir}}
	sources, side := []repo.Source{p.source}, host.Git("rev-parse", "origin/side")
	want := files{"a": "agent\n", "b": "user\n", "c": "1\n", "side": "1\n", "binary": "\x00\x01"}

	folder := t.TempDir()
	box := sandbox{checkout{T: t, Dir: filepath.Join(folder, "repos", "project")}, sources, repo.Layout{Repos: filepath.Join(folder, "repos"), Start: filepath.Join(folder, "start")}}
	var sent bytes.Buffer
	testnet.Check(t, repo.Send(t.Context(), &sent, sources, bytes.NewReader(stored)))
	testnet.Check(t, repo.Plant(t.Context(), &sent, box.layout))
	equal(t, "the files after a resume", box.Read(), want)
	equal(t, "what is being merged", box.Git("rev-parse", "MERGE_HEAD"), side)
	equal(t, "its changes", pathsIn(box.propose(Show).parts[0].changes), []string{"a", "binary", "gone", "side"})

	for _, action := range []Action{Push, Apply} {
		proposal{t, testnet.Must(prepare(t, sources, bytes.NewReader(stored), Request{Action: action}))(t)}.carry(acceptingAll)
	}
	equal(t, "the work tree", p.Read(), want)
	want["b"] = "1\n"
	equal(t, "what is pushed", p.pushed(newBranch).Read(), want)
	equal(t, "its second parent", remote.Git("rev-parse", newBranch+"^2"), side)
}

func TestFromTakesAWorktreesPath(t *testing.T) {
	t.Parallel()
	s := newProject(t, files{"a": "1\n"}).sandbox().write(files{"main": "1\n"})
	s.Git("worktree", "add", "-b", "feat", "../wt")
	s.Git("worktree", "add", "-b", "idle", "../idle")
	linked := s.At("../wt")
	linked.Commit(files{"committed": "1\n"})
	linked.Write(files{"draft": "1\n"}).Git("tag", "v2")
	for _, from := range []string{linked.Dir, linked.Dir + "/", "../wt"} {
		shown := s.proposeFrom(Show, from).parts[0]
		equal(t, "the branch and its files", append(pathsIn(shown.changes), shown.takenFrom), []string{"committed", "draft", "feat"})
	}
	equal(t, "the main one's files", pathsIn(s.proposeFrom(Show, s.Dir).parts[0].changes), []string{"main"})
	equal(t, "the reports of one with no work", len(s.proposeFrom(Show, s.At("../idle").Dir).Reports()), 0)
	_, err := s.try(Request{Action: Show, From: "v2"})
	testnet.WantError(t, err, `"v2" is not a name that the sandbox's work can be taken by; the names are ["main" "feat"]`)
}
