//go:build unix

package changescmd

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/changes/collect"
	"github.com/sandstile/sandstile/internal/changes/patch"
	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/changes/volume"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/cli/console"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testrepo"
)

func TestMain(m *testing.M) { testrepo.Main(m) }

// A fixture is a user's repository with a remote, and a fake admin API that has a sandbox's changes to it.
type fixture struct {
	t              *testing.T
	user, remote   testrepo.Checkout
	admin          *client.Client
	env            *command.Env
	stdout, stderr strings.Builder

	mu         sync.Mutex
	pushStates []api.PushState // the states that were recorded, in order
}

func newFixture(t *testing.T, agentFiles testrepo.Files) *fixture {
	f := &fixture{t: t, user: testrepo.New(t, testrepo.Files{"a": "old\n"}), remote: testrepo.NewFolder(t)}
	f.env = &command.Env{Console: &console.Console{Out: &f.stdout, Err: &f.stderr, Environ: []string{command.StateVariable + "=" + t.TempDir()}}}
	f.remote.Git("init", "--bare", "--initial-branch=main")
	f.user.Git("config", "user.name", "User")
	f.user.Git("config", "user.email", "user@example.com")
	f.user.Git("remote", "add", "origin", f.remote.Dir)
	f.user.Git("push", "--set-upstream", "origin", "main")

	sources := assert.Must(repo.Find(t.Context(), []string{f.user.Dir}, nil))(t)
	volumes := testrepo.NewFolder(t)
	layout := volume.Layout{Repos: filepath.Join(volumes.Dir, "repos"), Start: filepath.Join(volumes.Dir, "start")}
	var sent, changes bytes.Buffer
	assert.NoError(t, repo.Send(t.Context(), &sent, sources, nil))
	assert.NoError(t, repo.Receive(t.Context(), &sent, layout))
	volumes.Subfolder("repos").Subfolder(sources[0].Name).Write(agentFiles)
	assert.NoError(t, collect.Run(t.Context(), &changes, layout))

	mux := http.NewServeMux()
	for route, body := range map[string][]byte{
		"GET /v1/sessions/{session}":                 []byte(`{"id":"s_1","name":"shop","kept":true}`),
		"GET /v1/sessions/{session}/sandbox":         assert.Must(json.Marshal(api.StoredSandbox{Plan: sandbox.Plan{Repositories: sources}}))(t),
		"GET /v1/sessions/{session}/sandbox/changes": changes.Bytes(),
		"POST /v1/credentials/search":                []byte("{}"),
	} {
		mux.HandleFunc(route, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body) })
	}
	mux.HandleFunc("POST /v1/sessions/{session}/sandbox/pushes", func(_ http.ResponseWriter, r *http.Request) {
		var push api.Push
		_ = json.NewDecoder(r.Body).Decode(&push)
		f.mu.Lock()
		defer f.mu.Unlock()
		f.pushStates = append(f.pushStates, push.State)
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	f.admin = assert.Must(client.New(server.URL, "made-up"))(t)
	t.Cleanup(f.admin.Close)
	return f
}

func (f *fixture) propose(action patch.Action) *proposal {
	p := assert.Must(propose(f.t.Context(), f.env, f.admin, "shop", patch.Request{Action: action}))(f.t)
	f.t.Cleanup(p.Close)
	return p
}

func TestDiffLeavesOutExcludedFiles(t *testing.T) {
	f := newFixture(t, testrepo.Files{"a": "new\n", "b": "added\n"})
	assert.NoError(t, diff(t.Context(), f.env.Console, f.admin, "shop", patch.Request{Exclude: []string{"b"}}))
	if got := f.stdout.String(); !strings.Contains(got, "+new") || strings.Contains(got, "+added") {
		t.Errorf("got\n%s", got)
	}
	assert.NoError(t, diff(t.Context(), f.env.Console, f.admin, "shop", patch.Request{Exclude: []string{"a", "b"}}))
	assert.Contains(t, f.stderr.String(), "All changes are excluded.")
}

func TestApplyNamesMissingConsentFlag(t *testing.T) {
	f := newFixture(t, testrepo.Files{"a": "new\n", ".github/workflows/ci.yml": "on: push\n"})
	p := f.propose(patch.Apply)
	assert.ErrorContains(t, p.publish(t.Context(), patch.Consent{}), "nothing was done", "give --accept-sensitive")
	assert.NoError(t, p.publish(t.Context(), patch.Consent{Sensitive: true}))
	if got := f.user.Read()["a"]; got != "new\n" {
		t.Errorf("the work tree has %q", got)
	}
}

// Checking the other files takes a second download of the changes.
func TestApplyReportsOtherFindingsBesideRefusedFile(t *testing.T) {
	f := newFixture(t, testrepo.Files{"link": "-> ../outside", ".github/workflows/ci.yml": "on: push\n"})
	err := f.propose(patch.Apply).publish(t.Context(), patch.Consent{})
	assert.ErrorContains(t, err, "add --exclude link", "--accept-sensitive")
}

func TestPushNeedsYesAndIsRecorded(t *testing.T) {
	f := newFixture(t, testrepo.Files{"a": "new\n"})
	f.env.In = strings.NewReader("n\ny\n")
	p := f.propose(patch.Push)
	options := pushOptions{noPullRequest: true}
	assert.ErrorContains(t, p.confirmAndPush(t.Context(), options), "needs your yes")
	assert.Contains(t, f.stdout.String(), "+new")
	if branches := f.remote.Git("branch", "--list", "sandstile/*"); branches != "" {
		t.Errorf("after a no, the remote has %s", branches)
	}

	assert.NoError(t, p.confirmAndPush(t.Context(), options))
	assert.Contains(t, f.remote.Git("show", "sandstile/shop:a"), "new")
	f.mu.Lock()
	defer f.mu.Unlock()
	if want := []api.PushState{api.PushStarted, api.PushDone}; !slices.Equal(f.pushStates, want) {
		t.Errorf("recorded %q, want %q", f.pushStates, want)
	}
}
