package repo

import (
	"context"
	"errors"

	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/tarstream"
)

// noIdent is an attributes line that makes git check files out exactly as they are stored. With the ident
// attribute git would rewrite $Id$ keywords, and code could hide inside one.
const noIdent = "* !ident"

// buildFromPatches builds the work tree from the base and the two saved patches. It returns the start tree and the
// files from --copy. All of the work is left unstaged, until restoreState restores the agent's own index.
func (b *builder) buildFromPatches(ctx context.Context, in tarstream.Reader) (startTree string, extra []string, err error) {
	if b.Base != "" {
		if err := errors.Join(b.agentGit.Exec(ctx, nil, "read-tree", b.Base), b.startGit.Exec(ctx, nil, "read-tree", b.Base)); err != nil {
			return "", nil, err
		}
	}
	b.Index, err = b.agentGit.ListIndex(ctx)
	if err != nil {
		return "", nil, err
	}

	if err := b.applyPatch(ctx, in, startEntry); err != nil {
		return "", nil, err
	}
	index, err := b.startGit.ListIndex(ctx)
	if err != nil {
		return "", nil, err
	}
	// A submodule that the start patch has not replaced with files is just an empty folder.
	submodules := index.Filter(func(e git.IndexEntry) bool { return e.Mode == git.Submodule })
	startFiles := index.Filter(func(e git.IndexEntry) bool { return e.Mode != git.Submodule })
	if err := b.startGit.RemoveFromIndex(ctx, submodules.Paths()); err != nil {
		return "", nil, err
	}
	startTree, err = b.startGit.Output(ctx, nil, "write-tree")
	if err != nil {
		return "", nil, err
	}

	if err := b.applyPatch(ctx, in, changesEntry); err != nil {
		return "", nil, err
	}
	if err := git.WriteLines(b.startGitDir, git.AttributesFile, noIdent); err != nil {
		return "", nil, err
	}
	// The start's index keeps the agent's changes, so the ignored files that the agent had added are collected again.
	if err := b.startGit.Exec(ctx, nil, "checkout-index", "--all", "--index"); err != nil {
		return "", nil, err
	}
	_, extra, err = b.extractFiles(in, git.NameSet(startFiles.Paths()))
	return startTree, extra, err
}

// applyPatch applies the next entry to the start's index. It does not touch the work tree, where attributes could convert the content.
func (b *builder) applyPatch(ctx context.Context, in tarstream.Reader, entry string) error {
	size, err := in.Expect(entry)
	if err != nil || size == 0 {
		return err
	}
	return b.startGit.Exec(ctx, in, "apply", "--cached", "--whitespace=nowarn")
}
