//go:build unix

package patch

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/patch/pathcheck"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestApplyMergesWithCurrentWorkTree(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"a": tenLines, "folder/gone": "x", "private": "1"})
	s := p.Write(files{"a": withLines("2", "before"), "draft": "mine\n"})
	box := p.sandbox().write(files{"a": withLines("2", "before", "5", "agent"), "draft": "mine\nagent\n", "private": "2"})
	box.Remove("folder")
	s.Write(files{"a": withLines("2", "before", "9", "after")})
	assert.NoError(t, os.Chmod(p.Subfolder("private").Dir, 0o600))

	box.propose(Apply).mustExecute(Consent{}, "4 files in "+p.Dir)
	equal(t, "the files", p.Read(), files{"a": withLines("2", "before", "5", "agent", "9", "after"), "draft": "mine\nagent\n", "private": "2"})
	equal(t, "the status", p.Status(), " M a\n D folder/gone\n M private\n?? draft")
	equal(t, "the entries", len(assert.Must(os.ReadDir(p.Dir))(t)), 4)
	equal(t, "the permissions", assert.Must(os.Stat(p.Subfolder("private").Dir))(t).Mode(), 0o600)
	box.propose(Apply).mustExecute(Consent{}, "has these changes already")
}

func TestApplyBacksUpUncommittedWork(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"a": tenLines, "b": tenLines})
	mine := files{"a": withLines("2", "mine"), "b": withLines("2", "mine"), "draft": "precious"}
	p.Write(mine)
	s := p.sandbox()
	s.Git("stash", "--include-untracked")
	proposal := s.write(files{"a": withLines("8", "agent"), "b": withLines("2", "agent")}).propose(Apply)
	equal(t, "what is undone", findingPaths(proposal.Reports()[0].Undone), []string{"a", "draft"})
	_, err := proposal.execute(Consent{Sensitive: true})
	assert.ErrorContains(t, err, ErrUndone.Error())
	equal(t, "the files", p.Read(), mine)

	proposal.mustExecute(Consent{Undone: true}, "git show "+backupRef)
	equal(t, "the files", p.Read(), s.Read())
	for name, content := range mine {
		equal(t, name, p.Git("show", backupRef+":"+name), strings.TrimSuffix(content, "\n"))
	}
}

func TestSecondApplyContinuesFromFirst(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"a": "1", "back": "1", "gone": "1"})
	s := p.sandbox().write(files{"a": "2", "new": "2", "for-now": "2"})
	s.Remove("gone", "back")
	s.propose(Apply).mustExecute(Consent{})
	s.write(files{"a": "3", "new": "3", "back": "1"}).Remove("for-now")
	s.propose(Apply).mustExecute(Consent{})
	equal(t, "the files", p.Read(), s.Read())

	p.Git("stash", "--include-untracked")
	s.propose(Apply).mustExecute(Consent{})
	equal(t, "the files once more", p.Read(), s.Read())
}

func TestApplyWithConflictChangesNothing(t *testing.T) {
	t.Parallel()
	p, other := newProject(t, files{"a": tenLines, "b": "1", ".gitignore": "*.local\n"}), newProject(t, files{"c": "1"})
	other.source.Name = "other"
	s := p.sandbox(other).write(files{"a": withLines("5", "agent"), "b": "2", ".gitignore": "", "keys.local": "agent", "built": "file", "was/a": "x", "linked/x": "x", "../other/c": "2"})
	outer := p.Subfolder("../outer").Write(nil)
	before := p.Write(files{"a": withLines("5", "user"), "keys.local": "user", "was": "a file"}).Read()
	s.propose(Apply).wantRefused("a: it conflicts", "keys.local: it conflicts", "was: it conflicts")
	equal(t, "the files", p.Read(), before)

	p.Write(files{"built/out.local": "precious", "linked": "-> " + outer.Dir})
	s.propose(Apply).wantRefused("built: it conflicts with a folder in your work tree, which has built/out.local", "linked/x: "+pathcheck.ThroughSymlink)
	equal(t, "what is outside", outer.Read(), files{})
	equal(t, "the other's files", other.Read(), files{"c": "1"})
}

func TestApplyFailsIfWorkTreeChangedAfterCheck(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"a": "1", "b": "1"})
	proposal := p.sandbox().write(files{"a": "agent", "b": "agent"}).propose(Apply)
	p.Write(files{"b": "late"})
	_, err := proposal.execute(Consent{})
	assert.ErrorContains(t, err, "has changed since the check")
	equal(t, "the files", p.Read(), files{"a": "1", "b": "late"})
}

