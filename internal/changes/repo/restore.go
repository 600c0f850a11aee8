package repo

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/gitdir"
	"github.com/sandstile/sandstile/internal/changes/tarstream"
	"github.com/sandstile/sandstile/internal/changes/volume"
)

// restoreState restores the agent's git folders, linked worktrees and loose files from the resume state.
// All main work trees must be in place already. It updates infos to match the restored refs and indexes.
func restoreState(ctx context.Context, state io.Reader, layout volume.Layout, infos []volume.StartInfo) error {
	uncompressed, err := gzip.NewReader(state)
	if err != nil {
		return err
	}
	volumes := map[string]volume.Dir{}
	for _, root := range layout.Roots() {
		dir, err := layout.Open(root)
		if err != nil {
			return err
		}
		defer dir.Close()
		volumes[root] = dir
	}

	in := tarstream.NewReader(uncompressed)
	for {
		header, err := in.Next()
		switch {
		case errors.Is(err, io.EOF):
			// Reading to the end makes gzip verify its checksum.
			_, err := io.Copy(io.Discard, uncompressed)
			return err
		case err != nil:
		case header.Name == gitdir.StateEntry:
			err = restoreGitDir(ctx, in, layout, volumes, infos)
		default:
			err = restoreLooseFile(in, header, volumes)
		}
		if err != nil {
			return err
		}
	}
}

