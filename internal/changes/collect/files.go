package collect

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/archive"
	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/volume"
)

// A fileScanner compares the files of one worktree with a scratch index.
type fileScanner struct {
	*repository
	worktree *worktree
	git      git.Git
	dir      volume.Dir
}

// storeFiles updates g's index from the files of a worktree, and returns the resulting tree. The paths in
// forced are stored even if they are ignored. A file that is left out stays as the index has it.
func (r *repository) storeFiles(ctx context.Context, g git.Git, w *worktree, forced []string) (string, error) {
	dir, err := volume.OpenDir(g.Dir)
	if err != nil {
		return "", err
	}
	defer dir.Close()
	s := fileScanner{r, w, g, dir}

	indexed, present, err := s.removeDeleted(ctx)
	if err != nil {
		return "", err
	}
	untracked, err := s.listUntrackedInNested(ctx)
	if err != nil {
		return "", err
	}
	if err := g.Exec(ctx, nil, "update-index", "-q", "--ignore-submodules", "--refresh"); err != nil {
		return "", err
	}
	modified, err := g.OutputRecords(ctx, "diff-files", "-z", "--name-only", "--ignore-submodules")
	if err != nil {
		return "", err
	}

	if w.isMain() {
		// Files from --copy must never get into a patch, so they are treated as already stored.
		for _, name := range r.start.Extra {
			indexed[name] = true
		}
	}
	modified = slices.DeleteFunc(modified, func(name string) bool { return !present[name] })
	added := slices.DeleteFunc(slices.Concat(untracked, forced), func(name string) bool { return indexed[name] })
	names := slices.Concat(modified, added)
	slices.Sort(names)
	names, err = s.selectStorable(slices.Compact(names))
	if err != nil {
		return "", err
	}
	s.findNestedRepositories(ctx)
	if err := g.Stage(ctx, names); err != nil {
		return "", err
	}
	return g.Output(ctx, nil, "write-tree", "--missing-ok")
}

// find returns nil for a path that does not exist or that git could not store. If the permission
// to look at the path is denied, it records the path as left out.
func (s fileScanner) find(name string) (info fs.FileInfo, denied bool, err error) {
	if !volume.IsWorkTreePath(name) {
		return nil, false, nil
	}
	info, err = s.dir.Find(name)
	if errors.Is(err, fs.ErrPermission) {
		s.leaveOut(s.locate(name), archive.Unreadable, 0)
		return nil, true, nil
	}
	return info, false, err
}

func (s fileScanner) locate(name string) volume.Location { return s.worktree.location.Join(name) }

// removeDeleted removes the deleted files from the index. It returns the paths that the index still has,
// and those of them that exist as files.
func (s fileScanner) removeDeleted(ctx context.Context) (indexed, present map[string]bool, _ error) {
	index, err := s.git.ListIndex(ctx)
	if err != nil {
		return nil, nil, err
	}
	indexed, present = map[string]bool{}, map[string]bool{}
	var deleted, skippedButPresent []string
	for _, e := range index {
		info, denied, err := s.find(e.Path)
		switch {
		case err != nil:
			return nil, nil, err
		case volume.IsFile(info):
			present[e.Path] = true
			if e.Skipped {
				skippedButPresent = append(skippedButPresent, e.Path)
			}
		case e.Mode == git.Submodule && info != nil && info.IsDir():
			s.addLooseRoot(s.locate(e.Path), listIfUnchanged)
		case denied:
		case e.Skipped:
			s.worktree.sparse = append(s.worktree.sparse, e.Path)
		default:
			deleted = append(deleted, e.Path)
			continue
		}
		indexed[e.Path] = true
	}
	return indexed, present, errors.Join(
		s.git.RemoveFromIndex(ctx, deleted),
		s.git.ExecWithRecords(ctx, skippedButPresent, "update-index", "-z", "--no-skip-worktree", "--stdin"),
	)
}

