package registries

// An ecosystem is known by its lock files, and installs from its public hosts.
type ecosystem struct {
	lockFiles []string // patterns of path.Match, for a file's name
	hosts     []string
}

// ecosystems has no general host, such as a forge or a cloud's storage, even where
// some downloads lead to one. Those are asked about like any other.
var ecosystems = []ecosystem{
	{
		lockFiles: []string{"package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "bun.lock", "bun.lockb"},
		hosts:     []string{"registry.npmjs.org"},
	},
	{
		lockFiles: []string{"yarn.lock"},
		hosts:     []string{"registry.yarnpkg.com", "registry.npmjs.org"},
	},
	{
		lockFiles: []string{"requirements*.txt", "*-requirements.txt", "pylock.toml", "uv.lock", "poetry.lock", "Pipfile.lock"},
		hosts:     []string{"pypi.org", "files.pythonhosted.org"},
	},
	{
		lockFiles: []string{"Cargo.lock"},
		hosts:     []string{"index.crates.io", "static.crates.io"},
	},
	{
		lockFiles: []string{"go.sum", "go.work.sum"},
		hosts:     []string{"proxy.golang.org", "sum.golang.org"},
	},
	{
		lockFiles: []string{"Gemfile.lock", "gems.locked"},
		hosts:     []string{"rubygems.org", "index.rubygems.org"},
	},
	{
		lockFiles: []string{"composer.lock"},
		hosts:     []string{"repo.packagist.org"},
	},
	{
		// Maven has no lock file, and most Gradle builds have none.
		lockFiles: []string{"pom.xml"},
		hosts:     []string{"repo.maven.apache.org", "repo1.maven.org"},
	},
	{
		lockFiles: []string{"gradle.lockfile", "build.gradle", "build.gradle.kts"},
		hosts:     []string{"repo.maven.apache.org", "repo1.maven.org", "plugins.gradle.org", "plugins-artifacts.gradle.org"},
	},
}

// foreignFolders hold other people's code, or what was built. So do hidden ones.
var foreignFolders = []string{"node_modules", "bower_components", "vendor", "third_party", "venv", "site-packages", "target", "build", "dist", "testdata", "fixtures"}
