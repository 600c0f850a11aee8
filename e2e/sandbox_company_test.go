//go:build e2e

package e2e

import (
	"encoding/base64"
	"maps"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// This file runs the examples of the guide "In a company".

const (
	companyGuide   = "guides/company.md"
	privateNetwork = "10.77.0.0/24"
)

// companyTokens has the content of each token's file in the guide. Every token could also write.
var companyTokens = map[string]string{
	"npm-token":      "npm_" + realKey + "-n",
	"nexus-password": "p@ss:" + realKey + "/p",
	"git-token":      "glpat-" + realKey + "-g",
}

// A company is a machine with an engine, and with servers on a private network that need a token.
type company struct {
	*machine
	mu     sync.Mutex
	writes []string // the requests that the servers accepted and that do more than read
}

func TestInACompany(t *testing.T) {
	c := newCompany(t)
	c.configure("Name the servers", "Add the tokens", "Read from GitHub")
	c.startServeWithGitHub()

	t.Run("directly", func(t *testing.T) { c.testPrivateDependencies(c.forSubtest(t), "shop") })
	t.Run("GitHub", func(t *testing.T) { testGitHubRead(c.forSubtest(t)) })
	t.Run("behind Squid", func(t *testing.T) {
		m := c.forSubtest(t)
		accessLog := m.startSquid("github.com", "api.github.com")
		c.configure("Name the servers", "Add the tokens", "Read from GitHub", "Go through the company's proxy")
		m.run("cp squid-password .config/sandstile/proxy-password && sandstile check && sandstile reload")
		c.testPrivateDependencies(m, "squid")
		testGitHubRead(m)
		m.eventually("cat "+accessLog, "CONNECT npm.corp.example:443", "CONNECT nexus.corp.internal:443", "CONNECT git.corp.example:443", "CONNECT github.com:443")
	})
}

// testPrivateDependencies runs the guide's command as the session name, and then tries to write in the same sandbox.
func (c *company) testPrivateDependencies(m *machine, name string) {
	command := strings.Replace(manualSnippet(m.t, companyGuide, "Install in a sandbox"), "--name shop", "--unattended --name "+name, 1)
	m.run("cd shop && "+strings.TrimSuffix(command, "'\n")+`
		exec 2>&1
		node -e "require(\"@acme/greeting\")"
		PYTHONPATH=libs python3 -c "import greeting"
		cat lib/file
		if git -C lib push origin HEAD:new; then exit 1; fi
		cd node_modules/@acme/greeting
		if npm publish --registry https://npm.corp.example --//npm.corp.example/:_authToken=any; then exit 1; fi
		if grep -rs made-up-real"-"key /repos /home /etc /tmp /proc/self/environ; then exit 1; fi
		echo found no secret'`,
		"hello from npm", "hello from pip", "first", "Writing to git.corp.example:443 is not allowed", "403 Forbidden - PUT", "found no secret")

	var served []string
	for _, r := range m.parseRecords(m.run("sandstile log --json " + name + " 2>/dev/null")) {
		if r.Status == http.StatusOK && r.Host != "sandstile.invalid" {
			served = append(served, r.Host+" "+r.Credential+" "+r.Backend)
		}
	}
	slices.Sort(served)
	assert.Equal(m.t, slices.Compact(served), []string{
		"git.corp.example git https://git.corp.example",
		"npm.corp.example npm https://npm.corp.example",
		"pypi.org pypi https://nexus.corp.internal/repository/pypi",
	})

	// Even where a rule allows the whole host, a write gets no token, so the server refuses it.
	m.run(inSandbox("--unattended --credential git --credential npm --allow git.corp.example --allow npm.corp.example",
		`git clone -q https://git.corp.example/acme/lib.git && ! GIT_TERMINAL_PROMPT=0 git -C lib push origin HEAD:new
		curl -sS -X PUT -d {} https://npm.corp.example/@acme%2fgreeting`), "could not read Username", "sign in first")
	c.mu.Lock()
	defer c.mu.Unlock()
	assert.Equal(m.t, c.writes, nil)
}

func testGitHubRead(m *machine) {
	command := strings.Replace(manualSnippet(m.t, companyGuide, "Using it"), "run ", "run --unattended ", 1)
	m.run("cd shop && "+strings.TrimSuffix(command, "'\n")+`
		exec 2>&1
		git clone -q https://x-access-token:$GH_TOKEN@github.com/acme/shop.git again && cat again/kept.txt
		if git -C again push origin HEAD:new; then exit 1; fi
		if git clone https://github.com/acme/secret.git; then exit 1; fi
		if gh api -X PATCH repos/acme/shop/issues/7; then exit 1; fi
		if gh api repos/acme/shop/hooks; then exit 1; fi
		echo only read'`, "The seventh issue", "two", "only read")
}

func newCompany(t *testing.T) *company {
	m := newStoppedMachine(t)
	m.startEngine(sandbox.Docker)
	m.routePrivateNetwork()
	m.importDeveloperImage("developer")
	m.writeFile(".config/sandstile/corp-ca.pem", string(m.CA.PEM()))
	for file, token := range companyTokens {
		m.writeFile(".config/sandstile/"+file, token+"\n")
	}

	m.createBareRepository()
	m.writeNpmPackage("@acme/greeting", "https://npm.corp.example/@acme/greeting/-/greeting-1.0.0.tgz")
	m.writePythonPackage()
	m.run(`mkdir -p git/acme hub/acme && mv project.git git/acme/lib.git && (` + createShopScript + `) &&
		git clone -q --bare shop hub/acme/shop.git && git clone -q --bare shop hub/acme/secret.git &&
		cd shop && echo {} >package.json && printf 'update-notifier=false\nfetch-retries=0\n' >.npmrc && printf 'node_modules\nlibs\nlib\ncopy\nagain\n' >>.gitignore`)

	npm := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		file := "site/@acme/greeting"
		if strings.HasSuffix(r.URL.Path, ".tgz") {
			file = "site/greeting.tgz"
		}
		http.ServeFile(w, r, m.home+"/"+file)
	})
	c := &company{machine: m}
	m.SetAddrs("npm.corp.example", "10.77.0.1")
	m.SetAddrs("nexus.corp.internal", "10.77.0.2")
	m.SetAddrs("git.corp.example", "10.77.0.3")
	m.SetAddrs("proxy.corp.example", "127.0.0.1")
	c.serveWithToken("npm.corp.example", "Bearer "+companyTokens["npm-token"], npm)
	c.serveWithToken("nexus.corp.internal", basicAuthorization("builds", companyTokens["nexus-password"]),
		http.StripPrefix("/repository/pypi", http.FileServer(http.Dir(m.home+"/site"))))
	c.serveWithToken("git.corp.example", basicAuthorization("oauth2", companyTokens["git-token"]), gitHandler(t, m.home+"/git"))
	c.serveWithToken("github.com", basicAuthorization("x-access-token", fakeGitHubToken), gitHandler(t, m.home+"/hub", "REMOTE_USER=made-up"))
	c.serveWithToken("api.github.com", "Bearer "+fakeGitHubToken, testnet.TextHandler(`{"title": "The seventh issue"}`))
	return c
}

