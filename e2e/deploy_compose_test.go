//go:build e2e

package e2e

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// These constants are the starts of command lines.
const (
	compose = "cd deploy/compose && SANDBOX_IMAGE=plain PROMETHEUS_IMAGE=prometheus docker-compose --progress quiet "
	// composeExec runs a command in the sandbox's container, without the session's environment.
	composeExec = compose + "exec -T sandbox "
	// composeExecInSession runs a command through `sandstile exec`, like the sandbox's main command.
	composeExecInSession = composeExec + "/sandstile/sandstile exec -- "
	verifyCommand        = "/sandstile/sandstile verify"
	// hostSandstile runs sandstile on the host, against the sidecar's published admin port.
	hostSandstile = "SANDSTILE_ADMIN_URL=http://127.0.0.1:3129 SANDSTILE_ADMIN_TOKEN=$(cat deploy/compose/secrets/admin_token) sandstile "
)

// newComposeMachine builds Sandstile's image, and copies deploy/ into the home. The only change to
// the shipped files is that the sidecar trusts the test network's CA.
func newComposeMachine(t *testing.T) *machine {
	m := newStoppedMachine(t)
	m.startEngine(sandbox.Docker)
	m.importGoBuilder("builder")
	m.importImage("plain", []string{"curl", "socat"}, `echo node:x:1000:1000::/home/node:/bin/sh >etc/passwd; mkdir -p home/node; chown 1000 home/node`)
	m.importImage("prometheus", []string{"prometheus"}, "mkdir prometheus; chown 65534 prometheus", "USER 65534", `ENTRYPOINT ["prometheus"]`,
		`CMD ["--config.file=/etc/prometheus/prometheus.yml", "--storage.tsdb.path=/prometheus"]`)
	m.run("cd " + shellQuote(repoPath(t, ".")) + " && cp -r deploy ~ && DOCKER_BUILDKIT=0 docker build -q -f deploy/Dockerfile --build-arg BUILDER=builder -t sandstile .")
	m.run(`cd deploy/compose && rm -rf secrets .env && cp ~/system-roots.pem config/ && echo 'upstream: {ca_file: system-roots.pem}' >>config/config.yaml &&
		chmod -R a+rX .. && ANTHROPIC_API_KEY=` + realKey + ` ./make-secrets`)
	return m
}

// startHeldBySidecar starts a script, and returns once the sidecar has a pending entry for host.
func (m *machine) startHeldBySidecar(script, host string) backgroundScript {
	m.t.Helper()
	held := m.startScript(script)
	m.eventually(hostSandstile+"pending", host)
	return held
}

