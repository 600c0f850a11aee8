//go:build unix

package inject_test

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func newPipe(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "pipe")
	testnet.Check(t, syscall.Mkfifo(path, 0o600))
	return path
}

func TestAStoppedCommandLeavesNoChildBehind(t *testing.T) {
	d, pipe := oauth, newPipe(t)
	d.Source.Command = []string{"sh", "-c", `if mkdir "$0.ran"; then echo token; else sleep 60 >"$0" & wait; fi`, pipe}
	credential := keyFor(t, d).Credential
	credential.Age(time.Hour)
	go credential.Status(t.Context())

	child := testnet.Must(os.Open(pipe))(t) // which waits for it
	defer child.Close()
	credential.Close()
	ended := make(chan error)
	go func() {
		_, err := io.ReadAll(child)
		ended <- err
	}()
	testnet.Check(t, testnet.Receive(t, "the child's end", ended))
}

func TestAPipeIsReadOnce(t *testing.T) {
	d := oauth
	d.Source.File = newPipe(t)
	go func() { _ = os.WriteFile(d.Source.File, []byte("token"), 0o600) }()
	key := keyFor(t, d)
	reject(t, key)
	want(t, key, "token", inject.Rejected)
}

func TestAPanicWhileReadingFailsOnlyTheCredential(t *testing.T) {
	const token = "madeUpToken"
	for place, sabotage := range map[string]func(*inject.Credential) (mend func()){
		"source.go":   (*inject.Credential).BreakRunning,
		"template.go": func(c *inject.Credential) func() { return c.BreakAccepting(token) },
	} {
		d := oauth
		d.Source.Command = []string{"echo", token}
		key := keyFor(t, d)
		mend := sabotage(key.Credential)
		key.Credential.Age(time.Hour)
		told := wantUnusable(t, key, inject.Failed, "a panic at "+place)
		if shown := told + key.Credential.Status(t.Context()).Detail; strings.Contains(shown, token) {
			t.Errorf("the token is in %q", shown)
		}

		mend()
		key.Credential.Age(time.Hour)
		want(t, key, token, inject.Healthy)
	}
}
