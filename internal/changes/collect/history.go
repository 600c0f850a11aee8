package collect

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/archive"
	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/gitdir"
)

// A history gives access to the commits and other objects in the agent's git folder. That folder may be broken
// or hostile, so git reads its objects only through scratch folders that have none of its configuration.
type history struct {
	*repository
	git    git.Git
	gitDir string

	agentCommits map[string][]string // the commits that the agent has made or fetched, with their parents
	commitByID   map[string]string   // for each object that the git folder refers to, the commit that it resolves to
	tags         []string            // tag objects that the git folder refers to
	otherObjects []string            // trees and blobs that the git folder refers to
	blobSizes    map[string]int64    // sizes of the agent's blobs
	missing      map[string]bool     // objects that belong in the pack, but are not in it

	uncommitted map[string]git.Change // the user's uncommitted work by path; loaded on first use

	tracedChanges     map[git.Change]bool // cached results of traceConflict
	conflictNameBytes int                 // header space that the names of conflicted files have used
}

// openHistory prepares the scratch folders and finds the agent's commits. It also returns the paths
// that the agent's git tracks in the main work tree, whose new objects are written to mainGitDir.
func (r *repository) openHistory(ctx context.Context, mainGitDir string) (h *history, tracked []string, err error) {
	ctx, cancel := r.withTimeout(ctx, openHistoryTimeout)
	defer cancel()
	h = &history{
		repository:    r,
		gitDir:        filepath.Join(r.tempDir, "history"),
		agentCommits:  map[string][]string{},
		commitByID:    map[string]string{},
		tracedChanges: map[git.Change]bool{},
	}
	h.git, err = h.initScratch(ctx, h.gitDir, r.tempDir, mainGitDir)
	if err != nil {
		return nil, nil, err
	}
	for _, w := range r.worktrees {
		w.git, err = h.gitWithIndexCopy(ctx, w)
		if err != nil {
			return nil, nil, err
		}
	}
	main := r.worktrees[0]
	tracked, err = main.git.OutputRecords(ctx, "ls-files", "-z")
	if err != nil {
		return nil, nil, err
	}
	if err := h.findCommits(ctx); err != nil || main.head == "" {
		return h, tracked, err
	}
	committed, err := h.git.OutputRecords(ctx, "ls-tree", "-z", "-r", "--name-only", main.head, "--")
	return h, append(tracked, committed...), err
}

// initScratch creates a scratch git folder that can read the objects of the start, of the agent and of alternates.
func (h *history) initScratch(ctx context.Context, gitDir, workTree string, alternates ...string) (git.Git, error) {
	g, err := h.start.InitScratch(ctx, gitDir, workTree, append(alternates, h.startGitDir(), h.agentGitDir())...)
	if err != nil {
		return git.Git{}, err
	}
	return g, git.WriteLines(gitDir, "shallow", slices.Concat(h.start.Shallow, h.agentShallow())...)
}

// agentShallow returns the commits at which the history that the agent has fetched is cut off.
func (h *history) agentShallow() []string {
	ids := git.ParseIDs(h.snapshot.Files.Text("shallow"))
	return slices.DeleteFunc(ids, func(id string) bool { return slices.Contains(h.start.Shallow, id) })
}

// gitWithIndexCopy returns a git that has a new copy of a worktree's index, and shares h's objects.
func (h *history) gitWithIndexCopy(ctx context.Context, w *worktree) (git.Git, error) {
	gitDir, err := os.MkdirTemp(h.tempDir, "index")
	if err != nil {
		return git.Git{}, err
	}
	workTree := h.tempDir
	if w.present {
		workTree = h.layout.LocalPath(w.location)
	}
	g, err := h.initScratch(ctx, gitDir, workTree)
	g = g.WithEnv("GIT_OBJECT_DIRECTORY=" + filepath.Join(h.gitDir, "objects"))
	return g, errors.Join(err, h.snapshot.Files.CopyIndex(w.dir, gitDir))
}

// savedRefs returns the refs that a resume restores: all branches, and any other ref that the agent has created,
// moved or deleted. A resume takes the remaining refs from the user's repository as it is at that time.
func (h *history) savedRefs() []gitdir.SavedRef {
	var refs []gitdir.SavedRef
	for name, now := range h.snapshot.Refs {
		if was := h.start.Given[name]; now != was || strings.HasPrefix(name, git.BranchPrefix) {
			refs = append(refs, gitdir.SavedRef{Name: name, Was: was, Now: now})
		}
	}
	for name, was := range h.start.Given {
		if h.snapshot.Refs[name] == "" {
			refs = append(refs, gitdir.SavedRef{Name: name, Was: was})
		}
	}
	slices.SortFunc(refs, func(a, b gitdir.SavedRef) int { return strings.Compare(a.Name, b.Name) })
	return refs
}

