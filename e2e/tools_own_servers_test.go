//go:build e2e

package e2e

import (
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// serveOwnPort starts a server on all of this machine's addresses, and returns its port.
func (m *machine) serveOwnPort(handler http.HandlerFunc) string {
	server := &httptest.Server{Listener: assert.Must(new(net.ListenConfig).Listen(m.t.Context(), "tcp", ":0"))(m.t), Config: &http.Server{Handler: handler}}
	server.Start()
	m.t.Cleanup(server.Close)
	return server.URL[strings.LastIndex(server.URL, ":")+1:]
}

// addOwnAddr gives this machine a private address until the test ends, and returns it.
func (m *machine) addOwnAddr() string {
	const addr = "10.99.0.5"
	m.run("ip addr add " + addr + "/32 dev lo")
	m.t.Cleanup(func() {
		assert.NoError(m.t, exec.Command("ip", "addr", "del", addr+"/32", "dev", "lo").Run()) //nolint:noctx // the test's context has ended
	})
	return addr
}

const (
	javaGet = `class Get { public static void main(String[] urls) throws Exception {
		for (var url : urls) System.out.println(new String(new java.net.URL(url).openStream().readAllBytes()));
	} }`
	goGet = `package main
		import ("io"; "net/http"; "os")
		func main() { for _, url := range os.Args[1:] { res, err := http.Get(url); if err != nil { panic(err) }; io.Copy(os.Stdout, res.Body) } }`
)

// Each client fetches each spelling that its syntax of NO_PROXY can express. The name "search" plays
// a neighbour that the image's own NO_PROXY lists.
func TestClientsReachSandboxByEverySpelling(t *testing.T) {
	const answer = "my own server"
	f := newToolFixture(t, filter.KindIntercepted)
	port, ownAddr := f.serveOwnPort(testnet.TextHandler(answer)), f.addOwnAddr()
	f.writeFile("Get.java", javaGet)
	f.writeFile("get.go", goGet)
	f.writeFile("hosts", "127.0.0.1 localhost app.localhost\n"+ownAddr+" my-sandbox search\n")
	f.run("mkdir export compiled sandbox && sandstile env " + toolSession + " --for-exec >export/environment.json")
	f.run("go telemetry off && tar -xC compiled -f " + shellQuote(*buildCache) + " && GOCACHE=$PWD/compiled CGO_ENABLED=0 go build -trimpath get.go")
	const inside = `unshare --mount --uts sh -ec 'hostname my-sandbox; mount --bind hosts /etc/hosts
		HOME=~/sandbox NO_PROXY=search exec sandstile exec --from export -- "$@"' sh `

	everyClient := []string{"localhost", "127.0.0.1", "0.0.0.0", "127.0.0.2", "127.0.1.1", "app.localhost", "my-sandbox", ownAddr, "search"}
	const ipv6, anyLoopback = "[::1] [::] ", "127.8.9.10"
	node := func(get string) string {
		return "node --input-type=module -e " + shellQuote("for (const url of process.argv.slice(1)) "+get)
	}
	python := func(module, get string) string {
		return "python3 -c " + shellQuote("import sys, "+module+"\nfor url in sys.argv[1:]: print("+get+")")
	}
	for _, client := range []struct{ name, command, alsoReaches string }{
		{"curl", "curl -gsS", ipv6 + anyLoopback},
		{"go", "./get", ipv6 + anyLoopback},
		{"java", "java Get.java", ipv6 + anyLoopback},
		{"requests", python("requests", "requests.get(url).text"), ipv6 + anyLoopback},
		{"node http", node(`await new Promise((done) => http.get(url, (reply) => reply.on("end", done).pipe(process.stdout)))`), ipv6 + anyLoopback},
		{"wget", "wget -qO-", ipv6},
		{"httpx", python("httpx", "httpx.get(url).text"), ""},
		{"urllib", python("urllib.request", "urllib.request.urlopen(url).read()"), ""},
		{"fetch", node("console.log(await (await fetch(url)).text())"), ""},
	} {
		t.Run(client.name, func(t *testing.T) {
			var urls []string
			for _, host := range slices.Concat(everyClient, strings.Fields(client.alsoReaches)) {
				urls = append(urls, "http://"+host+":"+port+"/")
			}
			if out := f.forSubtest(t).run(inside + client.command + " " + shellQuote(urls...)); strings.Count(out, answer) != len(urls) {
				t.Errorf("want the server's answer for each of %q, got:\n%s", urls, out)
			}
		})
	}
	f.run("cat sandbox/.m2/settings.xml", "|search|my-sandbox|"+ownAddr+"</nonProxyHosts>")

	for _, host := range []string{"0.0.0.0", "[::]", "127.0.0.2", "app.localhost", ownAddr} {
		f.runTool("curl -gsS --noproxy '' http://"+host+":"+port+"/", "Sandstile: ", "reserved")
	}
}
