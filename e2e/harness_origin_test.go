//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"net/http"
)

// assertRoundTrip runs a script that must follow the redirect at /moved, post the page that it
// finds to /shout, and print the response.
func (f *toolFixture) assertRoundTrip(script string, phrases ...string) {
	f.t.Helper()
	f.writeFile("site/page", "hello")
	f.mux.Handle("GET /moved", http.RedirectHandler("/page", http.StatusFound))
	f.mux.HandleFunc("POST /shout", echoWithExclamation)
	f.runTool(script, append(phrases, "hello!")...)
	f.assertRecorded("GET /moved 302", "GET /page 200", "POST /shout 201")
}

// echoWithExclamation responds with the request's body and an exclamation mark.
func echoWithExclamation(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	w.WriteHeader(http.StatusCreated)
	fmt.Fprintf(w, "%s!", body)
}

// createBareRepository creates project.git, and the repository "upstream" from which a test can
// push to it.
func (m *machine) createBareRepository() {
	m.writeFile(".gitconfig", "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n[core]\ncompression = 0\n")
	m.run(`git init -q upstream && echo first >upstream/file && git -C upstream add . && git -C upstream commit -qm first &&
		git clone -q --bare upstream project.git && git -C project.git config http.receivepack true`)
}

// serveRepository serves a new project.git on the origin.
func (f *toolFixture) serveRepository() {
	f.createBareRepository()
	f.mux.Handle("/project.git/", gitHandler(f.t, f.home))
}

// cloneAndFetch clones url into the folder "clone", and then fetches a later commit.
func (f *toolFixture) cloneAndFetch(url string) {
	f.t.Helper()
	f.runTool("git clone "+url+" clone && cat clone/file", "first")
	f.run("cd upstream && echo second >file && git commit -qam second && git push -q ../project.git main")
	f.runTool("cd clone && git fetch && git merge -q && cat file", "second")
}

// publishToNpm serves the package @test/greeting on the origin, and creates the empty project "app".
func (f *toolFixture) publishToNpm() {
	f.writeFile("package/package.json", `{"name": "@test/greeting", "version": "1.0.0"}`)
	f.writeFile("package/index.js", `console.log("hello from npm")`)
	f.writeFile("site/@test/greeting", `{"name": "@test/greeting", "dist-tags": {"latest": "1.0.0"}, "versions":
		{"1.0.0": {"name": "@test/greeting", "version": "1.0.0", "dist": {"tarball": "`+f.originURL+`/greeting.tgz"}}}}`)
	f.writeFile("app/package.json", "{}")
	f.run("tar -czf site/greeting.tgz package")
}
