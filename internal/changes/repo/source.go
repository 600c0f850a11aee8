package repo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
)

// A Source is a repository on the host.
type Source struct {
	Name  string   `json:"name"`            // its folder under /repos
	Dir   string   `json:"dir"`             // the top of its work tree
	Extra []string `json:"extra,omitempty"` // what --copy names, as slash paths inside Dir

	Merging bool `json:"merging,omitempty"` // the user's uncommitted work was a merge
	Issue   int  `json:"issue,omitempty"`   // the one that the sandbox works on
	Fix     *Fix `json:"fix,omitempty"`
}

// A Fix is a branch elsewhere. The sandbox starts from it in place of the user's work tree,
// and its changes are pushed nowhere else.
type Fix struct {
	Remote      string `json:"remote"`
	Fork        string `json:"fork,omitempty"` // as owner/name, if Branch is there and not on Remote
	Branch      string `json:"branch"`
	Head        string `json:"head"`           // where Branch was at the start
	Into        string `json:"into,omitempty"` // the branch of Remote that it is to be merged into
	PullRequest int    `json:"pull_request,omitempty"`
}

// Find returns the repositories that dirs are in, each once, and gives each path in
// copies to the one that holds it. Relative paths start at the working folder.
func Find(ctx context.Context, dirs, copies []string) ([]Source, error) {
	var sources []Source
	taken := map[string]bool{}
	for _, dir := range dirs {
		top, err := topLevel(ctx, dir)
		if err != nil {
			return nil, err
		}
		merging, err := git.Reader(top).ReadFile(ctx, "MERGE_HEAD")
		if err != nil {
			return nil, err
		}
		if sourceAt(sources, top) == nil {
			sources = append(sources, Source{Name: freeName(filepath.Base(top), taken), Dir: top, Merging: len(merging) > 0})
		}
	}
	for _, name := range copies {
		if err := assign(sources, name); err != nil {
			return nil, fmt.Errorf("--copy %s: %w", name, err)
		}
	}
	return sources, nil
}

func topLevel(ctx context.Context, dir string) (string, error) {
	dir, err := absolute(dir)
	if err != nil {
		return "", err
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return "", fmt.Errorf("%s is not a folder; name a git repository with --repo", dir)
	}
	top, err := git.Reader(dir).Text(ctx, nil, "rev-parse", "--show-toplevel")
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

// absolute does not go by $PWD, which may lead through a link.
func absolute(name string) (string, error) {
	if filepath.IsAbs(name) || filepath.VolumeName(name) != "" || name != "" && os.IsPathSeparator(name[0]) {
		return filepath.Abs(name)
	}
	here, err := os.Getwd()
	if err == nil {
		here, err = filepath.EvalSymlinks(here)
	}
	return filepath.Join(here, name), err
}

// sourceAt compares the folders themselves, since links and letter case give one many names.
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

// assign adds name to the innermost source that holds it.
func assign(sources []Source, name string) error {
	dir, err := absolute(name)
	if err != nil {
		return err
	}
	inside := ""
	source := sourceAt(sources, dir)
	for ; source == nil; source = sourceAt(sources, dir) {
		if dir == filepath.Dir(dir) {
			return errors.New("it is outside the repositories; move it into one, or add its repository with --repo")
		}
		dir, inside = filepath.Dir(dir), path.Join(filepath.Base(dir), inside)
	}
	if err := vetExtra(source.Dir, inside); err != nil {
		return err
	}
	if !slices.Contains(source.Extra, inside) {
		source.Extra = append(source.Extra, inside)
	}
	return nil
}

func vetExtra(dir, name string) error {
	switch {
	case name == "":
		return errors.New("it is a whole repository; name the ignored files or folders that the agent needs")
	case !inWorkTree(name):
		return errors.New("nothing in .git is copied, since it may hold credentials")
	}
	for part := range strings.SplitSeq(name, "/") {
		dir = filepath.Join(dir, part)
		switch info, err := os.Lstat(dir); {
		case errors.Is(err, os.ErrNotExist):
			return errors.New("it does not exist")
		case err != nil:
			return err
		case isLink(info):
			return fmt.Errorf("%s is a link, which is not followed; put a copy in its place", dir)
		case !info.IsDir() && !isFile(info):
			return fmt.Errorf("%s is neither a file nor a folder", dir)
		}
	}
	return nil
}
