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

// These patterns match the notes and the installed programs in an agent's folder. Everything else
// there is private, including whatever a future release adds.
var (
	publicInClaude = regexp.MustCompile(`^([^/]+\.md|rules|skills|agents|commands|projects/[^/]+/memory|plugins/(cache|marketplaces)|local)$`)
	publicInCodex  = regexp.MustCompile(`^([^/]+\.md|skills|prompts|plugins/cache|packages|worktrees)$`)
)

// privateNames recognises private files by name, in agent folders other than the active ones: those of
// a project, a second account or a backup.
var privateNames = regexp.MustCompile(`(?i)/(\.credentials\.json|\.claude\.json[^/]*|history\.jsonl)$` +
	`|/\.(claude|codex)[^/]*/(settings[^/]*\.json|auth\.json|config\.toml|(projects|sessions)/.*\.jsonl)$`)

// privateFiles is the set of files that must never be copied. They are compared by identity, so that
// neither a symlink nor a hard link can disguise one.
type privateFiles struct {
	files   []privateFile
	visited map[string]bool // folders already searched, by resolved path
}

type privateFile struct {
	path string
	info fs.FileInfo
}

// findPrivateFiles collects the private files of the agents, of Sandstile and of ssh.
func findPrivateFiles(claude claudeFolder, stateFolder state.Folder) (*privateFiles, error) {
	p := &privateFiles{visited: map[string]bool{}}
	err := errors.Join(
		p.add(string(claude), "", publicInClaude),
		p.add(os.Getenv("CODEX_HOME"), "", publicInCodex),
		p.add(string(stateFolder), "", nil))
	if home, dirErr := os.UserHomeDir(); dirErr == nil {
		err = errors.Join(err,
			p.add(filepath.Join(home, ".claude"), "", publicInClaude),
			p.add(filepath.Join(home, ".codex"), "", publicInCodex))
		for _, name := range []string{".claude.json", ".claude.json.backup", ".ssh"} {
			err = errors.Join(err, p.add(filepath.Join(home, name), "", nil))
		}
	}
	if configs, dirErr := os.UserConfigDir(); dirErr == nil {
		err = errors.Join(err, p.add(filepath.Join(configs, "sandstile"), "", nil))
	}
	if err != nil {
		return nil, fmt.Errorf("notes cannot be told from private files: %w", err)
	}
	return p, nil
}

// add adds the files at or beneath source, except those that match public. The name is source's path
// in its agent's folder.
func (p *privateFiles) add(source, name string, public *regexp.Regexp) error {
	if public != nil && public.MatchString(name) {
		return nil
	}
	info, err := os.Stat(source)
	if err != nil {
		return nil //nolint:nilerr // The file is missing, or is a dangling link.
	}
	if !info.IsDir() {
		p.files = append(p.files, privateFile{source, info})
		return nil
	}
	resolved, err := filepath.EvalSymlinks(source)
	if err != nil || p.visited[resolved] {
		return err
	}
	p.visited[resolved] = true
	names, err := readDirNames(source)
	// An agent that was run with sudo leaves folders that this user cannot read.
	if errors.Is(err, fs.ErrPermission) {
		return nil
	}
	for _, entry := range names {
		err = errors.Join(err, p.add(filepath.Join(source, entry), path.Join(name, entry), public))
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
