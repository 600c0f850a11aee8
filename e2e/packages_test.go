//go:build e2e

package e2e

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// Each test here publishes a package named greeting on the origin, in the layout
// of that tool's registry, and installs it. A READ rule is all that it has for that.

func (m *machine) checksum(name string) string {
	return fmt.Sprintf("%x", sha256.Sum256(assert.Must(os.ReadFile(filepath.Join(m.home, name)))(m.t)))
}

func (w *workshop) publishToNpm() {
	w.write("package/package.json", `{"name": "@test/greeting", "version": "1.0.0"}`)
	w.write("package/index.js", `console.log("hello from npm")`)
	w.write("site/@test/greeting", `{"name": "@test/greeting", "dist-tags": {"latest": "1.0.0"}, "versions":
		{"1.0.0": {"name": "@test/greeting", "version": "1.0.0", "dist": {"tarball": "`+w.origin+`/greeting.tgz"}}}}`)
	w.write("app/package.json", "{}")
	w.run("tar -czf site/greeting.tgz package")
}

func TestNpm(t *testing.T) {
	downloading(t, overTLS, func(_ *testing.T, w *workshop) {
		w.publishToNpm()
		w.run(`echo cafile=/etc/ssl/certs/ca-certificates.crt >>.npmrc`) // as a company sets it
		w.use(`cd app && npm install --registry $ORIGIN --fetch-retries 0 --no-audit --no-update-notifier @test/greeting
			node -e 'require("@test/greeting")'`, "hello from npm")
		w.wantListed("GET /@test%2fgreeting 200", "GET /greeting.tgz 200")
	})
}

