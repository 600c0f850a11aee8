package repo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/volume"
)

// A Source is a repository on the host that is copied into a sandbox.
type Source struct {
	Name  string   `json:"name"`            // its folder under /repos
	Dir   string   `json:"dir"`             // the top of its work tree
	Extra []string `json:"extra,omitempty"` // the paths given with --copy, slash-separated and relative to Dir

	Merging bool `json:"merging,omitempty"` // the user was in the middle of a merge at the start
	Issue   int  `json:"issue,omitempty"`   // the number of the issue that the sandbox works on
	Fix     *Fix `json:"fix,omitempty"`     // set for a session that was started with --fix
}

// A Fix is an existing branch on a remote. The sandbox starts from that branch instead of the user's
// work tree, and its changes can be pushed only there.
type Fix struct {
	Remote      string `json:"remote"`
	Fork        string `json:"fork,omitempty"` // owner/name, if Branch is in a fork and not on Remote
	Branch      string `json:"branch"`
	Head        string `json:"head"`           // the commit that Branch had at the start
	Into        string `json:"into,omitempty"` // the branch on Remote that Branch is to be merged into
	PullRequest int    `json:"pull_request,omitempty"`
}

// Find returns the repositories that contain dirs, without duplicates. It adds each path in copies to the
// Extra list of the repository that contains it. Relative paths start at the working directory.
func Find(ctx context.Context, dirs, copies []string) ([]Source, error) {
	var sources []Source
	usedNames := map[string]bool{}
	for _, dir := range dirs {
		top, err := findTopLevel(ctx, dir)
		if err != nil {
			return nil, err
		}
		mergeHead, err := git.ReadOnly(top).ReadGitFile(ctx, "MERGE_HEAD")
		if err != nil {
			return nil, err
		}
		if sourceAt(sources, top) == nil {
			sources = append(sources, Source{Name: uniqueName(filepath.Base(top), usedNames), Dir: top, Merging: len(mergeHead) > 0})
		}
	}
	for _, name := range copies {
		if err := addExtra(sources, name); err != nil {
			return nil, fmt.Errorf("--copy %s: %w", name, err)
		}
	}
	return sources, nil
}

// findTopLevel returns the top of the work tree that contains dir.
func findTopLevel(ctx context.Context, dir string) (string, error) {
	dir, err := absolutePath(dir)
	if err != nil {
		return "", err
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return "", fmt.Errorf("%s is not a folder; name a git repository with --repo", dir)
	}
	top, err := git.ReadOnly(dir).Output(ctx, nil, "rev-parse", "--show-toplevel")
	if failure, ok := errors.AsType[*git.Error](err); ok {
		switch {
		case strings.Contains(failure.Stderr, "not a git repository"):
			return "", fmt.Errorf("%s is not in a git repository; run git init there, or name one with --repo", dir)
		case strings.Contains(failure.Stderr, "must be run in a work tree"):
			return "", fmt.Errorf("%s is a bare repository or a .git folder; name a checkout with --repo", dir)
		}
		return "", fmt.Errorf("in %s: %w", dir, err)
	}
	return filepath.FromSlash(top), err
}

// absolutePath is like [filepath.Abs], but resolves the symlinks in the working directory first. $PWD may
// lead through a symlink, and ".." would then name the wrong folder.
func absolutePath(name string) (string, error) {
	if filepath.IsAbs(name) || filepath.VolumeName(name) != "" || name != "" && os.IsPathSeparator(name[0]) {
		return filepath.Abs(name)
	}
	workDir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	workDir, err = filepath.EvalSymlinks(workDir)
	return filepath.Join(workDir, name), err
}

// sourceAt returns the source whose work tree is dir, or nil. It compares the folders themselves,
// because symlinks and case-insensitive file systems give one folder many names.
func sourceAt(sources []Source, dir string) *Source {
	info, err := os.Stat(dir)
	if err != nil {
		return nil
	}
	for i := range sources {
		if top, err := os.Stat(sources[i].Dir); err == nil && os.SameFile(info, top) {
			return &sources[i]
		}
	}
	return nil
}

// addExtra adds a path to the Extra list of the innermost source that contains it.
func addExtra(sources []Source, name string) error {
	dir, err := absolutePath(name)
	if err != nil {
		return err
	}
	relative := ""
	source := sourceAt(sources, dir)
	for source == nil {
		if dir == filepath.Dir(dir) {
			return errors.New("it is outside the repositories; move it into one, or add its repository with --repo")
		}
		relative = path.Join(filepath.Base(dir), relative)
		dir = filepath.Dir(dir)
		source = sourceAt(sources, dir)
	}
	if err := validateExtra(source.Dir, relative); err != nil {
		return err
	}
	if !slices.Contains(source.Extra, relative) {
		source.Extra = append(source.Extra, relative)
	}
	return nil
}

// validateExtra returns an error unless name is a file or folder in the work tree dir that is reached without a symlink.
func validateExtra(dir, name string) error {
	switch {
	case name == "":
		return errors.New("it is a whole repository; name the ignored files or folders that the agent needs")
	case !volume.IsWorkTreePath(name):
		return errors.New("nothing in .git is copied, since it may hold credentials")
	}
	for part := range strings.SplitSeq(name, "/") {
		dir = filepath.Join(dir, part)
		switch info, err := os.Lstat(dir); {
		case errors.Is(err, os.ErrNotExist):
			return errors.New("it does not exist")
		case err != nil:
			return err
		case volume.IsSymlink(info):
			return fmt.Errorf("%s is a link, which is not followed; put a copy in its place", dir)
		case !info.IsDir() && !volume.IsFile(info):
			return fmt.Errorf("%s is neither a file nor a folder", dir)
		}
	}
	return nil
}

var unsafeCharacters = regexp.MustCompile(`[^\w.-]+`)

// uniqueName turns a folder's name into a safe repository name that differs from all used ones,
// ignoring case. It adds the result to used, whose keys are in lower case.
func uniqueName(folder string, used map[string]bool) string {
	stem := strings.Trim(unsafeCharacters.ReplaceAllString(folder, "-"), ".-")
	stem = cmp.Or(stem[:min(len(stem), 64)], "repo")
	name := stem
	for n := 2; used[strings.ToLower(name)]; n++ {
		name = stem + "-" + strconv.Itoa(n)
	}
	used[strings.ToLower(name)] = true
	return name
}
