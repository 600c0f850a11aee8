package sidecar

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/sandstile/sandstile/internal/agent/environment"
)

// The names in an export, besides those of the trust files.
const (
	// EnvironmentFile has all that exec needs. It is written first, to mark the folder as
	// an export, and stays empty of a session until all else is there.
	EnvironmentFile = "environment.json"
	programFile     = "sandstile"
	shellFile       = "env"
	homeFolder      = "home"
)

// errNoSession means that an export is not complete yet, or that its session has ended.
var errNoSession = errors.New("it has no open session")

// An Export is a folder that a sandbox mounts read-only. Anyone may read all of it.
type Export string

// Check fails unless e is an export already, is empty or does not exist.
func (e Export) Check() error {
	entries, err := os.ReadDir(string(e))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("--export: %w", err)
	}
	ours := []string{"lost+found", EnvironmentFile + unfinished}
	if _, err := e.Read(); err == nil || errors.Is(err, errNoSession) {
		for _, name := range slices.AppendSeq([]string{EnvironmentFile, programFile, shellFile, homeFolder}, maps.Keys(environment.Trust{}.Files())) {
			ours = append(ours, name, name+unfinished)
		}
	}
	for _, entry := range entries {
		if !slices.Contains(ours, entry.Name()) {
			return fmt.Errorf("%s holds %+q, which the sandbox would see: give --export an empty folder", e, entry.Name())
		}
	}
	return nil
}

// Open makes e an export that has the running program and no session.
func (e Export) Open() error {
	if err := os.MkdirAll(string(e), 0o755); err != nil {
		return fmt.Errorf("--export: %w", err)
	}
	if info, err := os.Stat(string(e)); err == nil && info.Mode().Perm()&0o055 != 0o055 {
		_ = os.Chmod(string(e), info.Mode()|0o055) // unless it is someone else's, who has chosen its mode
	}
	if err := e.Withdraw(); err != nil {
		return err
	}
	return Install(string(e))
}

// Install copies the running program into a folder.
func Install(folder string) error {
	own, err := os.Executable()
	if err != nil {
		return err
	}
	program, err := os.ReadFile(own)
	if err != nil {
		return err
	}
	return Export(folder).change(func(root *os.Root) error { return put(root, programFile, program, 0o755) })
}

// Withdraw takes the session out, so that exec waits for the next.
func (e Export) Withdraw() error { return e.change(withdraw) }

func withdraw(root *os.Root) error {
	if err := put(root, EnvironmentFile, []byte(`{"proxy_url":""}`+"\n"), 0o644); err != nil {
		return err
	}
	return errors.Join(root.RemoveAll(shellFile), root.RemoveAll(homeFolder))
}

// Write exports a session's environment for [environment.AnyHome].
func (e Export) Write(environment environment.Environment) error {
	whole, err := json.Marshal(environment)
	if err != nil {
		return err
	}
	files, err := environment.MoveTrust(string(e))
	if err != nil {
		return err
	}
	script, err := environment.Shell()
	if err != nil {
		return err
	}
	files[shellFile] = []byte(script)
	for name, content := range environment.AllFiles() {
		files[path.Join(homeFolder, name)] = []byte(content)
	}

	return e.change(func(root *os.Root) error {
		if has(root, EnvironmentFile, whole) {
			return nil
		}
		if err := withdraw(root); err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(files)) {
			if err := put(root, name, files[name], 0o644); err != nil {
				return err
			}
		}
		return put(root, EnvironmentFile, whole, 0o644)
	})
}

// Read returns the environment that was exported.
func (e Export) Read() (environment environment.Environment, err error) {
	file := filepath.Join(string(e), EnvironmentFile)
	content, err := os.ReadFile(file)
	if err != nil {
		return environment, err
	}
	var mark struct {
		ProxyURL *string `json:"proxy_url"`
	}
	if json.Unmarshal(content, &mark) != nil || mark.ProxyURL == nil || json.Unmarshal(content, &environment) != nil {
		return environment, fmt.Errorf("%s is not from serve --export or env --for-exec", file)
	}
	if environment.ProxyURL == "" {
		return environment, fmt.Errorf("%s: %w", e, errNoSession)
	}
	return environment, nil
}

// change keeps work inside the folder, in case a sandbox could write there after all.
func (e Export) change(work func(*os.Root) error) error {
	root, err := os.OpenRoot(string(e))
	if err == nil {
		err = errors.Join(work(root), root.Close())
	}
	if err != nil {
		return fmt.Errorf("%s cannot be written: %w", e, err)
	}
	return nil
}

func has(root *os.Root, name string, content []byte) bool {
	if info, err := root.Lstat(name); err != nil || !info.Mode().IsRegular() || info.Size() != int64(len(content)) {
		return false
	}
	old, err := root.ReadFile(name)
	return err == nil && bytes.Equal(old, content)
}

const unfinished = ".new"

// put replaces a file in one step, with modes that no umask narrows.
func put(root *os.Root, name string, content []byte, mode fs.FileMode) error {
	if has(root, name, content) {
		return nil
	}
	err := errors.Join(root.MkdirAll(path.Dir(name), 0o755), root.RemoveAll(name+unfinished))
	for folder := path.Dir(name); folder != "."; folder = path.Dir(folder) {
		err = errors.Join(err, root.Chmod(folder, 0o755))
	}
	if err != nil {
		return err
	}
	file, err := root.OpenFile(name+unfinished, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err := errors.Join(err, file.Chmod(mode), file.Sync(), file.Close()); err != nil {
		return err
	}
	return root.Rename(name+unfinished, name)
}
