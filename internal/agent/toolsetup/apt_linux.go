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

// apt replaces the settings that keep apt's downloader running as root, so that it can read
// the private bundle, with settings that name a copy which everyone can read. The settings
// themselves stay private, because they could make apt run commands.
func (s setup) apt() error {
	if _, err := exec.LookPath("apt-get"); err != nil || s.e.Env[environment.AptVariable] == "" {
		return nil //nolint:nilerr // with no apt, nothing is missed
	}
	bundle, err := os.ReadFile(s.e.BundlePath())
	if err != nil {
		return err
	}
	folder, err := publicFolder()
	if errors.Is(err, syscall.EROFS) {
		return nil // where apt cannot work either
	}
	if err != nil {
		return err
	}
	sum := sha256.Sum256(bundle)
	name := fmt.Sprintf("%x.pem", sum[:8])
	if err := errors.Join(home.Put(folder, name, string(bundle), 0o644), os.Chmod(filepath.Join(folder, name), 0o644)); err != nil {
		return err
	}
	settings, err := s.put(environment.AptFile, environment.AptSettings(filepath.Join(folder, name)), 0o600)
	if err == nil {
		s.e.Env[environment.AptVariable] = settings
	}
	return err
}

// publicFolder returns a folder that everyone can read, and only this user can change.
func publicFolder() (string, error) {
	parent := os.TempDir()
	if !everyoneCanEnter(parent) {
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
	return folder, os.Chmod(folder, 0o755) // whatever the umask
}

func everyoneCanEnter(folder string) bool {
	info, err := os.Stat(folder)
	return err == nil && filepath.IsAbs(folder) && info.Mode()&0o001 != 0 && (folder == "/" || everyoneCanEnter(filepath.Dir(folder)))
}
