// Package manifest decides whether a change to a package manager's file needs the user's consent. A change to what
// runs at install or build time does, and so does fetching from a new host. An ordinary edit does not, such as a
// version bump or a new dependency from the same registry.
//
// Start with [Compare] and the table fileTypes in this file. Each side of a change is reduced to a summary of the
// code that it runs and the hosts that it fetches from, and only the two summaries are compared.
package manifest

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/sandstile/sandstile/internal/changes/secrets"
)

// maxSize is larger than the largest lock files.
const maxSize = 32 << 20

// A Finding is a part of a change that needs consent.
type Finding struct {
	Why  string
	Line int // 0 if the line is unknown
}

// A summary has everything in a file that matters for consent.
type summary struct {
	effects  map[effect]string // each with the text that must stay the same for the effect to count as unchanged
	hosts    map[string]bool   // hosts that packages are fetched from
	filesRun []string          // relative to the file's folder
	broken   bool              // the file cannot be parsed, so the other fields are empty
}

// An effect is something that a file makes happen, such as running a script.
type effect struct {
	why    string
	anchor string // text by which its line can be found, or ""
}

// A reader adds the content of a file to its summary. A file that does not exist has the content "".
type reader func(s *summary, text string)

// A fileType says how to summarise the files with certain names.
type fileType struct {
	names       string // space-separated patterns for the end of a path, in lower case
	read        reader
	isLockFile  bool
	canRunFiles bool // the file can name other files that run
}

var fileTypes = []fileType{
	{names: "package.json package.json5", read: documentReader(parseJSON, readPackageJSON), canRunFiles: true},
	{names: "package.yaml", read: documentReader(parseYAML, readPackageJSON), canRunFiles: true},
	{names: "pnpm-workspace.yaml", read: documentReader(parseYAML, readPnpmWorkspace)},
	{names: "composer.json", read: documentReader(parseJSON, readComposerJSON), canRunFiles: true},
	{names: "cargo.toml", read: documentReader(parseTOML, readCargoTOML), canRunFiles: true},
	{names: "pyproject.toml", read: documentReader(parseTOML, readPyproject), canRunFiles: true},
	{names: "pipfile", read: documentReader(parseTOML, readHosts)},
	{names: "setup.cfg", read: readSetupCfg},
	{names: "setup.py", read: codeReader(normalizeSetupPy)},
	{names: "build.rs", read: codeReader(normalizeRust)},
	{names: "gemfile gems.rb *.gemspec", read: readRuby},
	{names: "hatch_build.py pdm_build.py binding.gyp extconf.rb .pnpmfile.*js pnpmfile.js .yarn/releases/* .yarn/plugins/* .yarn/plugins/*/*", read: codeReader(normalizeVersions)},
	{names: `.npmrc .yarnrc .yarnrc.y*ml bunfig.toml .bowerrc pip.conf pip.ini .pypirc uv.toml poetry.toml pdm.toml .condarc .cargo/config .cargo/config.toml
		.bundle/config .gemrc nuget.config .mvn/extensions.xml .mvn/settings.xml .mvn/*.config`, read: readSettings},

	{names: "package-lock.json npm-shrinkwrap.json deno.lock pipfile.lock composer.lock package.resolved", read: documentReader(parseJSON, readHosts), isLockFile: true},
	{names: "cargo.lock uv.lock poetry.lock pdm.lock pylock.toml pylock.*.toml", read: documentReader(parseTOML, readHosts), isLockFile: true},
	{names: "pnpm-lock.yaml pubspec.lock pixi.lock conda-lock.yml podfile.lock chart.lock", read: documentReader(parseYAML, readHosts), isLockFile: true},
	{names: "yarn.lock", read: readYarnLock, isLockFile: true},
	{names: "bun.lock bun.lockb gemfile.lock gems.locked mix.lock gradle-wrapper.properties maven-wrapper.properties", read: readHostsInText, isLockFile: true},
	{names: "*requirements*.txt *requirements*.in *constraints*.txt requirements/*.txt requirements/*.in", read: readRequirements, isLockFile: true},
}

// findFileType returns nil if the path is not that of a known file.
func findFileType(name string) *fileType {
	for i, t := range fileTypes {
		for pattern := range strings.FieldsSeq(t.names) {
			suffix := lastComponents(name, strings.Count(pattern, "/")+1)
			if matched, _ := path.Match(pattern, suffix); matched { // Only a malformed pattern is an error.
				return &fileTypes[i]
			}
		}
	}
	return nil
}

// lastComponents returns the last n components of a path, or all of it if it has fewer.
func lastComponents(name string, n int) string {
	slash := len(name)
	for range n {
		slash = strings.LastIndexByte(name[:max(slash, 0)], '/')
	}
	return name[slash+1:]
}

