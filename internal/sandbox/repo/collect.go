package repo

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/git"
)

const changesPatch = "changes.patch"

// Collect writes the changes in each repository, for [Read] and for a resume. It writes
// to neither folder, and fails rather than leave out a file that it cannot read.
func Collect(ctx context.Context, w io.Writer, at Layout) error {
	starts, err := at.readStarts()
	if err != nil {
		return err
	}
	if _, err := io.WriteString(w, firstLine); err != nil {
		return err
	}
	for _, s := range starts {
		if err := collectOne(ctx, w, s, at); err != nil {
			return fmt.Errorf("collecting the changes in %s: %w", s.Name, err)
		}
	}
	_, err = io.WriteString(w, lastLine)
	return err
}

func collectOne(ctx context.Context, w io.Writer, s start, at Layout) (err error) {
	scratch, err := os.MkdirTemp("", "sandstile-collect-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()

	dir, startDir, gitDir := filepath.Join(at.Repos, s.Name), filepath.Join(at.Start, s.Name), filepath.Join(scratch, "git")
	switch info, err := os.Lstat(dir); {
	case errors.Is(err, os.ErrNotExist):
		dir = filepath.Join(scratch, "empty")
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
	case err != nil:
		return err
	case !info.IsDir():
		return fmt.Errorf("%s is no longer a folder; move the repository back there", dir)
	}
	g, err := s.borrow(ctx, gitDir, dir, startDir)
	if err != nil {
		return err
	}
	if err := errors.Join(copyIndex(gitDir, startDir), os.WriteFile(filepath.Join(gitDir, excludeFile), s.Exclude, 0o644)); err != nil {
		return err
	}

	added, merged := s.askAgent(ctx, filepath.Join(scratch, "agent"), dir, startDir)
	tree, err := s.currentTree(ctx, g, added)
	if err != nil {
		return err
	}
	if err := writePatch(ctx, g, gitDir, changesPatch, s.Tree, tree); err != nil {
		return err
	}
	h := header{Name: s.Name, origin: origin{Branch: s.Branch, Base: s.Base, Parents: s.parents(ctx, g, merged)}}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return writeRecord(w, h, filepath.Join(startDir, startPatch), filepath.Join(gitDir, changesPatch))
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
	return g, errors.Join(writeLines(gitDir, borrowed, folders...), writeLines(gitDir, "shallow", s.Shallow...))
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

// currentTree stores the work tree. Of its ignored files, it takes those that were
// there at the start and those that the agent has added.
func (s start) currentTree(ctx context.Context, g git.Git, added []string) (string, error) {
	work, err := openFolder(g.Dir)
	if err != nil {
		return "", err
	}
	defer work.Close()
	tracked, err := removeAbsent(ctx, g, work)
	if err != nil {
		return "", err
	}
	untracked, err := allUntracked(ctx, g)
	if err != nil {
		return "", err
	}
	started, err := g.List(ctx, "ls-tree", "-z", "-r", "--name-only", s.Tree)
	if err != nil {
		return "", err
	}
	settled := setOf(slices.Concat(tracked, s.Extra))
	others, _, err := work.files(slices.DeleteFunc(slices.Concat(untracked, started, added), func(name string) bool { return settled[name] }))
	if err != nil {
		return "", err
	}
	return writeTree(ctx, g, append(tracked, others...))
}

// allUntracked includes the files of repositories in subfolders. Git looks into such a
// folder once the index has an entry below it, so each gets one for the while.
func allUntracked(ctx context.Context, g git.Git) ([]string, error) {
	all := func(entry) bool { return true }
	var placed []entry
	seen := map[string]bool{}
	for {
		names, err := untrackedOf(ctx, g)
		if err != nil {
			return nil, err
		}
		nested := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
			dir, ok := strings.CutSuffix(name, "/")
			return !ok || !inWorkTree(dir)
		})
		if len(nested) == 0 {
			return names, removeEntries(ctx, g, pathsOf(placed, all))
		}
		blob, err := g.EmptyID(ctx, "blob")
		if err != nil {
			return nil, err
		}
		for _, dir := range nested {
			if seen[dir] {
				return nil, fmt.Errorf("git does not look into %q; remove the .git there", dir)
			}
			seen[dir] = true
			placed = append(placed, entry{Mode: git.Executable, ID: blob, Stage: "0", Path: dir + rand.Text()})
		}
		if err := addEntries(ctx, g, placed, all); err != nil {
			return nil, err
		}
	}
}

func writeRecord(w io.Writer, h header, startFile, patchFile string) error {
	start, err := os.Open(startFile)
	if err != nil {
		return err
	}
	defer start.Close()
	patch, err := os.Open(patchFile)
	if err != nil {
		return err
	}
	defer patch.Close()
	startInfo, err1 := start.Stat()
	patchInfo, err2 := patch.Stat()
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	h.StartSize, h.Size = startInfo.Size(), patchInfo.Size()
	if err := json.NewEncoder(w).Encode(h); err != nil {
		return err
	}
	_, err = io.Copy(w, io.MultiReader(start, patch))
	return err
}
