//go:build e2e

package e2e

import "testing"

// This test checks only the configuration. The script .ci/run builds the archives.
func TestReleaseConfigurationIsValid(t *testing.T) {
	m := newStoppedMachine(t)
	m.run("goreleaser check "+shellQuote(repoPath(t, ".goreleaser.yaml")), "1 configuration file(s) validated")
	m.run("cd " + shellQuote(repoPath(t, ".")) + " && actionlint -shellcheck= .github/workflows/*.yml")
}