// IsManifest reports whether [Compare] understands the file with the given path, which must be in lower case.
func IsManifest(name string) bool {
	// Among a crate's sources, build.rs is an ordinary module unless Cargo.toml names it as the build script.
	isRustModule := path.Base(name) == "build.rs" && strings.Contains("/"+name, "/src/")
	return !isRustModule && findFileType(name) != nil
}

// CanRunFiles reports whether [FilesRun] can return anything for a file with the given name, which must be in lower case.
func CanRunFiles(name string) bool {
	t := findFileType(name)
	return t != nil && t.canRunFiles
}

// Read reads a file for [Compare] and [FilesRun]. Of a file that is too large for them, it reads only enough to tell that.
func Read(r io.Reader) ([]byte, error) { return io.ReadAll(io.LimitReader(r, maxSize+1)) }

// summarize also returns the file's text, decoded and with normalised line ends.
func summarize(t *fileType, content []byte) (s summary, text string) {
	decoded, err := io.ReadAll(secrets.DecodeBOM(bytes.NewReader(content)))
	if err != nil || len(content) > maxSize {
		return summary{broken: true}, ""
	}
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(decoded))
	s = summary{effects: map[effect]string{}, hosts: map[string]bool{}}
	t.read(&s, text)
	return s, text
}

// Compare returns what needs consent in a change to a file for which [IsManifest] is true. A side on which the file does not
// exist is empty. Removing something that runs needs no consent. A new content that cannot be parsed always does.
func Compare(name string, oldContent, newContent []byte) []Finding {
	t := findFileType(name)
	before, _ := summarize(t, oldContent) // If the old content is broken, everything counts as new.
	after, text := summarize(t, newContent)
	if after.broken {
		// The parser's message is not shown, because it could quote a secret.
		return []Finding{{Why: "it cannot be parsed, so what it runs or fetches at install time is unknown"}}
	}
	var findings []Finding
	for e, value := range after.effects {
		if oldValue, existed := before.effects[e]; !existed || oldValue != value {
			findings = append(findings, Finding{e.why, findLine(text, e.anchor)})
		}
	}
	for host := range after.hosts {
		wasUsed := before.hosts[host] || before.hosts[insecurePrefix+host]
		// A public registry is unexpected only in a lock file that has so far used other hosts alone.
		isExpected := slices.Contains(publicRegistries, host) && (!t.isLockFile || len(before.hosts) == 0)
		if !wasUsed && !isExpected {
			why := fmt.Sprintf("it has packages fetched from %.100s, which it did not use before", stripPassword(host))
			findings = append(findings, Finding{why, findLine(text, host)})
		}
	}
	slices.SortFunc(findings, func(a, b Finding) int { return cmp.Or(a.Line-b.Line, strings.Compare(a.Why, b.Why)) })
	return findings
}

// FilesRun returns the sorted paths of the files that a manifest runs at install or build time. They need not all exist.
func FilesRun(name string, content []byte) []string {
	s, _ := summarize(findFileType(name), content) // A broken manifest runs nothing.
	var paths []string
	for _, file := range s.filesRun {
		paths = append(paths, path.Join(path.Dir(name), file))
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// stripPassword removes the text after a colon unless that is a port. A URL whose password contains a slash
// is parsed as if "user:pass" were its host.
func stripPassword(host string) string {
	colon := strings.LastIndexByte(host, ':')
	if colon < 0 || strings.HasPrefix(host[colon:], "://") || strings.Trim(host[colon+1:], "0123456789]") == "" {
		return host
	}
	return host[:colon]
}

// findLine returns the number of the first line that contains anchor, or 0.
func findLine(text, anchor string) int {
	before, _, found := strings.Cut(text, anchor)
	if !found || anchor == "" {
		return 0
	}
	return strings.Count(before, "\n") + 1
}

// lazyRegexp compiles a pattern on first use, and not at the start of every command.
func lazyRegexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// These are the reasons that several kinds of file share.
const (
	runsAsCode       = "it runs at install or build time"
	runsAtBuild      = "runs at build time" // follows the name of a setting
	controlsInstalls = "it says how packages are installed, and from where"
)

// codeReader returns a reader for a file that is a program. The function normalize removes the parts that an
// ordinary edit changes, and any other difference needs consent.
func codeReader(normalize func(string) string) reader {
	return func(s *summary, text string) {
		if text != "" {
			s.effects[effect{why: runsAsCode}] = normalize(text)
		}
	}
}

// versionPattern allows at most three numbers, because four could be an IP address.
const versionPattern = `v?\d{1,8}\.\d{1,8}(?:\.\d{1,8})?(?:[.+-]?(?:a|b|rc|alpha|beta|dev|pre|post)[.-]?\d*)*`

var (
	versionConstraint = lazyRegexp(`[<>=!~]=?\s*[\d.*]+`)
	quotedVersion     = lazyRegexp(`"` + versionPattern + `"|'` + versionPattern + `'`)
)

// normalizeVersions replaces every quoted version number with the same one.
func normalizeVersions(text string) string { return quotedVersion().ReplaceAllString(text, `"0.0"`) }
