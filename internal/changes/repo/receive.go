package repo

import (
	"bufio"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/archive"
	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/tarstream"
	"github.com/sandstile/sandstile/internal/changes/volume"
)

// Receive builds the repositories that [Send] has written to r. The volumes must not contain them yet.
func Receive(ctx context.Context, r io.Reader, layout volume.Layout) error {
	in := tarstream.NewReader(bufio.NewReaderSize(r, 64<<10))
	if err := errors.Join(os.MkdirAll(layout.Repos, 0o755), os.MkdirAll(layout.Start, 0o755)); err != nil {
		return err
	}
	var infos []volume.StartInfo
	for {
		header, err := in.RequireNext()
		if err != nil {
			return err
		}
		switch header.Name {
		case endEntry:
			// The sender may be blocked on writing the last blocks of the tar, so they are read too.
			if _, err := in.Next(); !errors.Is(err, io.EOF) {
				return errors.New("the copy does not end at its end mark")
			}
			return layout.WriteStartInfo(infos)
		case stateEntry:
			err := in.Stream(stateEntry, func(state io.Reader) error { return restoreState(ctx, state, layout, infos) })
			if err != nil {
				return fmt.Errorf("restoring the agent's branches and worktrees: %w", err)
			}
		default:
			var m manifest
			if err := gob.NewDecoder(in).Decode(&m); err != nil {
				return fmt.Errorf("reading the copy: %w", err)
			}
			info, err := buildRepository(ctx, in, m, layout)
			if err != nil {
				return fmt.Errorf("building %q: %w", m.Name, err)
			}
			infos = append(infos, info)
		}
	}
}

// A builder builds the copy of one repository. The copy's work tree has two git folders: the agent's .git,
// and a hidden one in the start volume, with which the agent's work is later compared.
type builder struct {
	manifest
	workTree                 volume.Dir
	agentGit, startGit       git.Git
	agentGitDir, startGitDir string
}

// buildRepository builds one repository from the entries that follow its manifest.
func buildRepository(ctx context.Context, in tarstream.Reader, m manifest, layout volume.Layout) (volume.StartInfo, error) {
	b, err := newBuilder(ctx, m, layout)
	if err != nil {
		return volume.StartInfo{}, err
	}
	defer b.workTree.Close()
	if err := b.buildHistory(ctx, in); err != nil {
		return volume.StartInfo{}, err
	}
	buildWorkTree := b.buildFromFiles
	if m.FromPatches {
		buildWorkTree = b.buildFromPatches
	}
	startTree, extra, err := buildWorkTree(ctx, in)
	if err != nil {
		return volume.StartInfo{}, err
	}
	if err := b.finishAgentIndex(ctx); err != nil {
		return volume.StartInfo{}, err
	}
	return b.saveStart(ctx, startTree, extra)
}

func newBuilder(ctx context.Context, m manifest, layout volume.Layout) (*builder, error) {
	if !archive.IsRepositoryName(m.Name) {
		return nil, errors.New("that is no name for a repository")
	}
	dir := filepath.Join(layout.Repos, m.Name)
	b := &builder{manifest: m, agentGitDir: filepath.Join(dir, ".git"), startGitDir: layout.StartDir(m.Name)}
	err := os.Mkdir(dir, 0o755)
	if err != nil {
		return nil, err
	}
	b.agentGit, err = git.Init(ctx, b.agentGitDir, dir, m.Format)
	if err != nil {
		return nil, err
	}
	b.startGit, err = git.Init(ctx, b.startGitDir, dir, m.Format)
	if err != nil {
		return nil, err
	}
	b.workTree, err = volume.OpenDir(dir)
	return b, err
}

// buildHistory gives the agent's git folder its objects, refs and identity. The start's git folder uses those objects for now.
func (b *builder) buildHistory(ctx context.Context, in tarstream.Reader) error {
	err := in.Stream(packEntry, func(pack io.Reader) error { return b.agentGit.Exec(ctx, pack, "index-pack", "--stdin") })
	if err != nil {
		return err
	}

	var packedRefs []string
	var commands [][]string
	for _, ref := range b.Refs {
		if ref.Target == "" {
			packedRefs = append(packedRefs, ref.ID+" "+ref.Name)
		} else {
			commands = append(commands, []string{"symbolic-ref", ref.Name, ref.Target})
		}
	}
	if b.Branch == "" {
		commands = append(commands, []string{"update-ref", "--no-deref", "HEAD", b.Base})
	} else {
		commands = append(commands, []string{"symbolic-ref", "HEAD", b.Branch})
		if b.Base != "" {
			commands = append(commands, []string{"update-ref", "HEAD", b.Base})
		}
	}
	if b.UserName != "" {
		commands = append(commands, []string{"config", "--", "user.name", b.UserName})
	}
	if b.UserEmail != "" {
		commands = append(commands, []string{"config", "--", "user.email", b.UserEmail})
	}

	err = errors.Join(
		os.Mkdir(filepath.Join(b.agentGitDir, "hooks"), 0o755), // Tools that install a hook expect this folder.
		git.WriteLines(b.agentGitDir, "packed-refs", packedRefs...),
		git.WriteLines(b.agentGitDir, "MERGE_HEAD", b.Merging...),
		git.WriteLines(b.agentGitDir, "shallow", b.Shallow...),
		git.WriteLines(b.startGitDir, "shallow", b.Shallow...),
		git.WriteLines(b.startGitDir, git.AlternatesFile, filepath.Join(b.agentGitDir, "objects")),
	)
	if err != nil {
		return err
	}
	for _, command := range commands {
		if err := b.agentGit.Exec(ctx, nil, command...); err != nil {
			return err
		}
	}
	return nil
}

