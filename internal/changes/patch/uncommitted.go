package patch

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
)

// A work tree has work that is in no commit: the user's, and what an earlier apply has put there.

// replacedRef has a commit for each apply that replaced some of it.
const replacedRef = "refs/sandstile/replaced"

// findUndone points out the user's work that the sandbox has taken back, as git stash does.
// That is what would return if the work were merged into the sandbox's tree once more.
func (p *part) findUndone(ctx context.Context) error {
	base, err := p.scratch.treeOf(ctx, p.base)
	if err != nil {
		return err
	}
	again, conflicts, err := p.scratch.threeWay(ctx, base, p.end, p.start)
	if err != nil {
		return err
	}
	returning, err := p.scratch.changes(ctx, p.end, again)
	applied := setOf(pathsIn(p.changes))
	for _, c := range returning {
		if edited := c.was.mode != git.Absent && slices.Contains(conflicts, c.path); applied[c.path] && !edited {
			p.Undone = append(p.Undone, Finding{Path: c.path, Why: "it deletes what you had not committed"})
		}
	}
	return err
}

// keepReplaced commits the files that the apply replaces, if they are not as the user's HEAD has them by now.
func (p *part) keepReplaced(ctx context.Context, session string) (kept bool, _ error) {
	head, err := p.reader.LookUp(ctx, "rev-parse", "--quiet", "--verify", "HEAD")
	if err != nil {
		return false, err
	}
	committed, err := p.scratch.entries(ctx, head)
	if err != nil {
		return false, err
	}
	replaced := listing{}
	for _, c := range p.changes {
		if c.was.mode != git.Absent && c.was != committed[c.path] && c.was != p.applied[c.path] {
			replaced[c.path] = c.was
		}
	}
	if len(replaced) == 0 {
		return false, nil
	}
	tree, err := p.scratch.with(ctx, "", replaced)
	if err != nil {
		return false, err
	}
	earlier, errRef := p.reader.Commits(ctx, []string{replacedRef})
	if err := cmp.Or(errRef, p.handOver(ctx, tree)); err != nil {
		return false, err
	}
	commit, err := p.user.Set("user.name=Sandstile", "user.email=sandstile@invalid").
		Text(ctx, strings.NewReader("Replaced by the changes of "+session+"\n"), slices.Concat([]string{"commit-tree", tree}, parentFlags(earlier))...)
	if err != nil {
		return false, err
	}
	return true, p.user.Do(ctx, nil, "update-ref", replacedRef, commit)
}

// appliedFile is another for each branch, or applying one would take the last one back. A
// branch's name is the sandbox's text, so it is no part of a path.
func (p *part) appliedFile() string {
	name := "sandstile/applied/" + p.sessionID
	if p.takenFrom != "" {
		name += fmt.Sprintf("-%.16x", sha256.Sum256([]byte(p.takenFrom)))
	}
	return name
}

// readApplied returns the sandbox's changed files as they were at the session's last apply.
func (p *part) readApplied(ctx context.Context) (listing, error) {
	content, err := p.reader.ReadFile(ctx, p.appliedFile())
	applied := listing{}
	for record := range strings.SplitSeq(string(content), "\x00") {
		head, name, _ := strings.Cut(record, "\t")
		if mode, id, _ := strings.Cut(head, " "); git.IsID(id) && unsafeName(name) == "" {
			applied[name] = entry{git.Mode(mode), id}
		}
	}
	return applied, err
}

func (p *part) writeApplied(ctx context.Context) error {
	changes, errChanges := p.scratch.changes(ctx, p.start, p.end)
	file, errFile := p.reader.GitPath(ctx, p.appliedFile())
	if err := cmp.Or(errChanges, errFile); err != nil {
		return err
	}
	applied := maps.Clone(p.applied)
	maps.DeleteFunc(applied, func(name string, _ entry) bool { return !p.excludes(name) })
	for _, c := range changes {
		applied[c.path] = c.now
	}
	if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o777), os.WriteFile(file, []byte(strings.Join(applied.records(), "\x00")), 0o666)); err != nil {
		return fmt.Errorf("the changes are applied, but a second apply will not know that: %w", err)
	}
	return nil
}

// ancestor returns the start, with the files that are in the work tree just as the last apply
// left them. So the session's later changes do not conflict with its earlier ones.
func (p *part) ancestor(ctx context.Context) (string, error) {
	now, err := p.scratch.entries(ctx, p.from)
	if err != nil {
		return "", err
	}
	untouched := maps.Clone(p.applied)
	maps.DeleteFunc(untouched, func(name string, e entry) bool {
		there, present := now[name]
		return p.excludes(name) || there != e && (present || e.mode != git.Absent)
	})
	return p.scratch.with(ctx, p.start, untouched)
}
