package toolsetup

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/agent/home"
)

// setUpApt lets apt download as its own unprivileged user. The session's default configuration keeps
// the downloader running as root, so that it can read the private bundle. This one names a
// world-readable copy instead. The configuration file itself stays private, because it could make apt
// run commands.
func (in installer) setUpApt() error {
	if _, err := exec.LookPath("apt-get"); err != nil || in.env.Env[environment.AptVariable] == "" {
		return nil //nolint:nilerr // Without apt there is nothing to set up.
	}
	bundle, err := os.ReadFile(in.env.BundlePath())
	if err != nil {
		return err
	}
	folder, err := publicFolder()
	if errors.Is(err, syscall.EROFS) {
		// apt cannot work on a read-only file system either.
		return nil
	}
	if err != nil {
		return err
	}
	sum := sha256.Sum256(bundle)
	name := fmt.Sprintf("%x.pem", sum[:8])
	publicBundle := filepath.Join(folder, name)
	if err := errors.Join(home.WriteFile(folder, name, string(bundle), 0o644), os.Chmod(publicBundle, 0o644)); err != nil {
		return err
	}
	settings, err := in.writeHelper(environment.AptFile, environment.AptSettings(publicBundle), 0o600)
	if err == nil {
		in.env.Env[environment.AptVariable] = settings
	}
	return err
}

// publicFolder returns a folder that everyone can read and only this user can change.
func publicFolder() (string, error) {
	parent := os.TempDir()
	if !isWorldSearchable(parent) {
		parent = "/tmp"
	}
	folder := filepath.Join(parent, fmt.Sprint("sandstile-roots-", os.Geteuid()))
	if err := os.Mkdir(folder, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	info, err := os.Lstat(folder)
	if err != nil {
		return "", err
	}
	if !info.IsDir() || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() || info.Mode()&0o022 != 0 {
		return "", fmt.Errorf("another user can change %s", folder)
	}
	// The umask may have narrowed the mode.
	return folder, os.Chmod(folder, 0o755)
}

// isWorldSearchable reports whether every user can enter folder and all of its parents.
func isWorldSearchable(folder string) bool {
	info, err := os.Stat(folder)
	return err == nil && filepath.IsAbs(folder) && info.Mode()&0o001 != 0 && (folder == "/" || isWorldSearchable(filepath.Dir(folder)))
}
