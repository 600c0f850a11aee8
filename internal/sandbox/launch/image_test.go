package launch

import (
	"strings"
	"testing"

	image "github.com/sandstile/sandstile/deploy/sandbox"
	"github.com/sandstile/sandstile/internal/agent"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestPublishedDockerfileHasTheSharedImagesAgents(t *testing.T) {
	for _, name := range []string{"", "claude", "codex"} {
		assert.Equal(t, assert.Must(dockerfile(agent.Builtin().InSandboxOf(name)))(t), image.Dockerfile)
	}
}

func TestDefaultImageHasOnlyTheAgentsOwnPackages(t *testing.T) {
	d := agent.Definition{Name: "mine", Package: "@a/b", Version: "1.2.3", DebianPackages: []string{"ripgrep"}}
	text := assert.Must(dockerfile(agent.Builtin().With(d).InSandboxOf("mine")))(t)
	assert.Contains(t, text, "RUN npm install --global @a/b@1.2.3 && ", "--no-install-recommends ripgrep && ")
	if strings.Contains(text, "codex") {
		t.Errorf("it has another agent:\n%s", text)
	}

	d.Version = "1.2.3; id"
	_, err := DefaultImage(agent.Set{d})
	assert.ErrorContains(t, err, "no exact version")
	_, err = DefaultImage(agent.Set{{Name: "mine"}})
	assert.ErrorContains(t, err, "--image")
}
