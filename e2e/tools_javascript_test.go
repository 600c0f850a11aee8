//go:build e2e

package e2e

import (
	"crypto/sha512"
	"encoding/base64"
	"flag"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/filter"
)

var clientModules = flag.String("clients", "", "the path of the npm packages that the folder clients pins")

const (
	scopeRule = readRule + "/@test/*"
	// scopedArchive is where a real registry keeps the archive of @test/greeting.
	scopedArchive = "/@test/greeting/-/greeting-1.0.0.tgz"
)

// scopedRegistry serves the package of publishToNpm as a real registry does, at any address.
func (f *toolFixture) scopedRegistry(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == scopedArchive {
		http.ServeFile(w, r, f.home+"/site/greeting.tgz")
		return
	}
	origin := "https://" + r.Host
	if r.TLS == nil {
		origin = "http://" + r.Host
	}
	archive, _ := os.ReadFile(f.home + "/site/greeting.tgz")
	sum := sha512.Sum512(archive)
	integrity := "sha512-" + base64.StdEncoding.EncodeToString(sum[:])
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write([]byte(`{"name": "@test/greeting", "dist-tags": {"latest": "1.0.0"}, "time": {"1.0.0": "2020-01-01T00:00:00Z"}, "versions":
		{"1.0.0": {"name": "@test/greeting", "version": "1.0.0", "dist": {"integrity": "` + integrity + `", "tarball": "` + origin + scopedArchive + `"}}}}`))
}

// yarnInstall returns a script with which a major version of Yarn installs from $ORIGIN.
func yarnInstall(major string) string {
	yarn := "node " + shellQuote(*clientModules) + "/yarn" + major + "/bin/yarn.js"
	if major == "1" {
		return yarn + " add --registry $ORIGIN --cache-folder cache @test/greeting"
	}
	return `printf 'nodeLinker: node-modules\nenableTelemetry: false\nhttpRetry: 0\nglobalFolder: global\nunsafeHttpWhitelist: ["*"]\nnpmRegistryServer: "%s"\n' $ORIGIN >.yarnrc.yml
		touch yarn.lock && ` + yarn + " add @test/greeting"
}

// assertInstalls runs a package manager in a new project, and then loads the package.
func (f *toolFixture) assertInstalls(install string) {
	f.t.Helper()
	f.runTool(`cd "$(mktemp -dp "$HOME")" && echo {} >package.json`+"\n"+install+"\n"+`node -e 'require("@test/greeting")'`, "hello from npm")
}

func TestPackageManagersInstallWithRuleForScope(t *testing.T) {
	for name, install := range map[string]string{
		"npm":   "npm install --registry $ORIGIN --fetch-retries 0 --no-audit --no-update-notifier @test/greeting",
		"pnpm":  shellQuote(*clientModules+"/.bin/pnpm") + " add --registry $ORIGIN --config.update-notifier=false @test/greeting",
		"bun":   shellQuote(*clientModules+"/.bin/bun") + " add --registry $ORIGIN @test/greeting",
		"yarn1": yarnInstall("1"),
		"yarn3": yarnInstall("3"),
		"yarn4": yarnInstall("4"),
	} {
		t.Run(name, func(t *testing.T) {
			f := newToolFixtureWithRule(t, filter.KindIntercepted, scopeRule)
			f.publishToNpm()
			f.mux.HandleFunc("GET /@test/", f.scopedRegistry)
			f.mux.HandleFunc("GET /@test%2fgreeting", f.scopedRegistry)
			f.assertInstalls(install)
			f.assertRecorded("GET " + scopedArchive + " 200")
		})
	}
}

// The proxy would refuse this registry. Yarn 1 is asked over HTTPS, for which a variable of its own
// would make it ignore NO_PROXY.
func TestYarnReachesSandboxsOwnRegistry(t *testing.T) {
	f := newToolFixture(t, filter.KindIntercepted)
	f.publishToNpm()
	port := f.serveOwnPort(f.scopedRegistry)
	secure := httptest.NewTLSServer(http.HandlerFunc(f.scopedRegistry))
	defer secure.Close()
	f.envFlags = "--home sandbox"
	const setUp = "export HOME=~/sandbox ORIGIN="
	f.assertInstalls(setUp + secure.URL + "; echo 'strict-ssl false' >.yarnrc; " + yarnInstall("1"))
	for major, host := range map[string]string{"2": "localhost", "3": "0.0.0.0", "4": "127.0.0.9"} {
		f.assertInstalls(setUp + "http://" + host + ":" + port + "; " + yarnInstall(major))
	}
	f.assertRecorded()
}

// axios addresses its requests to the proxy, and Node must not send those through the proxy again.
func TestAxiosUsesProxyOnce(t *testing.T) {
	program := "NODE_PATH=" + shellQuote(*clientModules) + " node -e " + shellQuote(`const axios = require("axios"), origin = process.env.ORIGIN
axios.get(origin + "/moved").then((page) => axios.post(origin + "/shout", page.data)).then((reply) => console.log(reply.data))`)
	forEachKind(t, []filter.Kind{filter.KindIntercepted, filter.KindHTTP}, func(_ *testing.T, f *toolFixture) {
		// A proxy on loopback would be in NO_PROXY in any case.
		f.writeFile(configFile, "listen: "+f.addOwnAddr()+":3128")
		f.restartServe()
		f.assertRoundTrip(program)

		f.runTool("! no_proxy=localhost " + program + " >failure 2>&1")
		f.eventually("sandstile log "+toolSession, originHost+":3128")
	})
	t.Run("with no inspection", func(t *testing.T) {
		f := newToolFixture(t, filter.KindTunnel)
		f.kind = filter.KindIntercepted // axios never asks for a tunnel, but leaves TLS to the proxy.
		f.assertRoundTrip(program)
	})
}

// testJavaScriptInSandbox is a subtest of TestRealAgentsEditAndReviewInTheDefaultImage. There the proxy
// has no password, which Yarn 2 could not send.
func testJavaScriptInSandbox(m *machine) {
	const host = "npm.example.com"
	registry := &toolFixture{machine: m}
	registry.publishToNpm()
	for _, scheme := range []string{"http", "https"} {
		m.serveHost(host, scheme, &http.Server{Handler: http.HandlerFunc(registry.scopedRegistry)})
	}
	m.run("git clone -q shop script && mkdir script/modules && tar -cC " + shellQuote(*clientModules) + " --exclude='./@*' --exclude=./bun --exclude=./pnpm --exclude=./.bin . | tar -xC script/modules")
	script := `modules=$PWD/modules
		for scheme in http https; do
			NODE_PATH=$modules node --no-deprecation -e 'require("axios").get(process.argv[1]).then((reply) => console.log(reply.data.name))' $scheme://` + host + `/@test/greeting
		done
		export ORIGIN=https://` + host
	install := func(major string) string {
		return "\ncd $(mktemp -d) && echo {} >package.json\n" + strings.ReplaceAll(yarnInstall(major), shellQuote(*clientModules), "$modules") + `; node -e 'require("@test/greeting")'`
	}
	out := m.run("cd script && sandstile run --allow 'READ "+host+"' "+scriptArgs(script+install("2")+install("4")), "@test/greeting\n@test/greeting\n")
	if strings.Count(out, "hello from npm") != 2 {
		m.t.Errorf("want both versions of Yarn to install, got:\n%s", out)
	}
}
