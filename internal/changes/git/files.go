package git

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
)

// These are paths of files inside a git folder.
const (
	AlternatesFile = "objects/info/alternates" // lists other folders to read objects from
	AttributesFile = "info/attributes"         // overrides every .gitattributes file
	ExcludeFile    = "info/exclude"            // has ignore patterns
)

// GitPath returns the absolute path of a file in the git folder. It asks git, because a linked
// worktree shares some of those files with the main one.
func (g Git) GitPath(ctx context.Context, name string) (string, error) {
	file, err := g.Output(ctx, nil, "rev-parse", "--path-format=absolute", "--git-path", name)
	return filepath.FromSlash(file), err
}

// ReadGitFile returns the content of a file in the git folder, or nil if the file does not exist.
func (g Git) ReadGitFile(ctx context.Context, name string) ([]byte, error) {
	file, err := g.GitPath(ctx, name)
	if err != nil {
		return nil, err
	}
	content, err := os.ReadFile(file)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	return content, err
}

// WriteLines writes a file in the git folder gitDir. It does nothing if there are no lines.
func WriteLines(gitDir, name string, lines ...string) error {
	if len(lines) == 0 {
		return nil
	}
	return os.WriteFile(filepath.Join(gitDir, name), Lines(lines).Bytes(), 0o644)
}

// CheckoutSettings returns the settings that decide how files differ between the work tree and git's objects:
// core.autocrlf, core.eol, core.filemode and core.symlinks. Booleans are "true" or "false", and a key that is not set is missing.
func (g Git) CheckoutSettings(ctx context.Context) (map[string]string, error) {
	records, err := g.OutputRecords(ctx, "config", "-z", "--type=bool-or-str", "--get-regexp", `^core\.(autocrlf|eol|filemode|symlinks)$`)
	if err != nil && !IsExitCode1(err) {
		return nil, err
	}
	settings := map[string]string{}
	for _, record := range records {
		key, value, _ := strings.Cut(record, "\n")
		settings[key] = value // As in git, the last value wins.
	}
	return settings, nil
}
