//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/sandstile/sandstile/filter"
)

// fetchProgram makes the requests of assertRoundTrip in JavaScript. It is quoted for the shell.
const fetchProgram = `'
const origin = process.env.ORIGIN
const body = await (await fetch(origin + "/moved")).text()
console.log(await (await fetch(origin + "/shout", {method: "POST", body})).text())'`

func TestHTTPClientsFollowRedirectAndPost(t *testing.T) {
	for _, client := range []struct{ name, script string }{
		{"curl", `curl -fsSL $ORIGIN/moved | curl -fsS --data-binary @- $ORIGIN/shout`},
		{"curl-socks", `socks="--proxy socks5h://${HTTPS_PROXY#http://}"
			curl $socks -fsSL $ORIGIN/moved | curl $socks -fsS --data-binary @- $ORIGIN/shout`},
		{"wget", `wget -O page $ORIGIN/moved && wget -O - --post-file page $ORIGIN/shout`},
		{"fetch", "node --input-type=module -e " + fetchProgram},
		{"deno", "DENO_NO_UPDATE_CHECK=1 deno eval " + fetchProgram},
		{"urllib", `python3 -c '
import sys
from urllib.request import urlopen
page = urlopen(sys.argv[1] + "/moved").read()
print(urlopen(sys.argv[1] + "/shout", page).read().decode())' $ORIGIN`},
		{"requests", `python3 -c '
import sys, requests
page = requests.get(sys.argv[1] + "/moved").content
print(requests.post(sys.argv[1] + "/shout", page).text)' $ORIGIN`},
	} {
		t.Run(client.name, func(t *testing.T) {
			forEachKind(t, allKinds, func(_ *testing.T, f *toolFixture) { f.assertRoundTrip(client.script) })
		})
	}
}

// Node 20 ignores the proxy variables, so it depends on the script that Sandstile preloads.
func TestNode20FetchUsesProxy(t *testing.T) { forEachKind(t, allKinds, testNode20) }

func testNode20(_ *testing.T, f *toolFixture) {
	f.run(`mkdir old && ln -s "$(command -v node20)" old/node`)
	f.shellSetup = "export PATH=$PWD/old:$PATH NODE_OPTIONS=--title=mine"
	f.assertRoundTrip(`node -p 'process.version + " " + process.title' && node --input-type=module -e `+fetchProgram, "v20.20.2 mine")

	// Node reaches a server inside the sandbox directly, and reports a port that the proxy refuses.
	f.runTool(`node -e '
const server = require("http").createServer((_, reply) => reply.end("my own")).listen(0, "127.0.0.1", async () => {
  console.log(await (await fetch("http://127.0.0.1:" + server.address().port)).text())
  await fetch("https://`+originHost+`:8444/").catch((error) => console.log(error.cause.message))
  process.exit()
})'`, "my own", "The proxy answered 403 for "+originHost+":8444.")
}

func TestCurlOverSOCKSNeedsPasswordAndRule(t *testing.T) {
	f := newToolFixture(t, filter.KindTunnel)
	f.writeFile("site/page", "hello")
	const curl = "curl -sS --socks5-hostname 127.0.0.1:3128 --proxy-user "
	f.run("! "+curl+"tools:wrong "+f.originURL+"/page", "rejected")
	f.run("! "+curl+"tools:"+f.password+" https://other.example.com/", "SOCKS5", "(2)")
	f.eventually("sandstile log "+toolSession, "not_allowed")
	f.AssertNoTraffic()
	f.run(curl+"tools:"+f.password+" --cacert system-roots.pem "+f.originURL+"/page", "hello")
}

func TestWgetKeepsUserSettings(t *testing.T) {
	f := newToolFixture(t, filter.KindIntercepted)
	f.mux.HandleFunc("GET /agent", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "I am ", r.UserAgent()) })
	f.writeFile(".wgetrc", "user_agent = mine\n")
	f.runTool("wget -O - $ORIGIN/agent", "I am mine")
}

// homeWithSpecialCharacters names a home with every character that some tool's settings must quote.
const homeWithSpecialCharacters = `--home "it's a \"home\" 100%25 #;"`

func TestToolsFindBundleInHomeWithSpecialCharacters(t *testing.T) {
	for name, test := range map[string]func(*testing.T, *toolFixture){
		"wget": func(_ *testing.T, f *toolFixture) {
			f.writeFile("site/page", "hello")
			f.runTool("wget -O - $ORIGIN/page", "hello")
		},
		"apt":  testApt,
		"java": testJava,
		"node": testNode20,
	} {
		t.Run(name, func(t *testing.T) {
			f := newToolFixture(t, filter.KindIntercepted)
			f.envFlags = homeWithSpecialCharacters
			f.run("rm .local/state/sandstile/bundle.*")
			test(t, f)
		})
	}
}
