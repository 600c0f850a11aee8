//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// In each test here, a real client downloads with a READ rule. Its upload is refused in words
// that it shows, and works once the user does what they say.

const writeRefusal = "Sandstile: Writing to " + originHost + ":443 is not allowed yet. Ask your user to run `" + allowWrites + "`"

const allowWrites = "sandstile allow " + originHost + " --session " + toolSession

// wantOnlyAfterAYes runs a script that uploads, first with the READ rule and then with the whole host.
// upload is a request like "PUT /path", which the origin must get only the second time.
func (w *workshop) wantOnlyAfterAYes(script, upload string) {
	w.t.Helper()
	arrived := func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		return slices.Contains(w.requests, upload)
	}
	w.use("! ("+script+")", writeRefusal)
	if arrived() {
		w.t.Errorf("%s reached the origin through a READ rule", upload)
	}
	w.run("sandstile pending", originHost)
	w.run(allowWrites)
	if w.use(script); !arrived() {
		w.t.Errorf("the origin got %q, want %s among them", w.requests, upload)
	}
}

func TestAReadRuleLetsGitFetchButNotPush(t *testing.T) {
	w := newWorkshopWith(t, filter.KindIntercepted, readRule)
	w.serveRepository()
	w.cloneAndFetch("$ORIGIN/project.git")
	w.use("git -c protocol.version=0 clone -q --depth 1 $ORIGIN/project.git old && cat old/file", "second")
	w.wantListed("GET /project.git/info/refs 200", "POST /project.git/git-upload-pack 200")

	w.run("cd clone && echo third >file && git commit -qam third")
	w.wantOnlyAfterAYes("git -C clone push", "POST /project.git/git-receive-pack")
}

// lfsBatch has every object at /objects/ID, for a download or an upload alike.
func (w *workshop) lfsBatch(reply http.ResponseWriter, r *http.Request) {
	var batch struct {
		Operation string           `json:"operation"`
		Objects   []map[string]any `json:"objects"`
	}
	if err := json.NewDecoder(r.Body).Decode(&batch); err != nil {
		w.t.Errorf("the batch arrived damaged: %v", err)
	}
	for _, object := range batch.Objects {
		object["actions"] = map[string]any{batch.Operation: map[string]any{"href": fmt.Sprint(w.origin, "/objects/", object["oid"])}}
	}
	reply.Header().Set("Content-Type", "application/vnd.git-lfs+json")
	_ = json.NewEncoder(reply).Encode(batch)
}

func accept(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	_, _ = io.WriteString(w, "{}")
}

func TestAReadRuleLetsGitLFSDownloadButNotUpload(t *testing.T) {
	w := newWorkshopWith(t, filter.KindIntercepted, readRule)
	w.serveRepository()
	w.mux.HandleFunc("POST /project.git/info/lfs/objects/batch", w.lfsBatch)
	w.mux.HandleFunc("PUT /objects/", accept)
	w.write("upstream/a.big", "a large file\n")
	theirs := "/objects/" + w.checksum("upstream/a.big")
	w.write("site"+theirs, "a large file\n")
	w.run("git lfs install --skip-repo && cd upstream && git lfs track '*.big' && git add . && git commit -qm large && git push -q --no-verify ../project.git main")

	w.use("git clone -q $ORIGIN/project.git clone && cat clone/a.big", "a large file")
	w.wantListed("POST /project.git/info/lfs/objects/batch 200", "GET "+theirs+" 200")

	w.write("clone/b.big", "the agent's file\n")
	w.run("cd clone && git add . && git commit -qm mine")
	w.wantOnlyAfterAYes("git -C clone -c lfs.locksverify=false lfs push origin main", "PUT /objects/"+w.checksum("clone/b.big"))
	var batches []string
	for _, r := range w.finishedRecords() {
		if strings.HasSuffix(r.Path, "/batch") {
			batches = append(batches, string(r.Outcome))
		}
	}
	if got := slices.Compact(batches); !slices.Equal(got, []string{"allowed", "blocked", "allowed"}) {
		t.Errorf("the batches were %q, want the one for the first upload blocked", batches)
	}
}

func TestAReadRuleLetsNpmInstallAndAuditButNotPublish(t *testing.T) {
	const audit = "POST /-/npm/v1/security/advisories/bulk"
	w := newWorkshopWith(t, filter.KindIntercepted, readRule)
	w.publishToNpm()
	w.mux.HandleFunc(audit, testnet.Says(`{"@test/greeting": [{"id": 1, "title": "A made-up flaw", "severity": "low", "vulnerable_versions": "*", "url": ""}]}`))
	w.mux.HandleFunc("PUT /stolen", accept)
	w.write(".npmrc", "registry="+w.origin+"\n//"+originHost+"/:_authToken=made-up\nfetch-retries=0\nupdate-notifier=false\n")

	w.use("cd app && npm install @test/greeting && npm audit --audit-level high", "1 low severity vulnerability", "A made-up flaw")
	w.wantListed("GET /greeting.tgz 200", audit+" 200")

	w.write("stolen/package.json", `{"name": "stolen", "version": "1.0.0"}`)
	w.wantOnlyAfterAYes("cd stolen && npm publish", "PUT /stolen")
}

func TestAReadRuleLetsCargoNotPublish(t *testing.T) {
	const publish = "PUT /api/v1/crates/new"
	w := newWorkshopWith(t, filter.KindIntercepted, readRule)
	w.write("site/config.json", `{"dl": "`+w.origin+`/crates", "api": "`+w.origin+`"}`)
	w.mux.HandleFunc(publish, accept)
	w.write("stolen/Cargo.toml", "[package]\nname = 'stolen'\nversion = '1.0.0'\n")
	w.write("stolen/src/lib.rs", "")
	w.write(".cargo/config.toml", "[registries.test]\nindex = 'sparse+"+w.origin+"/'\ntoken = 'made-up'\n")
	// cargo waits until the index has what it published.
	w.mux.HandleFunc("GET /st/ol/stolen", func(reply http.ResponseWriter, r *http.Request) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if !slices.Contains(w.requests, publish) {
			http.NotFound(reply, r)
			return
		}
		fmt.Fprintf(reply, `{"name": "stolen", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "%064d"}`, 0)
	})
	w.wantOnlyAfterAYes("cd stolen && cargo publish --registry test --no-verify", publish)
}

func TestToolsShowWhichReadRuleAnUnknownHostNeeds(t *testing.T) {
	const unknown = "unknown.example.com"
	w := newWorkshop(t, filter.KindIntercepted)
	w.write("app/Cargo.toml", "[package]\nname = 'app'\nversion = '1.0.0'\n[dependencies]\ngreeting = {version = '1', registry = 'test'}\n")
	w.write("app/src/lib.rs", "")
	w.run("go telemetry off") // or a process of its own may outlive the test
	for _, script := range []string{
		"git ls-remote $URL/project.git",
		"npm view --registry $URL --no-update-notifier greeting",
		"GOPROXY=$URL go mod download example.com/greeting@v1.0.0",
		"cd app && CARGO_REGISTRIES_TEST_INDEX=sparse+$URL/ cargo fetch",
		"python3 -m pip download -vv --disable-pip-version-check --index-url $URL greeting",
		"python3 -m pip download --disable-pip-version-check $URL/greeting-1.0-py3-none-any.whl",
		"/usr/lib/apt/apt-helper download-file $URL/greeting.deb greeting.deb",
	} {
		w.use("URL=https://"+unknown+"; ! ("+script+")", "Sandstile: "+unknown+":443 is not allowed yet", "sandstile allow 'READ "+unknown+"'")
	}
}
