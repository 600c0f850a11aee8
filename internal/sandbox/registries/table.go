package registries

import "regexp"

// An ecosystem is known by its lock files.
type ecosystem struct {
	files []string       // patterns of path.Match, for the name of a lock file or of a project's settings
	urls  *regexp.Regexp // finds the places in those files from which a tool downloads
	// hosts are those of the public registry, where the tool does not tell them itself.
	hosts    []string
	settings []setting
}

// urlAfter finds a URL that follows a text. Its one group is the URL up to its path.
func urlAfter(text string) *regexp.Regexp {
	return regexp.MustCompile(`(?:` + text + `)(https?://[^\s/?#"'<>,|\\}]+)`)
}

var anyURL = urlAfter(``)

// ecosystems has no general host, such as a forge or a cloud's storage, even where some
// downloads lead to one. Each expression begins with a key, because a lock file also has
// links to home pages and sponsors.
var ecosystems = []*ecosystem{
	{
		files: []string{"package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock", "bun.lockb", ".npmrc", ".yarnrc.yml"},
		urls:  urlAfter(`(?:resolved"?:?|tarball:|registry *=|RegistryServer:|@\d[^"\s]*",) *["']?(?:git\+)?`),
		settings: []setting{
			// The long list also has the default, as a comment, where a setting overrides it.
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
		// The sources that begin with "registry+" are names, from which cargo fetches nothing by default.
		files:    []string{"Cargo.lock"},
		urls:     urlAfter(`source = "(?:sparse|git)\+`),
		hosts:    []string{"index.crates.io", "static.crates.io"},
		settings: []setting{{homeFile: ".cargo/config.toml", urls: urlAfter(`(?:registry|index) *= *["'](?:sparse\+)?`)}},
	},
	{
		files: []string{"go.sum", "go.work.sum"},
		settings: []setting{
			{command: goSettings, urls: goURLs},
			{command: goSettings, urls: goURLs, env: []string{"GOENV=off", "GOPROXY=", "GOSUMDB="}}, // the defaults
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
	goSettings = []string{"go", "env", "GOPROXY", "GOSUMDB"}
	// Both settings may name a host with no scheme. A checksum database's key follows a plus sign.
	goURLs = regexp.MustCompile(`(?m)(?:^|[,| ])(https?://[^\s/,|]+|[\w-]+\.[\w.:-]+)`)

	mavenURLs = urlAfter(`<(?:repository|pluginRepository|mirror)>(?s:.*?)<url>\s*`)
)

// foreignFolders hold other people's code, or what was built. So do hidden ones.
var foreignFolders = []string{"node_modules", "bower_components", "vendor", "third_party", "venv", "site-packages", "target", "build", "dist", "testdata", "fixtures"}
