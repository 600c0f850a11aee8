//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
)

// Each test in this file publishes a package named "greeting" on the origin, in the layout of the
// tool's registry. The tool then installs it with no more than a READ rule.

func TestNpmInstalls(t *testing.T) {
	forEachKindReadOnly(t, tlsKinds, func(_ *testing.T, f *toolFixture) {
		f.publishToNpm()
		f.run(`echo cafile=/etc/ssl/certs/ca-certificates.crt >>.npmrc`) // Companies often set this.
		f.runTool(`cd app && npm install --registry $ORIGIN --fetch-retries 0 --no-audit --no-update-notifier @test/greeting
			node -e 'require("@test/greeting")'`, "hello from npm")
		f.assertRecorded("GET /@test%2fgreeting 200", "GET /greeting.tgz 200")
	})
}

func TestPipInstalls(t *testing.T) {
	forEachKindReadOnly(t, tlsKinds, func(_ *testing.T, f *toolFixture) {
		wheel := f.writePythonPackage()
		f.writeFile(".config/pip/pip.conf", "[global]\ncert = /etc/ssl/certs/ca-certificates.crt\n")
		f.runTool(`python3 -m pip install --index-url $ORIGIN/simple --disable-pip-version-check --target app greeting
			cd app && python3 -c 'import greeting'`, "hello from pip")
		f.assertRecorded("GET /simple/greeting/ 200", "GET /"+wheel+" 200")
	})
}

func TestGoDownloadsModule(t *testing.T) {
	forEachKindReadOnly(t, tlsKinds, func(_ *testing.T, f *toolFixture) {
		const versions = "/example.com/greeting/@v/"
		f.writeFile("example.com/greeting@v1.0.0/greeting.go", "package greeting // hello from go\n")
		f.writeFile("site"+versions+"v1.0.0.info", `{"Version": "v1.0.0"}`)
		f.writeFile("site"+versions+"v1.0.0.mod", "module example.com/greeting\n")
		f.run(`python3 -c 'import sys, zipfile; zipfile.ZipFile(sys.argv[1], "w").write(sys.argv[2])' site` + versions + "v1.0.0.zip example.com/*/*.go")
		f.run("go telemetry off") // Otherwise a child process of go may outlive the test.
		f.runTool(`GOPROXY=$ORIGIN GOSUMDB=off go mod download -modcacherw example.com/greeting@v1.0.0
			cat go/pkg/mod/example.com/greeting@v1.0.0/greeting.go`, "hello from go")
		f.assertRecorded("GET "+versions+"v1.0.0.mod 200", "GET "+versions+"v1.0.0.zip 200")
	})
}

func TestCargoFetches(t *testing.T) {
	forEachKindReadOnly(t, tlsKinds, func(_ *testing.T, f *toolFixture) {
		const crate = "/crates/greeting/1.0.0/download"
		f.writeFile("greeting-1.0.0/Cargo.toml", "[package]\nname = 'greeting'\nversion = '1.0.0'\n")
		f.writeFile("greeting-1.0.0/src/lib.rs", "// hello from cargo\n")
		f.run("mkdir -p $(dirname site" + crate + ") && tar -czf site" + crate + " greeting-1.0.0")
		f.writeFile("site/config.json", `{"dl": "`+f.originURL+`/crates"}`)
		f.writeFile("site/gr/ee/greeting", `{"name": "greeting", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "`+f.checksum("site"+crate)+`"}`)
		f.writeFile("app/Cargo.toml", "[package]\nname = 'app'\nversion = '1.0.0'\n[dependencies]\ngreeting = {version = '1', registry = 'test'}\n")
		f.writeFile("app/src/lib.rs", "")
		f.runTool(`cd app && CARGO_REGISTRIES_TEST_INDEX=sparse+$ORIGIN/ cargo fetch
			cat ~/.cargo/registry/src/*/greeting-1.0.0/src/lib.rs`, "hello from cargo")
		f.assertRecorded("GET /config.json 200", "GET /gr/ee/greeting 200", "GET "+crate+" 200")
	})
}

func TestMicromambaInstalls(t *testing.T) {
	forEachKindReadOnly(t, tlsKinds, func(_ *testing.T, f *toolFixture) {
		const (
			archive  = "greeting-1.0-0.tar.bz2"
			metadata = `"name": "greeting", "version": "1.0", "build": "0", "build_number": 0, "depends": [], "noarch": "generic", "subdir": "noarch"`
		)
		f.writeFile("greeting/hello", "hello from micromamba\n")
		f.writeFile("greeting/info/index.json", "{"+metadata+"}")
		f.writeFile("greeting/info/files", "hello\n")
		f.run("mkdir -p site/channel/noarch && cd greeting && python3 -m tarfile -c ../site/channel/noarch/" + archive + " info hello")
		f.writeFile("site/channel/noarch/repodata.json", fmt.Sprintf(`{"packages": {%q: {%s, "sha256": %q, "size": %s}}}`,
			archive, metadata, f.checksum("site/channel/noarch/"+archive), f.run("wc -c <site/channel/noarch/"+archive)))
		f.runTool("micromamba create -y -q -r mamba -p $PWD/app --override-channels -c $ORIGIN/channel greeting && cat app/hello", "hello from micromamba")
		f.assertRecorded("GET /channel/noarch/repodata.json 200", "GET /channel/noarch/"+archive+" 200")
	})
}

func TestAptDownloads(t *testing.T) { forEachKindReadOnly(t, allKinds, testApt) }

// testApt mounts empty folders over the machine's own apt folders. There, apt can download as the
// user _apt, as it does in real use.
func testApt(t *testing.T, f *toolFixture) {
	const control = "Package: greeting\nVersion: 1.0\nArchitecture: all\nMaintainer: Test <test@example.com>\nDescription: greets\n"
	f.writeFile("greeting/DEBIAN/control", control)
	f.writeFile("greeting/hello", "hello from apt\n")
	f.run("mkdir site && chmod 755 greeting/DEBIAN && dpkg-deb --build greeting site/greeting.deb")
	size := f.run("wc -c <site/greeting.deb")
	f.writeFile("site/Packages", control+"Filename: greeting.deb\nSize: "+size+"SHA256: "+f.checksum("site/greeting.deb")+"\n")
	f.run("chmod 644 system-roots.pem")
	f.mux.HandleFunc("GET /greeting.deb", func(w http.ResponseWriter, r *http.Request) {
		if users, err := f.command("ps -o user= -C http,https").Output(); err != nil || strings.Trim(string(users), "_apt \n") != "" {
			t.Errorf("apt downloads as %q (%v), want _apt", users, err)
		}
		http.ServeFile(w, r, filepath.Join(f.home, "site/greeting.deb"))
	})
	f.writeFile("install", `
		for folder in /etc/apt /var/lib/apt /var/cache/apt; do mount -t tmpfs -o mode=755 none $folder; done
		mkdir /etc/apt/apt.conf.d /etc/apt/preferences.d /etc/apt/sources.list.d
		mount --bind system-roots.pem /etc/ssl/certs/ca-certificates.crt
		echo "deb [trusted=yes] $ORIGIN /" >/etc/apt/sources.list
		apt-get update -o Acquire::Retries=0 -o APT::Update::Error-Mode=any
		apt-get install -y --download-only -o Dir::State::status=/dev/null greeting
		dpkg-deb --extract /var/cache/apt/archives/greeting_1.0_all.deb app`)
	f.runTool("unshare --mount sh -e install && cat app/hello", "hello from apt")
	f.assertRecorded("GET /Packages 200", "GET /greeting.deb 200")
}
