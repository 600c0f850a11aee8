package registries

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// folderWith creates a folder with files, each given as its name and then its content.
func folderWith(t testing.TB, files ...string) string {
	folder := t.TempDir()
	for file := range slices.Chunk(files, 2) {
		path := filepath.Join(folder, file[0])
		assert.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		assert.NoError(t, os.WriteFile(path, []byte(file[1]), 0o600))
	}
	return folder
}

// useHome gives the user a new home with files, and no variable that names a registry.
func useHome(t *testing.T, files ...string) {
	home := folderWith(t, files...)
	for name, value := range map[string]string{"HOME": home, "USERPROFILE": home, "UV_INDEX": "", "UV_DEFAULT_INDEX": ""} {
		t.Setenv(name, value)
	}
}

// useNoTools hides the user's tools and settings, so that only the table and the repository count.
func useNoTools(t *testing.T) {
	useHome(t)
	t.Setenv("PATH", "")
}

// formatRules lists the registries' rules on one line.
func formatRules(list []Registry) string {
	var rules []string
	for _, r := range list {
		rules = append(rules, r.Rule.String())
	}
	return strings.Join(rules, ", ")
}

// Each of these files downloads from one.example.com and then two.example.com, and only links to the other hosts.
var lockFiles = map[string]string{
	"package-lock.json": `{"a": {"resolved": "https://one.example.com/a.tgz", "funding": {"url": "https://link.example.com"},
		"deprecated": "see https://link.example.com"}, "b": {"resolved":"git+https://user:made-up@two.example.com/b.git"}}`,
	"yarn.lock":          "# https://link.example.com\na@1:\n  resolved \"https://one.example.com/a.tgz#1\"\nb@1:\n  resolved \"https://two.example.com/b.tgz\"\n",
	"pnpm-lock.yaml":     "a:\n  resolution: {tarball: https://one.example.com/a.tgz}\n  deprecated: see https://link.example.com\nb:\n  resolution: {tarball: 'https://two.example.com/b'}",
	"bun.lock":           `"a": ["a@1.0.0", "https://one.example.com/a.tgz", {}], "b": ["@s/b@2.0.0-rc.1", "https://two.example.com/b.tgz", {}]`,
	".npmrc":             "registry=https://one.example.com\r\n@s:registry = https://two.example.com/npm/\r\nproxy=http://link.example.com",
	".yarnrc.yml":        "npmRegistryServer: \"https://one.example.com\"\nnpmScopes:\n  s:\n    npmRegistryServer: https://two.example.com\n",
	"requirements.txt":   "# see https://link.example.com\n-i https://one.example.com/simple\nb @ git+https://two.example.com/b.git@main\n",
	"a-requirements.txt": "--index-url=https://one.example.com/simple\n--extra-index-url https://two.example.com\n",
	"uv.lock":            `source = { registry = "https://one.example.com/simple" }` + "\n" + `wheels = [{ url = "https://two.example.com/a.whl" }]`,
	"poetry.lock":        "description = \"see https://link.example.com\"\nurl = \"https://one.example.com/simple\"\nurl = \"https://two.example.com/b.git\"\n",
	"Pipfile.lock":       `{"sources": [{"url": "https://one.example.com/simple"}], "b": {"git": "https://two.example.com/b.git"}}`,
	"Cargo.lock":         "source = \"registry+https://link.example.com/index\"\nsource = \"sparse+https://one.example.com/\"\nsource = \"git+https://two.example.com/b#1\"\n",
	"Gemfile.lock":       "GEM\n  remote: https://one.example.com/\nGIT\n  remote: https://two.example.com/b.git\n",
	"composer.lock": `{"source": {"url": "https://link.example.com/a.git"}, "dist": {
		"type": "zip", "url": "https://one.example.com/a.zip"}, "funding": [{"url": "https://link.example.com"}], "dist": {"url": "https://two.example.com/b"}}`,
	"pom.xml": `<project xmlns="http://link.example.com"><url>https://link.example.com</url><repository><id>a</id>
		<url>https://one.example.com/m2</url></repository><pluginRepository><url>https://two.example.com</url></pluginRepository></project>`,
	"build.gradle.kts": "// https://link.example.com\nmaven(\"https://one.example.com\")\nmaven {\n  url = uri(\"https://two.example.com/m2\")\n}",
}