func TestPip(t *testing.T) {
	downloading(t, overTLS, func(_ *testing.T, w *workshop) {
		const wheel = "greeting-1.0-py3-none-any.whl"
		w.write("greeting.py", `print("hello from pip")`)
		w.write("greeting-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n")
		w.write("greeting-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
		w.write("greeting-1.0.dist-info/RECORD", "")
		w.run("mkdir site && python3 -m zipfile -c site/" + wheel + " greeting.py greeting-1.0.dist-info")
		w.write("site/simple/greeting/index.html", fmt.Sprintf(`<!DOCTYPE html><a href="/%s#sha256=%s">%[1]s</a>`, wheel, w.checksum("site/"+wheel)))
		w.write(".config/pip/pip.conf", "[global]\ncert = /etc/ssl/certs/ca-certificates.crt\n")
		w.use(`python3 -m pip install --index-url $ORIGIN/simple --disable-pip-version-check --target app greeting
			cd app && python3 -c 'import greeting'`, "hello from pip")
		w.wantListed("GET /simple/greeting/ 200", "GET /"+wheel+" 200")
	})
}

func TestGoModules(t *testing.T) {
	downloading(t, overTLS, func(_ *testing.T, w *workshop) {
		const versions = "/example.com/greeting/@v/"
		w.write("example.com/greeting@v1.0.0/greeting.go", "package greeting // hello from go\n")
		w.write("site"+versions+"v1.0.0.info", `{"Version": "v1.0.0"}`)
		w.write("site"+versions+"v1.0.0.mod", "module example.com/greeting\n")
		w.run(`python3 -c 'import sys, zipfile; zipfile.ZipFile(sys.argv[1], "w").write(sys.argv[2])' site` + versions + "v1.0.0.zip example.com/*/*.go")
		w.run("go telemetry off") // or a process of its own may outlive the test
		w.use(`GOPROXY=$ORIGIN GOSUMDB=off go mod download -modcacherw example.com/greeting@v1.0.0
			cat go/pkg/mod/example.com/greeting@v1.0.0/greeting.go`, "hello from go")
		w.wantListed("GET "+versions+"v1.0.0.mod 200", "GET "+versions+"v1.0.0.zip 200")
	})
}

func TestCargo(t *testing.T) {
	downloading(t, overTLS, func(_ *testing.T, w *workshop) {
		const crate = "/crates/greeting/1.0.0/download"
		w.write("greeting-1.0.0/Cargo.toml", "[package]\nname = 'greeting'\nversion = '1.0.0'\n")
		w.write("greeting-1.0.0/src/lib.rs", "// hello from cargo\n")
		w.run("mkdir -p $(dirname site" + crate + ") && tar -czf site" + crate + " greeting-1.0.0")
		w.write("site/config.json", `{"dl": "`+w.origin+`/crates"}`)
		w.write("site/gr/ee/greeting", `{"name": "greeting", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "`+w.checksum("site"+crate)+`"}`)
		w.write("app/Cargo.toml", "[package]\nname = 'app'\nversion = '1.0.0'\n[dependencies]\ngreeting = {version = '1', registry = 'test'}\n")
		w.write("app/src/lib.rs", "")
		w.use(`cd app && CARGO_REGISTRIES_TEST_INDEX=sparse+$ORIGIN/ cargo fetch
			cat ~/.cargo/registry/src/*/greeting-1.0.0/src/lib.rs`, "hello from cargo")
		w.wantListed("GET /config.json 200", "GET /gr/ee/greeting 200", "GET "+crate+" 200")
	})
}

func TestMicromamba(t *testing.T) {
	downloading(t, overTLS, func(_ *testing.T, w *workshop) {
		const (
			archive = "greeting-1.0-0.tar.bz2"
			about   = `"name": "greeting", "version": "1.0", "build": "0", "build_number": 0, "depends": [], "noarch": "generic", "subdir": "noarch"`
		)
		w.write("greeting/hello", "hello from micromamba\n")
		w.write("greeting/info/index.json", "{"+about+"}")
		w.write("greeting/info/files", "hello\n")
		w.run("mkdir -p site/channel/noarch && cd greeting && python3 -m tarfile -c ../site/channel/noarch/" + archive + " info hello")
		w.write("site/channel/noarch/repodata.json", fmt.Sprintf(`{"packages": {%q: {%s, "sha256": %q, "size": %s}}}`,
			archive, about, w.checksum("site/channel/noarch/"+archive), w.run("wc -c <site/channel/noarch/"+archive)))
		w.use("micromamba create -y -q -r mamba -p $PWD/app --override-channels -c $ORIGIN/channel greeting && cat app/hello", "hello from micromamba")
		w.wantListed("GET /channel/noarch/repodata.json 200", "GET /channel/noarch/"+archive+" 200")
	})
}

func TestApt(t *testing.T) { downloading(t, everyWay, testApt) }

// testApt gives apt empty folders in place of the machine's, where it can download
// as the user _apt, as it does in real use.
func testApt(t *testing.T, w *workshop) {
	const control = "Package: greeting\nVersion: 1.0\nArchitecture: all\nMaintainer: Test <test@example.com>\nDescription: greets\n"
	w.write("greeting/DEBIAN/control", control)
	w.write("greeting/hello", "hello from apt\n")
	w.run("mkdir site && chmod 755 greeting/DEBIAN && dpkg-deb --build greeting site/greeting.deb")
	size := w.run("wc -c <site/greeting.deb")
	w.write("site/Packages", control+"Filename: greeting.deb\nSize: "+size+"SHA256: "+w.checksum("site/greeting.deb")+"\n")
	w.run("chmod 644 system-roots.pem")
	w.mux.HandleFunc("GET /greeting.deb", func(reply http.ResponseWriter, r *http.Request) {
		if users, err := w.command("ps -o user= -C http,https").Output(); err != nil || strings.Trim(string(users), "_apt \n") != "" {
			t.Errorf("apt downloads as %q (%v), want _apt", users, err)
		}
		http.ServeFile(reply, r, filepath.Join(w.home, "site/greeting.deb"))
	})
	w.write("install", `
		for folder in /etc/apt /var/lib/apt /var/cache/apt; do mount -t tmpfs -o mode=755 none $folder; done
		mkdir /etc/apt/apt.conf.d /etc/apt/preferences.d /etc/apt/sources.list.d
		mount --bind system-roots.pem /etc/ssl/certs/ca-certificates.crt
		echo "deb [trusted=yes] $ORIGIN /" >/etc/apt/sources.list
		apt-get update -o Acquire::Retries=0 -o APT::Update::Error-Mode=any
		apt-get install -y --download-only -o Dir::State::status=/dev/null greeting
		dpkg-deb --extract /var/cache/apt/archives/greeting_1.0_all.deb app`)
	w.use("unshare --mount sh -e install && cat app/hello", "hello from apt")
	w.wantListed("GET /Packages 200", "GET /greeting.deb 200")
}
