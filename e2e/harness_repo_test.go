//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// repoPath returns the absolute path of a file in this repository. e2e/run starts the tests in
// the repository's root.
func repoPath(t testing.TB, path string) string {
	return assert.Must(filepath.Abs(path))(t)
}

// readRepoFile returns the content of a file in this repository.
func readRepoFile(t testing.TB, path string) string {
	t.Helper()
	return string(assert.Must(os.ReadFile(path))(t))
}

// manualSnippet returns the first code block under a heading of the manual. The page's path is
// relative to docs/. Tests run these blocks to prove that the manual works as it is written.
func manualSnippet(t testing.TB, page, heading string) string {
	t.Helper()
	_, section, _ := strings.Cut(readRepoFile(t, "docs/"+page), "# "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	parts := strings.Split(section, "```")
	if len(parts) < 3 {
		t.Fatalf("%s has no code under %q", page, heading)
	}
	_, code, _ := strings.Cut(parts[1], "\n")
	return code
}