// buildFromFiles reproduces the user's work tree and index. It returns the start tree and the files from --copy.
func (b *builder) buildFromFiles(ctx context.Context, in tarstream.Reader) (startTree string, extra []string, _ error) {
	files, extra, err := b.extractFiles(in, nil)
	if err != nil {
		return "", nil, err
	}
	if err := b.agentGit.AddToIndex(ctx, b.Index.Filter(func(e git.IndexEntry) bool { return !e.Intended })); err != nil {
		return "", nil, err
	}
	// The files that a sparse checkout leaves out are checked out, or they would look deleted.
	sparse := b.Index.Filter(func(e git.IndexEntry) bool { return e.Skipped && e.Absent })
	if err := b.agentGit.ExecWithRecords(ctx, sparse.Paths(), "checkout-index", "-z", "--stdin"); err != nil {
		return "", nil, err
	}

	// The start's index begins as the user's, because whether git converts a file's line ends depends on its previous entry.
	seed := b.Index.Filter(func(e git.IndexEntry) bool { return e.Mode != git.Submodule && !e.Intended && e.Stage == "0" })
	if err := b.startGit.AddToIndex(ctx, seed); err != nil {
		return "", nil, err
	}
	indexed, err := b.startGit.OutputRecords(ctx, "ls-files", "-z")
	if err != nil {
		return "", nil, err
	}
	tracked, deleted, err := b.workTree.PartitionFiles(indexed)
	if err != nil {
		return "", nil, err
	}
	if err := b.startGit.RemoveFromIndex(ctx, deleted); err != nil {
		return "", nil, err
	}
	if err := b.startGit.Stage(ctx, append(tracked, files...)); err != nil {
		return "", nil, err
	}
	startTree, err = b.startGit.Output(ctx, nil, "write-tree")
	return startTree, extra, err
}

// extractFiles writes the remaining entries of the repository to the work tree, except for the paths in skip.
// It returns the paths of the ordinary files and of the files from --copy.
func (b *builder) extractFiles(in tarstream.Reader, skip map[string]bool) (files, extra []string, _ error) {
	for {
		header, err := in.RequireNext()
		if err != nil {
			return nil, nil, err
		}
		if header.Name == doneEntry {
			return files, extra, nil
		}
		isExtra := strings.HasPrefix(header.Name, extraPrefix)
		_, name, _ := strings.Cut(header.Name, "/")
		if !isExtra && !strings.HasPrefix(header.Name, filePrefix) || !volume.IsWorkTreePath(name) {
			return nil, nil, fmt.Errorf("the copy has %q in place of a file", header.Name)
		}
		if skip[name] {
			continue
		}
		switch err := b.workTree.Extract(name, header, in); {
		case b.FromPatches && errors.Is(err, os.ErrExist):
			// The agent's work takes precedence over a file from --copy.
		case err != nil:
			return nil, nil, err
		case isExtra:
			extra = append(extra, name)
		default:
			files = append(files, name)
		}
	}
}

// finishAgentIndex sets the flags in the agent's index, so that git status prints the same as on the host.
func (b *builder) finishAgentIndex(ctx context.Context) error {
	paths := func(keep func(git.IndexEntry) bool) []string { return b.Index.Filter(keep).Paths() }
	for _, name := range paths(func(e git.IndexEntry) bool { return e.Mode == git.Submodule && !e.Absent }) {
		if _, err := b.workTree.MakeFolder(name); err != nil {
			return err
		}
	}
	intended, _, err := b.workTree.PartitionFiles(paths(func(e git.IndexEntry) bool { return e.Intended }))
	if err != nil {
		return err
	}
	skipped := paths(func(e git.IndexEntry) bool { return e.Skipped && !e.Absent })
	assumed := paths(func(e git.IndexEntry) bool { return e.Assumed && !e.Intended })
	return errors.Join(
		b.agentGit.ExecWithRecords(ctx, intended, "add", "--intent-to-add", "--force", "--pathspec-from-file=-", "--pathspec-file-nul"),
		b.agentGit.Exec(ctx, nil, "update-index", "-q", "--unmerged", "--refresh"),
		b.agentGit.ExecWithRecords(ctx, skipped, "update-index", "-z", "--skip-worktree", "--stdin"),
		b.agentGit.ExecWithRecords(ctx, assumed, "update-index", "-z", "--assume-unchanged", "--stdin"),
	)
}
