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
	"github.com/sandstile/sandstile/internal/changes/piped"
)

// A view is a scratch index of the work tree, with untracked files in it. Its git has no
// configuration, and no attribute can make it pass over a change.
type view struct {
	mu     sync.Mutex
	folder string // "" until the first diff
	git    git.Git
}

func (v *view) open(ctx context.Context, dir string) (err error) {
	reader := git.Reader(dir)
	exclude, errExclude := reader.ReadFile(ctx, "info/exclude")
	tracked, errTracked := reader.List(ctx, "ls-files", "-z", "--stage")
	if err := cmp.Or(errExclude, errTracked); err != nil {
		return err
	}
	if v.folder, err = os.MkdirTemp("", "sandstile-tools-"); err != nil {
		return err
	}
	if v.git, err = git.Borrow(ctx, v.folder, dir, reader); err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(filepath.Join(v.folder, "info", "exclude"), exclude, 0o600),
		os.WriteFile(filepath.Join(v.folder, "info", "attributes"), []byte("* !diff !ident !working-tree-encoding\n"), 0o600),
		v.git.Feed(ctx, tracked, "update-index", "-z", "--index-info"))
}

// refresh returns a git whose index is up to date. It needs the lock.
func (v *view) refresh(ctx context.Context, dir string) (git.Git, error) {
	if v.folder == "" {
		if err := v.open(ctx, dir); err != nil {
			v.close()
			return git.Git{}, err
		}
	}
	return v.git, v.git.Do(ctx, nil, "add", "--all")
}

func (v *view) close() {
	if v.folder != "" {
		_ = os.RemoveAll(v.folder)
		v.folder = ""
	}
}

type diffInput struct {
	Path string `json:"path,omitempty" jsonschema:"only this folder or file"`
	Paging
}

func (s *server) diff(ctx context.Context, in diffInput, p *page) error {
	only, err := s.local(in.Path)
	if err != nil {
		return err
	}
	s.view.mu.Lock()
	defer s.view.mu.Unlock()
	g, err := s.view.refresh(ctx, s.Dir)
	if err != nil {
		return err
	}
	nothing, err := g.EmptyID(ctx, "tree")
	if err != nil {
		return err
	}
	call := []string{"diff-index", "--cached", "--numstat", "--patch", "--find-renames", "--ignore-submodules=none", cmp.Or(s.Base, nothing), "--", only}
	return piped.Through(
		func(w io.Writer) error { return g.Set("core.quotePath=false").Run(ctx, nil, w, call...) },
		func(diff io.Reader) error {
			return eachLine(diff, maxLine, func(_ int, piece []byte) error { return p.add("%s", piece) })
		})
}
