package repo

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
)

// describe returns what a first copy and a resume have in common.
func describe(ctx context.Context, g git.Git, name string) (m manifest, err error) {
	m.Name = name
	if m.Format, err = g.ObjectFormat(ctx); err != nil {
		return m, err
	}
	if m.UserName, err = g.LookUp(ctx, "config", "user.name"); err != nil {
		return m, err
	}
	if m.UserEmail, err = g.LookUp(ctx, "config", "user.email"); err != nil {
		return m, err
	}
	if m.Exclude, err = g.ReadFile(ctx, excludeFile); err != nil {
		return m, err
	}
	shallow, err := g.ReadFile(ctx, "shallow")
	if err != nil {
		return m, err
	}
	m.Shallow = idsIn(shallow)

	refs, err := g.Text(ctx, nil, "for-each-ref", "--format=%(objectname) %(refname) %(symref)", "refs/heads", "refs/remotes", "refs/tags")
	for line := range strings.Lines(refs) {
		id, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		name, target, _ := strings.Cut(rest, " ")
		m.Refs = append(m.Refs, ref{Name: name, ID: id, Target: target})
	}
	return m, err
}

// takeHead starts where the user is.
func (m *manifest) takeHead(ctx context.Context, g git.Git) (err error) {
	if m.Branch, err = g.LookUp(ctx, "symbolic-ref", "--quiet", "HEAD"); err != nil {
		return err
	}
	if m.Base, err = g.LookUp(ctx, "rev-parse", "--quiet", "--verify", "HEAD"); err != nil {
		return err
	}
	merging, err := g.ReadFile(ctx, "MERGE_HEAD")
	m.Merging = idsIn(merging)
	return err
}

func idsIn(text []byte) []string {
	return slices.DeleteFunc(strings.Fields(string(text)), func(word string) bool { return !git.IsID(word) })
}

// writePack writes the history and the staged files.
func writePack(ctx context.Context, w io.Writer, g git.Git, m manifest) error {
	wanted := m.tips()
	for _, e := range m.Index {
		if e.Mode != git.Submodule && !e.Intended {
			wanted = append(wanted, e.ID)
		}
	}
	pack := []string{"pack-objects", "--quiet", "--stdout", "--delta-base-offset"}
	partial, err := g.LookUp(ctx, "config", "--name-only", "--get-regexp", `^(remote\..*\.promisor|extensions\.partialclone)$`)
	if err != nil {
		return err
	}
	if partial == "" {
		return g.Run(ctx, git.Lines(wanted), w, append(pack, "--revs")...)
	}

	if m.Base != "" {
		objects, err := g.Text(ctx, nil, "rev-list", "--objects", "--no-object-names", "--no-walk", "--missing=print", m.Base)
		if err != nil {
			return err
		}
		if strings.Contains(objects, "?") {
			return errors.New("it is a partial clone that lacks files of the commit to start from; fetch them, as git sparse-checkout disable does")
		}
	}
	// Unlike pack-objects, rev-list can pass over a missing tree.
	objects, err := g.Text(ctx, git.Lines(wanted), "rev-list", "--objects", "--missing=allow-any", "--stdin")
	if err != nil {
		return err
	}
	return g.Run(ctx, strings.NewReader(objects), w, pack...)
}
