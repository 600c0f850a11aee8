package sandboxcmd

import (
	"testing"

	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestEnvScriptRefusesUnsafeVariableName(t *testing.T) {
	_, err := (&environment.Environment{Unset: []string{"A;id"}}).ShellScript()
	assert.ErrorContains(t, err, "variable's name")
}