// restoreLooseFile restores a file that belongs to no work tree. It never replaces an existing file.
func restoreLooseFile(content io.Reader, header *tar.Header, volumes map[string]volume.Dir) error {
	name, isLoose := strings.CutPrefix(header.Name, gitdir.LoosePrefix)
	dir, isVolume := volumes[header.PAXRecords[gitdir.VolumeRecord]]
	if !isLoose || !isVolume || !filepath.IsLocal(name) {
		return fmt.Errorf("the state has %q in place of a file", header.Name)
	}
	var err error
	if header.Typeflag == tar.TypeDir {
		_, err = dir.MakeFolder(name)
	} else {
		err = dir.Extract(name, header, content)
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// A restorer restores one git folder. Its git runs in a scratch folder, so the agent's
// configuration and hooks are only ever copied, and never obeyed.
type restorer struct {
	state   gitdir.State
	start   *volume.StartInfo
	layout  volume.Layout
	volumes map[string]volume.Dir // by root

	agentGitDir volume.Dir
	scratchDir  string
	git         git.Git // runs in scratchDir, but with the agent's objects
}

// restoreGitDir restores one git folder from the current entry and the pack that follows it.
func restoreGitDir(ctx context.Context, in tarstream.Reader, layout volume.Layout, volumes map[string]volume.Dir, infos []volume.StartInfo) (err error) {
	r := &restorer{layout: layout, volumes: volumes}
	if err := gob.NewDecoder(in).Decode(&r.state); err != nil {
		return err
	}
	i := slices.IndexFunc(infos, func(info volume.StartInfo) bool { return info.Name == r.state.Name })
	if i < 0 {
		return fmt.Errorf("the state is for %q, which is not one of the repositories", r.state.Name)
	}
	r.start = &infos[i]
	r.start.Staged = r.state.Staged

	workTree := filepath.Join(layout.Repos, r.state.Name)
	r.agentGitDir, err = volume.OpenDir(filepath.Join(workTree, ".git"))
	if err != nil {
		return err
	}
	defer r.agentGitDir.Close()
	r.scratchDir, err = os.MkdirTemp("", "sandstile-restore-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(r.scratchDir)) }()
	g, err := r.start.InitScratch(ctx, r.scratchDir, workTree)
	if err != nil {
		return err
	}
	r.git = g.WithEnv("GIT_OBJECT_DIRECTORY=" + filepath.Join(r.agentGitDir.Name(), "objects"))
	return r.restore(ctx, in)
}

// restore writes the objects, the refs, the linked worktrees and finally all other files of the git folder.
// The steps in between update r.state.Files.
func (r *restorer) restore(ctx context.Context, in tarstream.Reader) error {
	err := in.Stream(gitdir.PackEntry, func(pack io.Reader) error { return r.git.Exec(ctx, pack, "index-pack", "--stdin") })
	if err != nil {
		return err
	}
	pruned, err := r.findPrunedObjects(ctx)
	if err != nil {
		return err
	}
	if err := errors.Join(r.resetGitDir(), r.writeRefs(pruned), git.WriteLines(r.scratchDir, git.AttributesFile, noIdent)); err != nil {
		return err
	}
	for _, w := range r.state.Worktrees {
		if err := r.checkOutWorktree(ctx, w); err != nil {
			return fmt.Errorf("%q: %w", w.Dir, err)
		}
	}
	if err := r.refreshIndex(ctx, r.git, "."); err != nil {
		return err
	}
	return r.writeFiles(pruned)
}

// resetGitDir removes the refs, reflogs and index that the builder has created, since the agent's own replace them.
func (r *restorer) resetGitDir() error {
	dir := r.agentGitDir
	return errors.Join(
		dir.RemoveAll("refs"), dir.RemoveAll("packed-refs"), dir.RemoveAll("logs"), dir.RemoveAll("index"), dir.RemoveAll("MERGE_HEAD"),
		dir.MkdirAll("refs/heads", 0o755), dir.MkdirAll("refs/tags", 0o755),
		git.WriteLines(dir.Name(), "shallow", slices.Concat(r.start.Shallow, r.state.Shallow)...),
	)
}

// checkOutWorktree checks out a linked worktree, and links it to the git folder.
func (r *restorer) checkOutWorktree(ctx context.Context, w gitdir.SavedWorktree) error {
	location, err := r.makeWorktreeFolder(w)
	if err != nil {
		return err
	}
	g := r.git.WithWorkTree(r.layout.LocalPath(location))
	if err := errors.Join(g.Exec(ctx, nil, "read-tree", w.Tree), g.RemoveFromIndex(ctx, w.Sparse)); err != nil {
		return err
	}
	// If the pack is known to lack some blobs, git fails on those but still checks out all others.
	if err := g.Exec(ctx, nil, "checkout-index", "--all", "--force"); err != nil && (!r.state.Incomplete || !gitdir.IsDamaged(err)) {
		return err
	}

	dotGit := location.Join(".git")
	r.state.Files[w.Dir+"/gitdir"] = gitdir.File{Mode: 0o644, Content: []byte(r.layout.SandboxPath(dotGit) + "\n")}
	backLink := "gitdir: " + r.layout.SandboxPath(volume.Location{Path: path.Join(r.state.Name, ".git", w.Dir)}) + "\n"
	return errors.Join(r.volumes[location.Root].WriteFile(dotGit.Path, []byte(backLink), 0o644), r.refreshIndex(ctx, g, w.Dir))
}

// makeWorktreeFolder creates the folder of a linked worktree where it was, or else beside its repository.
func (r *restorer) makeWorktreeFolder(w gitdir.SavedWorktree) (volume.Location, error) {
	if dir, isVolume := r.volumes[w.At.Root]; isVolume && filepath.IsLocal(w.At.Path) {
		if ok, err := dir.MakeFolder(w.At.Path); ok || err != nil {
			return w.At, err
		}
	}
	children, err := os.ReadDir(r.layout.Repos)
	if err != nil {
		return volume.Location{}, err
	}
	usedNames := map[string]bool{}
	for _, child := range children {
		usedNames[strings.ToLower(child.Name())] = true
	}
	name := uniqueName(r.state.Name+"-"+path.Base(w.Dir), usedNames)
	return volume.Location{Path: name}, r.volumes[""].Mkdir(name, 0o755)
}

// refreshIndex updates the stat data in the saved index of the worktree whose files are in dir.
// Otherwise git's plumbing commands would report every newly written file as changed.
func (r *restorer) refreshIndex(ctx context.Context, g git.Git, dir string) error {
	name, scratchIndex := path.Join(dir, "index"), filepath.Join(r.scratchDir, "index")
	index, ok := r.state.Files[name]
	if !ok {
		return nil
	}
	if err := r.state.Files.CopyIndex(dir, r.scratchDir); err != nil {
		return err
	}
	err := g.Exec(ctx, nil, "update-index", "-q", "--no-split-index", "--unmerged", "--ignore-submodules", "--refresh")
	if err == nil {
		index.Content, err = os.ReadFile(scratchIndex)
		r.state.Files[name] = index
	}
	if gitdir.IsDamaged(err) { // A damaged index is restored as it was.
		err = nil
	}
	return errors.Join(err, os.Remove(scratchIndex))
}

// writeFiles writes the saved files into the agent's git folder, replacing those that are there.
func (r *restorer) writeFiles(pruned map[string]bool) error {
	dir := r.agentGitDir
	for _, name := range slices.Sorted(maps.Keys(r.state.Files)) {
		f := r.state.Files[name]
		if gitdir.IsReflog(name) {
			f.Content = dropPrunedEntries(f.Content, pruned)
		}
		if err := dir.MkdirAll(path.Dir(name), 0o755); err != nil {
			return err
		}
		var err error
		switch {
		case f.Mode.IsDir():
			err = dir.MkdirAll(name, 0o755)
		case f.Mode.Type() == fs.ModeSymlink:
			err = errors.Join(dir.RemoveAll(name), dir.Symlink(string(f.Content), name))
		default:
			err = errors.Join(dir.RemoveAll(name), dir.WriteFile(name, f.Content, f.Mode.Perm()))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
