package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/files/textfile"
)

// SaveSecret writes a secret to a file that only its owner can read. The undo function restores the file.
func SaveSecret(path, secret string) (undo func() error, err error) {
	return replaceFile(path, []byte(secret+"\n"), 0o600)
}

// SaveCredential saves a credential that has a profile in the configuration at path, and creates the file
// if needed. The credential replaces one of the same name, or else becomes the first in the list. The rest
// of the text stays as it is. The undo function restores the file.
//
// A credentials key turns off the detection of credentials in the environment. So if the file has no such
// key yet, the detected credentials are saved too.
func SaveCredential(path string, d inject.Definition, detected []inject.Definition) (undo func() error, err error) {
	before, root, err := readForEdit(path)
	if err != nil {
		return nil, err
	}
	after := withCredential(before, root, d, detected)
	key, _ := findPair(root.node, credentialsKey)
	if err := checkEdit(path, before, after, key != nil, d); err != nil {
		return nil, fmt.Errorf("%w; add this under credentials yourself: %s", err, FormatCredential(d))
	}
	return replaceConfig(path, after)
}

// SaveRenew gives the named credential a renew command. The rest of the text stays as it is, and the undo
// function restores the file.
func SaveRenew(path, name string, command []string) (undo func() error, err error) {
	before, root, err := readForEdit(path)
	if err != nil {
		return nil, err
	}
	after := withRenew(before, root, name, command)
	want, errBefore := parse(path, before)
	got, errAfter := parse(path, after)
	if i := slices.IndexFunc(want.Credentials, func(d inject.Definition) bool { return d.Name == name }); i >= 0 {
		want.Credentials[i].Source.Renew = command
	}
	want.Warnings, got.Warnings = nil, nil // Their line numbers may have moved.
	if errBefore != nil || errAfter != nil || after == before || !reflect.DeepEqual(got, want) {
		return nil, fmt.Errorf("%w; add this to the credential %s yourself: %s", cmp.Or(errBefore, layoutError(path)), name, FormatRenew(command))
	}
	return replaceConfig(path, after)
}

// SaveBackend adds a backend that serves host, which may have a port, under its own name over TLS. It edits
// only a file that has no upstream key yet. The undo function restores the file.
func SaveBackend(path, host string) (undo func() error, err error) {
	text, _, err := readForEdit(path)
	if err != nil {
		return nil, err
	}
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	text += "upstream:\n  backends:\n    - " + FormatBackend(host) + "\n"
	if _, err := parse(path, text); err != nil { // A second upstream key is an error too.
		return nil, fmt.Errorf("add this under upstream.backends in %s yourself, and run this again: %s", path, FormatBackend(host))
	}
	return replaceConfig(path, text)
}

// readForEdit returns the text and the tree of a configuration, which need not exist.
func readForEdit(path string) (string, value, error) {
	text, err := textfile.Read(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", value{}, fmt.Errorf("configuration: %w", err)
	}
	root, err := parseYAML(path, text)
	return text, root, err
}

func layoutError(path string) error {
	return fmt.Errorf("%s is laid out in a way that cannot be edited safely", path)
}

// replaceConfig is like [replaceFile], but keeps the file's mode and its kind of line breaks.
func replaceConfig(path, text string) (undo func() error, err error) {
	target, mode := path, fs.FileMode(0o600)
	if info, err := os.Stat(path); err == nil {
		// If the path is a symbolic link, as dotfile tools make, the link must stay.
		target, err = filepath.EvalSymlinks(path)
		if err != nil {
			return nil, err
		}
		mode = info.Mode().Perm()
	}
	if raw, _ := os.ReadFile(target); bytes.Contains(raw, []byte("\r\n")) {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	return replaceFile(target, []byte(text), mode)
}

// checkEdit makes sure that the edited text loads, has the credential d, and means the same as before in
// every other way.
func checkEdit(path, before, after string, hadCredentialsKey bool, d inject.Definition) error {
	errLayout := layoutError(path)
	old, oldErr := parse(path, before) // The old text may fail only because it lacks this credential.
	edited, err := parse(path, after)
	if err != nil {
		return cmp.Or(oldErr, errLayout)
	}
	hasSameName := func(other inject.Definition) bool { return other.Name == d.Name }
	if i := slices.IndexFunc(edited.Credentials, hasSameName); i < 0 || edited.Credentials[i].Profile != d.Profile {
		return errLayout
	}
	if !hadCredentialsKey {
		// The old credentials were detected in this process's environment, which may differ from the server's.
		old.Credentials = edited.Credentials
	}
	withoutEdit := func(c Config) Config {
		c.Warnings = nil // Their line numbers may have moved.
		c.Credentials = slices.DeleteFunc(append([]inject.Definition{}, c.Credentials...), hasSameName)
		return c
	}
	if oldErr == nil && !reflect.DeepEqual(withoutEdit(old), withoutEdit(edited)) {
		return errLayout
	}
	return nil
}

// replaceFile writes a file, and returns a function that restores the old content or removes the new file.
func replaceFile(path string, content []byte, mode fs.FileMode) (undo func() error, err error) {
	switch old, err := os.ReadFile(path); {
	case errors.Is(err, fs.ErrNotExist):
		undo = func() error { return os.Remove(path) }
	case err != nil:
		return nil, err
	default:
		undo = func() error { return writeAtomically(path, old, mode) }
	}
	if err := writeAtomically(path, content, mode); err != nil {
		return nil, fmt.Errorf("%s cannot be written: %w", path, err)
	}
	return undo, nil
}

// writeAtomically replaces a file by renaming a new one. Unlike package atomicfile, it gives the new file a
// unique name, because several commands may save at once.
func writeAtomically(path string, content []byte, mode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.new")
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	err = cmp.Or(err, file.Chmod(mode), file.Sync(), file.Close())
	if err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return nil
}
