package registries

import (
	"path"
	"regexp"
)

// An ecosystem is a family of package managers that share a registry.
type ecosystem struct {
	// files are path.Match patterns for the names of its lock files and project settings.
	files []string
	// urls finds the download URLs in those files. It is nil if they have none.
	urls *regexp.Regexp
	// hosts are the public registry's hosts. They are empty if the tool's settings name them.
	hosts    []string
	settings []setting
}

// ecosystemOf returns the ecosystem that a file belongs to, or nil.
func ecosystemOf(file string) *ecosystem {
	for _, e := range ecosystems {
		for _, pattern := range e.files {
			if matched, _ := path.Match(pattern, path.Base(file)); matched {
				return e
			}
		}
	}
	return nil
}

// urlAfter returns a pattern for a URL that follows the pattern prefix. Its only group is the URL
// without its path.
func urlAfter(prefix string) *regexp.Regexp {
	return regexp.MustCompile(`(?:` + prefix + `)(https?://[^\s/?#"'<>,|\\}]+)`)
}

var anyURL = urlAfter(``)

// ecosystems lists the supported ecosystems. It names no general-purpose host, such as GitHub or a
// cloud's storage, even where some downloads are redirected to one. Each pattern for URLs begins
// with a key, because a lock file also has links to home pages and sponsors.
var ecosystems = []*ecosystem{
	{
		files: []string{"package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock", "bun.lockb", ".npmrc", ".yarnrc.yml"},
		urls:  urlAfter(`(?:resolved"?:?|tarball:|registry *=|RegistryServer:|@\d[^"\s]*",) *["']?(?:git\+)?`),
		settings: []setting{
			// With --long, npm prints the default registry too, as a comment if a setting overrides it.
			{command: []string{"npm", "config", "list", "--long", "--no-update-notifier"}, urls: urlAfter(`registry = "`)},
			{homeFile: ".yarnrc.yml", urls: urlAfter(`RegistryServer: *["']?`)},
		},
	},
	{
		files: []string{"requirements*.txt", "*-requirements.txt", "pylock.toml", "uv.lock", "poetry.lock", "Pipfile.lock"},
		urls:  urlAfter(`(?:url"?|registry|index|git"?|find-links|(?m:^)-[ife]| @)[ =:]+["']?(?:git\+)?`),
		hosts: []string{"pypi.org", "files.pythonhosted.org"},
		settings: []setting{
			{command: []string{"pip3", "config", "list"}, urls: urlAfter(`index-url='(?:\\n)?|\\n| `)},
			{homeFile: ".config/uv/uv.toml", urls: urlAfter(`url *= *\[? *["']`)},
			{variable: "UV_DEFAULT_INDEX", urls: anyURL},
			{variable: "UV_INDEX", urls: anyURL},
		},
	},
	{
		// A source that begins with "registry+" only names a registry. By default, cargo does not fetch from it.
		files:    []string{"Cargo.lock"},
		urls:     urlAfter(`source = "(?:sparse|git)\+`),
		hosts:    []string{"index.crates.io", "static.crates.io"},
		settings: []setting{{homeFile: ".cargo/config.toml", urls: urlAfter(`(?:registry|index) *= *["'](?:sparse\+)?`)}},
	},
	{
		files: []string{"go.sum", "go.work.sum"},
		settings: []setting{
			{command: goEnvCommand, urls: goURLs},
			{command: goEnvCommand, urls: goURLs, env: []string{"GOENV=off", "GOPROXY=", "GOSUMDB="}}, // This prints the defaults.
		},
	},
	{
		files:    []string{"Gemfile.lock", "gems.locked"},
		urls:     urlAfter(`remote: `),
		hosts:    []string{"rubygems.org", "index.rubygems.org"},
		settings: []setting{{homeFile: ".bundle/config", urls: urlAfter(`BUNDLE_MIRROR__\S+ "?`)}},
	},
	{
		files: []string{"composer.lock"},
		urls:  urlAfter(`"dist": *\{[^{}]*?"url": *"`),
		hosts: []string{"repo.packagist.org"},
	},
	{
		// Maven has no lock file, and most Gradle builds have none.
		files:    []string{"pom.xml"},
		urls:     mavenURLs,
		hosts:    []string{"repo.maven.apache.org", "repo1.maven.org"},
		settings: []setting{{homeFile: ".m2/settings.xml", urls: mavenURLs}},
	},
	{
		files: []string{"gradle.lockfile", "build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"},
		urls:  urlAfter(`maven *[({][^{}"']*["']`),
		hosts: []string{"repo.maven.apache.org", "repo1.maven.org", "plugins.gradle.org", "plugins-artifacts.gradle.org"},
	},
}

var (
	goEnvCommand = []string{"go", "env", "GOPROXY", "GOSUMDB"}
	// Both settings may name a host with no scheme. A checksum database's key follows a plus sign.
	goURLs = regexp.MustCompile(`(?m)(?:^|[,| ])(https?://[^\s/,|]+|[\w-]+\.[\w.:-]+)`)

	mavenURLs = urlAfter(`<(?:repository|pluginRepository|mirror)>(?s:.*?)<url>\s*`)
)
