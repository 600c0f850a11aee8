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
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

var addFormat = flag.Bool("add-format", false, "keep a state folder of the newest format in testdata/formats")

const formatSettings = "retention: 36500d\n" + withClaude

// A formatNote says what the version that made a kept state folder had, and answered.
type formatNote struct {
	Migrations map[string]string `json:"migrations"` // SHA-256, by name
	Answers    map[string]any    `json:"answers"`    // by the path of a GET
	Password   string            `json:"password"`   // of the session build
	StandIn    string            `json:"stand_in"`
}

func migrationSums(t *testing.T) map[string]string {
	sums := map[string]string{}
	for _, path := range testnet.Must(filepath.Glob("store/sqlite/migrations/*.sql"))(t) {
		script := strings.ReplaceAll(string(testnet.Must(os.ReadFile(path))(t)), "\r\n", "\n")
		sums[filepath.Base(path)] = fmt.Sprintf("%x", sha256.Sum256([]byte(script)))
	}
	return sums
}

func TestEveryKeptFormatOpensWhole(t *testing.T) {
	migrations := migrationSums(t)
	newest := filepath.Join("testdata", "formats", fmt.Sprintf("%04d", len(migrations)))
	if _, err := os.Stat(newest); err != nil {
		if !*addFormat {
			t.Fatalf("%v: make it with go test ./internal/server -run KeptFormat -add-format", err)
		}
		keepFormat(t, newest, migrations)
	}

	for _, folder := range testnet.Must(filepath.Glob("testdata/formats/*"))(t) {
		t.Run(filepath.Base(folder), func(t *testing.T) {
			var note formatNote
			testnet.Check(t, json.Unmarshal(testnet.Must(os.ReadFile(filepath.Join(folder, "note.json")))(t), &note))
			for name, sum := range note.Migrations {
				if migrations[name] != sum {
					t.Errorf("the migration %s has changed since this folder had it: undo that, and add the next one", name)
				}
			}

			r := newRig(t)
			testnet.Check(t, os.CopyFS(r.path("state"), os.DirFS(filepath.Join(folder, "state"))))
			r.start(formatSettings).serveFormatHosts()
			for path, want := range note.Answers {
				if diff := cmp.Diff(want, withoutNewFields(decode[any](r.call("GET "+path, "")), want)); diff != "" {
					t.Errorf("%s (-then +now):\n%s", path, diff)
				}
			}

			// A sandbox from back then carries on.
			build := r.sandbox("build")
			build.Env["HTTPS_PROXY"], build.Env["ANTHROPIC_API_KEY"] = "http://build:"+note.Password+"@proxy", note.StandIn
			build.askForAMessage().want(http.StatusOK)
			build.do("GET https://files.example.com/simple/a").want(http.StatusOK)
			build.do("GET http://ads.example.org/").want(http.StatusForbidden, "*.example.org")
			r.stop()
			testnet.Check(t, sqlite.Check(t.Context(), r.path("state", "sandstile.db")))
		})
	}
}

func TestAStoredDefaultSessionKeepsItsInspectionUntilTheConfigurationNamesOne(t *testing.T) {
	r := newRig(t)
	testnet.Check(t, os.CopyFS(r.path("state"), os.DirFS("testdata/formats/0002/state")))
	for _, step := range []struct{ settings, want string }{
		{"", `"inspect":false`},
		{"", `"inspect":false`},
		{"default_session: {inspect: false}\n", `"inspect":false`},
		{"", `"inspect":true`},
	} {
		r.start(step.settings+formatSettings).call("GET /v1/sessions/default", "").want(http.StatusOK, step.want)
	}
}

