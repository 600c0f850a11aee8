package review

import (
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestReviewRefusesWhatItCannotProve(t *testing.T) {
	_, err := New(t.Context(), "gemini", Options{})
	assert.ErrorContains(t, err, `"gemini" cannot review`)
	assert.NoError(t, CheckProfile("claude", "claude-gateway"))
	for _, profile := range []string{"claude-bedrock", "claude-vertex", "codex-api-key"} {
		assert.ErrorContains(t, CheckProfile("claude", profile), "cannot prove")
	}
}
