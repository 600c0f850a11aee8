//go:build unix

package patch

import (
	"fmt"
	"strings"
	"testing"
)

const (
	conflictFile    = "read me é.md"
	attributes      = "*.md -diff\n"
	intendedMarkers = "Title\n=======\n\n<<<<<<< HEAD\nmine\n=======\nyours\n>>>>>>> f\n"
	conflictRefusal = conflictFile + ": it still has the marks of a conflict; resume the session to have that settled, or leave the file out with --exclude"
)

// newDivergedSandbox returns a sandbox whose branches f and main disagree on one line of a file that ends with tail.
func newDivergedSandbox(t *testing.T, tail string) (*project, sandbox) {
	p := newProject(t, files{conflictFile: tenLines + tail, ".gitattributes": attributes})
	s := p.sandbox().commitOnBranch("f", files{conflictFile: withLines("2", "A") + tail})
	s.Commit(files{conflictFile: withLines("2", "B") + tail, "other": "1\n"})
	return p, s
}

// gitWithConflict runs a git command that must stop with a conflict.
func gitWithConflict(c checkout, args ...string) {
	c.T.Helper()
	if _, err := c.TryGit("", args...); err == nil || c.Git("ls-files", "--unmerged") == "" {
		c.T.Fatalf("git %s has left no conflict: %v", args, err)
	}
}

func TestUnresolvedConflictIsRefused(t *testing.T) {
	t.Parallel()
	merge := func(s sandbox) { gitWithConflict(s.checkout, "merge", "f") }
	pop := func(s sandbox) {
		s.Write(files{conflictFile: strings.Replace(s.Read()[conflictFile], "B", "C", 1)}).Git("stash")
		s.Commit(files{conflictFile: strings.Replace(s.Read()[conflictFile], "B", "D", 1)})
		gitWithConflict(s.checkout, "stash", "pop")
	}
	for name, c := range map[string]struct {
		work            func(sandbox)
		from, operation string
	}{
		"merge":       {merge, "", "merge"},
		"by its name": {merge, "main", "merge"},
		"diff3": {func(s sandbox) {
			gitWithConflict(s.checkout, "-c", "merge.conflictStyle=diff3", "merge", "f")
			s.Commit(nil)
		}, "", ""},
		"rebase":      {func(s sandbox) { gitWithConflict(s.checkout, "rebase", "f") }, "", "rebase"},
		"cherry-pick": {func(s sandbox) { gitWithConflict(s.checkout, "cherry-pick", "f") }, "", "cherry-pick"},
		"revert": {func(s sandbox) {
			s.Commit(files{conflictFile: strings.Replace(s.Read()[conflictFile], "B", "C", 1), "more": "1\n"})
			s.Commit(files{conflictFile: strings.Replace(s.Read()[conflictFile], "C", "D", 1)})
			gitWithConflict(s.checkout, "revert", "HEAD^")
		}, "", "revert"},
		"stash pop":           {pop, "", "conflict"},
		"stash pop and reset": {func(s sandbox) { pop(s); s.Git("reset") }, "", ""},
		"one mark left, and added": {func(s sandbox) {
			merge(s)
			s.Write(files{conflictFile: strings.Replace(s.Read()[conflictFile], "<<<<<<< HEAD\nB\n=======\n", "", 1)}).Git("add", ".")
		}, "", "merge"},
		"committed on a branch": {func(s sandbox) { merge(s); s.Commit(nil); s.Git("switch", "f") }, "main", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, s := newDivergedSandbox(t, intendedMarkers)
			c.work(s)
			work := s.collect()
			work.proposeFrom(Apply, c.from).wantRefused(conflictRefusal)
			push := work.proposeFrom(Push, c.from)
			push.wantRefused(conflictRefusal)
			_, operation, _ := strings.Cut(fmt.Sprint(push.Reports()[0].Notes), "in the middle of a ")
			operation, _, _ = strings.Cut(operation, ",")
			equal(t, "what is in progress", operation, c.operation)

			work.mustPrepare(Request{Action: Push, From: c.from, Exclude: []string{conflictFile}}).mustExecute(Consent{})
			equal(t, "what is pushed", p.cloneRemote(newBranch).Read(), files{conflictFile: tenLines + intendedMarkers, ".gitattributes": attributes, "other": "1\n"})
		})
	}
}

func TestStoppedRebaseInWorktreeIsListedAndRefused(t *testing.T) {
	t.Parallel()
	_, s := newDivergedSandbox(t, "")
	s.Git("worktree", "add", "../rebasing", "f")
	linked := s.Subfolder("../rebasing")
	linked.Commit(files{"last": "1\n"})
	gitWithConflict(linked, "rebase", "main")
	work := s.collect()
	var listed []string
	for _, other := range work.propose(Show).Remainder().Others {
		listed = append(listed, other.Text)
	}
	equal(t, "the list", listed, []string{
		"the worktree " + linked.Dir + " (2 files, 1 commit, in the middle of a rebase)",
		"the branch f (2 files, 2 commits, as it was before the unfinished rebase)",
	})
	work.proposeFrom(Push, linked.Dir).wantRefused(conflictRefusal)
	work.proposeFrom(Push, "f").mustExecute(Consent{})
	work.propose(Apply).mustExecute(Consent{})
}

func TestIntendedConflictMarkersAreAllowed(t *testing.T) {
	t.Parallel()
	p, s := newDivergedSandbox(t, intendedMarkers)
	gitWithConflict(s.checkout, "merge", "f")
	want := files{conflictFile: withLines("2", "both") + intendedMarkers, "other": "1\n", "fixture": intendedMarkers, ".gitattributes": attributes}
	s.write(want).propose(Apply).mustExecute(Consent{}) // The index still has the conflict.
	equal(t, "the work tree", p.Read(), want)

	s.Commit(nil)
	s.Commit(files{"fixture": strings.Replace(intendedMarkers, "mine", "ours", 1)})
	want["fixture"], want[conflictFile] = strings.Replace(intendedMarkers, "yours", "theirs", 1), want[conflictFile]+"<<<<<<< HEAD\nleft\n=======\nright\n>>>>>>> f\n"
	s.write(want).propose(Push).mustExecute(Consent{})
	equal(t, "what is pushed", p.cloneRemote(newBranch).Read(), want)
}

func TestIntendedConflictMarkersAreAllowedInMergeOfBaseBranch(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"a": tenLines + intendedMarkers})
	p.commitOnRemote("feature", files{"a": withLines("2", "feature") + intendedMarkers})
	p.commitOnRemote("main", files{"a": withLines("2", "main") + intendedMarkers})
	s := p.withFix("feature").sandbox()
	gitWithConflict(s.checkout, "merge", "origin/main")
	s.propose(Push).wantRefused("a: it still has the marks")
	s.propose(Apply).wantRefused("a: it")
	s.Commit(files{"a": withLines("2", "both") + intendedMarkers})
	s.propose(Push).mustExecute(Consent{})
}
