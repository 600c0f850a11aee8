//go:build e2e

package e2e

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

var playwrightFolder = flag.String("playwright", "", "the path of playwright-core")

// playwrightScript prints the text of a page, or why there is none. The code that is
// filled in makes the browser from options.
const playwrightScript = `
const { chromium } = require(%q)
async function main() {
  const options = { executablePath: process.argv[2] }
  %s
  const page = await browser.newPage()
  await page.goto(process.argv[3]).then(async () => console.log(await page.innerText("body")), (error) => console.log(error.message))
  await browser.close()
}
main()`

const (
	plainLaunch = "const browser = await chromium.launch(options)"
	browse      = `node browse.cjs "$(command -v chromium)" https://` + originHost + "/page"
)

func (m *machine) writeBrowser(launch string) {
	m.write("site/page", "hello from a page")
	m.write("browse.cjs", fmt.Sprintf(playwrightScript, *playwrightFolder, launch))
}

// makeOwnDatabase has certutil make one that trusts the test network's roots, with a key in it.
func (m *machine) makeOwnDatabase(folder, password string) {
	m.t.Helper()
	m.write("password", password+"\n")
	m.run(fmt.Sprintf(`mkdir -p %s && certutil -N -d sql:%[1]s -f password && certutil -A -d sql:%[1]s -f password -n Mine -t C,, -i system-roots.pem &&
		certutil -G -d sql:%[1]s -f password -k ec -q nistp256 -z /bin/sh 2>&1`, folder))
}

// wantTrusted checks that a database has the CA, and that NSS takes it for servers.
func (m *machine) wantTrusted(folder string) {
	m.t.Helper()
	m.run(fmt.Sprintf(`certutil -L -d sql:%s | tr -s ' ' && certutil -V -d sql:%[1]s -n Sandstile -u L`, folder), "Sandstile C,,", "certificate is valid")
}

func TestPlaywrightsChromium(t *testing.T) {
	const inHome = "export HOME=$PWD/sandbox && "
	newBrowser := func(t *testing.T, way filter.Kind) *workshop {
		w := newWorkshop(t, way)
		w.envFlags = "--home sandbox"
		w.writeBrowser(recipeIn(t, "reference/tools.md", "Playwright"))
		return w
	}

	t.Run("in a new home", func(t *testing.T) {
		w := newBrowser(t, filter.KindIntercepted)
		w.use(inHome+browse, "hello from a page")
		w.run("sandstile log "+toolSession, originHost+"/page")
		w.wantTrusted("sandbox/.pki/nssdb")

		w.use(inHome+"rm -r ~/.pki && "+browse, "ERR_CERT_AUTHORITY_INVALID")
		w.use(inHome+browse, "hello from a page") // in the database that Chromium has just made itself

		// This is why the manual has a recipe.
		w.writeBrowser(plainLaunch)
		w.use(inHome+browse, "ERR_INVALID_AUTH_CREDENTIALS")
	})

	t.Run("with the home's own roots, in a tunnel", func(t *testing.T) {
		w := newBrowser(t, filter.KindTunnel)
		w.makeOwnDatabase("sandbox/.local/share/pki/nssdb", "")
		w.use(inHome+browse, "hello from a page")
		w.wantTrusted("sandbox/.local/share/pki/nssdb")
	})

	t.Run("beside a sidecar, with no recipe", func(t *testing.T) {
		m := newStoppedMachine(t)
		m.host(originHost, testnet.Says("hello from a page"))
		m.writeBrowser(plainLaunch)
		m.write(configFile, "sandbox_network: 127.0.0.1/32\nlisten: 127.0.0.1:3128\nadmin: 127.0.0.2:3129\nhold: 0s\nallow: ["+readRule+"]")
		m.keepRunning("serve", "env SSL_CERT_FILE=system-roots.pem sandstile serve --sidecar --export export")
		m.run(inHome+"sandstile exec --wait 30s --from export -- "+browse, "hello from a page")
		m.wantTrusted("export/home/.pki/nssdb")
	})
}

func TestTheCAIsAddedToAHomesOwnNSSDatabase(t *testing.T) {
	m := newMachine(t)
	for home, password := range map[string]string{"open": "", "locked": "made-up"} {
		folder := home + "/.pki/nssdb"
		m.makeOwnDatabase(folder, password)
		keys := "certutil -K -f password -d sql:" + folder
		before := m.run(keys, "ec ")
		m.run("sandstile env --home " + home)
		m.wantTrusted(folder)
		m.run("certutil -L -d sql:"+folder+" | tr -s ' '", "Mine C,,")
		if after := m.run(keys); after != before {
			t.Errorf("%s: the keys were %s, and are %s", home, before, after)
		}
	}

	// A new CA takes the place of the old one, and certutil can go on with what we made.
	m.run("sandstile env --home new && certutil -A -d sql:new/.pki/nssdb -n Mine -t C,, -i system-roots.pem")
	m.stop()
	m.run("rm .local/state/sandstile/ca*")
	m.start()
	m.run("sandstile env --home new && certutil -L -d sql:new/.pki/nssdb -n Sandstile -a | tr -d '\\r' | cmp - .local/state/sandstile/ca.pem")
	m.wantTrusted("new/.pki/nssdb")
	if list := m.run("certutil -L -d sql:new/.pki/nssdb | tr -s ' '", "Mine C,,"); strings.Count(list, "Sandstile") != 1 {
		t.Errorf("want one CA of ours in:\n%s", list)
	}
}

func TestASandboxOfRunHasTheToolsFiles(t *testing.T) {
	m := newSandboxMachine(t, sandbox.Docker)
	m.start()
	m.run("(" + runIn("--unattended", `cd && echo "$DENO_CERT" "$MAMBA_SSL_VERIFY" "$GIT_SSH" >variables && tar -c .pki .m2 variables`) + ") >out")
	m.run("mkdir taken && tar -xf out -C taken")
	m.wantTrusted("taken/.pki/nssdb")
	m.run("cat taken/variables taken/.m2/settings.xml", "/home/agent/.sandstile/bundle.pem /home/agent/.sandstile/bundle.pem /home/agent/.sandstile/tools/sandstile-ssh", "<port>3128</port>")
}
