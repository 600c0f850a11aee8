//go:build e2e

package e2e

import (
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestManualFirstExamplesWork(t *testing.T) {
	m := newMachine(t)
	m.serveHTTPS("example.com", testnet.TextHandler("hello from example.com\n"))
	startFakeProvider(m)
	// This fake browser plays the reader, who clicks Allow.
	m.writeFile("browser", "#!/bin/sh\nuntil sandstile pending | grep -q example.com; do sleep 0.1; done; sandstile allow example.com --session default\n")
	m.run("set -e; chmod +x browser; export BROWSER=~/browser\n"+
		manualSnippet(t, "../README.md", "A plain proxy")+"wait", "#code=", "hello from example.com")
	m.run("set -e\n"+manualSnippet(t, "guides/local-proxy.md", "Send a shell through it")+manualSnippet(t, "guides/local-proxy.md", "Use a credential"), "hello from example.com", `"data":[]`)
	m.run("set -e\n"+manualSnippet(t, "guides/local-proxy.md", "Sessions")+`echo "key: $ANTHROPIC_API_KEY." && sandstile rules`, "key: .", "modules.example.org")
}
