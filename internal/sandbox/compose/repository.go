package compose

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/paths"

	"github.com/sandstile/sandstile/internal/files/textfile"
)

// A repoRoot is the absolute path of the repository, with all symlinks resolved.
type repoRoot string

func realPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// makeAbsolute resolves a relative path against folder. It leaves a path that starts with ~ or a
// remote address unchanged, so that resolvePath refuses it.
func makeAbsolute(folder, path string) string {
	if filepath.IsAbs(path) || paths.IsWindowsAbs(path) || strings.HasPrefix(path, "/") || strings.HasPrefix(path, "~") || isRemote(path) {
		return path
	}
	return filepath.Join(folder, path)
}

func isRemote(path string) bool {
	return strings.Contains(path, "://") || strings.HasPrefix(path, "git@") || strings.HasPrefix(path, "github.com/")
}

// resolvePath follows the symlinks in an absolute path, and returns a slash-separated path relative to
// the repository. The path need not exist. It fails if the path leads outside the repository or into
// .git. Every path that is read or copied goes through this method.
func (r repoRoot) resolvePath(path string) (string, error) {
	if isRemote(path) {
		return "", fmt.Errorf("%q is remote, and nothing is fetched: put a copy in the repository", path)
	}
	written, ok := r.relativePath(path)
	if !ok {
		return "", fmt.Errorf("%q is outside the repository: use a path inside it", path)
	}
	existing, rest := r.join(written), ""
	for existing != string(r) {
		if _, err := os.Lstat(existing); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		existing, rest = filepath.Dir(existing), filepath.Join(filepath.Base(existing), rest)
	}
	existing, err := filepath.EvalSymlinks(existing)
	if err != nil {
		return "", fmt.Errorf("%q cannot be followed: %v", written, err) //nolint:errorlint // A broken link must not match fs.ErrNotExist.
	}
	found, ok := r.relativePath(filepath.Join(existing, rest))
	if !ok {
		return "", fmt.Errorf("%q leads outside the repository through a link: use a path inside it", written)
	}
	if isInGitFolder(found) {
		return "", fmt.Errorf("%q is among git's own files, which may hold credentials: use another path", written)
	}
	return found, nil
}

// readFile returns a file's path in the repository and its text. It is the only function that opens a
// file during Load.
func (r repoRoot) readFile(path string) (name, text string, err error) {
	name, err = r.resolvePath(path)
	if err != nil {
		return "", "", err
	}
	if info, err := os.Stat(r.join(name)); err == nil && !info.Mode().IsRegular() {
		return "", "", fmt.Errorf("%q is %w", name, errNotRegular)
	}
	text, err = textfile.Read(r.join(name))
	return name, text, err
}

var errNotRegular = errors.New("not a plain file")

// resolveCopySource resolves the source of a [Copy]. If the source does not exist, it returns both the
// resolved name and the error.
func (r repoRoot) resolveCopySource(path string) (string, error) {
	name, err := r.resolvePath(path)
	if err != nil {
		return "", err
	}
	info, err := os.Stat(r.join(name))
	if err == nil && !info.IsDir() && !info.Mode().IsRegular() {
		return "", fmt.Errorf("%q is a socket, pipe or device: only files and folders can be copied in", name)
	}
	return name, err
}

// relativePath returns path relative to the repository, and whether it is inside.
func (r repoRoot) relativePath(path string) (string, bool) {
	relative, err := filepath.Rel(string(r), path)
	return filepath.ToSlash(relative), err == nil && filepath.IsLocal(relative)
}

func (r repoRoot) join(name string) string { return filepath.Join(string(r), name) }

// isInGitFolder reports whether any element of name is .git. It ignores case, as the file systems of
// macOS and Windows do.
func isInGitFolder(name string) bool {
	return slices.Contains(strings.Split(strings.ToLower(name), "/"), ".git")
}
