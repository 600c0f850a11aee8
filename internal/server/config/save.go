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

// DefaultPath returns the file that [Load] reads when it is given none.
func DefaultPath() (string, error) {
	folder, err := os.UserConfigDir()
	if err != nil {
		return "", fmt.Errorf("there is no folder for the configuration: %w", err)
	}
	return filepath.Join(folder, "sandstile", "config.yaml"), nil
}

// SaveSecret writes a file that only its owner can read. Undo brings back what was there.
func SaveSecret(path, secret string) (undo func() error, err error) {
	return replaceFile(path, []byte(secret+"\n"), 0o600)
}

// SaveCredential puts a credential with a profile in the file at path, which it
// makes if need be: in place of one of that name, or else first, where its agent
// will use it. The rest of the text stays as it is.
//
// A credentials key ends the search of the environment, so if there is none yet,
// those that were detected are written too.
func SaveCredential(path string, d inject.Definition, detected []inject.Definition) (undo func() error, err error) {
	before, err := textfile.Read(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("configuration: %w", err)
	}
	root, err := parseYAML(path, before)
	if err != nil {
		return nil, err
	}
	after := withCredential(before, root, d, detected)
	if err := checkEdit(path, before, after, d); err != nil {
		return nil, fmt.Errorf("%w; add this under credentials yourself: %s", err, FormatCredential(d))
	}

	target, mode := path, fs.FileMode(0o600)
	if info, err := os.Stat(path); err == nil {
		if target, err = filepath.EvalSymlinks(path); err != nil { // a dotfile manager's link stays one
			return nil, err
		}
		mode = info.Mode().Perm()
	}
	if raw, _ := os.ReadFile(target); bytes.Contains(raw, []byte("\r\n")) {
		after = strings.ReplaceAll(after, "\n", "\r\n")
	}
	return replaceFile(target, []byte(after), mode)
}

// checkEdit makes sure that the text loads, and says the same but for d.
func checkEdit(path, before, after string, d inject.Definition) error {
	errLayout := fmt.Errorf("%s is laid out in a way that cannot be edited safely", path)
	old, oldErr := parse(path, before) // it may fail for want of this very credential
	edited, err := parse(path, after)
	if err != nil {
		return cmp.Or(oldErr, errLayout)
	}
	named := func(other inject.Definition) bool { return other.Name == d.Name }
	if i := slices.IndexFunc(edited.Credentials, named); i < 0 || edited.Credentials[i].Profile != d.Profile {
		return errLayout
	}
	if root, _ := parseYAML(path, before); pairOf(root.node, credentialsKey) == nil {
		old.Credentials = edited.Credentials // this process may not have serve's variables
	}
	rest := func(c Config) Config {
		c.Warnings, c.Credentials = nil, append([]inject.Definition{}, slices.DeleteFunc(slices.Clone(c.Credentials), named)...)
		return c
	}
	if oldErr == nil && !reflect.DeepEqual(rest(old), rest(edited)) {
		return errLayout
	}
	return nil
}

func replaceFile(path string, content []byte, mode fs.FileMode) (undo func() error, err error) {
	switch old, err := os.ReadFile(path); {
	case errors.Is(err, fs.ErrNotExist):
		undo = func() error { return os.Remove(path) }
	case err != nil:
		return nil, err
	default:
		undo = func() error { return writeWhole(path, old, mode) }
	}
	if err := writeWhole(path, content, mode); err != nil {
		return nil, fmt.Errorf("%s cannot be written: %w", path, err)
	}
	return undo, nil
}

// writeWhole lets a reader or a crash find the old or the new content, and nothing between.
func writeWhole(path string, content []byte, mode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.new")
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = cmp.Or(err, file.Chmod(mode), file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return nil
}
