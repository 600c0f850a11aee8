package patch

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/patch/pathcheck"
)

// A session's changes can be applied several times while the agent goes on working. Each apply records in the user's
// git folder which files it has written, so that the next one does not conflict with them.

// lastAppliedFile returns the path of that record in the git folder. Each branch of the sandbox has its own, or applying one
// branch would revert the previous one. The branch's name comes from the sandbox, so only its hash is part of the path.
func (r *repoProposal) lastAppliedFile() string {
	name := "sandstile/applied/" + r.session.SessionID
	if r.versionName != "" {
		name += fmt.Sprintf("-%.16x", sha256.Sum256([]byte(r.versionName)))
	}
	return name
}

// loadLastApplied sets r.lastApplied to the sandbox's changed files as they were at the last apply.
func (r *repoProposal) loadLastApplied(ctx context.Context) error {
	content, err := r.reader.ReadGitFile(ctx, r.lastAppliedFile())
	r.lastApplied = git.Entries{}
	for record := range strings.SplitSeq(string(content), "\x00") {
		info, name, _ := strings.Cut(record, "\t")
		mode, id, _ := strings.Cut(info, " ")
		if git.IsID(id) && pathcheck.UnsafeReason(name) == "" {
			r.lastApplied[name] = git.Entry{Mode: git.Mode(mode), ID: id}
		}
	}
	return err
}

// saveLastApplied records the sandbox's changed files. An excluded file keeps its earlier record.
func (r *repoProposal) saveLastApplied(ctx context.Context) error {
	file, err := r.reader.GitPath(ctx, r.lastAppliedFile())
	if err != nil {
		return err
	}
	applied := r.lastApplied.Filter(func(name string, _ git.Entry) bool { return r.isExcluded(name) })
	for _, c := range r.agentChanges {
		applied[c.Path] = c.New
	}
	content := strings.Join(applied.IndexInfo(), "\x00")
	if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o777), os.WriteFile(file, []byte(content), 0o666)); err != nil {
		return fmt.Errorf("the changes are applied, but a second apply will not know that: %w", err)
	}
	return nil
}

// applyAncestor returns the common ancestor for merging the changes into the work tree. That is the start tree,
// updated with the files that are still exactly as the last apply left them.
func (r *repoProposal) applyAncestor(ctx context.Context) (string, error) {
	if len(r.lastApplied) == 0 {
		return r.start, nil
	}
	workTree, err := r.scratch.ListTree(ctx, r.from)
	if err != nil {
		return "", err
	}
	untouched := r.lastApplied.Filter(func(name string, applied git.Entry) bool {
		current, exists := workTree[name]
		return !r.isExcluded(name) && (current == applied || !exists && applied.Mode == git.Absent)
	})
	return r.scratch.Replace(ctx, r.start, untouched)
}
