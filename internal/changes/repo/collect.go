package repo

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sandstile/sandstile/internal/changes/git"
)

const (
	changesPatch = "changes.patch"
	// collectTries is how often the work is read while the agent keeps changing it underfoot.
	collectTries = 3
	// These end a git that waits on a pipe among the agent's objects, in time to store the rest.
	openTimeout    = time.Minute
	historyTimeout = 5 * time.Minute
)

var errTooSlow = errors.New("git took too long over the agent's objects")

// Collect writes all of the agent's work, for [Read] and for a resume. It writes to none of
// the volumes. It names each file that it leaves out because it is too large or cannot be read.
func Collect(ctx context.Context, w io.Writer, at Layout) error {
	starts, err := at.readStarts()
	if err != nil {
		return err
	}
	for try := 1; ; try++ {
		if again, err := collectOnce(ctx, w, at, starts, try == collectTries); !again {
			return err
		}
	}
}

// collectOnce writes nothing and asks for another try if the agent may have got in its way. Work
// that moves from the files into git meanwhile, as with git stash, would be seen in neither.
func collectOnce(ctx context.Context, w io.Writer, at Layout, starts []start, last bool) (again bool, err error) {
	scratch, err := os.MkdirTemp("", "sandstile-collect-")
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()

	c := &collection{at: at, linked: map[place]bool{}, filesRoom: cmp.Or(at.Room, MaxRoom), objectsRoom: cmp.Or(at.ObjectsRoom, MaxRoom), patchesRoom: maxPatches}
	for _, s := range starts {
		c.repositories = append(c.repositories, &repository{collection: c, start: s, scratch: filepath.Join(scratch, s.Name), top: place{Path: s.Name}})
	}
	err = c.gather(ctx)
	switch {
	case ctx.Err() != nil:
		return false, context.Cause(ctx)
	case !last && !c.slow && (err != nil || slices.ContainsFunc(c.repositories, (*repository).hasMoved)):
		return true, nil
	case err != nil:
		return false, err
	}
	return false, c.write(w)
}

// A collection is one reading of the agent's work.
type collection struct {
	at           Layout
	repositories []*repository
	linked       map[place]bool // the linked worktrees of them all
	plain        []plainFile
	slow         bool // a timeout has passed, so there is no time for another try

	filesRoom, objectsRoom, patchesRoom int64 // the bytes that are left
}

// A repository is one's share of a collection.
type repository struct {
	*collection
	start
	scratch string
	top     place

	snapshot  *snapshot   // nil if the agent's git folder is gone or cannot be read
	worktrees []*worktree // the main one first
	history   *history    // nil if it cannot be stored
	folders   []plainFolder

	header  header
	patches []string // the files that follow the header
}

func (c *collection) gather(ctx context.Context) error {
	// The work trees come first, so that nothing else takes their room.
	steps := []func(*repository, context.Context) error{(*repository).look, (*repository).gatherWorkTree, (*repository).gatherHistory}
	for _, step := range steps {
		for _, r := range c.repositories {
			if err := step(r, ctx); err != nil {
				return fmt.Errorf("collecting the changes in %s: %w", r.Name, err)
			}
		}
	}
	if err := c.gatherPlain(); err != nil {
		return err
	}
	for _, r := range c.repositories {
		r.finishHeader()
	}
	return nil
}

func (r *repository) agentDir() string { return r.at.here(r.top.join(".git")) }
func (r *repository) startDir() string { return filepath.Join(r.at.Start, r.Name) }

// look finds the agent's refs and worktrees.
func (r *repository) look(context.Context) (err error) {
	r.header = header{Name: r.Name, origin: origin{Branch: r.Branch, Base: r.Base}}
	r.worktrees = []*worktree{{dir: ".", at: r.top}}
	if r.snapshot, err = takeSnapshot(r.agentDir()); err != nil {
		r.leaveOut(r.top.join(".git"), Unreadable, 0)
	}
	if r.snapshot != nil {
		r.findWorktrees()
	}
	return os.Mkdir(r.scratch, 0o755)
}

func (r *repository) hasMoved() bool {
	now, _ := takeSnapshot(r.agentDir()) // which is nil after an error, as it was the first time
	return !r.snapshot.isLike(now) || r.snapshot != nil && r.history == nil
}

