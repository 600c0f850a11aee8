package repo

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
)

// A history is what the agent has in git. The agent's folder may be broken or hostile, so git
// sees its objects only through scratch folders that have none of its configuration.
type history struct {
	*repository
	git    git.Git
	gitDir string

	own     map[string][]string // the agent's commits, with their parents
	commits map[string]string   // the commit that each of its ids leads to, if any
	tags    []string            // the tag objects that it leads to
	loose   []string            // likewise, trees and blobs
	sizes   map[string]int64    // of the blobs that the pack has
	lacking map[string]bool     // the objects that the pack should have, and has not

	uncommitted map[string]change // the user's, by path
	search      conflictSearch
}

// openHistory also returns the paths that the agent's git tracks in the main work tree. The
// trees of that are in mainDir.
func (r *repository) openHistory(ctx context.Context, mainDir string) (h *history, tracked []string, err error) {
	ctx, done := r.limitTime(ctx, openTimeout)
	defer done()
	h = &history{repository: r, gitDir: filepath.Join(r.scratch, "history"), own: map[string][]string{}, commits: map[string]string{}}
	h.search.traced = map[change]bool{}
	if h.git, err = h.borrowAll(ctx, h.gitDir, r.scratch, mainDir); err != nil {
		return nil, nil, err
	}
	for _, w := range r.worktrees {
		if w.git, err = h.withIndexOf(ctx, w, "index"); err != nil {
			return nil, nil, err
		}
	}
	main := r.worktrees[0]
	if tracked, err = main.git.List(ctx, "ls-files", "-z"); err != nil {
		return nil, nil, err
	}
	if err := h.findCommits(ctx); err != nil || main.head == "" {
		return h, tracked, err
	}
	committed, err := h.git.List(ctx, "ls-tree", "-z", "-r", "--name-only", main.head, "--")
	return h, append(tracked, committed...), err
}

// borrowAll is borrow with the agent's objects too.
func (h *history) borrowAll(ctx context.Context, gitDir, workTree string, lenders ...string) (git.Git, error) {
	g, err := h.borrow(ctx, gitDir, workTree, append(lenders, h.startDir(), h.agentDir())...)
	if err != nil {
		return git.Git{}, err
	}
	return g, writeLines(gitDir, "shallow", slices.Concat(h.Shallow, h.ownShallow())...)
}

// ownShallow returns where the history that the agent has fetched is cut off.
func (h *history) ownShallow() []string {
	return slices.DeleteFunc(idsIn(h.snapshot.files["shallow"].Content), func(id string) bool { return slices.Contains(h.Shallow, id) })
}

// withIndexOf returns a git that has a new copy of a worktree's index, and shares h's objects.
func (h *history) withIndexOf(ctx context.Context, w *worktree, purpose string) (git.Git, error) {
	gitDir, err := os.MkdirTemp(h.scratch, purpose)
	if err != nil {
		return git.Git{}, err
	}
	workTree := h.scratch
	if w.present {
		workTree = h.at.here(w.at)
	}
	g, err := h.borrowAll(ctx, gitDir, workTree)
	return g.With("GIT_OBJECT_DIRECTORY=" + filepath.Join(h.gitDir, "objects")), errors.Join(err, h.snapshot.writeIndex(w.dir, gitDir))
}

// keptRefs returns the refs that a resume puts back: all branches, and whatever else the agent
// has made, moved or deleted. The user's other refs come from their repository as it is by then.
func (h *history) keptRefs() (refs []keptRef) {
	for name, now := range h.snapshot.refs {
		if was := h.Given[name]; now != was || strings.HasPrefix(name, git.BranchPrefix) {
			refs = append(refs, keptRef{name, was, now})
		}
	}
	for name, was := range h.Given {
		if h.snapshot.refs[name] == "" {
			refs = append(refs, keptRef{Name: name, Was: was})
		}
	}
	slices.SortFunc(refs, func(a, b keptRef) int { return strings.Compare(a.Name, b.Name) })
	return refs
}