func TestComposeFileRunsIsolatedSandbox(t *testing.T) {
	m := newComposeMachine(t)
	for _, name := range []string{"new.example.com", "direct.example.com", "by-app.example.com"} {
		m.serveHTTPS(name, testnet.TextHandler("hello from "+name))
	}
	m.serveHost("direct.example.com", "http", &http.Server{Handler: testnet.TextHandler("hello in cleartext")})
	m.serveHTTPS("api.anthropic.com", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Api-Key") == realKey {
			_, _ = io.WriteString(w, "the real key came")
		}
	})
	const askClaude = `sh -c 'curl -sS -d {} -H "x-api-key: $ANTHROPIC_API_KEY" https://api.anthropic.com/v1/messages'`
	m.writeFile(".docker/config.json", `{"proxies":{"default":{"httpsProxy":"http://me:made-up-login@proxy.example.com:8080"}}}`)
	m.run(compose + "--profile monitoring up -d --wait")
	// The subtests run in order, and later ones depend on the rules that earlier ones add.
	subtest := func(name string, test func(m *machine)) {
		t.Run(name, func(t *testing.T) { test(m.forSubtest(t)) })
	}

	subtest("confines the sidecar", func(m *machine) {
		m.t.Log("the image has", m.run("docker images sandstile --format {{.Size}}"))
		m.run(`cat /proc/$(docker inspect -f {{.State.Pid}} sandstile-sandstile-1)/status`, "Uid:\t65532", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1")
		m.run("docker inspect -f '{{.HostConfig.ReadonlyRootfs}} {{.State.Health.Status}}' sandstile-sandstile-1", "true healthy")
		if ports := m.run("docker port sandstile-sandstile-1"); ports != "3129/tcp -> 127.0.0.1:3129\n" {
			m.t.Errorf("published %s", ports)
		}
	})

	subtest("gives the sandbox neither the host's proxy nor its search domains", func(m *machine) {
		m.run(composeExec + "sh -c '! grep -e made-up-login -e corp.test /proc/1/environ /proc/self/environ /etc/resolv.conf'")
	})

	subtest("holds a request and injects a credential", func(m *machine) {
		held := m.startHeldBySidecar(composeExecInSession+"curl -sS https://new.example.com/", "new.example.com")
		if lookups := strings.Join(m.Lookups(), " "); strings.Contains(lookups, "new.example.com") {
			m.t.Errorf("looked up %s", lookups)
		}
		m.run(hostSandstile + "allow new.example.com --session default")
		held.assertOutput("hello from new.example.com")
		m.run(composeExecInSession+askClaude, "the real key came")
		m.eventually(hostSandstile+"log --json --host api.anthropic.com", `"credential":"claude"`)
		m.run(composeExec+`sh -c 'cat ~/.claude.json /proc/$(pidof sleep)/environ; ! grep -r `+realKey[:16]+` /sandstile /home && ! touch /sandstile/x'`,
			"hasCompletedOnboarding", "HTTPS_PROXY=http://10.213.0.2:3128\x00")
	})

	subtest("serves a client with no proxy variables", func(m *machine) {
		const curl = composeExec + "curl -sS --cacert /sandstile/bundle.pem "
		held := m.startHeldBySidecar(curl+"https://direct.example.com/", "direct.example.com")
		m.run(hostSandstile + "allow direct.example.com --always")
		held.assertOutput("hello from direct.example.com")
		m.run(curl+"http://direct.example.com/", "hello in cleartext")

		m.serveBanner("direct.example.com", "2222")
		held = m.startHeldBySidecar(composeExec+"socat -u tcp:direct.example.com:2222 -", "direct.example.com:2222")
		m.run(hostSandstile + "allow direct.example.com:2222 --always")
		held.assertOutput("banner of direct.example.com")

		held = m.startHeldBySidecar(curl+"https://c2VjcmV0.example.net/", "c2vjcmv0.example.net")
		m.run(hostSandstile + "deny c2vjcmv0.example.net --always")
		held.assertOutput("is denied by the rule")
		m.run(composeExec + "nslookup -type=txt c2VjcmV0.example.net; true")
		if lookups := strings.Join(m.Lookups(), " "); strings.Contains(strings.ToLower(lookups), "c2vjcmv0") {
			m.t.Errorf("looked up %s", lookups)
		}
	})

	subtest("lets an app on the control network follow and decide", func(m *machine) {
		m.writeFile("app.sh", `call() { path=$1; shift; curl -sSN -H "Authorization: Bearer $(cat /run/secrets/admin_token)" "$@" http://sandstile:3129/v1/$path; }
			call events -D /tmp/following | while read -r line; do
				case $line in *'"state":"waiting"'*) call pending/$(echo "$line" | cut -d'"' -f4)/decision --json '{"action":"allow","scope":"session"}';; esac
			done`)
		m.writeFile("app.yaml", `services: {app: {image: plain, user: node, networks: [control], secrets: [admin_token], stop_grace_period: 0s}}`)
		m.run(`app=$(cat app.sh) && ` + compose + `-f compose.yaml -f ~/app.yaml run -d --name app app sh -c "$app"`)
		m.eventually("docker exec app cat /tmp/following", "200")
		m.run(composeExecInSession+"curl -sS https://by-app.example.com/", "hello from by-app.example.com")
		m.run("! docker exec app curl -sS -x sandstile:3128 http://sandstile.invalid/ && docker rm -f app")
	})

	subtest("gives the sandbox no other route", func(m *machine) {
		for _, address := range []string{"sandstile:3129/healthz", "sandstile:9464/healthz", "10.213.0.1:3129/healthz", "10.213.0.194:3129/healthz", m.Addr("direct.example.com").String()} {
			m.run(composeExec + "sh -c '! curl -sS -m 2 http://" + address + "'")
		}
		m.run(composeExecInSession + verifyCommand)
		m.run(composeExec + verifyCommand + " --probe " + m.Addr("direct.example.com").String() + ":443")
	})

	subtest("lets no packet reach a host that does not filter by reverse path", func(m *machine) {
		assertNoLeak := m.listenForLeaks("plain")
		m.run(composeExec+"sh -c "+shellQuote(sendEverywhere)+" sh sandbox", "sandbox has sent on lo and no more\n")
		assertNoLeak()
	})

	subtest("takes nothing from Docker's address pools", func(m *machine) {
		m.run("docker network inspect -f '{{range .IPAM.Config}}{{.Subnet}}{{end}}' $(docker network ls -q -f name=sandstile) | sort; echo only", "10.213.0.128/26\n10.213.0.192/26\nonly")
	})

	subtest("has a service as in the manual, and a second sandbox", func(m *machine) {
		m.writeFile("db.yaml", strings.Replace(manualSnippet(m.t, "guides/sidecar.md", "A service for the agent"), "image: postgres:17",
			"image: plain\n    command: [socat, 'tcp-listen:5432,fork', 'system:echo the database answers']\n    stop_grace_period: 0s", 1))
		m.run(compose + "-f compose.yaml -f ~/db.yaml up -d --no-recreate db")
		m.eventually(composeExec+"socat -u tcp:localhost:5432 -", "the database answers")
		m.run(compose+"run --rm -T sandbox curl -sS https://direct.example.com/", "hello from direct.example.com")
		m.run("docker rm -f sandstile-db-1")
	})

	subtest("keeps the sandbox and its files through an update of the sidecar", func(m *machine) {
		m.run(composeExec + "sh -c 'echo work >~/work.txt'")
		m.run("printf 'FROM sandstile\nLABEL newer=yes' | DOCKER_BUILDKIT=0 docker build -q -t sandstile - && " + compose + "up -d --wait")
		m.run("docker inspect -f {{.Config.Labels.newer}} sandstile-sandstile-1", "yes")
		m.run(composeExecInSession+"sh -c 'cat ~/work.txt; curl -sS https://direct.example.com/'", "work\nhello from direct.example.com")
	})

	subtest("is scraped by Prometheus", func(m *machine) {
		m.eventually(`curl -sG 127.0.0.1:9090/api/v1/query --data-urlencode 'query=sandstile_requests_total{outcome="allowed"} > 0' | grep sandstile:9464`)
		m.run("curl -s 127.0.0.1:9090/api/v1/rules", "SandstileDown")
	})

	subtest("refuses all once the session has ended, until there is a new one", func(m *machine) {
		m.run(hostSandstile + "session end default")
		m.run(composeExec+"curl -sS http://direct.example.com/", "session has ended")
		waiting := m.startScript(composeExecInSession + askClaude)
		m.run(hostSandstile + "session new default")
		waiting.assertOutput("the real key came")

		m.run(hostSandstile + "session end default")
		m.run(compose + "restart sandstile")
		m.run(composeExecInSession+askClaude, "the real key came")
		m.run(composeExecInSession+"curl -sS https://direct.example.com/", "hello from direct.example.com")
	})

	subtest("comes back when its relay is restarted", func(m *machine) {
		m.run(compose + "restart -t 1 relay")
		m.run(composeExecInSession+"curl -sS https://direct.example.com/", "hello from direct.example.com")
	})

	m.run(compose + "--profile monitoring down -t 1 && cp compose.yaml shipped.yaml && cp " + shellQuote(repoPath(t, "e2e/testdata/bridge.yaml")) + " .")
	subtest("starts no relay that is on a network", func(m *machine) {
		defer m.run(compose + "down -t 1")
		m.run("cd deploy/compose && sed 's/network_mode: none/networks: [outside]/' shipped.yaml >compose.yaml")
		m.runFailing(compose+"run --rm -T relay", "must have no network", `"eth0"`)
	})

	// A leak is a sed script that breaks the isolation of a Compose file, and the check that must notice.
	type leak struct{ name, edit, check string }
	assertVerifyFinds := func(file string, leaks []leak) {
		for _, leak := range leaks {
			subtest("verify fails with "+leak.name, func(m *machine) {
				m.writeFile("edit.sed", leak.edit)
				m.run(`cd deploy/compose && echo '{listen: ":3128", admin: ":3129"}' >config/plain.yaml && echo ` + fakeGitHubToken + ` >other_key &&
					chmod a+r config/plain.yaml other_key && sed -f ~/edit.sed ` + file + ` >compose.yaml`)
				defer m.run(compose + "down -t 1")
				m.run(compose + "up -d --wait")
				m.runFailing(compose+"exec -T -e HTTPS_PROXY=http://10.213.0.2:3128 sandbox "+verifyCommand, "did not pass", leak.check+" is open")
			})
		}
	}
	assertVerifyFinds("shipped.yaml", []leak{
		{"the engine's socket", `s|"export:/sandstile:ro"]|"export:/sandstile:ro", "/run/docker.sock:/opt/tool"]|`, "runtime"},
		{"a key in a variable", `s|^    environment:|&\n      ANTHROPIC_API_KEY: sk-ant-api03-` + strings.Repeat("madeup0", 13) + `|`, "environment"},
		{"a token in a file", `s|^    init: true|&\n    secrets: [other_key]|; s|^secrets:|&\n  other_key: {file: other_key}|`, "files"},
	})

	m.run(`cd deploy/compose && echo 'dns: {listen: ":53"}' >>config/config.yaml && cp bridge.yaml compose.yaml`)
	subtest("serves a sandbox on a bridge network too", func(m *machine) {
		defer m.run(compose + "down -t 1")
		m.run(compose + "up -d --wait")
		m.run(composeExecInSession + verifyCommand)
		m.run(composeExec+"curl -sS --cacert /sandstile/bundle.pem https://direct.example.com/", "hello from direct.example.com")
		m.run("! docker run --rm --network sandstile_control plain curl -sS -x sandstile:3128 http://sandstile.invalid/") // curl's message depends on when the reset arrives.
		m.eventually(compose+"logs sandstile", "dropped a connection from outside sandbox_network")
	})
	assertVerifyFinds("bridge.yaml", []leak{
		{"no internal network", `/^  sandbox:$/,/ipam/{/internal: true/d;/inhibit_ipv4/s/true/false/}`, "route"},
		{"an internal network alone", `/inhibit_ipv4/s/true/false/`, "gateway"},
		{"the host's resolver", `/^    dns:/d; /^    dns_search:/d`, "resolver"},
		{"IPv6", `s/enable_ipv6: false/enable_ipv6: true/; s|^ *ip_range:.*|&\n        - subnet: fd00:213::/64|; s|0/24"\]|0/24", --sandbox-network, "fd00:213::/64"]|`, "ipv6"},
		{"a filter that does not know the network", `s|command: \[serve.*|command: [serve, --config, /etc/sandstile/plain.yaml]|; /entrypoint/d`, "admin"},
	})
}
