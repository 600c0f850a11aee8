// Package enginetest replaces the docker or podman command with a shell script, so that a test
// can check the command lines that a real engine would get. Start with [Install].
package enginetest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// update is read at start-up, because some tests clear the environment.
var update = os.Getenv("UPDATE_BASELINES") != ""

// Install puts a command with the given name first on the PATH. The command logs its arguments
// and then runs script. The returned function reads the log, with one element for each call.
func Install(t *testing.T, name, script string) (calls func() []string) {
	t.Helper()
	folder := t.TempDir()
	log := filepath.Join(folder, "calls")
	program := fmt.Sprintf("#!/bin/sh\nprintf '%%s\\n' \"$*\" >>'%s'\n%s\n", log, script)
	assert.NoError(t, os.WriteFile(log, nil, 0o600))
	assert.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(program), 0o700))
	t.Setenv("PATH", folder+string(os.PathListSeparator)+os.Getenv("PATH"))
	return func() []string { return readLines(t, log) }
}

// WantCalls compares calls with the lines of a file. With UPDATE_BASELINES=1 it rewrites the
// file. Only the end-to-end tests can show that a real engine accepts a changed line.
func WantCalls(t *testing.T, file string, calls []string) {
	t.Helper()
	if update {
		assert.NoError(t, os.WriteFile(file, []byte(strings.Join(calls, "\n")+"\n"), 0o600))
	}
	if diff := cmp.Diff(readLines(t, file), calls); diff != "" {
		t.Errorf("the engine's calls differ from %s (-want +got):\n%s", file, diff)
	}
}

func readLines(t *testing.T, file string) []string {
	t.Helper()
	content := assert.Must(os.ReadFile(file))(t)
	return strings.FieldsFunc(string(content), func(r rune) bool { return r == '\n' })
}
