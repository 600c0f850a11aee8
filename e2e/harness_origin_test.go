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
	f.writeNpmPackage("@test/greeting", f.originURL+"/greeting.tgz")
	f.writeFile("app/package.json", "{}")
}

// writeNpmPackage writes a package's metadata to the folder "site", under its name. The metadata says
// that the file site/greeting.tgz is at tarballURL.
func (m *machine) writeNpmPackage(name, tarballURL string) {
	m.writeFile("package/package.json", `{"name": "`+name+`", "version": "1.0.0"}`)
	m.writeFile("package/index.js", `console.log("hello from npm")`)
	m.writeFile("site/"+name, `{"name": "`+name+`", "dist-tags": {"latest": "1.0.0"}, "versions":
		{"1.0.0": {"name": "`+name+`", "version": "1.0.0", "dist": {"tarball": "`+tarballURL+`"}}}}`)
	m.run("tar -czf site/greeting.tgz package")
}

// writePythonPackage writes an index with the package "greeting" to the folder "site", and returns the
// name of its wheel.
func (m *machine) writePythonPackage() string {
	const wheel = "greeting-1.0-py3-none-any.whl"
	m.writeFile("greeting.py", `print("hello from pip")`)
	m.writeFile("greeting-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n")
	m.writeFile("greeting-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
	m.writeFile("greeting-1.0.dist-info/RECORD", "")
	m.run("mkdir -p site && python3 -m zipfile -c site/" + wheel + " greeting.py greeting-1.0.dist-info")
	m.writeFile("site/simple/greeting/index.html", fmt.Sprintf(`<!DOCTYPE html><a href="../../%s#sha256=%s">%[1]s</a>`, wheel, m.checksum("site/"+wheel)))
	return wheel
}
