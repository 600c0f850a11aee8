package repo

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// describe returns what a first copy and a resume have in common.
func describe(ctx context.Context, g git, name string) (m manifest, err error) {
	m.Name = name
	if m.Format, err = g.text(ctx, nil, "rev-parse", "--show-object-format"); err != nil {
		return m, err
	}
	if m.UserName, err = g.lookUp(ctx, "config", "user.name"); err != nil {
		return m, err
	}
	if m.UserEmail, err = g.lookUp(ctx, "config", "user.email"); err != nil {
		return m, err
	}
	if m.Exclude, err = readGitFile(ctx, g, excludeFile); err != nil {
		return m, err
	}
	shallow, err := readGitFile(ctx, g, "shallow")
	if err != nil {
		return m, err
	}
	m.Shallow = idsIn(shallow)

	refs, err := g.text(ctx, nil, "for-each-ref", "--format=%(objectname) %(refname) %(symref)", "refs/heads", "refs/remotes", "refs/tags")
	for line := range strings.Lines(refs) {
		id, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		name, target, _ := strings.Cut(rest, " ")
		m.Refs = append(m.Refs, ref{Name: name, ID: id, Target: target})
	}
	return m, err
}

// takeHead starts where the user is.
func (m *manifest) takeHead(ctx context.Context, g git) (err error) {
	if m.Branch, err = g.lookUp(ctx, "symbolic-ref", "--quiet", "HEAD"); err != nil {
		return err
	}
	if m.Base, err = g.lookUp(ctx, "rev-parse", "--quiet", "--verify", "HEAD"); err != nil {
		return err
	}
	merging, err := readGitFile(ctx, g, "MERGE_HEAD")
	m.Merging = idsIn(merging)
	return err
}

// readGitFile asks git for the path, which differs in a linked worktree. A missing file is empty.
func readGitFile(ctx context.Context, g git, name string) ([]byte, error) {
	file, err := g.text(ctx, nil, "rev-parse", "--path-format=absolute", "--git-path", name)
	if err != nil {
		return nil, err
	}
	content, err := os.ReadFile(filepath.FromSlash(file))
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	return content, err
}

func idsIn(text []byte) []string {
	return slices.DeleteFunc(strings.Fields(string(text)), func(word string) bool { return !idPattern.MatchString(word) })
}

// writePack writes the history and the staged files.
func writePack(ctx context.Context, w io.Writer, g git, m manifest) error {
	wanted := m.tips()
	for _, e := range m.Index {
		if e.Mode != submoduleMode && !e.Intended {
			wanted = append(wanted, e.ID)
		}
	}
	pack := []string{"pack-objects", "--quiet", "--stdout", "--delta-base-offset"}
	partial, err := g.lookUp(ctx, "config", "--name-only", "--get-regexp", `^(remote\..*\.promisor|extensions\.partialclone)$`)
	if err != nil {
		return err
	}
	if partial == "" {
		return g.run(ctx, lines(wanted), w, append(pack, "--revs")...)
	}

	if m.Base != "" {
		objects, err := g.text(ctx, nil, "rev-list", "--objects", "--no-object-names", "--no-walk", "--missing=print", m.Base)
		if err != nil {
			return err
		}
		if strings.Contains(objects, "?") {
			return errors.New("it is a partial clone that lacks files of the commit to start from; fetch them, as git sparse-checkout disable does")
		}
	}
	// Unlike pack-objects, rev-list can pass over a missing tree.
	objects, err := g.text(ctx, lines(wanted), "rev-list", "--objects", "--missing=allow-any", "--stdin")
	if err != nil {
		return err
	}
	return g.run(ctx, strings.NewReader(objects), w, pack...)
}
