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

// These are the names in an export, besides those of the trust files.
const (
	// EnvironmentFile holds everything that `sandstile exec` needs. It is first written without a
	// session, to mark the folder as an export, and gets the session only after all other files are in
	// place.
	EnvironmentFile = "environment.json"
	programFile     = "sandstile"
	shellFile       = "env"
	homeFolder      = "home"
)

// errNoSession means that an export is not complete yet, or that its session has ended.
var errNoSession = errors.New("it has no open session")

// An Export is the folder of `serve --export`, which a sandbox mounts read-only. It holds this program
// and a session's environment, all readable by everyone.
type Export string

// Check fails unless the folder is already an export, is empty, or does not exist. The sandbox would
// see any other file in it.
func (e Export) Check() error {
	entries, err := os.ReadDir(string(e))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("--export: %w", err)
	}
	expected := []string{"lost+found", EnvironmentFile + tempSuffix}
	if _, err := e.Read(); err == nil || errors.Is(err, errNoSession) {
		names := []string{EnvironmentFile, programFile, shellFile, homeFolder}
		names = slices.AppendSeq(names, maps.Keys(environment.Trust{}.Files()))
		for _, name := range names {
			expected = append(expected, name, name+tempSuffix)
		}
	}
	for _, entry := range entries {
		if !slices.Contains(expected, entry.Name()) {
			return fmt.Errorf("%s holds %+q, which the sandbox would see: give --export an empty folder", e, entry.Name())
		}
	}
	return nil
}

// Create creates the export, with a copy of the running program and no session.
func (e Export) Create() error {
	if err := os.MkdirAll(string(e), 0o755); err != nil {
		return fmt.Errorf("--export: %w", err)
	}
	if info, err := os.Stat(string(e)); err == nil && info.Mode().Perm()&0o055 != 0o055 {
		// Chmod fails if the folder belongs to someone else, whose choice of mode then stands.
		_ = os.Chmod(string(e), info.Mode()|0o055)
	}
	if err := e.ClearSession(); err != nil {
		return err
	}
	return InstallProgram(string(e))
}

// InstallProgram copies the running program into a folder.
func InstallProgram(folder string) error {
	executable, err := os.Executable()
	if err != nil {
		return err
	}
	program, err := os.ReadFile(executable)
	if err != nil {
		return err
	}
	return Export(folder).withRoot(func(root *os.Root) error { return writeFile(root, programFile, program, 0o755) })
}

// ClearSession removes the session from the export, so that `sandstile exec` waits for the next one.
func (e Export) ClearSession() error { return e.withRoot(clearSession) }

func clearSession(root *os.Root) error {
	if err := writeFile(root, EnvironmentFile, []byte(`{"proxy_url":""}`+"\n"), 0o644); err != nil {
		return err
	}
	return errors.Join(root.RemoveAll(shellFile), root.RemoveAll(homeFolder))
}

// Write exports a session's environment, which must have been made for [environment.AnyHome].
func (e Export) Write(env environment.Environment) error {
	encoded, err := json.Marshal(env)
	if err != nil {
		return err
	}
	files, err := env.ExtractTrustFiles(string(e))
	if err != nil {
		return err
	}
	script, err := env.ShellScript()
	if err != nil {
		return err
	}
	files[shellFile] = []byte(script)
	for name, content := range env.AllFiles() {
		files[path.Join(homeFolder, name)] = []byte(content)
	}

	return e.withRoot(func(root *os.Root) error {
		if hasContent(root, EnvironmentFile, encoded) {
			return nil
		}
		if err := clearSession(root); err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(files)) {
			if err := writeFile(root, name, files[name], 0o644); err != nil {
				return err
			}
		}
		return writeFile(root, EnvironmentFile, encoded, 0o644)
	})
}

// Read returns the exported environment.
func (e Export) Read() (env environment.Environment, err error) {
	file := filepath.Join(string(e), EnvironmentFile)
	content, err := os.ReadFile(file)
	if err != nil {
		return env, err
	}
	var marker struct {
		ProxyURL *string `json:"proxy_url"`
	}
	if json.Unmarshal(content, &marker) != nil || marker.ProxyURL == nil || json.Unmarshal(content, &env) != nil {
		return env, fmt.Errorf("%s is not from serve --export or env --for-exec", file)
	}
	if env.ProxyURL == "" {
		return env, fmt.Errorf("%s: %w", e, errNoSession)
	}
	return env, nil
}

// withRoot calls update with the folder as an [os.Root]. That confines all writes to the folder, in
// case a sandbox was able to plant a symlink there.
func (e Export) withRoot(update func(*os.Root) error) error {
	root, err := os.OpenRoot(string(e))
	if err == nil {
		err = errors.Join(update(root), root.Close())
	}
	if err != nil {
		return fmt.Errorf("%s cannot be written: %w", e, err)
	}
	return nil
}

// hasContent reports whether name is a regular file with exactly this content.
func hasContent(root *os.Root, name string, content []byte) bool {
	if info, err := root.Lstat(name); err != nil || !info.Mode().IsRegular() || info.Size() != int64(len(content)) {
		return false
	}
	old, err := root.ReadFile(name)
	return err == nil && bytes.Equal(old, content)
}

// tempSuffix marks a file that is still being written.
const tempSuffix = ".new"

// writeFile replaces a file atomically. It sets the modes explicitly, so that the umask has no effect.
func writeFile(root *os.Root, name string, content []byte, mode fs.FileMode) error {
	if hasContent(root, name, content) {
		return nil
	}
	err := errors.Join(root.MkdirAll(path.Dir(name), 0o755), root.RemoveAll(name+tempSuffix))
	for folder := path.Dir(name); folder != "."; folder = path.Dir(folder) {
		err = errors.Join(err, root.Chmod(folder, 0o755))
	}
	if err != nil {
		return err
	}
	file, err := root.OpenFile(name+tempSuffix, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err := errors.Join(err, file.Chmod(mode), file.Sync(), file.Close()); err != nil {
		return err
	}
	return root.Rename(name+tempSuffix, name)
}
