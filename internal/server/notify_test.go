//go:build unix

package server_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// notifySetting returns the setting that runs a script in the test server's folder.
func (ts *testServer) notifySetting(script string) string {
	return fmt.Sprintf("\nnotify: {command: [sh, -c, %q, %q]}\n", `cd "$0" && `+script, ts.folder)
}

// waitForLine waits for a file to end with a line break, and returns its content.
func (ts *testServer) waitForLine(name string) (text string) {
	ts.t.Helper()
	assert.Eventually(ts.t, name, func() bool {
		content, _ := os.ReadFile(ts.path(name))
		text = string(content)
		return strings.HasSuffix(text, "\n")
	})
	return text
}

func TestNotifyCommandGetsTheEntryAndNoCredential(t *testing.T) {
	t.Setenv("MY_KEY", realKey)
	t.Setenv("HTTPS_PROXY", "http://default:"+strings.Repeat("a", 26)+"@127.0.0.1:3128")
	t.Setenv("WEB_HOOK", "kept")
	ts := newTestServer(t)
	ts.start("allow: [GET a.github.io/docs]" + ts.notifySetting(`echo "$MY_KEY,$HTTPS_PROXY,$WEB_HOOK,$#" >env; cat >entry`) +
		"credentials: [{name: claude, profile: claude-api-key, env: MY_KEY}]")
	ts.sandbox("default").request(`GET http://a.github.io/$(id);"%0a`).want(http.StatusForbidden)

	var got api.Pending
	assert.NoError(t, json.Unmarshal([]byte(ts.waitForLine("entry")), &got))
	if want := listItems[api.Pending](ts, "/v1/pending")[0]; fmt.Sprint(got) != fmt.Sprint(want) || len(got.Cautions) != 1 {
		t.Errorf("the command got %+v, want %+v", got, want)
	}
	if env := ts.waitForLine("env"); env != ",,kept,0\n" {
		t.Errorf("the command got the variables and arguments %q", env)
	}

	ts.reload(ts.notifySetting(`echo "$MY_KEY" >env; cat >next`)).want(http.StatusOK)
	ts.sandbox("default").request("GET http://b.test/").want(http.StatusForbidden)
	assert.Contains(t, ts.waitForLine("next"), `"rule":"READ b.test"`)
	if env := ts.waitForLine("env"); env != "\n" {
		t.Errorf("the command got %q, the key of a credential that a reload removed", env)
	}
}

func TestHungNotifyCommandBlocksNothingAndIsKilledAtShutdown(t *testing.T) {
	ts := newTestServer(t)
	ts.HTTP("a.test", testnet.TextHandler("hello"))
	// The pipe has a writer for as long as the script's child lives.
	assert.NoError(t, syscall.Mkfifo(ts.path("alive"), 0o600))
	started, ended := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		if alive, err := os.Open(ts.path("alive")); err == nil {
			close(started)
			_, _ = io.Copy(io.Discard, alive)
			_ = alive.Close()
		}
	}()
	ts.start("hold: 1h" + ts.notifySetting("sleep 50 >alive & wait"))

	entry, responseCh := ts.sandbox("default").startHeldRequest("GET http://a.test/")
	assert.Receive(t, "the command", started)
	ts.callAPI("POST /v1/pending/"+entry.ID+"/decision", `{"action":"allow","scope":"always"}`).want(http.StatusOK)
	assert.Receive(t, "the response", responseCh).want(http.StatusOK, "hello")

	var stopping sync.WaitGroup
	defer stopping.Wait()
	stopping.Go(ts.stop)
	assert.Receive(t, "the command's end", ended)
}