// gatherWorkTree makes the patch of the main work tree. Its git has none of the agent's
// objects, so nothing in the agent's git folder can cost that patch.
func (r *repository) gatherWorkTree(ctx context.Context) error {
	dir, gitDir, main := r.at.here(r.top), filepath.Join(r.scratch, "main"), r.worktrees[0]
	switch info, err := os.Lstat(dir); {
	case errors.Is(err, os.ErrNotExist):
		dir = filepath.Join(r.scratch, "empty")
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
	case err != nil:
		return err
	case !info.IsDir():
		return fmt.Errorf("%s is no longer a folder; move the repository back there", dir)
	}
	g, err := r.borrow(ctx, gitDir, dir, r.startDir())
	if err != nil {
		return err
	}
	if err := copyIndex(gitDir, r.startDir()); err != nil {
		return err
	}
	started, err := g.List(ctx, "ls-tree", "-z", "-r", "--name-only", r.Tree)
	if err != nil {
		return err
	}

	var added, merged []string
	if r.snapshot != nil {
		if r.history, added, err = r.openHistory(ctx, gitDir); err != nil {
			if err := r.giveUpHistory(err); err != nil {
				return err
			}
		} else {
			merged = r.history.walk(main.heads...).entries
		}
	}
	// Of the ignored files, it takes those that were there at the start and those that the agent has added.
	if main.tree, err = r.storeFiles(ctx, g, main, slices.Concat(started, added)); err != nil {
		return err
	}
	r.header.Parents = parentsBeside(ctx, g, r.Base, merged)
	r.patches = []string{filepath.Join(r.startDir(), startPatch), filepath.Join(gitDir, changesPatch)}
	if err := writePatch(ctx, g, gitDir, changesPatch, r.Tree, main.tree); err != nil {
		return err
	}
	return r.header.measure(r.patches[0], r.patches[1])
}

// giveUpHistory leaves the agent's git folder out if that is to blame for err, and returns any other error.
func (r *repository) giveUpHistory(err error) error {
	if !isDamage(err) {
		return err
	}
	r.history = nil
	r.leaveOut(r.top.join(".git"), Unreadable, 0)
	for _, w := range r.worktrees[1:] {
		if w.present {
			r.leaveOut(w.at, Unreadable, 0)
		}
	}
	return nil
}

// limitTime returns a context that ends after timeout.
func (c *collection) limitTime(ctx context.Context, timeout time.Duration) (_ context.Context, done func()) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errTooSlow)
	return ctx, func() {
		c.slow = c.slow || ctx.Err() != nil
		cancel()
	}
}

// isDamage reports whether the agent's files are to blame for err. They are not if git was killed
// or ran out of room.
func isDamage(err error) bool {
	failure, ok := errors.AsType[*git.Error](err)
	return errors.Is(err, errNoRepository) || errors.Is(err, errTooSlow) || errors.Is(err, fs.ErrPermission) ||
		ok && failure.Stderr != "" && !strings.Contains(failure.Stderr, "No space left")
}

// borrow makes a scratch git folder that has the objects of the lenders, and nothing else of theirs.
func (s start) borrow(ctx context.Context, gitDir, workTree string, lenders ...string) (git.Git, error) {
	g, err := git.Init(ctx, gitDir, workTree, s.Format)
	if err != nil {
		return git.Git{}, err
	}
	var folders []string
	for _, lender := range lenders {
		folders = append(folders, filepath.Join(lender, "objects"))
	}
	return g, errors.Join(
		writeLines(gitDir, borrowed, folders...),
		writeLines(gitDir, "shallow", s.Shallow...),
		os.WriteFile(filepath.Join(gitDir, excludeFile), s.Exclude, 0o644),
	)
}

// copyIndex keeps the file's time, by which git knows whose stat data is too recent to trust.
func copyIndex(toDir, fromDir string) error {
	from, to := filepath.Join(fromDir, "index"), filepath.Join(toDir, "index")
	info, err := os.Stat(from)
	if err != nil {
		return err
	}
	content, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return errors.Join(os.WriteFile(to, content, 0o644), os.Chtimes(to, info.ModTime(), info.ModTime()))
}

func (o *origin) measure(startFile, patchFile string) error {
	start, errStart := os.Stat(startFile)
	patch, errPatch := os.Stat(patchFile)
	if err := errors.Join(errStart, errPatch); err != nil {
		return err
	}
	o.StartSize, o.Size = start.Size(), patch.Size()
	return nil
}

// finishHeader sees to it that a repository which holds any work never looks unchanged.
func (r *repository) finishHeader() {
	h := &r.header
	if h.Size == 0 {
		onlyIndexes := !slices.ContainsFunc(h.Versions, func(v version) bool { return v.Kind != Index })
		for i, v := range h.Versions {
			h.Versions[i].Included = v.Kind == Index && !onlyIndexes
		}
	}
	if h.Size == 0 && len(h.Versions) == 0 && r.history != nil && len(r.history.own) > 0 {
		h.Versions = append(h.Versions, r.history.remainder())
	}
	h.Versions = h.Versions[:min(len(h.Versions), maxListed)] // those with patches come first, and are fewer
}

func (c *collection) write(w io.Writer) error {
	if _, err := io.WriteString(w, firstLine); err != nil {
		return err
	}
	for _, r := range c.repositories {
		if err := json.NewEncoder(w).Encode(r.header); err != nil {
			return err
		}
		for _, name := range r.patches {
			if err := copyFile(w, name); err != nil {
				return err
			}
		}
	}
	if err := c.writeState(stateWriter{w}); err != nil {
		return err
	}
	_, err := io.WriteString(w, lastLine)
	return err
}

func copyFile(w io.Writer, name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(w, file)
	return err
}
