//go:build unix

package source

import (
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func newPipe(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "pipe")
	assert.NoError(t, syscall.Mkfifo(path, 0o600))
	return path
}

func TestCloseKillsTheChildrenOfACommand(t *testing.T) {
	// On its second run, the script starts a child that holds the pipe open.
	pipe := newPipe(t)
	c := loadCache(t, Config{Command: []string{"sh", "-c", `if mkdir "$0.ran"; then echo token; else sleep 60 >"$0" & wait; fi`, pipe}})
	c.advance(time.Hour)
	go c.Get(t.Context())

	fromChild := assert.Must(os.Open(pipe))(t) // This blocks until the child has opened its end.
	defer fromChild.Close()
	c.Close()
	ended := make(chan error)
	go func() {
		_, err := io.ReadAll(fromChild)
		ended <- err
	}()
	assert.NoError(t, assert.Receive(t, "the child's exit", ended))
}

func TestPipeIsReadOnlyOnce(t *testing.T) {
	pipe := newPipe(t)
	go func() { _ = os.WriteFile(pipe, []byte("token"), 0o600) }()
	c := loadCache(t, Config{File: pipe})
	report401(t, c)
	if state := c.Get(t.Context()); state.Err != nil || !state.Rejected || state.Value.Token.Reveal() != "token" {
		t.Errorf("the state is %+v, want the rejected token", state)
	}
}
