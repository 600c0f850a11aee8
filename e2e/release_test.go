//go:build e2e

package e2e

import "testing"

// .ci/run builds the archives themselves.
func TestTheReleasesConfigurationIsValid(t *testing.T) {
	m := newStoppedMachine(t)
	m.run("goreleaser check "+shellWords(repository(t, ".goreleaser.yaml")), "1 configuration file(s) validated")
	m.run("cd " + shellWords(repository(t, ".")) + " && actionlint -shellcheck= .github/workflows/*.yml")
}
