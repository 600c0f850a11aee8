//go:build unix

package home_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/sandstile/sandstile/internal/agent/home"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestWhatASandboxLeftCannotReachOutside(t *testing.T) {
	users := files{"config.toml": "model = 'mine'\n", "ca.pem": "theirs"}
	outside := folderWith(t, users)
	for want, leave := range map[string]func(dir string) error{
		".codex is a link":                func(dir string) error { return os.Symlink(outside, filepath.Join(dir, ".codex")) },
		".sandstile is a link":            func(dir string) error { return os.Symlink(outside, filepath.Join(dir, ".sandstile")) },
		".claude.json is a link":          func(dir string) error { return os.Symlink(filepath.Join(outside, "new"), filepath.Join(dir, claude)) },
		".codex is a":                     func(dir string) error { return os.Symlink("nowhere", filepath.Join(dir, ".codex")) },
		".claude.json is no regular file": func(dir string) error { return syscall.Mkfifo(filepath.Join(dir, claude), 0o600) },
		".claude.json is larger than 64 MiB": func(dir string) error {
			testnet.Check(t, os.WriteFile(filepath.Join(dir, claude), nil, 0o600))
			return os.Truncate(filepath.Join(dir, claude), 1<<36)
		},
	} {
		dir := t.TempDir()
		testnet.Check(t, leave(dir))
		testnet.WantError(t, home.Write(dir, ours), "nothing was written", want)
	}

	link := filepath.Join(t.TempDir(), "home")
	testnet.Check(t, os.Symlink(outside, link))
	testnet.WantError(t, home.Write(link, ours), "is a link")

	dir := folderWith(t, files{".sandstile/other": ""})
	testnet.Check(t, os.Link(filepath.Join(outside, "ca.pem"), filepath.Join(dir, ca)))
	testnet.Check(t, home.Write(dir, ours))
	wantContent(t, outside, users)
}

func TestTheFilesArePrivate(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	testnet.Check(t, home.Write(dir, ours))
	for _, name := range []string{".", ".codex", auth, claude} {
		if mode := testnet.Must(os.Stat(filepath.Join(dir, name)))(t).Mode(); mode&0o077 != 0 {
			t.Errorf("%s has the mode %s", name, mode)
		}
	}
}
