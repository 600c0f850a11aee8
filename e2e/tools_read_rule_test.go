//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// writeRefusal is the message that a tool must show when a READ rule refuses its upload.
const writeRefusal = "Sandstile: Writing to " + originHost + ":443 is not allowed yet. Ask your user to run `" + allowWrites + "`"

// allowWrites is the command that writeRefusal suggests.
const allowWrites = "sandstile allow " + originHost + " --session " + toolSession

// assertUploadNeedsRule runs a script that uploads, first with the READ rule and then after the user
// has run allowWrites. The origin must receive upload, a request like "PUT /path", only the second time.
func (f *toolFixture) assertUploadNeedsRule(script, upload string) {
	f.t.Helper()
	f.runTool("! ("+script+")", writeRefusal)
	if f.received(upload) {
		f.t.Errorf("%s reached the origin through a READ rule", upload)
	}
	f.run("sandstile pending", originHost)
	f.run(allowWrites)
	f.runTool(script)
	if !f.received(upload) {
		f.t.Errorf("the origin got %q, want %s among them", f.requests, upload)
	}
}

func TestReadRuleLetsGitFetchButNotPush(t *testing.T) {
	f := newToolFixtureWithRule(t, filter.KindIntercepted, readRule)
	f.serveRepository()
	f.cloneAndFetch("$ORIGIN/project.git")
	f.runTool("git -c protocol.version=0 clone -q --depth 1 $ORIGIN/project.git old && cat old/file", "second")
	f.assertRecorded("GET /project.git/info/refs 200", "POST /project.git/git-upload-pack 200")

	f.run("cd clone && echo third >file && git commit -qam third")
	f.assertUploadNeedsRule("git -C clone push", "POST /project.git/git-receive-pack")
}

// serveLFSBatch serves the batch API of Git LFS. It locates every object at /objects/ID, for both
// downloads and uploads.
func (f *toolFixture) serveLFSBatch(w http.ResponseWriter, r *http.Request) {
	var batch struct {
		Operation string           `json:"operation"`
		Objects   []map[string]any `json:"objects"`
	}
	if err := json.NewDecoder(r.Body).Decode(&batch); err != nil {
		f.t.Errorf("the batch arrived damaged: %v", err)
	}
	for _, object := range batch.Objects {
		object["actions"] = map[string]any{batch.Operation: map[string]any{"href": fmt.Sprint(f.originURL, "/objects/", object["oid"])}}
	}
	w.Header().Set("Content-Type", "application/vnd.git-lfs+json")
	_ = json.NewEncoder(w).Encode(batch)
}

func TestReadRuleLetsGitLFSDownloadButNotUpload(t *testing.T) {
	f := newToolFixtureWithRule(t, filter.KindIntercepted, readRule)
	f.serveRepository()
	f.mux.HandleFunc("POST /project.git/info/lfs/objects/batch", f.serveLFSBatch)
	f.mux.HandleFunc("PUT /objects/", respondEmptyJSON)
	f.writeFile("upstream/a.big", "a large file\n")
	objectPath := "/objects/" + f.checksum("upstream/a.big")
	f.writeFile("site"+objectPath, "a large file\n")
	f.run("git lfs install --skip-repo && cd upstream && git lfs track '*.big' && git add . && git commit -qm large && git push -q --no-verify ../project.git main")

	f.runTool("git clone -q $ORIGIN/project.git clone && cat clone/a.big", "a large file")
	f.assertRecorded("POST /project.git/info/lfs/objects/batch 200", "GET "+objectPath+" 200")

	f.writeFile("clone/b.big", "the agent's file\n")
	f.run("cd clone && git add . && git commit -qm mine")
	f.assertUploadNeedsRule("git -C clone -c lfs.locksverify=false lfs push origin main", "PUT /objects/"+f.checksum("clone/b.big"))
	var batches []string
	for _, r := range f.finishedRecords() {
		if strings.HasSuffix(r.Path, "/batch") {
			batches = append(batches, string(r.Outcome))
		}
	}
	if got := slices.Compact(batches); !slices.Equal(got, []string{"allowed", "blocked", "allowed"}) {
		t.Errorf("the batches were %q, want the one for the first upload blocked", batches)
	}
}

