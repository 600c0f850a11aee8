// Package home writes a session's files into a sandbox's home folder.
//
// A sandbox may have used the folder before, so nothing in it is trusted: a link
// may lead out of it, and a file may be a pipe or have no end.
package home

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/inject"
)

// ownFolder holds only files of ours.
const ownFolder = ".sandstile/"

// settingsFiles are those that the agent and its user also write. Each has a
// function that adds our settings to theirs.
var settingsFiles = map[string]func(theirs, ours []byte) ([]byte, error){
	".claude.json":       addJSON,
	".codex/config.toml": addTOML,
}

// Write makes dir if need be, and gives it files, by their slash-separated paths.
// It checks all of them before it writes the first.
func Write(dir string, files map[string]string) error {
	home, err := openFolder(dir)
	if err != nil {
		return err
	}
	defer home.root.Close()

	changes, err := plan(home, files)
	if err != nil {
		return fmt.Errorf("nothing was written to %s: %w", dir, err)
	}
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		if err := home.replace(name, changes[name]); err != nil {
			return fmt.Errorf("in %s: %w", dir, err)
		}
	}
	return nil
}

// Put gives dir one file whose name no other program uses, in place of any that it has.
func Put(dir, name, content string, mode fs.FileMode) error {
	return edit(dir, name, mode, func([]byte) ([]byte, error) { return []byte(content), nil })
}

// edit replaces a file in dir with what change makes of it, if that is different.
// A missing file counts as empty.
func edit(dir, name string, mode fs.FileMode, change func(old []byte) ([]byte, error)) error {
	home, err := openFolder(dir)
	if err != nil {
		return err
	}
	defer home.root.Close()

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
	return home.replaceWithMode(name, content, mode)
}

// plan returns the new content of each file that must change.
func plan(home folder, files map[string]string) (map[string][]byte, error) {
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
		content, err := combine(name, old, []byte(files[name]))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		if !bytes.Equal(content, old) {
			changes[name] = content
		}
	}
	return changes, nil
}

// combine loses nothing of old that we did not write ourselves.
func combine(name string, old, ours []byte) ([]byte, error) {
	switch add := settingsFiles[name]; {
	case len(bytes.TrimSpace(old)) == 0:
		return ours, nil
	case add != nil:
		return add(old, ours)
	case strings.HasPrefix(name, ownFolder), bytes.Contains(old, []byte(inject.StandInPrefix)):
		return ours, nil
	}
	return nil, errors.New("Sandstile did not write it, and it may be a real sign-in; move it away, or use a new folder as the home") //nolint:staticcheck // a name
}
