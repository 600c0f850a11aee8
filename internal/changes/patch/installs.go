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
	"github.com/sandstile/sandstile/internal/changes/secrets"
)

// maxPerManifest findings are listed for one file.
const maxPerManifest = 20

// findInstallSteps points out changes to what a package manager runs, and to where it fetches from.
// A withheld file is not read, since a finding could repeat its credential.
func (p *part) findInstallSteps(ctx context.Context, before, after listing, l links, withheld map[string]bool) error {
	runBy, err := p.filesRunByManifests(ctx, after)
	if err != nil {
		return err
	}
	// What a link leads to is read under the link's name.
	readAs := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(l.targets)) {
		targets, _ := l.follow(name)
		for _, target := range targets {
			if manifest.Covers(fold(name)) {
				readAs[fold(target)] = append(readAs[fold(target)], fold(name))
			} else if by := runBy[fold(name)]; by != "" {
				runBy[fold(target)] = by
			}
		}
	}

	var compared []change
	for _, c := range p.changes {
		name := fold(c.path)
		covered := manifest.Covers(name) && !isPythonModule(c.path, before, after)
		if covered {
			readAs[name] = append(readAs[name], name)
		}
		switch {
		case withheld[c.path] || c.was.id == c.now.id && c.was.mode != git.Symlink && c.now.mode != git.Symlink:
		case len(readAs[name]) > 0 && c.now.mode == git.Symlink:
			p.pointOut(c.path, 0, "it is a link in place of a file that says what runs at install time")
		case len(readAs[name]) > 0:
			compared = append(compared, c)
		case runBy[name] != "" && c.now.mode != git.Absent:
			p.pointOut(c.path, 0, runBy[name]+" runs it at install or build time")
		}
	}
	err = p.eachVersion(ctx, compared, func(c change, was, now []byte) {
		for _, name := range readAs[fold(c.path)] {
			changes := manifest.Compare(name, was, now)
			for _, found := range changes[:min(len(changes), maxPerManifest)] {
				p.pointOut(c.path, found.Line, found.Why)
			}
		}
	})
	slices.SortStableFunc(p.Sensitive, func(a, b Finding) int { return strings.Compare(a.Path, b.Path) })
	p.Sensitive = slices.Compact(p.Sensitive)
	return err
}

func (p *part) pointOut(name string, line int, why string) {
	p.Sensitive = append(p.Sensitive, Finding{Path: name, Line: line, Why: secrets.Redact(why)})
}

// isPythonModule reports whether a setup.py has been inside a package all along, where nothing installs it.
func isPythonModule(name string, before, after listing) bool {
	folder, file := path.Split(name)
	has := func(tree listing, sibling string) bool { return tree[folder+sibling].id != "" }
	return file == "setup.py" && folder != "" && has(before, "__init__.py") && !has(after, "pyproject.toml") && !has(after, "setup.cfg")
}

// filesRunByManifests returns the manifest that runs each, by folded path. It reads those in the
// folders above a changed file.
func (p *part) filesRunByManifests(ctx context.Context, tree listing) (map[string]string, error) {
	folders := map[string]bool{".": true}
	for _, c := range p.changes {
		for folder := range foldersOf(c.path) {
			folders[folder] = true
		}
	}
	var manifests []change
	for name, e := range tree {
		if e.isBlob() && folders[path.Dir(name)] && manifest.NamesFiles(strings.ToLower(path.Base(name))) {
			manifests = append(manifests, change{path: name, now: e})
		}
	}
	slices.SortFunc(manifests, func(a, b change) int { return strings.Compare(a.path, b.path) })
	runBy := map[string]string{}
	return runBy, p.scratch.eachBlob(ctx, idsOf(manifests, change.after), func(i int, content io.Reader) error {
		text, err := manifest.Read(content)
		for _, file := range manifest.Runs(strings.ToLower(manifests[i].path), text) {
			runBy[fold(file)] = manifests[i].path
		}
		return err
	})
}

// eachVersion calls compare with what each file was and is. A side that is no regular file is empty.
func (p *part) eachVersion(ctx context.Context, changes []change, compare func(c change, was, now []byte)) error {
	if len(changes) == 0 {
		return nil
	}
	empty, err := p.scratch.Text(ctx, nil, "hash-object", "-w", "--stdin")
	if err != nil {
		return err
	}
	var ids []string
	for _, c := range changes {
		for _, e := range []entry{c.was, c.now} {
			if e.mode != git.Regular && e.mode != git.Executable {
				e.id = empty
			}
			ids = append(ids, e.id)
		}
	}
	var was []byte
	return p.scratch.eachBlob(ctx, ids, func(i int, content io.Reader) error {
		text, err := manifest.Read(content)
		if i%2 == 0 {
			was = text
		} else if err == nil {
			compare(changes[i/2], was, text)
		}
		return err
	})
}
