package repo

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
)

// A worktree is the main one, or one that the agent has linked to its repository.
type worktree struct {
	dir     string   // that has its HEAD and index, below the git folder; "." for the main one
	branch  string   // in full; "" if HEAD is detached
	head    string   // "" with no commit yet
	heads   []string // that and what is being merged
	at      place
	present bool   // it is a linked one, and is at that place
	outside string // its path in the sandbox, if that is in no volume

	git    git.Git  // in a scratch folder, with a copy of its index
	tree   string   // of its files; "" if it has none
	sparse []string // those in the tree that a sparse checkout leaves out
}

func (w *worktree) isMain() bool { return w.dir == "." }

func (r *repository) findWorktrees() {
	for _, dir := range r.snapshot.linkedDirs() {
		w, name := &worktree{dir: dir}, path.Dir(r.snapshot.text(dir+"/gitdir"))
		if !path.IsAbs(name) {
			name = path.Join(r.at.inSandbox(r.top), ".git", dir, name)
		}
		var inVolume bool
		if w.at, inVolume = r.at.locate(name); !inVolume {
			w.outside = name
			r.noteLeftOut(LeftOut{Path: name, Why: Unreachable})
		} else if info, err := r.at.find(w.at.join(".git")); err != nil {
			r.leaveOut(w.at, Unreadable, 0)
		} else if info != nil && info.Mode().IsRegular() {
			w.present, r.linked[w.at] = true, true
		}
		r.worktrees = append(r.worktrees, w)
	}
	for _, w := range r.worktrees {
		w.branch, w.head = r.snapshot.head(w.dir)
		w.heads = idsIn([]byte(w.head + " " + r.snapshot.text(path.Join(w.dir, "MERGE_HEAD"))))
	}
}

// find is [folder.find] in any volume.
func (at Layout) find(p place) (fs.FileInfo, error) {
	volume, err := openFolder(at.here(place{Root: p.Root}))
	if err != nil {
		return nil, err
	}
	defer volume.Close()
	return volume.find(p.Path)
}

// storeLinked finds the tree of a linked worktree. It starts from a copy of the agent's index,
// whose stat data spares it the files that have not changed.
func (r *repository) storeLinked(ctx context.Context, w *worktree) (err error) {
	if !w.present && w.outside == "" {
		return nil
	}
	g, err := r.history.withIndexOf(ctx, w, "files")
	if err != nil {
		return err
	}
	entries, err := entriesOf(ctx, g)
	if err != nil {
		return err
	}
	if err := markIntended(ctx, g, entries); err != nil {
		return err
	}
	unsettled := pathsOf(entries, func(e entry) bool { return e.Stage != "0" || e.Intended })
	if err := errors.Join(
		removeEntries(ctx, g, unsettled),
		g.Feed(ctx, pathsOf(entries, func(e entry) bool { return e.Assumed && !e.Intended }), "update-index", "-z", "--no-assume-unchanged", "--stdin"),
	); err != nil {
		return err
	}
	if !w.present {
		w.tree, err = g.Text(ctx, nil, "write-tree", "--missing-ok")
		return err
	}
	w.tree, err = r.storeFiles(ctx, g, w, unsettled)
	return err
}

// A reading is that of one worktree's files.
type reading struct {
	*repository
	of   *worktree
	git  git.Git
	work folder
}

// storeFiles brings g's index up to date with the worktree, and returns its tree. That has the
// files in wanted even if they are ignored. A file that is left out stays as the index has it.
func (r *repository) storeFiles(ctx context.Context, g git.Git, w *worktree, wanted []string) (string, error) {
	work, err := openFolder(g.Dir)
	if err != nil {
		return "", err
	}
	defer work.Close()
	read := reading{r, w, g, work}
	indexed, present, err := read.removeAbsent(ctx)
	if err != nil {
		return "", err
	}
	untracked, err := read.untracked(ctx)
	if err != nil {
		return "", err
	}
	if err := g.Do(ctx, nil, "update-index", "-q", "--ignore-submodules", "--refresh"); err != nil {
		return "", err
	}
	changed, err := g.List(ctx, "diff-files", "-z", "--name-only", "--ignore-submodules")
	if err != nil {
		return "", err
	}

	if w.isMain() {
		for _, name := range r.Extra {
			indexed[name] = true
		}
	}
	names := slices.Concat(
		slices.DeleteFunc(changed, func(name string) bool { return !present[name] }),
		slices.DeleteFunc(slices.Concat(untracked, wanted), func(name string) bool { return indexed[name] }))
	if names, err = read.fitting(slices.Compact(slices.Sorted(slices.Values(names)))); err != nil {
		return "", err
	}
	read.findRepositories(ctx)
	// With --remove, a file may vanish meanwhile.
	if err := g.Feed(ctx, names, "update-index", "-z", "--add", "--remove", "--replace", "--stdin"); err != nil {
		return "", err
	}
	return g.Text(ctx, nil, "write-tree", "--missing-ok")
}

// find returns nil for what git could not store. It leaves out what may not be looked at.
func (r reading) find(name string) (info fs.FileInfo, denied bool, err error) {
	if inWorkTree(name) {
		info, err = r.work.find(name)
	}
	if errors.Is(err, fs.ErrPermission) {
		r.leaveOut(r.of.at.join(name), Unreadable, 0)
		return nil, true, nil
	}
	return info, false, err
}

