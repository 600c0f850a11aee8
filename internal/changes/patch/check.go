package patch

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/patch/diffview"
	"github.com/sandstile/sandstile/internal/changes/patch/pathcheck"
	"github.com/sandstile/sandstile/internal/changes/patch/secretscan"
	"github.com/sandstile/sandstile/internal/changes/secrets"
)

// check judges the difference between r.from and r.to, and fills in the report. It looks at the trees and not at
// the patch, so it sees exactly what would be applied or pushed, whichever patch and merge have produced that.
func (r *repoProposal) check(ctx context.Context) error {
	before, after, err := r.loadTrees(ctx)
	if err != nil {
		return err
	}
	pathcheck.FindRefused(before, after, r.changes, r.refuse)
	r.refuseConflictMarkers()
	if err := r.findSensitivePaths(ctx, after); err != nil {
		return err
	}
	if err := r.findSecrets(ctx, before); err != nil || r.withholdAll {
		return err
	}
	if err := r.findInstallSteps(ctx, before, after); err != nil {
		return err
	}
	return r.listFiles(ctx, after)
}

// loadTrees returns the trees r.from and r.to, and sets r.changes to their difference.
func (r *repoProposal) loadTrees(ctx context.Context) (before, after *pathcheck.Tree, err error) {
	r.changes = r.agentChanges
	if r.from != r.start || r.to != r.end {
		r.changes, err = r.scratch.DiffTrees(ctx, r.from, r.to)
		if err != nil {
			return nil, nil, err
		}
	}
	oldEntries, oldSymlinks, errOld := r.readTree(ctx, r.from)
	newEntries, newSymlinks, errNew := r.readTree(ctx, r.to)
	before = pathcheck.NewTree(oldEntries, oldSymlinks, r.source.Dir, oldEntries)
	after = pathcheck.NewTree(newEntries, newSymlinks, r.source.Dir, oldEntries)
	return before, after, cmp.Or(errOld, errNew)
}

// readTree returns the entries of a tree, and the targets of its symlinks by path.
func (r *repoProposal) readTree(ctx context.Context, tree string) (git.Entries, map[string]string, error) {
	entries, err := r.scratch.ListTree(ctx, tree)
	if err != nil {
		return nil, nil, err
	}
	symlinks := entries.Filter(func(_ string, e git.Entry) bool { return e.Mode == git.Symlink })
	targets := map[string]string{}
	err = r.scratch.EachFile(ctx, symlinks, func(name string, content io.Reader) error {
		target, err := io.ReadAll(io.LimitReader(content, pathcheck.MaxPath+1))
		targets[name] = string(target)
		return err
	})
	return entries, targets, err
}

const hasConflictMarkers = "it still has the marks of a conflict; resume the session to have that settled"

// refuseConflictMarkers refuses the files in which the sandbox has left a conflict unresolved, unless they are excluded.
func (r *repoProposal) refuseConflictMarkers() {
	isConflicted := git.NameSet(r.conflictedPaths)
	for _, c := range r.agentChanges {
		if isConflicted[c.Path] {
			r.refuse(c.Path, hasConflictMarkers+", or leave the file out with --exclude")
		}
	}
	if isConflicted[""] {
		r.refuse("", "more files have the marks of a conflict than can be named; resume the session to have them settled")
	}
}

// findSensitivePaths reports the changed files that would run by themselves, such as CI workflows and git hooks.
func (r *repoProposal) findSensitivePaths(ctx context.Context, after *pathcheck.Tree) error {
	hooksDir, err := r.reader.GitPath(ctx, "hooks")
	if err != nil {
		return err
	}
	// Resolving a conflict is a decision of the sandbox's even if it leaves no difference.
	paths := append(git.ChangedPaths(r.changes), r.mergeConflicts...)
	slices.Sort(paths)
	return pathcheck.FindSensitive(after, hooksDir, slices.Compact(paths), func(path, why string) {
		r.Sensitive = append(r.Sensitive, Finding{Path: path, Why: why})
	})
}

// findSecrets refuses real credentials, reports text that looks like a secret, and sets up the masked view of the changes.
func (r *repoProposal) findSecrets(ctx context.Context, before *pathcheck.Tree) error {
	report := func(path string, m secrets.Match) {
		r.Secrets = append(r.Secrets, Finding{Path: path, Line: m.Line, Why: "it looks like " + string(m.Kind), Kind: m.Rule, Masked: m.Masked})
	}
	scanner := secretscan.Scanner{Repo: r.scratch, FindCredential: r.session.FindCredential, Accepted: r.session.Accepted, Refuse: r.refuse, Report: report}
	result, err := scanner.Scan(ctx, secretscan.Diff{From: r.from, To: r.to, FromEntries: before.Entries, Changes: r.changes})
	r.withheld, r.withholdAll = result.Withheld, result.WithholdAll
	r.view = diffview.View{Repo: r.scratch, From: result.MaskedFrom, To: result.MaskedTo, MaskBlob: scanner.MaskBlob}
	return err
}

// listFiles adds the changed files to the report. It must run after the steps that report sensitive files and secrets.
func (r *repoProposal) listFiles(ctx context.Context, after *pathcheck.Tree) error {
	files, err := r.view.ListFiles(ctx)
	if err != nil {
		return err
	}
	endEntries := after.Entries
	if r.to != r.end {
		endEntries, err = r.scratch.ListTree(ctx, r.end)
		if err != nil {
			return err
		}
	}
	for i, f := range files {
		files[i].Version = string(endEntries[f.Path].Mode) + ":" + endEntries[f.Path].ID
	}
	r.Files = files
	r.markFilesNeedingConsent()
	r.view.KeyStores = r.keyStores()

	var unseen []string
	for _, f := range r.Files {
		if f.Binary && !f.NeedsConsent && f.Status != diffview.Deleted && f.Status != diffview.Renamed {
			unseen = append(unseen, f.Path)
		}
	}
	if len(unseen) > 0 {
		r.addNote(fmt.Sprintf("The diff leaves out what is in %s, such as %s. One NUL makes even a script binary.", english.Plural(len(unseen), "binary file", ""), unseen[0]))
	}
	return nil
}

// keyStores returns the files whose name marks them as a secret as a whole. A sensitive file never
// counts as one, or a script could hide its content behind such a name.
func (r *repoProposal) keyStores() map[string]bool {
	paths := map[string]bool{}
	for _, finding := range r.Secrets {
		if finding.Line == 0 {
			paths[finding.Path] = true
		}
	}
	for _, finding := range r.Sensitive {
		delete(paths, finding.Path)
	}
	return paths
}
