// Package home writes files into a sandbox's home folder safely. Start reading at [Write], which
// writes a session's files and merges them into the agents' own settings.
//
// A sandbox may have used the folder before, so nothing in it is trusted: a symlink may lead out of
// it, and a file may be a pipe or be enormous. [Folder] guards against those.
package home

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/inject"
)

// sandstileFolder holds only Sandstile's own files, which can be replaced freely.
const sandstileFolder = ".sandstile/"

// settingsFormats has, for the extension of a file that the agent and its user also write, the function
// that merges Sandstile's settings into the existing content.
var settingsFormats = map[string]func(existing, ours []byte) ([]byte, error){
	".json": MergeJSON,
	".toml": mergeTOMLFile,
}

// Write writes files into dir, by their slash-separated paths, and creates dir if needed. It checks
// all files before it writes the first, and refuses a folder that holds a real sign-in.
func Write(dir string, files map[string]string) error {
	home, err := OpenFolder(dir)
	if err != nil {
		return err
	}
	defer home.Close()

	changes, err := planChanges(home, files)
	if err != nil {
		return fmt.Errorf("nothing was written to %s: %w", dir, err)
	}
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		if err := home.Replace(name, changes[name], 0o600); err != nil {
			return fmt.Errorf("in %s: %w", dir, err)
		}
	}
	return nil
}

// WriteFile writes one file into dir, replacing any existing content. It is meant for names that no
// other program uses.
func WriteFile(dir, name, content string, mode fs.FileMode) error {
	return EditFile(dir, name, mode, func([]byte) ([]byte, error) { return []byte(content), nil })
}

// EditFile passes a file's content to change, and replaces the file if the result differs. A missing
// file counts as empty.
func EditFile(dir, name string, mode fs.FileMode, change func(old []byte) ([]byte, error)) error {
	home, err := OpenFolder(dir)
	if err != nil {
		return err
	}
	defer home.Close()

	old, err := home.ReadFile(name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	content, err := change(old)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if bytes.Equal(content, old) {
		return nil
	}
	return home.Replace(name, content, mode)
}

// planChanges returns the new content of each file that must change.
func planChanges(home Folder, files map[string]string) (map[string][]byte, error) {
	switch name, err := inject.FindSignIn(home); {
	case err != nil:
		return nil, err
	case name != "":
		return nil, fmt.Errorf("%s shows a real sign-in, which a sandbox must not have; use a new folder as the home", name)
	}

	changes := map[string][]byte{}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		old, err := fs.ReadFile(home, name)
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return nil, err
		}
		content, err := mergeFile(name, old, []byte(files[name]))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		if !bytes.Equal(content, old) {
			changes[name] = content
		}
	}
	return changes, nil
}

// mergeFile returns the content that a file should have. It never discards old content unless
// Sandstile wrote it.
func mergeFile(name string, old, ours []byte) ([]byte, error) {
	switch merge := settingsFormats[path.Ext(name)]; {
	case len(bytes.TrimSpace(old)) == 0, bytes.Equal(old, ours):
		return ours, nil
	// Merging keeps the existing values, so it cannot replace an earlier stand-in.
	case merge != nil && !bytes.Contains(ours, []byte(inject.StandInPrefix)):
		return merge(old, ours)
	case strings.HasPrefix(name, sandstileFolder), bytes.Contains(old, []byte(inject.StandInPrefix)):
		return ours, nil
	}
	return nil, errors.New("Sandstile did not write it, and it may be a real sign-in; move it away, or use a new folder as the home") //nolint:staticcheck // Sandstile is a proper noun.
}