// findCommits resolves every object that the git folder refers to, and tells the agent's commits from the user's.
func (h *history) findCommits(ctx context.Context) error {
	ids := h.snapshot.MentionedIDs()
	for _, ref := range h.savedRefs() {
		if git.IsID(ref.Now) {
			ids = append(ids, ref.Now)
		}
	}
	var queries []string
	for _, id := range ids {
		queries = append(queries, id, id+"^{commit}")
	}
	objects, err := h.git.Objects(ctx, queries)
	if err != nil {
		return err
	}
	for pair := range slices.Chunk(objects, 2) {
		object, commit := pair[0], pair[1]
		switch object.Type {
		case "tag":
			h.tags = append(h.tags, object.ID)
		case "tree", "blob":
			h.otherObjects = append(h.otherObjects, object.ID)
		}
		if commit.ID != "" {
			h.commitByID[object.ID] = commit.ID
		}
	}
	for _, w := range h.worktrees {
		if w.head != "" && h.commitByID[w.head] != w.head {
			return fmt.Errorf("%w: %s leads to no commit", gitdir.ErrUnknownFormat, path.Join(w.dir, "HEAD"))
		}
		for i, id := range w.heads { // MERGE_HEAD may name a tag.
			w.heads[i] = h.commitByID[id]
		}
	}

	revisions := slices.Concat(slices.Sorted(maps.Values(h.commitByID)), git.Negate(h.start.Tips))
	out, err := h.git.Output(ctx, git.Lines(revisions), "rev-list", "--parents", "--stdin")
	for line := range strings.Lines(out) {
		ids := strings.Fields(line)
		h.agentCommits[ids[0]] = ids[1:]
	}
	return err
}

func (h *history) isAgentCommit(commit string) bool {
	_, ok := h.agentCommits[commit]
	return ok
}

// An ancestry is the agent's part of the history of some commits.
type ancestry struct {
	agentCommits map[string]bool
	boundary     []string // the user's commits at which the walk stopped, first parents first
}

// walk follows the history of heads, depth first, until it reaches the user's commits. It ignores empty heads.
func (h *history) walk(heads ...string) ancestry {
	a := ancestry{agentCommits: map[string]bool{}}
	seen := map[string]bool{"": true}
	stack := slices.Clone(heads)
	slices.Reverse(stack)
	for len(stack) > 0 {
		id := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		if seen[id] {
			continue
		}
		seen[id] = true
		if !h.isAgentCommit(id) {
			a.boundary = append(a.boundary, id)
			continue
		}
		a.agentCommits[id] = true
		for _, parent := range slices.Backward(h.agentCommits[id]) {
			stack = append(stack, parent)
		}
	}
	return a
}

// independentCommits returns those of commits that are not ancestors of the others. It returns none if g lacks one of them.
func independentCommits(ctx context.Context, g git.Git, commits []string) []string {
	out, _ := g.Output(ctx, nil, append([]string{"merge-base", "--independent"}, commits...)...)
	return strings.Fields(out)
}

// mergedParents returns the parents that a commit needs besides base in order to have all of ancestors in its history.
func mergedParents(ctx context.Context, g git.Git, base string, ancestors []string) []string {
	isBase := func(id string) bool { return id == base }
	commits := slices.DeleteFunc(slices.Clone(ancestors), isBase)
	if len(commits) == 0 {
		return nil
	}
	if base != "" {
		commits = append(commits, base)
	}
	parents := slices.DeleteFunc(independentCommits(ctx, g, commits), isBase)
	slices.Sort(parents)
	return parents[:min(len(parents), archive.MaxParents)]
}

// maxTextBytes is the size of the largest file that is compared or merged line by line.
const maxTextBytes = 16 << 20

// readText returns the content of a regular file, and whether it is text. The content is "" for
// any other entry, and for a file that is missing or too large.
func (h *history) readText(ctx context.Context, file git.Entry) (content string, isText bool, _ error) {
	if !file.IsFile() {
		return "", false, nil
	}
	objects, err := h.git.Objects(ctx, []string{file.ID})
	if err != nil || objects[0].ID == "" || objects[0].Size > maxTextBytes {
		return "", false, err
	}
	var out strings.Builder
	if err := h.git.Run(ctx, nil, &out, "cat-file", "blob", file.ID); err != nil {
		return "", false, err
	}
	return out.String(), !strings.Contains(out.String(), "\x00"), nil
}

// editTree returns a copy of tree in which the given entries are replaced or removed. Tree may be a commit, or "" for the empty tree.
func (h *history) editTree(ctx context.Context, tree string, entries git.Entries) (string, error) {
	tree, err := h.git.OrEmptyTree(ctx, tree)
	if err != nil || len(entries) == 0 {
		return tree, err
	}
	if err := h.git.Exec(ctx, nil, "read-tree", tree); err != nil {
		return "", err
	}
	if err := h.git.ExecWithRecords(ctx, entries.IndexInfo(), "update-index", "-z", "--index-info"); err != nil {
		return "", err
	}
	return h.git.Output(ctx, nil, "write-tree", "--missing-ok")
}
