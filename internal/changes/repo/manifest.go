package repo

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/archive"
	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/gitdir"
	"github.com/sandstile/sandstile/internal/changes/volume"
)

// A manifest is everything that is sent of a .git besides its objects. It has no remote URLs, hooks or other
// configuration, because those may hold credentials. It is sent as gob, so its field names are part of the format.
type manifest struct {
	Name   string
	Format string // object format
	// FromPatches is set for a resume or a fix. The work tree is then built from Base and two patches, and not from files.
	FromPatches bool

	Branch  string   // full name; "" if HEAD is detached
	Base    string   // "" if there is no commit yet
	Merging []string // the commits in MERGE_HEAD
	Kept    []string // for a resume, the user's commits that the agent's git folder refers to
	Refs    []ref
	Shallow []string
	Exclude []byte // content of info/exclude
	Index   git.Index

	UserName, UserEmail string
}

type ref struct {
	Name, ID string
	Target   string // set only for a symbolic ref
}

// readManifest returns the part of a manifest that is the same for a first copy and for a resume.
func readManifest(ctx context.Context, g git.Git, name string) (manifest, error) {
	format, errFormat := g.ObjectFormat(ctx)
	userName, errName := g.Lookup(ctx, "config", "user.name")
	userEmail, errEmail := g.Lookup(ctx, "config", "user.email")
	exclude, errExclude := g.ReadGitFile(ctx, git.ExcludeFile)
	shallow, errShallow := g.ReadGitFile(ctx, "shallow")
	refs, errRefs := g.Output(ctx, nil, "for-each-ref", "--format=%(objectname) %(refname) %(symref)", "refs/heads", "refs/remotes", "refs/tags")

	m := manifest{Name: name, Format: format, UserName: userName, UserEmail: userEmail, Exclude: exclude, Shallow: git.ParseIDs(string(shallow))}
	for line := range strings.Lines(refs) {
		id, names, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		refName, target, _ := strings.Cut(names, " ")
		m.Refs = append(m.Refs, ref{Name: refName, ID: id, Target: target})
	}
	return m, cmp.Or(errFormat, errName, errEmail, errExclude, errShallow, errRefs)
}

// startFromWorkTree makes the copy start with the user's current HEAD and index.
func (m *manifest) startFromWorkTree(ctx context.Context, g git.Git, workTree volume.Dir, index git.Index) error {
	branch, errBranch := g.Lookup(ctx, "symbolic-ref", "--quiet", "HEAD")
	head, errHead := g.Head(ctx)
	mergeHead, errMerge := g.ReadGitFile(ctx, "MERGE_HEAD")
	if err := cmp.Or(errBranch, errHead, errMerge); err != nil {
		return err
	}
	for i, e := range index {
		info, err := workTree.Find(e.Path)
		if err != nil {
			return err
		}
		index[i].Absent = info == nil
	}
	m.Branch, m.Base, m.Merging, m.Index = branch, head, git.ParseIDs(string(mergeHead)), index
	return g.MarkIntentToAdd(ctx, index)
}

// startFromArchive makes the copy start where an earlier sandbox did, even if the user's branch has moved since.
func (m *manifest) startFromArchive(ctx context.Context, g git.Git, saved archive.Header) error {
	m.FromPatches, m.Branch, m.Base = true, saved.Branch, saved.Base
	if m.Branch != "" {
		// Git cannot have both of the branches fix and fix/one.
		m.Refs = slices.DeleteFunc(m.Refs, func(r ref) bool { return volume.IsWithin(r.Name, m.Branch) || volume.IsWithin(m.Branch, r.Name) })
	}
	if m.Base != "" {
		found, err := g.HasCommit(ctx, m.Base)
		if err != nil && ctx.Err() != nil {
			return err
		}
		if !found {
			return fmt.Errorf("it no longer has commit %s, which the session started from; fetch that commit, or take the changes from sandstile diff", m.Base)
		}
	}

	// A merged parent or a branch that the user has deleted is skipped, since it is no reason to give up the work.
	var err error
	if !saved.HasState {
		m.Merging, err = g.ResolveCommits(ctx, saved.Parents)
		return err
	}
	m.Kept, err = g.ResolveCommits(ctx, slices.Concat(saved.Needs, saved.Wants))
	if err != nil {
		return err
	}
	found := git.NameSet(m.Kept)
	for _, id := range saved.Needs {
		if !found[id] {
			return fmt.Errorf("it no longer has commit %s, which work of the agent's builds on; fetch that commit, or take the changes from sandstile diff, which has --from for each branch", id)
		}
	}
	return nil
}

// tips returns the objects from which all of the copied history is reachable.
func (m *manifest) tips() []string {
	var ids []string
	if m.Base != "" {
		ids = append(ids, m.Base)
	}
	for _, ref := range m.Refs {
		ids = append(ids, ref.ID)
	}
	return slices.Concat(ids, m.Merging, m.Kept)
}

// initialRefs returns the refs that the copy starts with. The values have the same form as in [gitdir.Snapshot].
func (m *manifest) initialRefs() map[string]string {
	refs := map[string]string{}
	for _, ref := range m.Refs {
		if ref.Target == "" {
			refs[ref.Name] = ref.ID
		} else {
			refs[ref.Name] = gitdir.SymbolicPrefix + ref.Target
		}
	}
	if m.Branch != "" && m.Base != "" {
		refs[m.Branch] = m.Base
	}
	return refs
}
