package repo

import (
	"context"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sandstile/sandstile/internal/git"
)

// agentTimeout ends a git that waits on a pipe among the agent's refs or objects.
const agentTimeout = 30 * time.Second

// askAgent returns the paths that the agent's git tracks, and the commits from the start
// that its own lead to. Its .git may be gone, broken or hostile, so what cannot be read
// there is no error, and git sees it only through a scratch folder without its configuration.
func (s start) askAgent(ctx context.Context, scratch, workTree, startDir string) (tracked, merged []string) {
	ctx, cancel := context.WithTimeout(ctx, agentTimeout)
	defer cancel()
	agentDir := filepath.Join(workTree, ".git")
	g, err := s.borrow(ctx, scratch, workTree, startDir, agentDir)
	if err != nil {
		return nil, nil
	}

	shown := []string{"index", "packed-refs"}
	children, _ := os.ReadDir(agentDir)
	for _, child := range children {
		name := child.Name()
		if child.Type().IsRegular() && (slices.Contains(shown, name) || strings.HasPrefix(name, "sharedindex.")) {
			_ = os.Symlink(filepath.Join(agentDir, name), filepath.Join(scratch, name))
		}
	}
	tracked, _ = g.List(ctx, "ls-files", "-z")

	heads := idsIn(readSmall(filepath.Join(agentDir, "MERGE_HEAD")))
	if head := agentHead(ctx, g, scratch, agentDir); head != "" {
		committed, _ := g.List(ctx, "ls-tree", "-z", "-r", "--name-only", head, "--")
		tracked, heads = append(tracked, committed...), append(heads, head)
	}
	return tracked, s.reached(ctx, g, heads)
}

// agentHead returns "" if HEAD leads nowhere.
func agentHead(ctx context.Context, g git.Git, scratch, agentDir string) string {
	head := strings.TrimSpace(string(readSmall(filepath.Join(agentDir, "HEAD"))))
	if branch, ok := strings.CutPrefix(head, "ref: "); ok && strings.HasPrefix(branch, git.BranchPrefix) {
		heads := filepath.Join("refs", "heads")
		_ = os.Remove(filepath.Join(scratch, heads))
		_ = os.Symlink(filepath.Join(agentDir, heads), filepath.Join(scratch, heads))
		head, _ = g.LookUp(ctx, "rev-parse", "--quiet", "--verify", branch)
	}
	if !git.IsID(head) {
		return ""
	}
	return head
}

// readSmall returns nothing of a pipe, and only the start of a large file.
func readSmall(name string) []byte {
	if info, err := os.Lstat(name); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.Open(name)
	if err != nil {
		return nil
	}
	defer file.Close()
	content, _ := io.ReadAll(io.LimitReader(file, 16<<10))
	return content
}

// reached returns the commits at which the history of heads enters that of the start.
func (s start) reached(ctx context.Context, g git.Git, heads []string) []string {
	heads, err := g.Commits(ctx, heads)
	if err != nil {
		return nil
	}
	revisions := slices.Clone(heads)
	for _, tip := range s.Tips {
		revisions = append(revisions, "^"+tip)
	}
	own, err := g.Text(ctx, git.Lines(revisions), "rev-list", "--parents", "--stdin")
	if err != nil {
		return nil
	}
	reached := setOf(append(heads, strings.Fields(own)...))
	for line := range strings.Lines(own) {
		delete(reached, strings.Fields(line)[0])
	}
	return slices.Collect(maps.Keys(reached))
}

// parents returns those of merged that neither the base nor another of them leads to.
// Its git has none of the agent's objects, so the agent cannot make one up.
func (s start) parents(ctx context.Context, g git.Git, merged []string) []string {
	isBase := func(id string) bool { return id == s.Base }
	if merged = slices.DeleteFunc(merged, isBase); len(merged) == 0 {
		return nil
	}
	if s.Base != "" {
		merged = append(merged, s.Base)
	}
	independent, err := g.Text(ctx, nil, append([]string{"merge-base", "--independent"}, merged...)...)
	if err != nil {
		return nil
	}
	parents := slices.Sorted(slices.Values(slices.DeleteFunc(strings.Fields(independent), isBase)))
	return parents[:min(len(parents), maxParents)]
}
