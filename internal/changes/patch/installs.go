package patch

import (
	"context"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/patch/manifest"
	"github.com/sandstile/sandstile/internal/changes/patch/pathcheck"
	"github.com/sandstile/sandstile/internal/changes/secrets"
)

// maxFindingsPerManifest limits the findings that are listed for one file.
const maxFindingsPerManifest = 20

// findInstallSteps reports as sensitive the changes to what a package manager runs, and to where it fetches from.
// It does not read withheld files, because a finding could repeat the credential in them.
func (r *repoProposal) findInstallSteps(ctx context.Context, before, after *pathcheck.Tree) error {
	// Both maps are keyed by folded path. runBy has the manifest that runs a file, and manifestNames has
	// the names under which a package manager reads a file.
	runBy, err := r.findFilesRunByManifests(ctx, after.Entries)
	if err != nil {
		return err
	}
	manifestNames := map[string][]string{}
	for _, symlink := range slices.Sorted(maps.Keys(after.Symlinks)) {
		name := pathcheck.Fold(symlink)
		targets, _ := after.Resolve(symlink)
		for _, target := range targets {
			target = pathcheck.Fold(target)
			if manifest.IsManifest(name) {
				manifestNames[target] = append(manifestNames[target], name)
			} else if runBy[name] != "" {
				runBy[target] = runBy[name]
			}
		}
	}

	var changedManifests []git.Change
	for _, c := range r.changes {
		name := pathcheck.Fold(c.Path)
		if manifest.IsManifest(name) && !isPythonModule(c.Path, before.Entries, after.Entries) {
			manifestNames[name] = append(manifestNames[name], name)
		}
		onlyModeChanges := c.Old.ID == c.New.ID && c.Old.Mode != git.Symlink && c.New.Mode != git.Symlink
		switch isManifest := len(manifestNames[name]) > 0; {
		case r.withheld[c.Path] || onlyModeChanges:
		case isManifest && c.New.Mode == git.Symlink:
			r.addInstallFinding(c.Path, 0, "it is a link in place of a file that says what runs at install time")
		case isManifest:
			changedManifests = append(changedManifests, c)
		case runBy[name] != "" && c.New.Mode != git.Absent:
			r.addInstallFinding(c.Path, 0, runBy[name]+" runs it at install or build time")
		}
	}
	err = r.readManifestChanges(ctx, changedManifests, func(c git.Change, oldContent, newContent []byte) {
		for _, name := range manifestNames[pathcheck.Fold(c.Path)] {
			findings := manifest.Compare(name, oldContent, newContent)
			for _, finding := range findings[:min(len(findings), maxFindingsPerManifest)] {
				r.addInstallFinding(c.Path, finding.Line, finding.Why)
			}
		}
	})
	slices.SortStableFunc(r.Sensitive, func(a, b Finding) int { return strings.Compare(a.Path, b.Path) })
	r.Sensitive = slices.Compact(r.Sensitive)
	return err
}

func (r *repoProposal) addInstallFinding(name string, line int, why string) {
	r.Sensitive = append(r.Sensitive, Finding{Path: name, Line: line, Why: secrets.Redact(why)})
}

// isPythonModule reports whether a setup.py is an ordinary module that no installer runs. That is so if its
// folder was already a Python package before the changes, and is not the top of a project.
func isPythonModule(name string, before, after git.Entries) bool {
	dir, file := path.Split(name)
	has := func(tree git.Entries, sibling string) bool { return tree[dir+sibling].ID != "" }
	return file == "setup.py" && dir != "" && has(before, "__init__.py") && !has(after, "pyproject.toml") && !has(after, "setup.cfg")
}

// findFilesRunByManifests maps the folded path of each file that runs at install or build time to the
// manifest that runs it. It reads only the manifests in the folders above a changed file.
func (r *repoProposal) findFilesRunByManifests(ctx context.Context, entries git.Entries) (map[string]string, error) {
	dirs := map[string]bool{".": true}
	for _, c := range r.changes {
		for dir := range pathcheck.ParentDirs(c.Path) {
			dirs[dir] = true
		}
	}
	manifests := entries.Filter(func(name string, e git.Entry) bool {
		return e.IsBlob() && dirs[path.Dir(name)] && manifest.CanRunFiles(strings.ToLower(path.Base(name)))
	})
	runBy := map[string]string{}
	err := r.scratch.EachFile(ctx, manifests, func(file string, content io.Reader) error {
		text, err := manifest.Read(content)
		for _, name := range manifest.FilesRun(strings.ToLower(file), text) {
			runBy[pathcheck.Fold(name)] = file
		}
		return err
	})
	return runBy, err
}

// readManifestChanges calls visit with the old and the new content of each change. A side that is not a regular file is empty.
func (r *repoProposal) readManifestChanges(ctx context.Context, changes []git.Change, visit func(c git.Change, oldContent, newContent []byte)) error {
	if len(changes) == 0 {
		return nil
	}
	emptyBlob, err := r.scratch.WriteBlob(ctx, nil)
	if err != nil {
		return err
	}
	var ids []string
	for _, c := range changes {
		for _, entry := range []git.Entry{c.Old, c.New} {
			if entry.IsFile() {
				ids = append(ids, entry.ID)
			} else {
				ids = append(ids, emptyBlob)
			}
		}
	}
	var oldContent []byte
	return r.scratch.EachBlob(ctx, ids, func(i int, content io.Reader) error {
		text, err := manifest.Read(content)
		if i%2 == 0 {
			oldContent = text
		} else {
			visit(changes[i/2], oldContent, text)
		}
		return err
	})
}
