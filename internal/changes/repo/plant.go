package repo

import (
	"archive/tar"
	"bufio"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/sandstile/sandstile/internal/changes/git"
)

// Plant builds the repositories that [Send] wrote. Neither folder may have them yet.
func Plant(ctx context.Context, r io.Reader, at Layout) error {
	archive := archiveReader{tar.NewReader(bufio.NewReaderSize(r, 64<<10))}
	if err := errors.Join(os.MkdirAll(at.Repos, 0o755), os.MkdirAll(at.Start, 0o755)); err != nil {
		return err
	}
	var starts []start
	for {
		header, err := archive.next()
		if err != nil {
			return err
		}
		if header.Name == endEntry {
			break
		}
		if header.Name == stateEntry {
			if err := restore(ctx, &pieceReader{from: archive, name: stateEntry}, at, starts); err != nil {
				return fmt.Errorf("restoring the agent's branches and worktrees: %w", err)
			}
			continue
		}
		var m manifest
		if err := gob.NewDecoder(archive).Decode(&m); err != nil {
			return fmt.Errorf("reading the copy: %w", err)
		}
		start, err := plantOne(ctx, archive, m, at)
		if err != nil {
			return fmt.Errorf("building %q: %w", m.Name, err)
		}
		starts = append(starts, start)
	}
	// The sender may be waiting to write the tar's last blocks.
	if _, err := archive.Next(); !errors.Is(err, io.EOF) {
		return errors.New("the copy does not end at its end mark")
	}
	return at.writeStarts(starts)
}

// A planting is one work tree, with two git folders.
type planting struct {
	manifest
	work               folder
	agent, start       git.Git
	agentDir, startDir string
}

func plantOne(ctx context.Context, r archiveReader, m manifest, at Layout) (start, error) {
	p, err := newPlanting(ctx, m, at)
	if err != nil {
		return start{}, err
	}
	defer p.work.Close()
	if err := p.plantHistory(ctx, r); err != nil {
		return start{}, err
	}
	plantWork := p.plantWork
	if m.FromPatches {
		plantWork = p.resumeWork
	}
	tree, extra, err := plantWork(ctx, r)
	if err != nil {
		return start{}, err
	}
	if err := p.finishIndex(ctx); err != nil {
		return start{}, err
	}
	return p.keepStart(ctx, tree, extra)
}

func newPlanting(ctx context.Context, m manifest, at Layout) (p *planting, err error) {
	if !namePattern.MatchString(m.Name) {
		return nil, errors.New("that is no name for a repository")
	}
	dir := filepath.Join(at.Repos, m.Name)
	p = &planting{manifest: m, agentDir: filepath.Join(dir, ".git"), startDir: filepath.Join(at.Start, m.Name)}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return nil, err
	}
	if p.agent, err = git.Init(ctx, p.agentDir, dir, m.Format); err != nil {
		return nil, err
	}
	if p.start, err = git.Init(ctx, p.startDir, dir, m.Format); err != nil {
		return nil, err
	}
	p.work, err = openFolder(dir)
	return p, err
}

func (p *planting) plantHistory(ctx context.Context, r archiveReader) error {
	pack := &pieceReader{from: r, name: packEntry}
	err := p.agent.Do(ctx, pack, "index-pack", "--stdin")
	if _, cut := io.Copy(io.Discard, pack); cut != nil || err != nil {
		return errors.Join(cut, err)
	}

	var packed []string
	var commands [][]string
	for _, ref := range p.Refs {
		if ref.Target == "" {
			packed = append(packed, ref.ID+" "+ref.Name)
		} else {
			commands = append(commands, []string{"symbolic-ref", ref.Name, ref.Target})
		}
	}
	if p.Branch == "" {
		commands = append(commands, []string{"update-ref", "--no-deref", "HEAD", p.Base})
	} else {
		commands = append(commands, []string{"symbolic-ref", "HEAD", p.Branch})
		if p.Base != "" {
			commands = append(commands, []string{"update-ref", "HEAD", p.Base})
		}
	}
	if p.UserName != "" {
		commands = append(commands, []string{"config", "--", "user.name", p.UserName})
	}
	if p.UserEmail != "" {
		commands = append(commands, []string{"config", "--", "user.email", p.UserEmail})
	}

	if err := errors.Join(
		os.Mkdir(filepath.Join(p.agentDir, "hooks"), 0o755), // tools that install one expect it
		writeLines(p.agentDir, "packed-refs", packed...),
		writeLines(p.agentDir, "MERGE_HEAD", p.Merging...),
		writeLines(p.agentDir, "shallow", p.Shallow...),
		writeLines(p.startDir, "shallow", p.Shallow...),
		writeLines(p.startDir, borrowed, filepath.Join(p.agentDir, "objects")),
	); err != nil {
		return err
	}
	for _, command := range commands {
		if err := p.agent.Do(ctx, nil, command...); err != nil {
			return err
		}
	}
	return nil
}

// plantWork copies the user's work tree and index, and returns the start tree and the Extra files.
func (p *planting) plantWork(ctx context.Context, r archiveReader) (tree string, extra []string, err error) {
	files, extra, err := p.unpack(r, nil)
	if err != nil {
		return "", nil, err
	}
	if err := addEntries(ctx, p.agent, p.Index, func(e entry) bool { return !e.Intended }); err != nil {
		return "", nil, err
	}
	// What a sparse checkout leaves out would otherwise look deleted.
	sparse := pathsOf(p.Index, func(e entry) bool { return e.Skipped && e.Absent })
	if err := p.agent.Feed(ctx, sparse, "checkout-index", "-z", "--stdin"); err != nil {
		return "", nil, err
	}

	// Whether git converts a file's line ends depends on what the index had for it.
	seed := func(e entry) bool { return e.Mode != git.Submodule && !e.Intended && e.Stage == "0" }
	if err := addEntries(ctx, p.start, p.Index, seed); err != nil {
		return "", nil, err
	}
	tracked, err := removeAbsent(ctx, p.start, p.work)
	if err != nil {
		return "", nil, err
	}
	tree, err = writeTree(ctx, p.start, append(tracked, files...))
	return tree, extra, err
}

// finishIndex makes the agent's git status read like the user's.
func (p *planting) finishIndex(ctx context.Context) error {
	for _, name := range pathsOf(p.Index, func(e entry) bool { return e.Mode == git.Submodule && !e.Absent }) {
		if _, err := p.work.makeFolder(name); err != nil {
			return err
		}
	}
	intended, _, err := p.work.files(pathsOf(p.Index, func(e entry) bool { return e.Intended }))
	if err != nil {
		return err
	}
	skipped := pathsOf(p.Index, func(e entry) bool { return e.Skipped && !e.Absent })
	assumed := pathsOf(p.Index, func(e entry) bool { return e.Assumed && !e.Intended })
	return errors.Join(
		p.agent.Feed(ctx, intended, "add", "--intent-to-add", "--force", "--pathspec-from-file=-", "--pathspec-file-nul"),
		p.agent.Do(ctx, nil, "update-index", "-q", "--unmerged", "--refresh"),
		p.agent.Feed(ctx, skipped, "update-index", "-z", "--skip-worktree", "--stdin"),
		p.agent.Feed(ctx, assumed, "update-index", "-z", "--assume-unchanged", "--stdin"),
	)
}
