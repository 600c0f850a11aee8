package notes

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/sandstile/sandstile/internal/server/state"
)

// All of an agent's folder is private but its notes and installed programs, so
// whatever a new release keeps there is too.
var (
	openInClaude = regexp.MustCompile(`^([^/]+\.md|rules|skills|agents|commands|projects/[^/]+/memory|plugins/(cache|marketplaces)|local)$`)
	openInCodex  = regexp.MustCompile(`^([^/]+\.md|skills|prompts|plugins/cache|packages|worktrees)$`)
)

// privateNames are for the agents' folders that are not in effect: a project's,
// a second account's, a backup.
var privateNames = regexp.MustCompile(`(?i)/(\.credentials\.json|\.claude\.json[^/]*|history\.jsonl)$` +
	`|/\.(claude|codex)[^/]*/(settings[^/]*\.json|auth\.json|config\.toml|(projects|sessions)/.*\.jsonl)$`)

// privateFiles are known by identity, which a link of either kind shares.
type privateFiles struct {
	files   []privateFile
	folders map[string]bool // that were searched
}

type privateFile struct {
	path string
	info fs.FileInfo
}

func findPrivateFiles(claude claudeFolder, own state.Folder) (*privateFiles, error) {
	p := &privateFiles{folders: map[string]bool{}}
	err := errors.Join(p.add(string(claude), "", openInClaude), p.add(os.Getenv("CODEX_HOME"), "", openInCodex), p.add(string(own), "", nil))
	if home, noHome := os.UserHomeDir(); noHome == nil {
		err = errors.Join(err, p.add(filepath.Join(home, ".claude"), "", openInClaude), p.add(filepath.Join(home, ".codex"), "", openInCodex))
		for _, name := range []string{".claude.json", ".claude.json.backup", ".ssh"} {
			err = errors.Join(err, p.add(filepath.Join(home, name), "", nil))
		}
	}
	if configs, noHome := os.UserConfigDir(); noHome == nil {
		err = errors.Join(err, p.add(filepath.Join(configs, "sandstile"), "", nil))
	}
	if err != nil {
		return nil, fmt.Errorf("notes cannot be told from private files: %w", err)
	}
	return p, nil
}

// add takes what is at or beneath source, which is called name in its agent's folder.
func (p *privateFiles) add(source, name string, open *regexp.Regexp) error {
	if open != nil && open.MatchString(name) {
		return nil
	}
	info, err := os.Stat(source)
	if err != nil {
		return nil //nolint:nilerr // a link that leads nowhere, or a file that has gone
	}
	if !info.IsDir() {
		p.files = append(p.files, privateFile{source, info})
		return nil
	}
	resolved, err := filepath.EvalSymlinks(source)
	if err != nil || p.folders[resolved] {
		return err
	}
	p.folders[resolved] = true
	names, err := namesIn(source)
	if errors.Is(err, fs.ErrPermission) { // as an agent that was run with sudo leaves them
		return nil
	}
	for _, entry := range names {
		err = errors.Join(err, p.add(filepath.Join(source, entry), path.Join(name, entry), open))
	}
	return err
}

// check fails if the file that was opened at source is private.
func (p *privateFiles) check(source string, opened fs.FileInfo) error {
	resolved, err := filepath.EvalSymlinks(source)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(p.files, func(f privateFile) bool { return os.SameFile(f.info, opened) }); i >= 0 {
		resolved = p.files[i].path
	} else if !privateNames.MatchString(filepath.ToSlash(resolved)) {
		return nil
	}
	const why = "sessions, history, settings and sign-ins are never copied"
	if resolved == source {
		return fmt.Errorf("%s is no note: %s", source, why)
	}
	return fmt.Errorf("%s is a link to %s, and %s: remove the link, or leave that note out", source, resolved, why)
}