// listUntrackedInNested lists the untracked files, including those of repositories in subfolders, but not those of linked
// worktrees. Git looks into a nested repository only if the index has an entry below it, so each gets a temporary entry.
func (s fileScanner) listUntrackedInNested(ctx context.Context) ([]string, error) {
	var placeholders git.Index
	seen := map[string]bool{}
	for {
		names, err := s.listUntracked(ctx)
		if err != nil {
			return nil, err
		}
		nested := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !s.isOwnFolder(name) })
		if len(nested) == 0 {
			return names, s.git.RemoveFromIndex(ctx, placeholders.Paths())
		}
		emptyBlob, err := s.git.EmptyID(ctx, "blob")
		if err != nil {
			return nil, err
		}
		for _, dir := range nested {
			if seen[dir] {
				return nil, fmt.Errorf("git does not look into %q; remove the .git there", dir)
			}
			seen[dir] = true
			// Visiting the folder lets findNestedRepositories see it even if it has no files.
			_, _ = s.dir.HasFolder(path.Clean(dir))
			placeholders = append(placeholders, git.IndexEntry{Mode: git.Executable, ID: emptyBlob, Stage: "0", Path: dir + rand.Text()})
		}
		if err := s.git.AddToIndex(ctx, placeholders); err != nil {
			return nil, err
		}
	}
}

// isOwnFolder reports whether a name from git ls-files is a folder of this worktree, and not a file or a linked worktree.
func (s fileScanner) isOwnFolder(name string) bool {
	dir, isFolder := strings.CutSuffix(name, "/")
	return isFolder && volume.IsWorkTreePath(dir) && !s.linkedWorktrees[s.locate(dir)]
}

var unreadableFolderWarning = regexp.MustCompile(`^warning: could not open directory '(.*)/': Permission denied$`)

// listUntracked lists the untracked files. It records each folder that git cannot open as left out, and tries again without it.
func (s fileScanner) listUntracked(ctx context.Context) ([]string, error) {
	var options []string
	for {
		names, err := s.git.ListUntracked(ctx, options...)
		failure, ok := errors.AsType[*git.Error](err)
		if !ok {
			return names, err
		}
		match := unreadableFolderWarning.FindStringSubmatch(failure.Stderr)
		if match == nil {
			return nil, err
		}
		// Git prints a question mark for each control character, so question marks must stay wildcards.
		option := "--exclude=/" + strings.ReplaceAll(git.EscapePattern(match[1]), `\?`, "?")
		if slices.Contains(options, option) {
			return nil, err
		}
		options = append(options, option)
		s.leaveOut(s.locate(match[1]), archive.Unreadable, 0)
	}
}

// selectStorable returns those of names that are readable files and fit the budget. It decides by
// their sizes alone, so a huge file is never read.
func (s fileScanner) selectStorable(names []string) ([]string, error) {
	var files []string
	sizes := map[string]int64{}
	for _, name := range names {
		switch info, _, err := s.find(name); {
		case err != nil:
			return nil, err
		case !volume.IsFile(info):
		case !volume.IsSymlink(info) && !canRead(filepath.Join(s.dir.Name(), name)):
			s.leaveOut(s.locate(name), archive.Unreadable, info.Size())
		default:
			files = append(files, name)
			sizes[name] = info.Size()
		}
	}
	kept, dropped := fitBudget(files, func(name string) int64 { return sizes[name] }, &s.fileBudget, trimmedWorkTreeBytes)
	for _, name := range dropped {
		s.leaveOut(s.locate(name), archive.TooLarge, sizes[name])
	}
	return kept, nil
}

func (s fileScanner) isNestedRepository(dir string) bool {
	info, _ := s.dir.Find(dir + "/.git") // A folder that cannot be read does not count as a repository.
	return info != nil && !s.linkedWorktrees[s.locate(dir)]
}

// findNestedRepositories stores the repositories in subfolders as loose files. Usually only the .git is needed, because
// the other files are in the worktree's tree. An ignored repository is stored whole, if it is an ignored
// folder itself or directly inside one.
func (s fileScanner) findNestedRepositories(ctx context.Context) {
	for _, dir := range s.dir.VisitedFolders() {
		if dir != "." && s.isNestedRepository(dir) {
			s.addLooseRoot(s.locate(dir+"/.git"), listIfUnchanged)
		}
	}
	// Ignored files need not be readable, and git lists what it can even if it fails on a folder.
	ignored, _ := s.git.ListUntracked(ctx, "--ignored", "--directory")
	for _, name := range ignored {
		if !s.isOwnFolder(name) {
			continue
		}
		dir := strings.TrimSuffix(name, "/")
		if s.isNestedRepository(dir) {
			s.addLooseRoot(s.locate(dir), listAlways)
			continue
		}
		children, _ := os.ReadDir(filepath.Join(s.dir.Name(), dir))
		for _, child := range children {
			if subdir := dir + "/" + child.Name(); child.IsDir() && s.isNestedRepository(subdir) {
				s.addLooseRoot(s.locate(subdir), listAlways)
			}
		}
	}
}
