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

// A tree is the repository's folder: absolute, and with no link in it.
type tree string

func realPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// anchor makes a file's relative path absolute. It leaves a home folder or a remote
// address as written, for find to refuse.
func anchor(folder, path string) string {
	if filepath.IsAbs(path) || paths.IsWindowsAbs(path) || strings.HasPrefix(path, "/") || strings.HasPrefix(path, "~") || isRemote(path) {
		return path
	}
	return filepath.Join(folder, path)
}

func isRemote(path string) bool {
	return strings.Contains(path, "://") || strings.HasPrefix(path, "git@") || strings.HasPrefix(path, "github.com/")
}

// find returns where an anchored path leads, as a slash path inside the repository
// that need not exist. Whatever is read or copied has passed through here.
func (t tree) find(path string) (string, error) {
	if isRemote(path) {
		return "", fmt.Errorf("%q is remote, and nothing is fetched: put a copy in the repository", path)
	}
	written, ok := t.relative(path)
	if !ok {
		return "", fmt.Errorf("%q is outside the repository: use a path inside it", path)
	}
	existing, rest := t.join(written), ""
	for existing != string(t) {
		if _, err := os.Lstat(existing); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		existing, rest = filepath.Dir(existing), filepath.Join(filepath.Base(existing), rest)
	}
	existing, err := filepath.EvalSymlinks(existing)
	if err != nil {
		return "", fmt.Errorf("%q cannot be followed: %v", written, err) //nolint:errorlint // a broken link must not pass for a missing file
	}
	found, ok := t.relative(filepath.Join(existing, rest))
	if !ok {
		return "", fmt.Errorf("%q leads outside the repository through a link: use a path inside it", written)
	}
	if inGit(found) {
		return "", fmt.Errorf("%q is among git's own files, which may hold credentials: use another path", written)
	}
	return found, nil
}

// read is the only function that opens a file while loading.
func (t tree) read(path string) (name, text string, err error) {
	if name, err = t.find(path); err != nil {
		return "", "", err
	}
	if info, err := os.Stat(t.join(name)); err == nil && !info.Mode().IsRegular() {
		return "", "", fmt.Errorf("%q is %w", name, errNoFile)
	}
	text, err = textfile.Read(t.join(name))
	return name, text, err
}

var errNoFile = errors.New("not a plain file")

// source finds what is to be copied. If that is missing, it returns both its name and the error.
func (t tree) source(path string) (string, error) {
	name, err := t.find(path)
	if err != nil {
		return "", err
	}
	info, err := os.Stat(t.join(name))
	if err == nil && !info.IsDir() && !info.Mode().IsRegular() {
		return "", fmt.Errorf("%q is a socket, pipe or device: only files and folders can be copied in", name)
	}
	return name, err
}

func (t tree) relative(path string) (string, bool) {
	relative, err := filepath.Rel(string(t), path)
	return filepath.ToSlash(relative), err == nil && filepath.IsLocal(relative)
}

func (t tree) join(name string) string { return filepath.Join(string(t), name) }

// inGit ignores case, as the file systems of macOS and Windows do.
func inGit(name string) bool {
	return slices.Contains(strings.Split(strings.ToLower(name), "/"), ".git")
}
