package agent_test

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/sandstile/sandstile/internal/agent"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestBuiltinAgentsAreValidAndHaveTheTestedVersions(t *testing.T) {
	var tested struct{ Dependencies map[string]string }
	assert.NoError(t, json.Unmarshal(assert.Must(os.ReadFile("../../e2e/agents/package.json"))(t), &tested))
	for _, d := range agent.Builtin() {
		t.Run(d.Name, func(t *testing.T) {
			assert.NoError(t, d.Check())
			assert.Equal(t, d.Version, tested.Dependencies[d.Package])
		})
	}
}
