package repo

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
)

const (
	excludeFile = "info/exclude"
	// maxPatterns keeps git quick: it tries each pattern on each file.
	maxPatterns = 1000
)

// keepStart makes the git folder in Start independent of the agent's.
func (p *planting) keepStart(ctx context.Context, tree string, extra []string) (s start, err error) {
	s = start{Name: p.Name, Format: p.Format, Branch: p.Branch, Base: p.Base, Tree: tree, Shallow: p.Shallow, Extra: extra, Given: p.given()}
	if s.Staged, err = p.onlyStaged(ctx); err != nil {
		return s, err
	}
	if s.Exclude, err = p.ignoreExtra(ctx); err != nil {
		return s, err
	}
	if s.Tips, err = p.start.Commits(ctx, p.tips()); err != nil {
		return s, err
	}
	from := p.Base
	if from == "" {
		if from, err = p.start.EmptyID(ctx, "tree"); err != nil {
			return s, err
		}
	}
	if err := writePatch(ctx, p.start, p.startDir, startPatch, from, tree); err != nil {
		return s, err
	}

	indexed, err := writeTree(ctx, p.start, nil) // differs from tree after a resume
	if err != nil {
		return s, err
	}
	var objects strings.Builder
	if err := errors.Join(
		p.start.Run(ctx, git.Lines(s.Tips), &objects, "rev-list", "--stdin"),
		p.start.Run(ctx, nil, &objects, "rev-list", "--objects", "--no-object-names", "--missing=allow-any", tree, indexed, from+"^{tree}"),
	); err != nil {
		return s, err
	}
	pack := filepath.Join(p.startDir, "objects", "pack", "pack")
	if err := p.start.Do(ctx, strings.NewReader(objects.String()), "pack-objects", "--quiet", "--window=0", pack); err != nil {
		return s, err
	}
	if err := os.Remove(filepath.Join(p.startDir, borrowed)); err != nil {
		return s, err
	}
	return s, p.start.Do(ctx, nil, "prune-packed", "--quiet")
}

// onlyStaged returns the blobs that the user has in the index, and not in the work tree.
func (p *planting) onlyStaged(ctx context.Context) (ids []string, _ error) {
	entries, err := entriesOf(ctx, p.start)
	present := map[string]bool{}
	for _, e := range entries {
		present[e.ID] = true
	}
	for _, e := range p.Index {
		if !present[e.ID] {
			ids = append(ids, e.ID)
		}
	}
	return ids, err
}

// ignoreExtra gives the agent the user's info/exclude, with patterns for the Extra files
// that nothing in the sandbox ignores yet, and returns it.
func (p *planting) ignoreExtra(ctx context.Context) ([]byte, error) {
	if err := os.WriteFile(filepath.Join(p.startDir, excludeFile), p.Exclude, 0o644); err != nil {
		return nil, err
	}
	names, err := untrackedOf(ctx, p.start) // its index has every other file
	if len(names) > maxPatterns {
		names, err = untrackedOf(ctx, p.start, "--directory", "--no-empty-directory")
	}
	if err != nil {
		return nil, err
	}
	exclude := append([]byte(nil), p.Exclude...)
	if len(names) > 0 {
		exclude = append(exclude, "\n# Copied in with --copy\n"...)
	}
	for _, name := range names {
		exclude = append(exclude, "/"+patternEscaper.Replace(name)+"\n"...)
	}
	return exclude, os.WriteFile(filepath.Join(p.agentDir, excludeFile), exclude, 0o644)
}

// A pattern has no way to spell a line break.
var patternEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, ` `, `\ `, "\n", "?", "\r", "?")
