//go:build unix

package runcmd

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/cli/console/consoletest"
	"github.com/sandstile/sandstile/internal/server/state"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

var cratesRules = []string{"READ index.crates.io", "READ static.crates.io"}

// addFile writes a file into a folder, and returns that folder.
func addFile(t *testing.T, folder, name, content string) string {
	path := filepath.Join(folder, name)
	assert.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	assert.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return folder
}

func wantAcceptedRules(t *testing.T, terminal *consoletest.Terminal, folder state.Folder, want []string, repositories ...string) {
	t.Helper()
	if got, err := offerRegistries(t.Context(), terminal.Console, folder, repositories); !slices.Equal(got, want) || err != nil {
		t.Errorf("got %q, %v, want %q", got, err, want)
	}
}

func TestRegistriesAreOfferedOnceForEachRepository(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	terminal := consoletest.NewTerminal(t)
	folder := state.Folder(filepath.Join(t.TempDir(), "state"))
	accepted := addFile(t, t.TempDir(), "\x1b[2J/Cargo.lock", "")
	declined := addFile(t, t.TempDir(), "composer.lock", "")
	withoutLockFile := t.TempDir()

	terminal.Type("y\n\n")
	wantAcceptedRules(t, terminal, folder, cratesRules, withoutLockFile, accepted, declined)
	assert.Contains(t, terminal.WaitFor("[y/N]"), cratesRules[0], `\x1b[2J/Cargo.lock`)

	// A yes covers only what was shown, and holds whichever path names the repository.
	link := filepath.Join(t.TempDir(), "link")
	assert.NoError(t, os.Symlink(addFile(t, accepted, "pom.xml", ""), link))
	terminal.Type("y\n")
	wantAcceptedRules(t, terminal, folder, cratesRules, declined, link, accepted)

	// A damaged file makes the question come again, but only once. The unread yes above answers it.
	addFile(t, string(folder), answersFile, `{"repository":"`)
	for range 2 {
		wantAcceptedRules(t, terminal, folder, []string{"READ repo.packagist.org"}, declined)
	}
}

func TestUnknownRegistriesGetCautionsAndSeparateQuestion(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	var lockFile strings.Builder
	unknown := []string{"READ index.crate.io", "READ xn--bcher-kva.example.com", "READ someone.github.io", "READ api.openai.com", "READ mirror.example.com"}
	for _, rule := range unknown {
		fmt.Fprintf(&lockFile, "source = \"sparse+https://%s/\"\n", strings.TrimPrefix(rule, "READ "))
	}
	terminal := consoletest.NewTerminal(t)
	repository := addFile(t, t.TempDir(), "Cargo.lock", lockFile.String())
	for keys, want := range map[string][]string{"y\nn\n": cratesRules, "n\ny\n": unknown, "y\ny\n": slices.Concat(cratesRules, unknown)} {
		terminal.Type(keys)
		wantAcceptedRules(t, terminal, state.Folder(t.TempDir()), want, repository)
		if first := terminal.WaitFor("[y/N]"); strings.Contains(first, "mirror.example.com") {
			t.Errorf("the first question has the repository's own host:\n%s", first)
		}
		assert.Contains(t, terminal.WaitFor("[y/N]"), "its authors chose them", "READ mirror.example.com (from Cargo.lock)",
			"Looks like index.crates.io", "bücher", "Anyone can host under github.io", "An AI host")
	}
}

func TestSavedAnswerForWholeHostsAllowsOnlyReads(t *testing.T) {
	repository := assert.Must(filepath.EvalSymlinks(t.TempDir()))(t)
	folder := addFile(t, t.TempDir(), answersFile, fmt.Sprintf(`{"repository":%q,"rules":["index.crates.io","static.crates.io"]}`, repository))
	wantAcceptedRules(t, consoletest.NewTerminal(t), state.Folder(folder), cratesRules, repository)
}
