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

// playwrightScript prints the text of a page, or the error that kept it from loading. The path of
// Playwright is filled in, and then code that creates `browser` from `options`.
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
	defaultLaunch = "const browser = await chromium.launch(options)"
	browseCommand = `node browse.cjs "$(command -v chromium)" https://` + originHost + "/page"
)

// writePlaywrightScript writes the script that browseCommand runs, and the page that it loads.
func (m *machine) writePlaywrightScript(launch string) {
	m.writeFile("site/page", "hello from a page")
	m.writeFile("browse.cjs", fmt.Sprintf(playwrightScript, *playwrightFolder, launch))
}

// createNSSDatabase creates the user's own NSS database, from which Chromium takes its trusted roots.
// It trusts the test network's CA, and holds a private key.
func (m *machine) createNSSDatabase(folder, password string) {
	m.t.Helper()
	m.writeFile("password", password+"\n")
	m.run(fmt.Sprintf(`mkdir -p %s && certutil -N -d sql:%[1]s -f password && certutil -A -d sql:%[1]s -f password -n Mine -t C,, -i system-roots.pem &&
		certutil -G -d sql:%[1]s -f password -k ec -q nistp256 -z /bin/sh 2>&1`, folder))
}

// assertNSSTrustsCA checks that an NSS database has Sandstile's CA, and trusts it for servers.
func (m *machine) assertNSSTrustsCA(folder string) {
	m.t.Helper()
	m.run(fmt.Sprintf(`certutil -L -d sql:%s | tr -s ' ' && certutil -V -d sql:%[1]s -n Sandstile -u L`, folder), "Sandstile C,,", "certificate is valid")
}

func TestPlaywrightChromiumUsesProxy(t *testing.T) {
	const inHome = "export HOME=$PWD/sandbox && "
	newFixture := func(t *testing.T, kind filter.Kind) *toolFixture {
		f := newToolFixture(t, kind)
		f.envFlags = "--home sandbox"
		f.writePlaywrightScript(manualSnippet(t, "reference/tools.md", "Playwright"))
		return f
	}

	t.Run("in a new home", func(t *testing.T) {
		f := newFixture(t, filter.KindIntercepted)
		f.runTool(inHome+browseCommand, "hello from a page")
		f.run("sandstile log "+toolSession, originHost+"/page")
		f.assertNSSTrustsCA("sandbox/.pki/nssdb")

		f.runTool(inHome+"rm -r ~/.pki && "+browseCommand, "ERR_CERT_AUTHORITY_INVALID")
		f.runTool(inHome+browseCommand, "hello from a page") // This time the CA is added to the database that Chromium created.

		// Without the manual's snippet, Chromium does not send the proxy's password.
		f.writePlaywrightScript(defaultLaunch)
		f.runTool(inHome+browseCommand, "ERR_INVALID_AUTH_CREDENTIALS")
	})

	t.Run("with the home's own roots, in a tunnel", func(t *testing.T) {
		f := newFixture(t, filter.KindTunnel)
		f.createNSSDatabase("sandbox/.local/share/pki/nssdb", "")
		f.runTool(inHome+browseCommand, "hello from a page")
		f.assertNSSTrustsCA("sandbox/.local/share/pki/nssdb")
	})

	t.Run("beside a sidecar, with no recipe", func(t *testing.T) {
		m := newStoppedMachine(t)
		m.serveHTTPS(originHost, testnet.TextHandler("hello from a page"))
		m.writePlaywrightScript(defaultLaunch)
		m.writeFile(configFile, "sandbox_network: 127.0.0.1/32\nlisten: 127.0.0.1:3128\nadmin: 127.0.0.2:3129\nhold: 0s\nallow: ["+readRule+"]")
		m.startDaemon("serve", "env SSL_CERT_FILE=system-roots.pem sandstile serve --sidecar --export export")
		m.run(inHome+"sandstile exec --wait 30s --from export -- "+browseCommand, "hello from a page")
		m.assertNSSTrustsCA("export/home/.pki/nssdb")
	})
}

func TestEnvAddsCAToExistingNSSDatabase(t *testing.T) {
	m := newMachine(t)
	for home, password := range map[string]string{"open": "", "locked": "made-up"} {
		folder := home + "/.pki/nssdb"
		m.createNSSDatabase(folder, password)
		keys := "certutil -K -f password -d sql:" + folder
		before := m.run(keys, "ec ")
		m.run("sandstile env --home " + home)
		m.assertNSSTrustsCA(folder)
		m.run("certutil -L -d sql:"+folder+" | tr -s ' '", "Mine C,,")
		if after := m.run(keys); after != before {
			t.Errorf("%s: the keys were %s, and are %s", home, before, after)
		}
	}

	// certutil can change a database that Sandstile created, and a new CA replaces the old one.
	m.run("sandstile env --home new && certutil -A -d sql:new/.pki/nssdb -n Mine -t C,, -i system-roots.pem")
	m.stopServe()
	m.run("rm .local/state/sandstile/ca*")
	m.startServe()
	m.run("sandstile env --home new && certutil -L -d sql:new/.pki/nssdb -n Sandstile -a | tr -d '\\r' | cmp - .local/state/sandstile/ca.pem")
	m.assertNSSTrustsCA("new/.pki/nssdb")
	if list := m.run("certutil -L -d sql:new/.pki/nssdb | tr -s ' '", "Mine C,,"); strings.Count(list, "Sandstile") != 1 {
		t.Errorf("want one Sandstile CA in:\n%s", list)
	}
}

func TestSandboxHasSettingsForTools(t *testing.T) {
	m := newSandboxMachine(t, sandbox.Docker)
	m.startServe()
	m.run("(" + inSandbox("--unattended", `cd && echo "$DENO_CERT" "$MAMBA_SSL_VERIFY" "$GIT_SSH" >variables && tar -c .pki .m2 variables`) + ") >out")
	m.run("mkdir taken && tar -xf out -C taken")
	m.assertNSSTrustsCA("taken/.pki/nssdb")
	m.run("cat taken/variables taken/.m2/settings.xml", "/home/agent/.sandstile/bundle.pem /home/agent/.sandstile/bundle.pem /home/agent/.sandstile/tools/sandstile-ssh", "<port>3128</port>")
}
