// Package collect gathers the agent's work from a sandbox's volumes and writes it as an archive
// (see package archive). It runs in a helper container, and writes to none of the volumes.
//
// Start with [Run] and collector.collect in this file, which lists the steps. The patch of each main work tree
// is made without reading the agent's git objects, so nothing that the agent does to its .git can lose
// that patch. Each branch, stash entry and linked worktree that holds work gets a patch of its own. The
// agent's git folder, its objects and any files outside the work trees go into the resume state.
//
// The tests are in package repo, because each of them first has to copy a repository into the volumes.
package collect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/sandstile/sandstile/internal/changes/archive"
	"github.com/sandstile/sandstile/internal/changes/gitdir"
	"github.com/sandstile/sandstile/internal/changes/volume"
)

// maxAttempts is how often the work is read while a running agent keeps changing its git folder.
const maxAttempts = 3

// Run writes all of the agent's work to w. The archive names the files that are left out
// because they are too large or cannot be read. The agent may still be running.
func Run(ctx context.Context, w io.Writer, layout volume.Layout) error {
	infos, err := layout.ReadStartInfo()
	if err != nil {
		return err
	}
	for attempt := 1; ; attempt++ {
		retry, err := runOnce(ctx, w, layout, infos, attempt == maxAttempts)
		if !retry {
			return err
		}
	}
}

// runOnce makes one attempt. If the agent may have interfered, it writes nothing and asks for a retry.
// Work that moves from the files into git during an attempt, as with git stash, would be seen in neither place.
func runOnce(ctx context.Context, w io.Writer, layout volume.Layout, infos []volume.StartInfo, isLast bool) (retry bool, err error) {
	tempDir, err := os.MkdirTemp("", "sandstile-collect-")
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(tempDir)) }()

	c := newCollector(layout, infos, tempDir)
	err = c.collect(ctx)
	switch {
	case ctx.Err() != nil:
		return false, context.Cause(ctx)
	case !isLast && !c.timedOut && (err != nil || slices.ContainsFunc(c.repositories, (*repository).needsRetry)):
		return true, nil
	case err != nil:
		return false, err
	}
	var repositories []archive.Repository
	for _, r := range c.repositories {
		repositories = append(repositories, archive.Repository{Header: r.header, PatchFiles: r.patchFiles})
	}
	return false, archive.Write(w, repositories, c.writeState)
}

// A collector holds the state of one attempt.
type collector struct {
	layout          volume.Layout
	repositories    []*repository
	linkedWorktrees map[volume.Location]bool // across all repositories
	looseFiles      []looseFile
	timedOut        bool // a timeout has expired, so there is no time for another attempt

	// These are the numbers of bytes that may still be stored.
	fileBudget, objectBudget, patchBudget int64
}

func newCollector(layout volume.Layout, infos []volume.StartInfo, tempDir string) *collector {
	c := &collector{
		layout:          layout,
		linkedWorktrees: map[volume.Location]bool{},
		fileBudget:      cmp.Or(layout.MaxFileBytes, volume.DefaultMaxBytes),
		objectBudget:    cmp.Or(layout.MaxObjectBytes, volume.DefaultMaxBytes),
		patchBudget:     maxVersionPatchBytes,
	}
	for _, info := range infos {
		c.repositories = append(c.repositories, &repository{
			collector: c,
			start:     info,
			tempDir:   filepath.Join(tempDir, info.Name),
			root:      volume.Location{Path: info.Name},
			header:    archive.Header{Name: info.Name, Origin: archive.Origin{Branch: info.Branch, Base: info.Base}},
		})
	}
	return c
}

// collect runs each step for all repositories before it starts the next. The main work trees
// come first, so that less important work cannot use up their share of the size limits.
func (c *collector) collect(ctx context.Context) error {
	steps := []func(*repository, context.Context) error{
		(*repository).readGitDir,
		(*repository).collectMainWorkTree,
		(*repository).collectHistory,
	}
	for _, step := range steps {
		for _, r := range c.repositories {
			if err := step(r, ctx); err != nil {
				return fmt.Errorf("collecting the changes in %s: %w", r.start.Name, err)
			}
		}
	}
	if err := c.collectLooseFiles(); err != nil {
		return err
	}
	for _, r := range c.repositories {
		r.finishHeader()
	}
	return nil
}

// Git blocks if the agent has put a named pipe among its objects. These timeouts stop it early enough to store the other work.
const (
	openHistoryTimeout    = time.Minute
	collectHistoryTimeout = 5 * time.Minute
)

var errTimeout = errors.New("git took too long over the agent's objects")

// withTimeout is like [context.WithTimeout], and its cancel function also records whether the time ran out.
func (c *collector) withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errTimeout)
	return ctx, func() {
		c.timedOut = c.timedOut || ctx.Err() != nil
		cancel()
	}
}

// isDamaged reports whether err was caused by the agent's files, so that collecting can go on without them.
func isDamaged(err error) bool { return errors.Is(err, errTimeout) || gitdir.IsDamaged(err) }
