package server_test

import (
	"net/http"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testenv"
)

func TestHungCredentialFileBlocksNothing(t *testing.T) {
	ts := newTestServer(t)
	ts.mockClaude()
	ts.writeFile("hung", realKey)
	testenv.HangFile(t, ts.path("hung"))
	const settings = "credentials:\n- {name: claude, profile: claude-api-key, file: hung}" + codex

	ts.start(settings).sandbox("default").callClaude().want(http.StatusBadGateway, "cannot be read from its source")
	ts.callAPI("GET /metrics", "").want(http.StatusOK, `health="failed"} 1`, `health="ok"} 1`)
	ts.reload(settings).want(http.StatusOK, "hung does not answer")
	stopped := make(chan struct{})
	go func() {
		ts.stop()
		close(stopped)
	}()
	assert.Receive(t, "the shutdown", stopped)
}
