//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestBundleCoversInterceptedAndTunnelledHosts(t *testing.T) {
	m := newMachine(t)
	m.serveHTTPS("api.anthropic.com", testnet.TextHandler("intercepted "))
	m.serveHTTPS("example.com", testnet.TextHandler("tunnelled"))
	m.run("sandstile allow 'TUNNEL example.com' --always")
	m.run(inSession("default", "unset CURL_CA_BUNDLE && curl -sS https://api.anthropic.com/api/web/domain_info https://example.com/"), "intercepted tunnelled")

	m.run(inSession("default", "! curl -sS --cacert system-roots.pem https://api.anthropic.com/"), "certificate")
	m.eventually("cat serve.log", "does not trust Sandstile's CA")
	m.run("sandstile log", "failed   tls_error")
}

func TestIssuedCertificatePassesStrictVerification(t *testing.T) {
	newMachine(t).run(inSession("default", `
		password=${HTTPS_PROXY##*default:} &&
		openssl s_client -proxy 127.0.0.1:3128 -proxy_user default -proxy_pass "pass:${password%@*}" \
			-connect api.anthropic.com:443 -servername api.anthropic.com </dev/null >leaf.pem &&
		openssl verify -x509_strict -check_ss_sig -purpose sslserver -verify_hostname api.anthropic.com -CAfile "$CODEX_CA_CERTIFICATE" leaf.pem`),
		"leaf.pem: OK")
}

func TestHostHeaderCannotReachDeniedHostThroughAllowedOne(t *testing.T) {
	m := newMachine(t)
	m.serveHTTPS("example.com", func(_ http.ResponseWriter, r *http.Request) { t.Errorf("the server was asked for %s", r.Host) })
	m.run("sandstile allow example.com --always && sandstile deny denied.test --always")
	m.run(inSession("default", "curl -sS -H 'Host: denied.test' https://example.com/"), "Sandstile: The connection is for example.com:443")
	m.run("sandstile log", "name_mismatch", "denied.test")
}

func TestNodeReachesHostWithTrailingDot(t *testing.T) {
	m := newMachine(t)
	m.serveHTTPS("example.com", func(w http.ResponseWriter, r *http.Request) { fmt.Fprintf(w, "served %s;", r.Host) })
	m.run("sandstile allow example.com --always")
	m.writeFile("get.js", `
		fetch("https://example.com./").then((res) => res.text()).then(console.log).then(async () => {
			for (const maxVersion of ["TLSv1.3", "TLSv1.3", "TLSv1.2"]) {
				await new Promise((done) => require("https").get("https://example.com./", {maxVersion, headers: {connection: "close"}},
					(res) => res.on("data", (text) => console.log(maxVersion, String(text))).on("end", done)))
			}
		})`)
	m.run(inSession("default", "node get.js"), "served example.com;\nTLSv1.3 served example.com;\nTLSv1.3 served example.com;\nTLSv1.2 served example.com;")
	m.run("! sandstile log | grep -v '^TIME\\| allowed '")
}

func TestClientsWithPinnedRootsWorkThroughOfferedTunnel(t *testing.T) {
	m := newMachine(t)
	m.writeFile("pinned.js", `require("https").get("https://node.example.com/", {ca: require("fs").readFileSync("system-roots.pem")}, (res) => res.pipe(process.stdout))`)
	m.writeFile("pinned.py", `import ssl, urllib.request
print(urllib.request.urlopen("https://python.example.com/", context=ssl.create_default_context(cafile="system-roots.pem")).read())`)
	for client, command := range map[string]string{
		"curl":   "curl -sS --cacert system-roots.pem https://curl.example.com/",
		"node":   "node pinned.js",
		"python": "python3 pinned.py",
	} {
		host := client + ".example.com"
		m.serveHTTPS(host, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello ", client) })
		m.run(inSession("default", "! "+command))
		m.eventually("sandstile pending", "TUNNEL "+host, "A tunnel hides its requests")
		m.run("sandstile allow 'TUNNEL " + host + "' --session default")
		m.run(inSession("default", command), "hello "+client)
	}
	m.run("sandstile pending", "Nothing is pending")
}
