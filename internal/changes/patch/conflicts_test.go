//go:build unix

package patch

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

const (
	disputed   = "read me é.md"
	attributes = "*.md -diff\n"
	example    = "Title\n=======\n\n<<<<<<< HEAD\nmine\n=======\nyours\n>>>>>>> f\n"
	refusal    = disputed + ": it still has the marks of a conflict; resume the session to have that settled, or leave the file out with --exclude"
)

// diverged has the branches f and main, which disagree on one line of a file that ends with tail.
func diverged(t *testing.T, tail string) (*project, sandbox) {
	p := newProject(t, files{disputed: tenLines + tail, ".gitattributes": attributes})
	s := p.sandbox().onBranch("f", files{disputed: withLines("2", "A") + tail})
	s.Commit(files{disputed: withLines("2", "B") + tail, "other": "1\n"})
	return p, s
}

// stop runs a git command that must stop at a conflict.
func stop(c checkout, args ...string) {
	c.T.Helper()
	if _, err := c.Try("", args...); err == nil || c.Git("ls-files", "--unmerged") == "" {
		c.T.Fatalf("git %s has left no conflict: %v", args, err)
	}
}

func TestAConflictAmongTheAgentsOwnCommitsIsRefused(t *testing.T) {
	t.Parallel()
	merge := func(s sandbox) { stop(s.checkout, "merge", "f") }
	pop := func(s sandbox) {
		s.Write(files{disputed: strings.Replace(s.Read()[disputed], "B", "C", 1)}).Git("stash")
		s.Commit(files{disputed: strings.Replace(s.Read()[disputed], "B", "D", 1)})
		stop(s.checkout, "stash", "pop")
	}
	for name, c := range map[string]struct {
		work       func(sandbox)
		from, amid string
	}{
		"merge":       {merge, "", "merge"},
		"by its name": {merge, "main", "merge"},
		"diff3":       {func(s sandbox) { stop(s.checkout, "-c", "merge.conflictStyle=diff3", "merge", "f"); s.Commit(nil) }, "", ""},
		"rebase":      {func(s sandbox) { stop(s.checkout, "rebase", "f") }, "", "rebase"},
		"cherry-pick": {func(s sandbox) { stop(s.checkout, "cherry-pick", "f") }, "", "cherry-pick"},
		"revert": {func(s sandbox) {
			s.Commit(files{disputed: strings.Replace(s.Read()[disputed], "B", "C", 1), "more": "1\n"})
			s.Commit(files{disputed: strings.Replace(s.Read()[disputed], "C", "D", 1)})
			stop(s.checkout, "revert", "HEAD^")
		}, "", "revert"},
		"stash pop":           {pop, "", "conflict"},
		"stash pop and reset": {func(s sandbox) { pop(s); s.Git("reset") }, "", ""},
		"one mark left, and added": {func(s sandbox) {
			merge(s)
			s.Write(files{disputed: strings.Replace(s.Read()[disputed], "<<<<<<< HEAD\nB\n=======\n", "", 1)}).Git("add", ".")
		}, "", "merge"},
		"committed on a branch": {func(s sandbox) { merge(s); s.Commit(nil); s.Git("switch", "f") }, "main", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, s := diverged(t, example)
			c.work(s)
			s.proposeFrom(Apply, c.from).wantRefused(refusal)
			push := s.proposeFrom(Push, c.from)
			push.wantRefused(refusal)
			_, amid, _ := strings.Cut(fmt.Sprint(push.Reports()[0].Notes), "in the middle of a ")
			amid, _, _ = strings.Cut(amid, ",")
			equal(t, "what is in progress", amid, c.amid)

			proposal{t, testnet.Must(s.try(Request{Action: Push, From: c.from, Exclude: []string{disputed}}))(t)}.carry(Consent{})
			equal(t, "what is pushed", p.pushed(newBranch).Read(), files{disputed: tenLines + example, ".gitattributes": attributes, "other": "1\n"})
		})
	}
}

func TestARebaseThatHasStoppedInAWorktreeIsListedAsSuchAndRefused(t *testing.T) {
	t.Parallel()
	_, s := diverged(t, "")
	s.Git("worktree", "add", "../reb", "f")
	reb := s.At("../reb")
	reb.Commit(files{"last": "1\n"})
	stop(reb, "rebase", "main")
	var listed []string
	for _, other := range s.propose(Show).Rest().Others {
		listed = append(listed, other.Text)
	}
	equal(t, "the list", listed, []string{
		"the worktree " + reb.Dir + " (2 files, 1 commit, in the middle of a rebase)",
		"the branch f (2 files, 2 commits, as it was before the unfinished rebase)",
	})
	s.proposeFrom(Push, reb.Dir).wantRefused(refusal)
	s.proposeFrom(Push, "f").carry(Consent{})
	s.propose(Apply).carry(Consent{})
}

func TestMarksThatAreMeantPass(t *testing.T) {
	t.Parallel()
	p, s := diverged(t, example)
	stop(s.checkout, "merge", "f")
	want := files{disputed: withLines("2", "both") + example, "other": "1\n", "fixture": example, ".gitattributes": attributes}
	s.write(want).propose(Apply).carry(Consent{}) // while the index still has the conflict
	equal(t, "the work tree", p.Read(), want)

	s.Commit(nil)
	s.Commit(files{"fixture": strings.Replace(example, "mine", "ours", 1)})
	want["fixture"], want[disputed] = strings.Replace(example, "yours", "theirs", 1), want[disputed]+"<<<<<<< HEAD\nleft\n=======\nright\n>>>>>>> f\n"
	s.write(want).propose(Push).carry(Consent{})
	equal(t, "what is pushed", p.pushed(newBranch).Read(), want)
}

func TestMarksThatAreMeantPassInAMergeOfTheBase(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"a": tenLines + example})
	p.elsewhere("feature", files{"a": withLines("2", "feature") + example})
	p.elsewhere("main", files{"a": withLines("2", "main") + example})
	s := p.fix("feature").sandbox()
	stop(s.checkout, "merge", "origin/main")
	s.propose(Push).wantRefused("a: it still has the marks")
	s.propose(Apply).wantRefused("a: it")
	s.Commit(files{"a": withLines("2", "both") + example})
	s.propose(Push).carry(Consent{})
}