func TestReadRuleLetsNpmInstallAndAuditButNotPublish(t *testing.T) {
	const audit = "POST /-/npm/v1/security/advisories/bulk"
	f := newToolFixtureWithRule(t, filter.KindIntercepted, readRule)
	f.publishToNpm()
	f.mux.HandleFunc(audit, testnet.TextHandler(`{"@test/greeting": [{"id": 1, "title": "A made-up flaw", "severity": "low", "vulnerable_versions": "*", "url": ""}]}`))
	f.mux.HandleFunc("PUT /stolen", respondEmptyJSON)
	f.writeFile(".npmrc", "registry="+f.originURL+"\n//"+originHost+"/:_authToken=made-up\nfetch-retries=0\nupdate-notifier=false\n")

	f.runTool("cd app && npm install @test/greeting && npm audit --audit-level high", "1 low severity vulnerability", "A made-up flaw")
	f.assertRecorded("GET /greeting.tgz 200", audit+" 200")

	f.writeFile("stolen/package.json", `{"name": "stolen", "version": "1.0.0"}`)
	f.assertUploadNeedsRule("cd stolen && npm publish", "PUT /stolen")
}

func TestReadRuleStopsCargoPublish(t *testing.T) {
	const publish = "PUT /api/v1/crates/new"
	f := newToolFixtureWithRule(t, filter.KindIntercepted, readRule)
	f.writeFile("site/config.json", `{"dl": "`+f.originURL+`/crates", "api": "`+f.originURL+`"}`)
	f.mux.HandleFunc(publish, respondEmptyJSON)
	f.writeFile("stolen/Cargo.toml", "[package]\nname = 'stolen'\nversion = '1.0.0'\n")
	f.writeFile("stolen/src/lib.rs", "")
	f.writeFile(".cargo/config.toml", "[registries.test]\nindex = 'sparse+"+f.originURL+"/'\ntoken = 'made-up'\n")
	// cargo waits until the index has what it published.
	f.mux.HandleFunc("GET /st/ol/stolen", func(w http.ResponseWriter, r *http.Request) {
		if !f.received(publish) {
			http.NotFound(w, r)
			return
		}
		fmt.Fprintf(w, `{"name": "stolen", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "%064d"}`, 0)
	})
	f.assertUploadNeedsRule("cd stolen && cargo publish --registry test --no-verify", publish)
}

func TestToolsShowReadRuleThatUnknownHostNeeds(t *testing.T) {
	const unknown = "unknown.example.com"
	f := newToolFixture(t, filter.KindIntercepted)
	f.writeFile("app/Cargo.toml", "[package]\nname = 'app'\nversion = '1.0.0'\n[dependencies]\ngreeting = {version = '1', registry = 'test'}\n")
	f.writeFile("app/src/lib.rs", "")
	f.run("go telemetry off") // Otherwise a child process of go may outlive the test.
	for _, script := range []string{
		"git ls-remote $URL/project.git",
		"npm view --registry $URL --no-update-notifier greeting",
		"GOPROXY=$URL go mod download example.com/greeting@v1.0.0",
		"cd app && CARGO_REGISTRIES_TEST_INDEX=sparse+$URL/ cargo fetch",
		"python3 -m pip download -vv --disable-pip-version-check --index-url $URL greeting",
		"python3 -m pip download --disable-pip-version-check $URL/greeting-1.0-py3-none-any.whl",
		"/usr/lib/apt/apt-helper download-file $URL/greeting.deb greeting.deb",
	} {
		f.runTool("URL=https://"+unknown+"; ! ("+script+")", "Sandstile: "+unknown+":443 is not allowed yet", "sandstile allow 'READ "+unknown+"'")
	}
}