func TestDetectFindsDownloadHostsInLockFiles(t *testing.T) {
	useNoTools(t)
	for name, content := range lockFiles {
		trusted, untrusted := Detect(t.Context(), folderWith(t, name, content))
		if got := formatRules(untrusted); got != "READ one.example.com, READ two.example.com" || untrusted[0].Source != name {
			t.Errorf("%s: got the untrusted hosts %v", name, untrusted)
		}
		if strings.Contains(formatRules(trusted), "example.com") || len(trusted) != len(ecosystemOf(name).hosts) {
			t.Errorf("%s: got the trusted hosts %v, want the table's", name, trusted)
		}
	}
}

func TestUntrustedURLAllowsOneHostOrNothing(t *testing.T) {
	useNoTools(t)
	var lock strings.Builder
	for host := range strings.FieldsSeq(`* *.example.com example.com:* localhost:4873 a.localhost 127.0.0.1 93.184.216.34 [::1] bücher.example.com
		${HOST} pypi.org PyPI.org.:443 pypi.org@evil.example.com mirror.example.com:8443`) {
		fmt.Fprintf(&lock, "url = \"https://%s/simple\"\n", host)
	}
	if _, untrusted := Detect(t.Context(), folderWith(t, "uv.lock", lock.String())); formatRules(untrusted) != "READ evil.example.com, READ mirror.example.com:8443" {
		t.Errorf("got %v", untrusted)
	}

	for i := range 100 {
		fmt.Fprintf(&lock, "url = \"https://h%d.example.com/\"\n", i)
	}
	if _, untrusted := Detect(t.Context(), folderWith(t, "uv.lock", lock.String())); len(untrusted) != maxUntrusted {
		t.Errorf("got %d hosts, want %d", len(untrusted), maxUntrusted)
	}
}

func TestOnlyWholeLinesOfRegularFilesAreRead(t *testing.T) {
	const text = "registry=https://one.example.com\nregistry=https://two.example.community\n"
	folder := folderWith(t, "mine", text)
	start := readWholeLines(filepath.Join(folder, "mine"), len(text)-len("munity\n"))
	if got := findURLs(start, anyURL); !slices.Equal(got, []string{"https://one.example.com"}) {
		t.Errorf("got %q", got)
	}
	_ = os.Symlink("mine", filepath.Join(folder, ".npmrc")) // Windows may not allow this.
	if got := readWholeLines(filepath.Join(folder, ".npmrc"), maxBytes); got != nil {
		t.Errorf("read %q through a link", got)
	}
}

func TestUserSettingsGiveTrustedHosts(t *testing.T) {
	useNoTools(t)
	useHome(t,
		".yarnrc.yml", "npmRegistryServer: 'https://yarn.example.com'\nhttpsProxy: http://proxy.example.com",
		".config/uv/uv.toml", "[[index]]\nurl = 'https://me:made-up@uv.example.com/simple'",
		".cargo/config.toml", "[source.mirror]\nregistry = \"sparse+https://cargo.example.com/\"\n[http]\nproxy = \"http://proxy.example.com\"",
		".bundle/config", `BUNDLE_MIRROR__HTTPS://GEMS__EXAMPLE__ORG/: "https://bundler.example.com"`,
		".m2/settings.xml", `<settings xmlns="http://link.example.com"><mirror><url>https://maven.example.com/m2</url></mirror></settings>`)
	t.Setenv("UV_INDEX", "a=https://a.example.com/simple https://b.example.com")
	for file, want := range map[string]string{
		"yarn.lock": "READ yarn.example.com", "uv.lock": "READ uv.example.com, READ a.example.com, READ b.example.com",
		"Cargo.lock": "READ cargo.example.com", "Gemfile.lock": "READ bundler.example.com", "pom.xml": "READ maven.example.com",
	} {
		trusted, _ := Detect(t.Context(), folderWith(t, file, ""))
		if got := formatRules(trusted[len(ecosystemOf(file).hosts):]); got != want {
			t.Errorf("%s: got %s, want %s", file, got, want)
		}
	}
}

