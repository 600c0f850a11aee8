//go:build unix

package launch_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/engine/enginetest"
	"github.com/sandstile/sandstile/internal/sandbox/launch"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testrepo"
)

// workingEngine is the script of an engine on which every step succeeds.
const workingEngine = `case "$*" in
"container inspect"*) echo '{"Mounts": [{"Type": "volume", "Destination": "/data"}]}' ;;
"inspect"*-service-cache) echo "true 0 healthy" ;;
"inspect"*) echo "true 0" ;;
cp*|run*|"start --attach"*) cat >/dev/null ;;
esac`

const recipeWithServices = `{"agent": "claude", "services": {"services": [
	{"name": "db", "image": "postgres", "aliases": ["database"], "env": {"B": "2", "A": "1"}, "user": "70", "work_dir": "/work",
		"entrypoint": ["sh", "-c"], "command": ["start"], "shm_size": 1024, "tmpfs": ["/scratch"], "health": {"test": ["pg_isready"]},
		"ports": [{"published": 5433, "target": 5432}], "volumes": [{"name": "data", "target": "/data"}, {"target": "/cache"}],
		"copies": [{"content": "YQ==", "target": "/data/init.sql"}]},
	{"name": "cache", "image": "redis", "entrypoint": [], "init": true, "needs": [{"service": "db", "until": "healthy"}],
		"volumes": [{"name": "data", "target": "/run/secrets", "read_only": true}]}]}}`

// fakeServe answers the calls of the admin API that building a sandbox needs.
func fakeServe(w http.ResponseWriter, r *http.Request) {
	switch {
	case strings.HasSuffix(r.URL.Path, "/environment"):
		_, _ = io.WriteString(w, `{"env": {}, "files": {}}`)
	case strings.HasSuffix(r.URL.Path, "/changes"):
		_, _ = io.WriteString(w, "sandstile changes 2\n"+`{"name": "shop", "branch": "refs/heads/main"}`+"\nend\n")
	default:
		w.WriteHeader(http.StatusNoContent)
	}
}

// newLauncher takes fields of the plan and the recipe as JSON.
func newLauncher(t *testing.T, plan, recipe string) *launch.Launcher {
	serve := httptest.NewServer(http.HandlerFunc(fakeServe))
	t.Cleanup(serve.Close)
	repository := testrepo.New(t, testrepo.Files{"a": "a"})
	program := filepath.Join(t.TempDir(), "sandstile")
	assert.NoError(t, os.WriteFile(program, nil, 0o600))

	l := &launch.Launcher{
		Serve:   assert.Must(client.New(serve.URL, "made-up"))(t),
		Plan:    sandbox.Plan{Settings: sandbox.DefaultSettings, Repositories: []repo.Source{{Name: "shop", Dir: repository.Dir}}},
		Recipe:  launch.Recipe{ServicesFrom: repository.Dir},
		Program: launch.Program(program),
		Warn:    func(warning string) { t.Errorf("got the warning %q", warning) },
	}
	t.Cleanup(l.Serve.Close)
	l.Plan.Settings.Image = "tools"
	l.Run.ID, l.Run.Session.ID, l.Run.Session.Name = "run", "s_id", "shop"
	l.Run.Resources = sandbox.Resources{Installation: "inst", Session: "s_id"}
	assert.NoError(t, json.Unmarshal([]byte(plan), &l.Plan))
	assert.NoError(t, json.Unmarshal([]byte(recipe), &l.Recipe))
	return l
}

var concurrentCall = regexp.MustCompile(`^volume create |^create .* inside relay |^start \S+-relay-`)

// sortConcurrentCalls sorts each stretch of the calls that the launcher makes in parallel.
func sortConcurrentCalls(calls []string) []string {
	start := 0
	for i, call := range calls {
		if !concurrentCall.MatchString(call) {
			slices.Sort(calls[start:i])
			start = i + 1
		}
	}
	return calls
}

func TestLauncherCommandLines(t *testing.T) {
	for _, c := range []struct {
		name, plan, recipe string
		resumed            bool
	}{
		{"docker-services", `{"engine": "docker"}`, recipeWithServices, false},
		{"podman-services", `{"engine": "podman", "unenforced": ["cpu"]}`, recipeWithServices, false},
		{"docker-resume", `{"engine": "docker", "settings": {"memory": 1000, "pids": 10}}`, `{}`, true},
		{"docker-review", `{"engine": "docker", "review": true}`, `{}`, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			l := newLauncher(t, c.plan, c.recipe)
			if c.resumed {
				l.Resumed = true
				l.Run.Resources.Generation = 1
			}
			calls := enginetest.Install(t, string(l.Plan.Engine), workingEngine)
			assert.NoError(t, l.Build(t.Context()))
			assert.NoError(t, l.Command(t.Context(), []string{"make", "test"}, false).Run())
			assert.NoError(t, l.Command(t.Context(), []string{"claude"}, true).Run())
			l.Kill(t.Context())
			enginetest.WantCalls(t, "testdata/"+c.name+".txt", sortConcurrentCalls(calls()))
		})
	}
}

func TestBuildExplainsFailures(t *testing.T) {
	for name, c := range map[string]struct{ script, want string }{
		"the engine shares a host folder": {
			`"container inspect"*) echo '{"Mounts": [{"Type": "bind", "Source": "/home"}]}'; exit`,
			`gives every container "/home"`,
		},
		"the engine shares the host's variables": {
			`"container inspect"*) echo "{\"Config\": {\"Env\": [\"SANDSTILE_TRACER=1\"]}}"; exit`,
			"take env_host out of containers.conf",
		},
		"a service exits": {
			`inspect*) echo "false 3"; exit ;; logs*) echo "no  space"; exit`,
			"the service db: it has exited with 3; it said: no space",
		},
		"verify finds a leak": {
			`*" verify "*) echo '{"verdict": "leak", "detail": "A route leads out.", "fix": "Remove it."}'; echo "sandstile: it is open" >&2; exit 1`,
			"nothing was run, since it is open. A route leads out. Remove it.",
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLauncher(t, `{"engine": "docker"}`, recipeWithServices)
			enginetest.Install(t, "docker", `case "$*" in `+c.script+" ;; esac\n"+workingEngine)
			assert.ErrorContains(t, l.Build(t.Context()), c.want)
		})
	}
}