func TestOnlyTheStartThatMigratesSaysSo(t *testing.T) {
	r := newRig(t)
	testnet.Check(t, os.CopyFS(r.path("state"), os.DirFS("testdata/formats/0002/state")))
	testnet.WantText(t, r.logOfAStart(formatSettings), "migrated the database")
	if again := r.logOfAStart(formatSettings) + newRig(t).logOfAStart(""); strings.Contains(again, "migrated") {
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

func (r *rig) serveFormatHosts() {
	r.HTTPS("files.example.com", testnet.Says("a file"))
	r.HTTPS("api.anthropic.com", func(w http.ResponseWriter, req *http.Request) {
		if w.Header().Set("Content-Type", "application/json"); req.Header.Get("X-Api-Key") != realKey {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = io.WriteString(w, `{"type":"message","model":"made-up-model","usage":
			{"input_tokens":11,"output_tokens":22,"cache_read_input_tokens":33,"cache_creation_input_tokens":44}}`)
	})
}

func (s sandbox) askForAMessage() answer {
	return s.doWithBody("POST https://api.anthropic.com/v1/messages", `{"model":"made-up-model","messages":[]}`,
		"X-Api-Key: "+s.Env["ANTHROPIC_API_KEY"], "Content-Type: application/json")
}

// keepFormat uses a new state folder for some of all that can be stored, and keeps it
// without its CA. Add here whatever a new format adds.
func keepFormat(t *testing.T, folder string, migrations map[string]string) {
	r := newRig(t).start(formatSettings)
	r.serveFormatHosts()
	r.call("POST /v1/sessions", `{"name":"build","allow":["gone.example.com"]}`).want(http.StatusCreated)
	r.sandbox("build").do("GET http://unknown.example.net/").want(http.StatusForbidden)
	ended := decode[api.Session](r.call("GET /v1/sessions/build", "")).ID
	r.call("DELETE /v1/sessions/build", "").want(http.StatusNoContent)
	r.call("POST /v1/sessions", `{"name":"build","hold":"1ms","inspect":true,"token_budget":500000,
		"allow":["GET,HEAD files.example.com/simple/*","git.example.com:22","tool:web_search"]}`).want(http.StatusCreated)
	r.call("POST /v1/rules", `{"rule":"*.example.org","action":"deny","scope":"always"}`).want(http.StatusCreated)

	r.openSandbox("sandbox")
	r.call("DELETE /v1/sessions/sandbox", "").want(http.StatusNoContent)
	r.call("POST /v1/sessions/sandbox/sandbox/pushes", somePush).want(http.StatusNoContent)

	build := r.sandbox("build")
	build.askForAMessage().want(http.StatusOK)
	build.do("GET https://files.example.com/simple/a").want(http.StatusOK)
	build.do("GET http://ads.example.org/").want(http.StatusForbidden)
	build.do("GET http://printer.local/").want(http.StatusForbidden)
	r.sandbox("default").do("GET http://files.example.com/").want(http.StatusForbidden)
	r.call("POST /v1/pending/"+list[api.Pending](r, "/v1/pending")[0].ID+"/decision", `{"action":"allow","scope":"session"}`).want(http.StatusOK)
	r.sandbox("default").do("GET https://files.example.com/").want(http.StatusOK)
	testnet.Eventually(t, "all records to be complete", func() bool {
		return !strings.Contains(r.call("GET /v1/sessions/default/requests", "").body+r.call("GET /v1/sessions/build/requests", "").body, `"open":true`)
	})

	note := formatNote{Migrations: migrations, Answers: map[string]any{}, StandIn: build.Env["ANTHROPIC_API_KEY"]}
	note.Password, _ = testnet.Must(url.Parse(build.ProxyURL))(t).User.Password()
	for _, path := range []string{
		"/v1/sessions", "/v1/rules", "/v1/sessions/default/requests", "/v1/sessions/" + ended + "/requests",
		"/v1/sessions/build/requests?since=2000-01-01T00:00:00Z", "/v1/sessions/build/hosts", "/v1/sessions/default/suggestion",
	} {
		note.Answers[path] = decode[any](r.call("GET "+path, ""))
	}
	r.stop()

	testnet.Check(t, os.MkdirAll(filepath.Join(folder, "state"), 0o755))
	for name, content := range map[string][]byte{
		"note.json":          append(testnet.Must(json.MarshalIndent(note, "", "  "))(t), '\n'),
		"state/sandstile.db": testnet.Must(os.ReadFile(r.path("state", "sandstile.db")))(t),
		"state/admin-token":  []byte("made-up-admin-token\n"),
	} {
		testnet.Check(t, os.WriteFile(filepath.Join(folder, name), content, 0o644))
	}
}
