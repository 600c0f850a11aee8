// Package manifest tells a change to what runs at install or build time from an ordinary edit of
// a package's files, such as a version bump or a new dependency from the same registry.
//
// Each file is reduced to what acts in it, and to the hosts that it has code fetched from.
// Only those are compared.
package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/secrets"
)

// maxSize is more than the largest lock files have.
const maxSize = 32 << 20

// A Change is one that needs consent.
type Change struct {
	Why  string
	Line int // 0 if it has none
}

// An effect is something that a file does. Its mark is text by which its line can be found.
type effect struct{ why, mark string }

// A summary is all that matters in a file.
type summary struct {
	effects map[effect]string // with what must stay the same
	hosts   map[string]bool
	runs    []string // files, from the folder that it is in
}

// A reader adds a file's text to its summary. A file that does not exist is empty.
type reader func(s *summary, text string) error

type kind struct {
	names   string // patterns for the end of a path, in lower case
	read    reader
	isLock  bool
	runsAny bool // it can name files that run
}

var kinds = []kind{
	{names: "package.json package.json5", read: parsed(parseJSON, readPackageJSON), runsAny: true},
	{names: "package.yaml", read: parsed(parseYAML, readPackageJSON), runsAny: true},
	{names: "pnpm-workspace.yaml", read: parsed(parseYAML, readPnpmWorkspace)},
	{names: "composer.json", read: parsed(parseJSON, readComposerJSON), runsAny: true},
	{names: "cargo.toml", read: parsed(parseTOML, readCargoTOML), runsAny: true},
	{names: "pyproject.toml", read: parsed(parseTOML, readPyproject), runsAny: true},
	{names: "pipfile", read: parsed(parseTOML, readHosts)},
	{names: "setup.cfg", read: readSetupCfg},
	{names: "setup.py", read: code(setupPyCode)},
	{names: "build.rs", read: code(rustCode)},
	{names: "gemfile gems.rb *.gemspec", read: readRuby},
	{names: "hatch_build.py pdm_build.py binding.gyp extconf.rb .pnpmfile.*js pnpmfile.js .yarn/releases/* .yarn/plugins/* .yarn/plugins/*/*", read: code(withoutVersions)},
	{names: `.npmrc .yarnrc .yarnrc.y*ml bunfig.toml .bowerrc pip.conf pip.ini .pypirc uv.toml poetry.toml pdm.toml .condarc .cargo/config .cargo/config.toml
		.bundle/config .gemrc nuget.config .mvn/extensions.xml .mvn/settings.xml .mvn/*.config`, read: readSettings},

	{names: "package-lock.json npm-shrinkwrap.json deno.lock pipfile.lock composer.lock package.resolved", read: parsed(parseJSON, readHosts), isLock: true},
	{names: "cargo.lock uv.lock poetry.lock pdm.lock pylock.toml pylock.*.toml", read: parsed(parseTOML, readHosts), isLock: true},
	{names: "pnpm-lock.yaml pubspec.lock pixi.lock conda-lock.yml podfile.lock chart.lock", read: parsed(parseYAML, readHosts), isLock: true},
	{names: "yarn.lock", read: readYarnLock, isLock: true},
	{names: "bun.lock bun.lockb gemfile.lock gems.locked mix.lock gradle-wrapper.properties maven-wrapper.properties", read: readHostsInText, isLock: true},
	{names: "*requirements*.txt *requirements*.in *constraints*.txt requirements/*.txt requirements/*.in", read: readRequirements, isLock: true},
}

func kindOf(name string) *kind {
	for i, k := range kinds {
		for pattern := range strings.FieldsSeq(k.names) {
			end := len(name)
			for range strings.Count(pattern, "/") + 1 {
				end = strings.LastIndexByte(name[:max(end, 0)], '/')
			}
			if matched, _ := path.Match(pattern, name[end+1:]); matched { // the patterns are well formed
				return &kinds[i]
			}
		}
	}
	return nil
}

// Covers reports whether [Compare] knows the file with that path, which is in lower case.
func Covers(name string) bool {
	// Among a crate's sources, build.rs is a module like any other, unless Cargo.toml names it.
	isModule := path.Base(name) == "build.rs" && strings.Contains("/"+name, "/src/")
	return !isModule && kindOf(name) != nil
}

// NamesFiles reports whether [Runs] can return any for a file of that name.
func NamesFiles(name string) bool {
	k := kindOf(name)
	return k != nil && k.runsAny
}

// Read returns a file's text for [Compare] and [Runs].
func Read(r io.Reader) ([]byte, error) { return io.ReadAll(io.LimitReader(r, maxSize+1)) }

func summarise(k *kind, content []byte) (summary, string, error) {
	s := summary{effects: map[effect]string{}, hosts: map[string]bool{}}
	if len(content) > maxSize {
		return s, "", errors.New("it is too large")
	}
	decoded, err := io.ReadAll(secrets.Decoded(bytes.NewReader(content)))
	if err != nil {
		return s, "", err
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(decoded))
	return s, text, k.read(&s, text)
}

// Compare returns what needs consent in a change to a file that is covered. A side on which the file
// does not exist is empty. What no longer runs needs none, and a file that cannot be parsed does.
func Compare(name string, before, after []byte) (changes []Change) {
	k := kindOf(name)
	was, _, _ := summarise(k, before) // of one that was broken, everything counts as new
	now, text, err := summarise(k, after)
	if err != nil { // whose words could repeat a secret
		return []Change{{Why: "it cannot be parsed, so what it runs or fetches at install time is unknown"}}
	}
	for e, value := range now.effects {
		if old, existed := was.effects[e]; !existed || old != value {
			changes = append(changes, Change{e.why, lineWith(text, e.mark)})
		}
	}
	for host := range now.hosts {
		// A public registry is news only in a lock file that has had others alone.
		expected := slices.Contains(publicRegistries, host) && (!k.isLock || len(was.hosts) == 0)
		if !was.hosts[host] && !was.hosts[plainHTTP+host] && !expected {
			changes = append(changes, Change{fmt.Sprintf("it has packages fetched from %.100s, which it did not use before", withoutLogin(host)), lineWith(text, host)})
		}
	}
	slices.SortFunc(changes, func(a, b Change) int { return cmp.Or(a.Line-b.Line, strings.Compare(a.Why, b.Why)) })
	return changes
}

// Runs returns the paths of the files that a manifest has run at install or build time. Not all need exist.
func Runs(name string, content []byte) []string {
	s, _, _ := summarise(kindOf(name), content) // a broken one runs nothing
	files := map[string]bool{}
	for _, file := range s.runs {
		files[path.Join(path.Dir(name), file)] = true
	}
	return slices.Sorted(maps.Keys(files))
}

// withoutLogin drops what follows a colon and is no port. A password with a slash in it ends up there.
func withoutLogin(host string) string {
	if colon := strings.LastIndexByte(host, ':'); colon >= 0 && !strings.HasPrefix(host[colon:], "://") && strings.Trim(host[colon+1:], "0123456789]") != "" {
		return host[:colon]
	}
	return host
}

func lineWith(text, mark string) int {
	before, _, found := strings.Cut(text, mark)
	if !found || mark == "" {
		return 0
	}
	return strings.Count(before, "\n") + 1
}
