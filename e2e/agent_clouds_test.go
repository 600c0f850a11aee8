//go:build e2e

package e2e

import (
	"strings"
	"testing"
)

func TestClaudeCodeShowsARefusalAtOnceAtEachCloud(t *testing.T) {
	m := newStoppedMachine(t)
	providers := []providerCase{bedrockProviders[1], vertexProviders[0]}
	configureProviders(m, providers, "")
	m.startServe()
	for _, provider := range providers {
		m.parallelSubtest(t, provider.name, func(m *machine) {
			m.run("sandstile session new " + provider.name + " --token-budget 1 --credential " + provider.name)
			m.run("mkdir " + provider.name)
			turn := "export HOME=$PWD/" + provider.name + " && cd && ! timeout 30 claude -p hi"
			m.run(inSession(provider.name+" --home "+provider.name, turn), "API Error: 451 Sandstile: ", "budget")
			tries := 0
			for _, r := range m.parseRecords(m.run("sandstile log --json " + provider.name + " 2>/dev/null")) {
				if strings.Contains(r.Path, "stream") {
					tries++
				}
			}
			if tries != 1 {
				m.t.Errorf("Claude Code asked for a stream %d times", tries)
			}
		})
	}
}
