package server_test

import (
	"crypto/sha256"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/server/store/sqlite"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

var addFormat = flag.Bool("add-format", false, "save a state folder of the newest format in testdata/formats")

const formatSettings = "retention: 36500d\n" + withClaude

// A formatFixture is the file note.json beside a saved state folder. It records the migrations and the
// responses of the version that wrote the folder.
type formatFixture struct {
	Migrations map[string]string `json:"migrations"` // SHA-256, by name
	Responses  map[string]any    `json:"answers"`    // by the path of a GET
	Password   string            `json:"password"`   // of the session build
	StandIn    string            `json:"stand_in"`
}

func migrationHashes(t *testing.T) map[string]string {
	hashes := map[string]string{}
	for _, path := range assert.Must(filepath.Glob("store/sqlite/migrations/*.sql"))(t) {
		script := strings.ReplaceAll(string(assert.Must(os.ReadFile(path))(t)), "\r\n", "\n")
		hashes[filepath.Base(path)] = fmt.Sprintf("%x", sha256.Sum256([]byte(script)))
	}
	return hashes
}

func TestEveryStoredFormatOpensWithAllItsData(t *testing.T) {
	migrations := migrationHashes(t)
	newest := filepath.Join("testdata", "formats", fmt.Sprintf("%04d", len(migrations)))
	if _, err := os.Stat(newest); err != nil {
		if !*addFormat {
			t.Fatalf("%v: make it with go test ./internal/server -run StoredFormat -add-format", err)
		}
		saveFormatFixture(t, newest, migrations)
	}

	for _, folder := range assert.Must(filepath.Glob("testdata/formats/*"))(t) {
		t.Run(filepath.Base(folder), func(t *testing.T) {
			var fixture formatFixture
			assert.NoError(t, json.Unmarshal(assert.Must(os.ReadFile(filepath.Join(folder, "note.json")))(t), &fixture))
			for name, hash := range fixture.Migrations {
				if migrations[name] != hash {
					t.Errorf("the migration %s has changed since this folder had it: undo that, and add the next one", name)
				}
			}

			ts := newTestServer(t)
			assert.NoError(t, os.CopyFS(ts.path("state"), os.DirFS(filepath.Join(folder, "state"))))
			ts.start(formatSettings).mockFormatHosts()
			for path, want := range fixture.Responses {
				if diff := cmp.Diff(want, withoutNewFields(decode[any](ts.callAPI("GET "+path, "")), want)); diff != "" {
					t.Errorf("%s (-then +now):\n%s", path, diff)
				}
			}

			// A sandbox that the older version set up still works.
			build := ts.sandbox("build")
			build.Env["HTTPS_PROXY"], build.Env["ANTHROPIC_API_KEY"] = "http://build:"+fixture.Password+"@proxy", fixture.StandIn
			build.createMessage().want(http.StatusOK)
			build.request("GET https://files.example.com/simple/a").want(http.StatusOK)
			build.request("GET http://ads.example.org/").want(http.StatusForbidden, "*.example.org")
			ts.stop()
			assert.NoError(t, sqlite.Check(t.Context(), ts.path("state", "sandstile.db")))
		})
	}
}

func TestMigratedDefaultSessionKeepsInspectUntilConfigured(t *testing.T) {
	ts := newTestServer(t)
	assert.NoError(t, os.CopyFS(ts.path("state"), os.DirFS("testdata/formats/0002/state")))
	for _, step := range []struct{ settings, want string }{
		{"", `"inspect":false`},
		{"", `"inspect":false`},
		{"default_session: {inspect: false}\n", `"inspect":false`},
		{"", `"inspect":true`},
	} {
		ts.start(step.settings+formatSettings).callAPI("GET /v1/sessions/default", "").want(http.StatusOK, step.want)
	}
}

func TestMigrationTotalsEarlierUsageByModel(t *testing.T) {
	ts := newTestServer(t)
	assert.NoError(t, os.CopyFS(ts.path("state"), os.DirFS("testdata/formats/0003/state")))
	session := decode[api.Session](ts.start(formatSettings).callAPI("GET /v1/sessions/build", ""))
	if diff := cmp.Diff([]api.ModelUsage{{Model: "made-up-model", Usage: session.Usage}}, session.UsageByModel); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestMigrationIsLoggedOnce(t *testing.T) {
	ts := newTestServer(t)
	assert.NoError(t, os.CopyFS(ts.path("state"), os.DirFS("testdata/formats/0002/state")))
	assert.Contains(t, ts.startupWarnings(formatSettings), "migrated the database")
	if again := ts.startupWarnings(formatSettings) + newTestServer(t).startupWarnings(""); strings.Contains(again, "migrated") {
		t.Errorf("logged %s", again)
	}
}

// withoutNewFields drops from got the fields that want does not have.
func withoutNewFields(got, want any) any {
	switch got := got.(type) {
	case map[string]any:
		old, _ := want.(map[string]any)
		for name := range got {
			if _, known := old[name]; known {
				got[name] = withoutNewFields(got[name], old[name])
			} else {
				delete(got, name)
			}
		}
	case []any:
		old, _ := want.([]any)
		for i := range min(len(got), len(old)) {
			got[i] = withoutNewFields(got[i], old[i])
		}
	}
	return got
}

func (ts *testServer) mockFormatHosts() {
	ts.HTTPS("files.example.com", testnet.TextHandler("a file"))
	ts.HTTPS("api.anthropic.com", func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if req.Header.Get("X-Api-Key") != realKey {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = io.WriteString(w, `{"type":"message","model":"made-up-model","usage":
			{"input_tokens":11,"output_tokens":22,"cache_read_input_tokens":33,"cache_creation_input_tokens":44}}`)
	})
}

func (s sandbox) createMessage() response {
	return s.requestWithBody("POST https://api.anthropic.com/v1/messages", `{"model":"made-up-model","messages":[]}`,
		"X-Api-Key: "+s.Env["ANTHROPIC_API_KEY"], "Content-Type: application/json")
}

// saveFormatFixture fills a new state folder with an example of everything that can be stored, and saves
// it without its CA. Extend it with whatever a new format adds.
func saveFormatFixture(t *testing.T, folder string, migrations map[string]string) {
	ts := newTestServer(t).withUpstream("backends: [{host: npm.corp.internal, url: 'https://files.example.com/npm'}]").start(formatSettings)
	ts.mockFormatHosts()
	ts.callAPI("POST /v1/sessions", `{"name":"build","allow":["gone.example.com"]}`).want(http.StatusCreated)
	ts.sandbox("build").request("GET http://unknown.example.net/").want(http.StatusForbidden)
	ended := decode[api.Session](ts.callAPI("GET /v1/sessions/build", "")).ID
	ts.callAPI("DELETE /v1/sessions/build", "").want(http.StatusNoContent)
	ts.callAPI("POST /v1/sessions", `{"name":"build","hold":"1ms","inspect":true,"token_budget":500000,"models":["made-up-*"],
		"allow":["GET,HEAD files.example.com/simple/*","git.example.com:22","tool:web_search","READ npm.corp.internal"]}`).want(http.StatusCreated)
	ts.callAPI("POST /v1/rules", `{"rule":"*.example.org","action":"deny","scope":"always"}`).want(http.StatusCreated)

	ts.openSandbox("sandbox")
	ts.callAPI("DELETE /v1/sessions/sandbox", "").want(http.StatusNoContent)
	ts.callAPI("POST /v1/sessions/sandbox/sandbox/pushes", examplePush).want(http.StatusNoContent)

	build := ts.sandbox("build")
	build.createMessage().want(http.StatusOK)
	build.request("GET https://files.example.com/simple/a").want(http.StatusOK)
	build.request("GET http://ads.example.org/").want(http.StatusForbidden)
	build.request("GET https://npm.corp.internal/left-pad").want(http.StatusOK)
	build.request("GET http://printer.local/").want(http.StatusForbidden)
	ts.sandbox("default").request("GET http://files.example.com/").want(http.StatusForbidden)
	ts.callAPI("POST /v1/pending/"+listItems[api.Pending](ts, "/v1/pending")[0].ID+"/decision", `{"action":"allow","scope":"session"}`).want(http.StatusOK)
	ts.sandbox("default").request("GET https://files.example.com/").want(http.StatusOK)
	assert.Eventually(t, "all records to be complete", func() bool {
		return !strings.Contains(ts.callAPI("GET /v1/sessions/default/requests", "").body+ts.callAPI("GET /v1/sessions/build/requests", "").body, `"open":true`)
	})

	fixture := formatFixture{Migrations: migrations, Responses: map[string]any{}, StandIn: build.Env["ANTHROPIC_API_KEY"]}
	fixture.Password, _ = assert.Must(url.Parse(build.ProxyURL))(t).User.Password()
	for _, path := range []string{
		"/v1/sessions", "/v1/rules", "/v1/sessions/default/requests", "/v1/sessions/" + ended + "/requests",
		"/v1/sessions/build/requests?since=2000-01-01T00:00:00Z", "/v1/sessions/build/hosts", "/v1/sessions/default/suggestion",
	} {
		fixture.Responses[path] = decode[any](ts.callAPI("GET "+path, ""))
	}
	ts.stop()

	assert.NoError(t, os.MkdirAll(filepath.Join(folder, "state"), 0o755))
	for name, content := range map[string][]byte{
		"note.json":          append(assert.Must(json.MarshalIndent(fixture, "", "  "))(t), '\n'),
		"state/sandstile.db": assert.Must(os.ReadFile(ts.path("state", "sandstile.db")))(t),
		"state/admin-token":  []byte("made-up-admin-token\n"),
	} {
		assert.NoError(t, os.WriteFile(filepath.Join(folder, name), content, 0o644))
	}
}
