//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/sandstile/sandstile/filter"
)

// shout answers with the request's body and an exclamation mark.
func shout(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	w.WriteHeader(http.StatusCreated)
	fmt.Fprintf(w, "%s!", body)
}

const fetchProgram = `'
const origin = process.env.ORIGIN
const body = await (await fetch(origin + "/moved")).text()
console.log(await (await fetch(origin + "/shout", {method: "POST", body})).text())'`

// Each of these clients follows a redirect to a page, and then posts the page back.
func TestHTTPClients(t *testing.T) {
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
			inWays(t, everyWay, func(_ *testing.T, w *workshop) { w.wantRoundTrip(client.script) })
		})
	}
}

func TestNode20sFetch(t *testing.T) { inWays(t, everyWay, testNode20) }

func testNode20(_ *testing.T, w *workshop) {
	w.run(`mkdir old && ln -s "$(command -v node20)" old/node`)
	w.shell = "export PATH=$PWD/old:$PATH NODE_OPTIONS=--title=mine"
	w.wantRoundTrip(`node -p 'process.version + " " + process.title' && node --input-type=module -e `+fetchProgram, "v20.20.2 mine")

	// A server of the sandbox's own is reached directly, and a port that is not allowed is not reached.
	w.use(`node -e '
const server = require("http").createServer((_, reply) => reply.end("my own")).listen(0, "127.0.0.1", async () => {
  console.log(await (await fetch("http://127.0.0.1:" + server.address().port)).text())
  await fetch("https://`+originHost+`:8444/").catch((error) => console.log(error.cause.message))
  process.exit()
})'`, "my own", "The proxy answered 403 for "+originHost+":8444.")
}

func (w *workshop) wantRoundTrip(script string, phrases ...string) {
	w.t.Helper()
	w.write("site/page", "hello")
	w.mux.Handle("GET /moved", http.RedirectHandler("/page", http.StatusFound))
	w.mux.HandleFunc("POST /shout", shout)
	w.use(script, append(phrases, "hello!")...)
	w.wantListed("GET /moved 302", "GET /page 200", "POST /shout 201")
}

func TestCurlOverSOCKSNeedsThePasswordAndARule(t *testing.T) {
	w := newWorkshop(t, filter.KindTunnel)
	w.write("site/page", "hello")
	const curl = "curl -sS --socks5-hostname 127.0.0.1:3128 --proxy-user "
	w.run("! "+curl+"tools:wrong "+w.origin+"/page", "rejected")
	w.run("! "+curl+"tools:"+w.password+" https://other.example.com/", "SOCKS5", "(2)")
	w.eventually("sandstile log "+toolSession, "not_allowed")
	w.WantSilence()
	w.run(curl+"tools:"+w.password+" --cacert system-roots.pem "+w.origin+"/page", "hello")
}

func TestWgetStillReadsTheUsersOwnSettings(t *testing.T) {
	w := newWorkshop(t, filter.KindIntercepted)
	w.mux.HandleFunc("GET /agent", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "I am ", r.UserAgent()) })
	w.write(".wgetrc", "user_agent = mine\n")
	w.use("wget -O - $ORIGIN/agent", "I am mine")
}

// oddHome has every character that one of the tools' settings must quote.
const oddHome = `--home "it's a \"home\" 100%25 #;"`

func TestSettingsNameTheBundleUnderAnyHome(t *testing.T) {
	for name, test := range map[string]func(*testing.T, *workshop){
		"wget": func(_ *testing.T, w *workshop) {
			w.write("site/page", "hello")
			w.use("wget -O - $ORIGIN/page", "hello")
		},
		"apt":  testApt,
		"java": testJava,
		"node": testNode20,
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorkshop(t, filter.KindIntercepted)
			w.envFlags = oddHome
			w.run("rm .local/state/sandstile/bundle.*")
			test(t, w)
		})
	}
}
