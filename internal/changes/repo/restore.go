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
)

// restore puts the state back, once all work trees are in place. It updates starts.
func restore(ctx context.Context, r io.Reader, at Layout, starts []start) error {
	uncompressed, err := gzip.NewReader(r)
	if err != nil {
		return err
	}
	volumes := map[string]folder{}
	defer func() {
		for _, volume := range volumes {
			_ = volume.Close()
		}
	}()
	for _, root := range append(slices.Collect(maps.Keys(at.Elsewhere)), "") {
		volume, err := openFolder(at.here(place{Root: root}))
		if err != nil {
			return err
		}
		volumes[root] = volume
	}

	for archive := (archiveReader{tar.NewReader(uncompressed)}); ; {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			_, err = io.Copy(io.Discard, uncompressed)
			return err
		case err != nil:
		case header.Name == gitEntry:
			err = restoreGit(ctx, archive, at, volumes, starts)
		default:
			err = restorePlain(archive, header, volumes)
		}
		if err != nil {
			return err
		}
	}
}

// restorePlain leaves alone what is there already.
func restorePlain(content io.Reader, header *tar.Header, volumes map[string]folder) (err error) {
	name, isPlain := strings.CutPrefix(header.Name, plainEntry)
	volume, known := volumes[header.PAXRecords[rootRecord]]
	switch {
	case !isPlain || !known || !filepath.IsLocal(name):
		return fmt.Errorf("the state has %q in place of a file", header.Name)
	case header.Typeflag == tar.TypeDir:
		_, err = volume.makeFolder(name)
	default:
		err = volume.create(name, header, content)
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// A restoration is that of one git folder. Its git runs in a scratch folder, so the agent's
// configuration and hooks are only ever files to it.
type restoration struct {
	gitState
	start   *start
	at      Layout
	volumes map[string]folder
	gitDir  folder // the agent's
	scratch string
	git     git.Git
}

func restoreGit(ctx context.Context, archive archiveReader, at Layout, volumes map[string]folder, starts []start) (err error) {
	r := restoration{at: at, volumes: volumes}
	if err := gob.NewDecoder(archive).Decode(&r.gitState); err != nil {
		return err
	}
	i := slices.IndexFunc(starts, func(s start) bool { return s.Name == r.Name })
	if i < 0 {
		return fmt.Errorf("the state is for %q, which is not one of the repositories", r.Name)
	}
	r.start = &starts[i]
	if r.gitDir, err = openFolder(filepath.Join(at.Repos, r.Name, ".git")); err != nil {
		return err
	}
	defer r.gitDir.Close()
	if r.scratch, err = os.MkdirTemp("", "sandstile-restore-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(r.scratch)) }()
	if r.git, err = r.start.borrow(ctx, r.scratch, filepath.Dir(r.gitDir.Name())); err != nil {
		return err
	}
	r.git = r.git.With("GIT_OBJECT_DIRECTORY=" + filepath.Join(r.gitDir.Name(), "objects"))

	pack := &pieceReader{from: archive, name: packEntry}
	err = r.git.Do(ctx, pack, "index-pack", "--stdin")
	if _, cut := io.Copy(io.Discard, pack); cut != nil || err != nil {
		return errors.Join(cut, err)
	}
	gone, err := r.goneObjects(ctx)
	if err != nil {
		return err
	}
	r.start.Staged = r.Staged
	if err := errors.Join(r.clear(), r.writeRefs(gone), writeLines(r.scratch, "info/attributes", "* !ident")); err != nil {
		return err
	}
	for _, w := range r.Worktrees {
		if err := r.checkOut(ctx, w); err != nil {
			return fmt.Errorf("%q: %w", w.Dir, err)
		}
	}
	if err := r.refreshIndex(ctx, r.git, "."); err != nil {
		return err
	}
	return r.writeFiles(gone)
}

// clear removes what Plant has made in place of the agent's.
func (r restoration) clear() (err error) {
	for _, name := range []string{"refs", "packed-refs", "logs", "index", "MERGE_HEAD"} {
		err = errors.Join(err, r.gitDir.RemoveAll(name))
	}
	for _, name := range []string{git.BranchPrefix, tagPrefix} {
		err = errors.Join(err, r.gitDir.MkdirAll(path.Clean(name), 0o755))
	}
	return errors.Join(err, writeLines(r.gitDir.Name(), "shallow", slices.Concat(r.start.Shallow, r.Shallow)...))
}

func isReflog(name string) bool {
	parts := strings.Split(name, "/")
	return parts[0] == "logs" || len(parts) > 2 && parts[0] == "worktrees" && parts[2] == "logs"
}

// goneObjects returns the ids in the refs and reflogs that lead nowhere by now, since the user has
// pruned their commits. No work of the agent's builds on those, or Send would have failed.
func (r restoration) goneObjects(ctx context.Context) (map[string]bool, error) {
	var ids, questions []string
	for _, ref := range r.Refs {
		ids = append(ids, ref.Now)
	}
	for name := range r.Files {
		if isReflog(name) {
			for _, m := range (&snapshot{files: r.Files}).reflog(name) {
				ids = append(ids, m.from, m.to)
			}
		}
	}
	ids = slices.DeleteFunc(ids, func(id string) bool { return notID(id) || strings.Trim(id, "0") == "" })
	for _, id := range ids {
		questions = append(questions, id+"^{}")
	}
	objects, err := describeObjects(ctx, r.git, questions)
	gone := map[string]bool{}
	for i, object := range objects {
		gone[ids[i]] = object.id == ""
	}
	return gone, err
}

// writeRefs puts the agent's refs over those that the user has now.
func (r restoration) writeRefs(gone map[string]bool) error {
	given := r.start.Given
	refs, agents, agentsFolders := maps.Clone(given), map[string]bool{}, map[string]bool{}
	for _, ref := range r.Refs {
		if gone[ref.Now] || !isRefName(ref.Name) {
			continue
		}
		if refs[ref.Name], given[ref.Name] = ref.Now, ref.Was; ref.Was == "" {
			delete(given, ref.Name)
		}
		if ref.Now != "" {
			agents[ref.Name] = true
			for dir := path.Dir(ref.Name); dir != "."; dir = path.Dir(dir) {
				agentsFolders[dir] = true
			}
		}
	}
	// Git cannot have both fix and fix/one.
	isInTheWay := func(name string) bool {
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			if agents[dir] {
				return true
			}
		}
		return agentsFolders[name]
	}
	var packed []string
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		switch value := refs[name]; {
		case value == "":
		case !agents[name] && isInTheWay(name):
			delete(given, name)
		case git.IsID(value):
			packed = append(packed, value+" "+name)
		default:
			r.Files[name] = gitFile{Mode: 0o644, Content: []byte(value + "\n")}
		}
	}
	return writeLines(r.gitDir.Name(), "packed-refs", packed...)
}

// checkOut puts a linked worktree where it was. If that cannot be, it goes beside its repository.
func (r restoration) checkOut(ctx context.Context, w keptWorktree) error {
	p, err := r.makeFolderFor(w)
	if err != nil {
		return err
	}
	dir := r.at.here(p)
	g := r.git.With("GIT_WORK_TREE=" + dir)
	g.Dir = dir
	if err := errors.Join(g.Do(ctx, nil, "read-tree", w.Tree), removeEntries(ctx, g, w.Sparse)); err != nil {
		return err
	}
	if err := g.Do(ctx, nil, "checkout-index", "--all", "--force"); err != nil && (!r.Incomplete || !isDamage(err)) {
		return err
	}
	r.Files[w.Dir+"/gitdir"] = gitFile{Mode: 0o644, Content: []byte(r.at.inSandbox(p.join(".git")) + "\n")}
	link := "gitdir: " + r.at.inSandbox(place{Path: path.Join(r.Name, ".git", w.Dir)}) + "\n"
	return errors.Join(r.volumes[p.Root].WriteFile(p.join(".git").Path, []byte(link), 0o644), r.refreshIndex(ctx, g, w.Dir))
}

func (r restoration) makeFolderFor(w keptWorktree) (place, error) {
	if volume, known := r.volumes[w.At.Root]; known && filepath.IsLocal(w.At.Path) {
		if made, err := volume.makeFolder(w.At.Path); made || err != nil {
			return w.At, err
		}
	}
	children, err := os.ReadDir(r.at.Repos)
	taken := map[string]bool{}
	for _, child := range children {
		taken[strings.ToLower(child.Name())] = true
	}
	beside := place{Path: freeName(r.Name+"-"+path.Base(w.Dir), taken)}
	return beside, errors.Join(err, r.volumes[""].Mkdir(beside.Path, 0o755))
}

// refreshIndex gives a worktree's index the stat data of the new files, or git's plumbing would
// take them all for changed.
func (r restoration) refreshIndex(ctx context.Context, g git.Git, dir string) error {
	name, copied := path.Join(dir, "index"), filepath.Join(r.scratch, "index")
	index, stored := r.Files[name]
	if !stored {
		return nil
	}
	if err := (&snapshot{files: r.Files}).writeIndex(dir, r.scratch); err != nil {
		return err
	}
	err := g.Do(ctx, nil, "update-index", "-q", "--no-split-index", "--unmerged", "--ignore-submodules", "--refresh")
	if err == nil {
		index.Content, err = os.ReadFile(copied)
		r.Files[name] = index
	}
	if isDamage(err) { // then it stays as it was
		err = nil
	}
	return errors.Join(err, os.Remove(copied))
}

func (r restoration) writeFiles(gone map[string]bool) error {
	for _, name := range slices.Sorted(maps.Keys(r.Files)) {
		f := r.Files[name]
		if isReflog(name) {
			f.Content = withoutLinesOf(gone, f.Content)
		}
		err := r.gitDir.MkdirAll(path.Dir(name), 0o755)
		switch {
		case err != nil:
		case f.Mode.IsDir():
			err = r.gitDir.MkdirAll(name, 0o755)
		case f.Mode.Type() == fs.ModeSymlink:
			err = errors.Join(r.gitDir.RemoveAll(name), r.gitDir.Symlink(string(f.Content), name))
		default:
			err = errors.Join(r.gitDir.RemoveAll(name), r.gitDir.WriteFile(name, f.Content, f.Mode.Perm()))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func withoutLinesOf(gone map[string]bool, reflog []byte) (kept []byte) {
	for line := range strings.Lines(string(reflog)) {
		switch fields := strings.SplitN(line, " ", 3); {
		case len(fields) < 3 || gone[fields[1]]:
		case gone[fields[0]]: // the commit that it leads to may be in no other line
			kept = append(kept, strings.Repeat("0", len(fields[0]))+line[len(fields[0]):]...)
		default:
			kept = append(kept, line...)
		}
	}
	return kept
}