func TestGoSettingsGiveMirrorsAndDefaults(t *testing.T) {
	useHome(t, "telemetry/mode", "off")
	t.Setenv("TEST_TELEMETRY_DIR", filepath.Join(os.Getenv("HOME"), "telemetry")) // Otherwise a child of go may outlive the test.
	// If go ran in this folder, it would refuse to start.
	repository := folderWith(t, "go.sum", "", "go.mod", "module a\ngo 1.999\n")
	t.Chdir(repository)
	t.Setenv("GOPROXY", "off")
	t.Setenv("GOSUMDB", "off")
	defaults, _ := Detect(t.Context(), repository)
	if len(defaults) == 0 || defaults[0].Source != "go's settings" {
		t.Fatalf("got the defaults %v", defaults)
	}

	t.Setenv("GOPROXY", "https://me:made-up@one.example.com/go|two.example.com:8443/go,file:///a.b/c,direct")
	t.Setenv("GOSUMDB", "three.example.com+033de0ae+Ac4z/x https://four.example.com/sumdb")
	want := "READ one.example.com, READ two.example.com:8443, READ three.example.com, READ four.example.com, " + formatRules(defaults)
	if trusted, _ := Detect(t.Context(), repository); formatRules(trusted) != want {
		t.Errorf("got %s, want %s", formatRules(trusted), want)
	}
}

func TestDetectSkipsDeepHiddenAndVendoredFolders(t *testing.T) {
	useNoTools(t)
	var files []string
	for i, name := range []string{"a/b/c/.npmrc", "web/.npmrc", ".npmrc", "a/b/c/d/.npmrc", "web/node_modules/x/.npmrc", "vendor/.npmrc", ".cache/.npmrc", "pom.xml/README"} {
		files = append(files, name, fmt.Sprintf("registry=https://h%d.example.com", i))
	}
	repository := folderWith(t, files...)
	_ = os.Symlink(folderWith(t, "poetry.lock", ""), filepath.Join(repository, "outside")) // Windows may not allow this.
	if trusted, untrusted := Detect(t.Context(), repository); trusted != nil || formatRules(untrusted) != "READ h2.example.com, READ h1.example.com, READ h0.example.com" {
		t.Errorf("got %v and %v", trusted, untrusted)
	}
	if trusted, untrusted := Detect(t.Context(), filepath.Join(repository, "absent")); len(trusted)+len(untrusted) > 0 {
		t.Errorf("a folder that does not exist gives %v and %v", trusted, untrusted)
	}
}

// FuzzLockFiles checks that any rule from a lock file allows only reads from one host, and keeps
// its meaning when it is stored.
func FuzzLockFiles(f *testing.F) {
	for name, content := range lockFiles {
		f.Add(name, []byte(content))
	}
	f.Add(".npmrc", []byte("registry=https://get\nregistry=https://tool:80"))
	f.Fuzz(func(t *testing.T, name string, content []byte) {
		e := ecosystemOf(name)
		if e == nil || e.urls == nil {
			return
		}
		for _, url := range findURLs(content, e.urls) {
			for _, r := range addRegistry(nil, url, name) {
				stored, err := allowlist.ParseRule(r.Rule.String())
				if _, isOneHost := stored.Target(443); err != nil || stored != r.Rule || !isOneHost || !stored.CoversAllReads() {
					t.Errorf("%q gave %s, which is read as %s, %v", url, r.Rule, stored, err)
				}
			}
		}
	})
}