// findCommits tells the agent's commits from the user's, among all that its git folder leads to.
func (h *history) findCommits(ctx context.Context) error {
	words := h.snapshot.mentioned()
	for _, ref := range h.keptRefs() {
		if git.IsID(ref.Now) {
			words = append(words, ref.Now)
		}
	}
	var questions []string
	for _, word := range words {
		questions = append(questions, word, word+"^{commit}")
	}
	answers, err := describeObjects(ctx, h.git, questions)
	if err != nil {
		return err
	}
	for pair := range slices.Chunk(answers, 2) {
		object, commit := pair[0], pair[1]
		switch object.kind {
		case "tag":
			h.tags = append(h.tags, object.id)
		case "tree", "blob":
			h.loose = append(h.loose, object.id)
		}
		if commit.id != "" {
			h.commits[object.id] = commit.id
		}
	}
	for _, w := range h.worktrees {
		if w.head != "" && h.commits[w.head] != w.head {
			return fmt.Errorf("%w: %s leads to no commit", errNoRepository, path.Join(w.dir, "HEAD"))
		}
		for i, id := range w.heads { // a merge may be of a tag
			w.heads[i] = h.commits[id]
		}
	}

	revisions := slices.Concat(slices.Sorted(maps.Values(h.commits)), negated(h.Tips))
	own, err := h.git.Text(ctx, git.Lines(revisions), "rev-list", "--parents", "--stdin")
	for line := range strings.Lines(own) {
		ids := strings.Fields(line)
		h.own[ids[0]] = ids[1:]
	}
	return err
}

func negated(ids []string) (revisions []string) {
	for _, id := range ids {
		revisions = append(revisions, "^"+id)
	}
	return revisions
}

func (h *history) isOwn(commit string) bool {
	_, own := h.own[commit]
	return own
}

// An ancestry is the history of some commits, as far as it is the agent's.
type ancestry struct {
	own     map[string]bool
	entries []string // where it enters the user's history, by first parents first
}

func (h *history) walk(heads ...string) ancestry {
	a, seen := ancestry{own: map[string]bool{}}, map[string]bool{"": true}
	stack := slices.Clone(heads)
	for slices.Reverse(stack); len(stack) > 0; {
		id := stack[len(stack)-1]
		if stack = stack[:len(stack)-1]; seen[id] {
			continue
		}
		if seen[id] = true; h.isOwn(id) {
			a.own[id] = true
			for _, parent := range slices.Backward(h.own[id]) {
				stack = append(stack, parent)
			}
		} else {
			a.entries = append(a.entries, id)
		}
	}
	return a
}

// remainder stands for the agent's commits, if none of them holds work that could be taken out.
func (h *history) remainder() version {
	digest := sha256.Sum256(git.Lines(slices.Sorted(maps.Keys(h.own))).Bytes())
	return version{Kind: Commits, ID: fmt.Sprintf("%.20x", digest), Commits: len(h.own)}
}

// independent returns those of commits that none of the others leads to, or none if g lacks one.
func independent(ctx context.Context, g git.Git, commits []string) []string {
	if len(commits) == 0 {
		return nil
	}
	out, err := g.Text(ctx, nil, append([]string{"merge-base", "--independent"}, commits...)...)
	if err != nil {
		return nil
	}
	return strings.Fields(out)
}

// parentsBeside returns those of merged that neither base nor another of them leads to.
func parentsBeside(ctx context.Context, g git.Git, base string, merged []string) []string {
	isBase := func(id string) bool { return id == base }
	if merged = slices.DeleteFunc(slices.Clone(merged), isBase); len(merged) == 0 {
		return nil
	}
	if base != "" {
		merged = append(merged, base)
	}
	parents := slices.Sorted(slices.Values(slices.DeleteFunc(independent(ctx, g, merged), isBase)))
	return parents[:min(len(parents), maxParents)]
}
