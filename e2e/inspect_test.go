//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"testing"
)

func TestCurlCannotReachADeniedHostThroughAnAllowedOne(t *testing.T) {
	m := newMachine(t)
	m.host("example.com", func(_ http.ResponseWriter, r *http.Request) { t.Errorf("the server was asked for %s", r.Host) })
	m.run("sandstile allow example.com --always && sandstile deny denied.test --always")
	m.run(in("default", "curl -sS -H 'Host: denied.test' https://example.com/"), "Sandstile: The connection is for example.com:443")
	m.run("sandstile log", "name_mismatch", "denied.test")
}

func TestNodeReachesANameWithAFinalDot(t *testing.T) {
	m := newMachine(t)
	m.host("example.com", func(w http.ResponseWriter, r *http.Request) { fmt.Fprintf(w, "served %s;", r.Host) })
	m.run("sandstile allow example.com --always")
	m.write("get.js", `
		fetch("https://example.com./").then((res) => res.text()).then(console.log).then(async () => {
			for (const maxVersion of ["TLSv1.3", "TLSv1.3", "TLSv1.2"]) {
				await new Promise((done) => require("https").get("https://example.com./", {maxVersion, headers: {connection: "close"}},
					(res) => res.on("data", (text) => console.log(maxVersion, String(text))).on("end", done)))
			}
		})`)
	m.run(in("default", "node get.js"), "served example.com;\nTLSv1.3 served example.com;\nTLSv1.3 served example.com;\nTLSv1.2 served example.com;")
	m.run("! sandstile log | grep -v '^TIME\\| allowed '")
}

func TestRealClientsThatRejectOurCertificateWorkThroughTheTunnelThatIsOffered(t *testing.T) {
	m := newMachine(t)
	m.write("pinned.js", `require("https").get("https://node.example.com/", {ca: require("fs").readFileSync("system-roots.pem")}, (res) => res.pipe(process.stdout))`)
	m.write("pinned.py", `import ssl, urllib.request
print(urllib.request.urlopen("https://python.example.com/", context=ssl.create_default_context(cafile="system-roots.pem")).read())`)
	for client, command := range map[string]string{
		"curl":   "curl -sS --cacert system-roots.pem https://curl.example.com/",
		"node":   "node pinned.js",
		"python": "python3 pinned.py",
	} {
		host := client + ".example.com"
		m.host(host, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello ", client) })
		m.run(in("default", "! "+command))
		m.eventually("sandstile pending", "TUNNEL "+host, "A tunnel hides its requests")
		m.run("sandstile allow 'TUNNEL " + host + "' --session default")
		m.run(in("default", command), "hello "+client)
	}
	m.run("sandstile pending", "Nothing is pending")
}
