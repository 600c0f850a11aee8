package server_test

import (
	"net/http"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestACredentialsFileThatHangsBlocksNothing(t *testing.T) {
	r := newRig(t)
	r.serveClaude()
	r.write("hung", realKey)
	testnet.HangFile(t, r.path("hung"))
	const settings = "credentials:\n- {name: claude, profile: claude-api-key, file: hung}" + codex

	r.start(settings).sandbox("default").askClaude().want(http.StatusBadGateway, "cannot be read from its source")
	r.call("GET /metrics", "").want(http.StatusOK, `health="failed"} 1`, `health="ok"} 1`)
	r.reload(settings).want(http.StatusOK, "hung does not answer")
	stopped := make(chan struct{})
	go func() {
		r.stop()
		close(stopped)
	}()
	testnet.Receive(t, "the shutdown", stopped)
}