func TestApplyRollsBackAllRepositoriesOnFailure(t *testing.T) {
	t.Parallel()
	first, second := newProject(t, files{"a": "1", "folder/gone": "1"}), newProject(t, files{"b": "1"})
	second.source.Name = "second"
	s := first.sandbox(second).write(files{"a": "2", "new/file": "2", "../second/b": "2"})
	s.Remove("folder")
	proposal := s.propose(Apply)
	// Deleting a file that does not exist makes the swap in the second repository fail.
	last := proposal.repos[1]
	last.changes = append(last.changes, git.Change{Path: "z", Old: last.changes[0].Old, New: git.Entry{Mode: git.Absent}})
	_, err := proposal.execute(Consent{})
	assert.ErrorContains(t, err, second.Dir+"/z cannot be changed, so nothing was applied")
	equal(t, "the first", first.Read(), files{"a": "1", "folder/gone": "1"})
	equal(t, "its entries", len(assert.Must(os.ReadDir(first.Dir))(t)), 3)
	equal(t, "the second", second.Read(), files{"b": "1"})
}

func TestApplyKeepsUserLineEndings(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"a": "1\n2\n"})
	p.Git("config", "core.autocrlf", "true")
	p.Write(files{"a": "1\r\n2\r\n"})
	s := p.sandbox().write(files{"a": "1\n2\n3\n"})
	s.propose(Push).mustExecute(Consent{})
	s.propose(Apply).mustExecute(Consent{})
	equal(t, "the work tree", p.Read(), files{"a": "1\r\n2\r\n3\r\n"})
	equal(t, "the branch", p.cloneRemote(newBranch).Read(), files{"a": "1\n2\n3\n"})
}

func TestApplyAndPushPreserveRandomChanges(t *testing.T) {
	t.Parallel()
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 11))
			p := newProject(t, files{"first": "1"})
			mutateRandomly(random, p.checkout, 30)
			p.Commit(nil)
			s := p.sandbox()
			mutateRandomly(random, s.checkout, 30)

			work := s.collect()
			work.propose(Push).mustExecute(Consent{Unpushed: true})
			equal(t, "the branch", p.cloneRemote(newBranch).Read(), s.Read())
			work.propose(Apply).mustExecute(Consent{})
			equal(t, "the work tree", p.Read(), s.Read())
		})
	}
}

// mutateRandomly adds, edits, renames and removes files, links and folders, and changes modes.
func mutateRandomly(random *rand.Rand, c checkout, steps int) {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	newName := func() string {
		parts := make([]string, 1+random.IntN(3))
		for i := range parts {
			parts[i] = pick("a", "b", "with space ", "größe", "日本語", "-dash", "quo\"te'", "tab\there", "new\nline", `back\slash`, "*", ":(top)", "\xff\xfe")
		}
		return strings.Join(parts, "/")
	}
	randomText := func() string {
		noise := make([]byte, random.IntN(3000))
		for i := range noise {
			noise[i] = byte(random.Uint32())
		}
		return pick("", tenLines, "crlf\r\nlines\r\n", "mixed\r\nends\n", "no end", "trailing \t\n\n", "diff --git a/x b/x\n--- a/x\n\\ x\n", "\x00"+string(noise))
	}
	for range steps {
		now := c.Read()
		old := pick(append(slices.Sorted(maps.Keys(now)), "absent")...)
		content := now[old]
		if _, rest, hasModeNote := strings.Cut(content, "(executable: true) "); hasModeNote {
			content = rest
		}
		switch isLink := strings.HasPrefix(content, "-> "); random.IntN(8) {
		case 0:
			c.Remove(old)
		case 1:
			c.Remove(old)
			c.Write(files{newName(): content})
		case 2:
			c.Write(files{pick(old, newName()): "-> " + pick("first", "nowhere/ü")})
		case 3:
			if _, exists := now[old]; exists && !isLink {
				assert.NoError(c.T, os.Chmod(c.Subfolder(old).Dir, 0o755))
			}
		case 4, 5:
			middle := len(content) / 2
			c.Write(files{old: "x" + content[:middle] + randomText() + content[middle:]})
		default:
			c.Write(files{newName(): pick("", "#!") + randomText() + randomText()})
		}
	}
}

func TestApplyMentionsBackupOnlyWhenMade(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"a": tenLines})
	p.Write(files{"a": withLines("2", "mine")})
	s := p.sandbox().write(files{"a": withLines("2", "mine", "8", "agent"), "new": "1"})
	p.Commit(nil)
	equal(t, "the outcome", assert.Must(s.propose(Apply).execute(Consent{}))(t), "[{Applied the changes to 2 files in "+p.Dir+". }]")
	equal(t, "what is kept", p.Git("for-each-ref", backupRef), "")
	equal(t, "what a second one would do", s.propose(Apply).Reports()[0].Summary, "There is nothing to apply.")

	// Reverting a file to its content at the session's start is uncommitted work too.
	p.Commit(nil)
	p.Write(files{"a": tenLines})
	s.propose(Apply).mustExecute(Consent{}, "git show "+backupRef)
}