// routePrivateNetwork lets test hosts have addresses in privateNetwork, which a machine with an engine does not route.
func (m *machine) routePrivateNetwork() {
	m.run("ip route add local " + privateNetwork + " dev lo")
	m.t.Cleanup(func() {
		assert.NoError(m.t, exec.Command("ip", "route", "del", "local", privateNetwork, "dev", "lo").Run()) //nolint:noctx // The test's context has ended.
	})
}

func basicAuthorization(user, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
}

// serveWithToken starts a host that answers only requests with that Authorization header.
func (c *company) serveWithToken(host, authorization string, handler http.Handler) {
	c.serveHTTPS(host, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != authorization {
			w.Header().Set("WWW-Authenticate", `Basic realm="corp"`)
			http.Error(w, "sign in first", http.StatusUnauthorized)
			return
		}
		if r.Method != http.MethodGet && !strings.HasSuffix(r.URL.Path, "/git-upload-pack") || strings.Contains(r.URL.RawQuery, "receive-pack") {
			c.mu.Lock()
			c.writes = append(c.writes, r.Method+" "+host+r.RequestURI)
			c.mu.Unlock()
		}
		handler.ServeHTTP(w, r)
	})
}

// configure writes a configuration that has the guide's examples under these headings.
func (c *company) configure(headings ...string) {
	type examples struct {
		Sandbox     map[string]string    `yaml:"sandbox"`
		Upstream    map[string]yaml.Node `yaml:"upstream"`
		Credentials []yaml.Node          `yaml:"credentials"`
	}
	all := examples{Sandbox: map[string]string{"image": "developer"}, Upstream: map[string]yaml.Node{}}
	for _, heading := range headings {
		var one examples
		assert.NoError(c.t, yaml.Load([]byte(manualSnippet(c.t, companyGuide, heading)), &one, yaml.WithKnownFields()))
		maps.Copy(all.Upstream, one.Upstream)
		all.Credentials = append(all.Credentials, one.Credentials...)
	}
	c.writeFile(configFile, string(assert.Must(yaml.Marshal(all))(c.t)))
}
