package patch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"

	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/patch/pathcheck"
	"github.com/sandstile/sandstile/internal/changes/patch/scratch"
	"github.com/sandstile/sandstile/internal/changes/patchfile"
)

// These are the limits for the changes in one repository.
const (
	maxPatchBytes = 100 << 20
	maxPatchFiles = 20_000
)

var (
	changesLimits = patchfile.Limits{Bytes: maxPatchBytes, Files: maxPatchFiles}
	// startLimits are generous, because the start patch has the user's own uncommitted work.
	startLimits = patchfile.Limits{Bytes: 4 << 30, Files: 1 << 20}
)

var beyondSymlinkError = regexp.MustCompile(`(?s)affected file '(.*?)' is beyond a symbolic link`)

// rebuild applies the two patches in a scratch repository, to get the sandbox's start and end trees.
// It refuses a patch that is unsafe to give to git, or that does not apply.
func (r *repoProposal) rebuild(ctx context.Context) error {
	if err := r.requireBase(ctx); err != nil {
		return err
	}
	_, err := scanPatchFile(r.startPatch(), startLimits)
	if err != nil {
		return startError(err)
	}
	r.scratch, err = scratch.Open(ctx, r.dir, r.reader)
	if err != nil {
		return err
	}
	if err := r.refuseUnsafePatch(ctx); err != nil || r.isRefused() {
		return err
	}

	r.start, err = r.scratch.ApplyPatch(ctx, r.base, r.startPatch())
	if err != nil {
		return startError(err)
	}
	r.end, err = r.scratch.ApplyPatch(ctx, r.start, r.changesPatch())
	if failure, ok := errors.AsType[*git.Error](err); ok {
		if match := beyondSymlinkError.FindStringSubmatch(failure.Stderr); match != nil {
			r.refuse(match[1], pathcheck.ThroughSymlink)
		} else {
			r.refuse("", "the patch does not fit the tree that the sandbox started with: "+failure.Error())
		}
		return nil
	}
	if err != nil {
		return err
	}
	r.agentChanges, err = r.scratch.DiffTrees(ctx, r.start, r.end)
	return err
}

func startError(cause error) error {
	return fmt.Errorf("the work that the sandbox started with cannot be rebuilt: %w", cause)
}

// requireBase returns an error unless the user's repository still exists and has the base commit.
func (r *repoProposal) requireBase(ctx context.Context) error {
	if info, err := os.Stat(r.source.Dir); err != nil || !info.IsDir() {
		return fmt.Errorf("the repository is no longer in %s; move it back, or take the changes from sandstile diff", r.source.Dir)
	}
	if r.base == "" {
		return nil
	}
	found, err := r.reader.HasCommit(ctx, r.base)
	if err == nil && !found {
		return fmt.Errorf("the repository no longer has commit %s, which the session started from; fetch that commit, or take the changes from sandstile diff", r.base)
	}
	return err
}

// refuseUnsafePatch refuses what git must not even try to apply: a patch that is too large or in an unknown form,
// an unsafe path, or a change to a submodule.
func (r *repoProposal) refuseUnsafePatch(ctx context.Context) error {
	files, err := scanPatchFile(r.changesPatch(), changesLimits)
	if invalid, ok := errors.AsType[*patchfile.InvalidError](err); ok {
		r.refuse(invalid.Path, invalid.Why)
		return nil
	}
	if err != nil {
		return err
	}
	base, err := r.scratch.ListTree(ctx, r.base)
	submodules := pathcheck.FoldedPaths(base, git.Submodule)
	for _, file := range files {
		if why := pathcheck.UnsafeReason(file.Path); why != "" {
			r.refuse(file.Path, why)
		} else if file.IsSubmodule || submodules.Covers(file.Path) {
			r.refuse(file.Path, pathcheck.ChangesSubmodule)
		}
	}
	return err
}

func scanPatchFile(name string, limits patchfile.Limits) ([]patchfile.File, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return patchfile.Scan(file, limits)
}
