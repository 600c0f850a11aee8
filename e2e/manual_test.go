//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// repository returns the absolute path of a file of the repository.
func repository(t testing.TB, path string) string {
	return assert.Must(filepath.Abs(path))(t)
}

// shipped returns a file of the repository.
func shipped(t testing.TB, path string) string {
	t.Helper()
	return string(assert.Must(os.ReadFile(path))(t))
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

func TestTheFirstExamplesWorkWordForWord(t *testing.T) {
	m := newMachine(t)
	m.host("example.com", testnet.Says("hello from example.com\n"))
	newProvider(m)
	// In place of the reader, who clicks Allow.
	m.write("browser", "#!/bin/sh\nuntil sandstile pending | grep -q example.com; do sleep 0.1; done; sandstile allow example.com --session default\n")
	m.run("set -e; chmod +x browser; export BROWSER=~/browser\n"+
		recipeIn(t, "../README.md", "A plain proxy")+"wait", "#code=", "hello from example.com")
	m.run("set -e\n"+recipeIn(t, "guides/local-proxy.md", "Send a shell through it")+recipeIn(t, "guides/local-proxy.md", "Use a credential"), "hello from example.com", `"data":[]`)
	m.run("set -e\n"+recipeIn(t, "guides/local-proxy.md", "Sessions")+`echo "key: $ANTHROPIC_API_KEY." && sandstile rules`, "key: .", "modules.example.org")
}