// removeAbsent takes out of the index what is no longer there. It returns the paths that the
// index still has, and those of them that are files.
func (r reading) removeAbsent(ctx context.Context) (indexed, present map[string]bool, _ error) {
	entries, err := entriesOf(ctx, r.git)
	if err != nil {
		return nil, nil, err
	}
	indexed, present = map[string]bool{}, map[string]bool{}
	var absent, skipped []string
	for _, e := range entries {
		switch info, denied, err := r.find(e.Path); {
		case err != nil:
			return nil, nil, err
		case isFile(info):
			if indexed[e.Path], present[e.Path] = true, true; e.Skipped {
				skipped = append(skipped, e.Path)
			}
		case e.Mode == git.Submodule && info != nil && info.IsDir():
			indexed[e.Path] = true
			r.keepPlain(r.of.at.join(e.Path), quietly)
		case denied:
			indexed[e.Path] = true
		case e.Skipped:
			indexed[e.Path], r.of.sparse = true, append(r.of.sparse, e.Path)
		default:
			absent = append(absent, e.Path)
		}
	}
	return indexed, present, errors.Join(removeEntries(ctx, r.git, absent), r.git.Feed(ctx, skipped, "update-index", "-z", "--no-skip-worktree", "--stdin"))
}

// untracked includes the files of repositories in subfolders, but not those of linked worktrees.
// Git looks into such a folder once the index has an entry below it, so each gets one for the while.
func (r reading) untracked(ctx context.Context) ([]string, error) {
	all := func(entry) bool { return true }
	var placed []entry
	seen := map[string]bool{}
	for {
		names, err := r.listUntracked(ctx)
		if err != nil {
			return nil, err
		}
		nested := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
			dir, ok := strings.CutSuffix(name, "/")
			return !ok || !inWorkTree(dir) || r.linked[r.of.at.join(dir)]
		})
		if len(nested) == 0 {
			return names, removeEntries(ctx, r.git, pathsOf(placed, all))
		}
		blob, err := r.git.EmptyID(ctx, "blob")
		if err != nil {
			return nil, err
		}
		for _, dir := range nested {
			if seen[dir] {
				return nil, fmt.Errorf("git does not look into %q; remove the .git there", dir)
			}
			seen[dir] = true
			r.work.known[path.Clean(dir)] = true // for findRepositories, even if it has no file
			placed = append(placed, entry{Mode: git.Executable, ID: blob, Stage: "0", Path: dir + rand.Text()})
		}
		if err := addEntries(ctx, r.git, placed, all); err != nil {
			return nil, err
		}
	}
}

var closedFolder = regexp.MustCompile(`^warning: could not open directory '(.*)/': Permission denied$`)

// listUntracked leaves out the folders that git cannot open.
func (r reading) listUntracked(ctx context.Context) ([]string, error) {
	var options []string
	for {
		names, err := untrackedOf(ctx, r.git, options...)
		failure, ok := errors.AsType[*git.Error](err)
		if !ok {
			return names, err
		}
		match := closedFolder.FindStringSubmatch(failure.Stderr)
		if match == nil {
			return nil, err
		}
		// Git has put a question mark in place of each control character.
		option := "--exclude=/" + strings.ReplaceAll(patternEscaper.Replace(match[1]), `\?`, "?")
		if slices.Contains(options, option) {
			return nil, err
		}
		options = append(options, option)
		r.leaveOut(r.of.at.join(match[1]), Unreadable, 0)
	}
}

// fitting returns those of names that are files, can be read, and have room. It goes by their
// sizes alone, so that a huge file is never read.
func (r reading) fitting(names []string) ([]string, error) {
	var files []sized
	for _, name := range names {
		switch info, _, err := r.find(name); {
		case err != nil:
			return nil, err
		case !isFile(info):
		case !isLink(info) && !canRead(filepath.Join(r.work.Name(), name)):
			r.leaveOut(r.of.at.join(name), Unreadable, info.Size())
		default:
			files = append(files, sized{name, info.Size()})
		}
	}
	kept, left := fit(files, &r.filesRoom, usableRoom)
	for _, file := range left {
		r.leaveOut(r.of.at.join(file.name), TooLarge, file.size)
	}
	names = nil
	for _, file := range kept {
		names = append(names, file.name)
	}
	return slices.Sorted(slices.Values(names)), nil
}

func canRead(name string) bool {
	file, err := os.Open(name)
	if err == nil {
		_ = file.Close()
	}
	return !errors.Is(err, fs.ErrPermission)
}

func (r reading) hasRepository(dir string) bool {
	info, _ := r.work.find(dir + "/.git") // what cannot be looked at is no repository
	return info != nil && !r.linked[r.of.at.join(dir)]
}

// findRepositories keeps the git folder of each repository in a subfolder, whose files are among
// the worktree's. It keeps an ignored one whole, if that is an ignored folder or directly in one.
func (r reading) findRepositories(ctx context.Context) {
	for _, dir := range slices.Sorted(maps.Keys(r.work.known)) {
		if dir != "." && r.hasRepository(dir) {
			r.keepPlain(r.of.at.join(dir+"/.git"), quietly)
		}
	}
	// This lists all that it can, even if it fails on a folder that cannot be opened.
	ignored, _ := untrackedOf(ctx, r.git, "--ignored", "--directory")
	for _, name := range ignored {
		dir, isFolder := strings.CutSuffix(name, "/")
		if !isFolder || !inWorkTree(dir) || r.linked[r.of.at.join(dir)] {
			continue
		}
		if r.hasRepository(dir) {
			r.keepPlain(r.of.at.join(dir), named)
			continue
		}
		children, _ := os.ReadDir(filepath.Join(r.work.Name(), dir)) // nothing that is ignored has to be readable
		for _, child := range children {
			if below := dir + "/" + child.Name(); child.IsDir() && r.hasRepository(below) {
				r.keepPlain(r.of.at.join(below), named)
			}
		}
	}
}
