package sandboxcmd

import (
	"testing"

	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestEnvScriptRefusesUnsafeVariableName(t *testing.T) {
	_, err := (&environment.Environment{Unset: []string{"A;id"}}).Shell()
	testnet.WantError(t, err, "variable's name")
}
