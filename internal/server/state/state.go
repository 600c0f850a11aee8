// Package state owns the state folder: its lock, the admin token, the CA, the log, and the file
// serving.json, through which the commands find a running server.
//
// Any process may use a [Folder]. Only the server has its [Lock], which is needed to write its files.
package state

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/sandstile/sandstile/internal/files/tempdir"
)

// These are the names of the files and folders in a state folder.
const (
	lockFile        = "lock"
	databaseFile    = "sandstile.db"
	tokenFile       = "admin-token"
	caKeyFile       = "ca-key.pem"
	serverInfoFile  = "serving.json"
	logFile         = "serve.log"
	previousLogFile = "serve.log.1"

	sandboxesFolder = "sandboxes"
	scratchFolder   = "scratch"
)

// A Folder is the absolute path of a state folder, which need not exist yet.
type Folder string

// Locate returns the folder at path. If path is empty, it returns the platform's default folder.
func Locate(path string) (Folder, error) {
	if path == "" {
		base, err := userStateFolder()
		if err != nil {
			return "", fmt.Errorf("there is no default state folder (%w): give one with --state", err)
		}
		path = filepath.Join(base, "sandstile")
	}
	path, err := filepath.Abs(path)
	return Folder(path), err
}

func userStateFolder() (string, error) {
	switch runtime.GOOS {
	case "windows":
		return os.UserCacheDir() // This is %LocalAppData%, which does not roam.
	case "darwin":
		return os.UserConfigDir() // This is ~/Library/Application Support.
	}
	if folder := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(folder) {
		return folder, nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "state"), err
}

func (f Folder) path(name string) string { return filepath.Join(string(f), name) }

// Scratch returns the place for temporary folders, in which the server and the commands check a
// sandbox's changes. Using it does not need the lock.
func (f Folder) Scratch() tempdir.Root { return tempdir.Root(f.path(scratchFolder)) }

// makePrivate creates the folder if needed, and closes it to other users. It reports whether it had to
// change the mode.
func (f Folder) makePrivate() (changed bool, err error) {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return false, err
	}
	info, err := os.Stat(string(f))
	switch {
	case err != nil:
		return false, err
	case runtime.GOOS == "windows", info.Mode().Perm()&0o077 == 0:
		return false, nil
	case info.Mode()&fs.ModeSticky != 0:
		return false, fmt.Errorf("%s is shared between users: name a folder inside it", f)
	}
	return true, os.Chmod(string(f), 0o700)
}

// PathsOverlap reports whether two paths are the same, or one is inside the other. Neither has to exist.
func PathsOverlap(a, b string) bool {
	a, b = resolveLinks(a), resolveLinks(b)
	return contains(a, b) || contains(b, a)
}

func contains(parent, path string) bool {
	relative, err := filepath.Rel(parent, path)
	return err == nil && filepath.IsLocal(relative)
}

// resolveLinks follows the symbolic links in as much of a path as exists.
func resolveLinks(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil || filepath.Dir(path) == path {
		return cmp.Or(target, path)
	}
	return filepath.Join(resolveLinks(filepath.Dir(path)), filepath.Base(path))
}
