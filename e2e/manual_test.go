//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/testnet"
)

// repository returns the absolute path of a file of the repository.
func repository(t testing.TB, path string) string {
	return testnet.Must(filepath.Abs(path))(t)
}

// shipped returns a file of the repository.
func shipped(t testing.TB, path string) string {
	t.Helper()
	return string(testnet.Must(os.ReadFile(path))(t))
}

// recipeIn returns the first block of code under a heading of the manual.
func recipeIn(t testing.TB, page, heading string) string {
	t.Helper()
	_, section, _ := strings.Cut(shipped(t, "docs/"+page), "# "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	parts := strings.Split(section, "```")
	if len(parts) < 3 {
		t.Fatalf("%s has no code under %q", page, heading)
	}
	_, code, _ := strings.Cut(parts[1], "\n")
	return code
}
