//go:build unix

package home_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/sandstile/sandstile/internal/agent/home"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestWriteDoesNotFollowPlantedLinks(t *testing.T) {
	users := files{"config.toml": "model = 'mine'\n", "ca.pem": "theirs"}
	outside := newFolder(t, users)
	for want, leave := range map[string]func(dir string) error{
		".codex is a link":                func(dir string) error { return os.Symlink(outside, filepath.Join(dir, ".codex")) },
		".sandstile is a link":            func(dir string) error { return os.Symlink(outside, filepath.Join(dir, ".sandstile")) },
		".claude.json is a link":          func(dir string) error { return os.Symlink(filepath.Join(outside, "new"), filepath.Join(dir, claude)) },
		".codex is a":                     func(dir string) error { return os.Symlink("nowhere", filepath.Join(dir, ".codex")) },
		".claude.json is no regular file": func(dir string) error { return syscall.Mkfifo(filepath.Join(dir, claude), 0o600) },
		".claude.json is larger than 64 MiB": func(dir string) error {
			assert.NoError(t, os.WriteFile(filepath.Join(dir, claude), nil, 0o600))
			return os.Truncate(filepath.Join(dir, claude), 1<<36)
		},
	} {
		dir := t.TempDir()
		assert.NoError(t, leave(dir))
		assert.ErrorContains(t, home.Write(dir, sessionFiles), "nothing was written", want)
	}

	link := filepath.Join(t.TempDir(), "home")
	assert.NoError(t, os.Symlink(outside, link))
	assert.ErrorContains(t, home.Write(link, sessionFiles), "is a link")

	dir := newFolder(t, files{".sandstile/other": ""})
	assert.NoError(t, os.Link(filepath.Join(outside, "ca.pem"), filepath.Join(dir, ca)))
	assert.NoError(t, home.Write(dir, sessionFiles))
	assert.Files(t, outside, users)
}

func TestWriteCreatesPrivateFiles(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	assert.NoError(t, home.Write(dir, sessionFiles))
	for _, name := range []string{".", ".codex", auth, claude} {
		if mode := assert.Must(os.Stat(filepath.Join(dir, name)))(t).Mode(); mode&0o077 != 0 {
			t.Errorf("%s has the mode %s", name, mode)
		}
	}
}
