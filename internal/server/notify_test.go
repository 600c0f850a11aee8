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
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// notifying returns the setting that runs a script in the rig's folder.
func (r *rig) notifying(script string) string {
	return fmt.Sprintf("\nnotify: {command: [sh, -c, %q, %q]}\n", `cd "$0" && `+script, r.folder)
}

// line waits for a file to end with a line break.
func (r *rig) line(name string) (text string) {
	r.t.Helper()
	testnet.Eventually(r.t, name, func() bool {
		content, _ := os.ReadFile(r.path(name))
		text = string(content)
		return strings.HasSuffix(text, "\n")
	})
	return text
}

func TestTheNotifyCommandGetsTheEntryAndNoCredential(t *testing.T) {
	t.Setenv("MY_KEY", realKey)
	t.Setenv("HTTPS_PROXY", "http://default:"+strings.Repeat("a", 26)+"@127.0.0.1:3128")
	t.Setenv("WEB_HOOK", "kept")
	r := newRig(t)
	r.start("allow: [GET a.github.io/docs]" + r.notifying(`echo "$MY_KEY,$HTTPS_PROXY,$WEB_HOOK,$#" >env; cat >entry`) +
		"credentials: [{name: claude, profile: claude-api-key, env: MY_KEY}]")
	r.sandbox("default").do(`GET http://a.github.io/$(id);"%0a`).want(http.StatusForbidden)

	var got api.Pending
	testnet.Check(t, json.Unmarshal([]byte(r.line("entry")), &got))
	if want := list[api.Pending](r, "/v1/pending")[0]; fmt.Sprint(got) != fmt.Sprint(want) || len(got.Cautions) != 1 {
		t.Errorf("the command got %+v, want %+v", got, want)
	}
	if env := r.line("env"); env != ",,kept,0\n" {
		t.Errorf("the command got the variables and arguments %q", env)
	}

	r.reload(r.notifying(`echo "$MY_KEY" >env; cat >next`)).want(http.StatusOK)
	r.sandbox("default").do("GET http://b.test/").want(http.StatusForbidden)
	testnet.WantText(t, r.line("next"), `"rule":"READ b.test"`)
	if env := r.line("env"); env != "\n" {
		t.Errorf("the command got %q, the key of a credential that a reload removed", env)
	}
}

func TestANotifyCommandThatHangsHoldsNothingUpAndStopsWithServe(t *testing.T) {
	r := newRig(t)
	r.HTTP("a.test", testnet.Says("hello"))
	// The pipe has a writer for as long as the script's child lives.
	testnet.Check(t, syscall.Mkfifo(r.path("alive"), 0o600))
	started, ended := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		if alive, err := os.Open(r.path("alive")); err == nil {
			close(started)
			_, _ = io.Copy(io.Discard, alive)
			_ = alive.Close()
		}
	}()
	r.start("hold: 1h" + r.notifying("sleep 50 >alive & wait"))

	entry, answered := r.sandbox("default").held("GET http://a.test/")
	testnet.Receive(t, "the command", started)
	r.call("POST /v1/pending/"+entry.ID+"/decision", `{"action":"allow","scope":"always"}`).want(http.StatusOK)
	testnet.Receive(t, "the answer", answered).want(http.StatusOK, "hello")

	var stopping sync.WaitGroup
	defer stopping.Wait()
	stopping.Go(r.stop)
	testnet.Receive(t, "the command's end", ended)
}
