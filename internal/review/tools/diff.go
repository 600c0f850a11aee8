package tools

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/sandstile/sandstile/internal/changes/git"
)

// A scratchIndex is a temporary git index of the work tree that includes untracked files. Its git
// reads no configuration, and its attributes are overridden, so nothing in the repository can hide a
// change.
type scratchIndex struct {
	mu     sync.Mutex
	folder string // empty until the first diff
	git    git.Git
}

func (x *scratchIndex) create(ctx context.Context, dir string) error {
	reader := git.ReadOnly(dir)
	exclude, errExclude := reader.ReadGitFile(ctx, git.ExcludeFile)
	tracked, errTracked := reader.OutputRecords(ctx, "ls-files", "-z", "--stage")
	if err := cmp.Or(errExclude, errTracked); err != nil {
		return err
	}
	var err error
	x.folder, err = os.MkdirTemp("", "sandstile-tools-")
	if err != nil {
		return err
	}
	x.git, err = git.InitWithAlternates(ctx, x.folder, dir, reader)
	if err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(filepath.Join(x.folder, git.ExcludeFile), exclude, 0o600),
		git.WriteLines(x.folder, git.AttributesFile, "* !diff !ident !working-tree-encoding"),
		x.git.ExecWithRecords(ctx, tracked, "update-index", "-z", "--index-info"))
}

// refresh brings the index up to date, and returns the git that uses it. The caller must hold x.mu.
func (x *scratchIndex) refresh(ctx context.Context, dir string) (git.Git, error) {
	if x.folder == "" {
		if err := x.create(ctx, dir); err != nil {
			x.close()
			return git.Git{}, err
		}
	}
	return x.git, x.git.Exec(ctx, nil, "add", "--all")
}

func (x *scratchIndex) close() {
	_ = os.RemoveAll(x.folder) // This does nothing if the name is empty.
	x.folder = ""
}

type diffInput struct {
	Path string `json:"path,omitempty" jsonschema:"only this folder or file"`
	Paging
}

// diff writes a summary of the changed files, and then the patch from the base to the work tree.
func (s *server) diff(ctx context.Context, in diffInput, p *page) error {
	pathspec, err := s.resolvePath(in.Path)
	if err != nil {
		return err
	}
	s.index.mu.Lock()
	defer s.index.mu.Unlock()
	g, err := s.index.refresh(ctx, s.Dir)
	if err != nil {
		return err
	}
	base, err := g.OrEmptyTree(ctx, s.Base)
	if err != nil {
		return err
	}
	addLines := func(diff io.Reader) error {
		return forEachLine(diff, maxLine, func(_ int, chunk []byte) error { return p.addLine("%s", chunk) })
	}
	return g.WithConfig("core.quotePath=false").Stream(ctx, nil, addLines,
		"diff-index", "--cached", "--numstat", "--patch", "--find-renames", "--ignore-submodules=none", base, "--", pathspec)
}
