package manifest

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

var (
	// installScripts are the scripts that npm, Yarn or pnpm run when a package is installed, also from git.
	installScripts = strings.Fields(`preinstall install postinstall prepublish preprepare prepare postprepare prepack postpack
		predependencies dependencies postdependencies pnpm:devPreinstall`)
	// lifecycleScripts are the other scripts that run without being named, for example on publishing.
	lifecycleScripts = strings.Fields(`prepublishOnly publish postpublish preversion version postversion preuninstall uninstall postuninstall preshrinkwrap shrinkwrap postshrinkwrap`)

	// scriptRunners are the words in a command after which the names of other scripts may follow.
	scriptRunners = strings.Fields("npm yarn pnpm bun run-s run-p npm-run-all npm-run-all2 concurrently turbo lerna nr --run $npm_execpath composer @composer")
	// interpreters are the programs that run the file which they are given.
	interpreters     = strings.Fields("node tsx ts-node bun deno zx sh bash zsh source . python python3 ruby perl php @php pwsh")
	commandSeparator = lazyRegexp("[;&|\n()`]+")
)

const allowsScripts = "decides which packages may run their install scripts"

// readPackageJSON finds the scripts and git hooks that run by themselves, the settings that let dependencies
// run theirs, and the hosts of dependencies.
func readPackageJSON(s *summary, document table) {
	scripts := asTable(document["scripts"])
	s.addScripts(scripts, installScripts)
	for _, name := range lifecycleScripts {
		if script, ok := scripts[name]; ok {
			s.effects[effect{"its lifecycle script " + name + " runs by itself", scriptAnchor(name, script)}] = fmt.Sprintf("%#v", script)
		}
	}
	for _, key := range []string{"onlyBuiltDependencies", "onlyBuiltDependenciesFile", "neverBuiltDependencies", "allowBuilds", "dangerouslyAllowAllBuilds", "configDependencies"} {
		s.watch(document, allowsScripts, "pnpm", key)
	}
	s.watch(document, allowsScripts, "trustedDependencies")
	s.watch(document, allowsScripts, "allowScripts")
	for name := range asTable(document["dependenciesMeta"]) {
		s.watch(document, allowsScripts, "dependenciesMeta", name, "built")
	}
	for _, key := range []string{"husky", "simple-git-hooks", "gitHooks", "pre-commit", "lint-staged"} {
		s.watch(document, "says what git runs as a hook", key)
	}
	for key, value := range document {
		if listsPackages(key) || slices.Contains([]string{"packageManager", "pnpm", "workspaces"}, key) {
			s.addHostsBelow(key, value)
		}
	}
	s.addHostsBelow("", lookup(document, "publishConfig", "registry"))
}

// scriptAnchor returns text that identifies a script's line, even if another field has the same name, as "version" does.
func scriptAnchor(name string, script any) string {
	if text, ok := script.(string); ok && (name == "version" || name == "dependencies") {
		word, _, _ := strings.Cut(text, " ")
		return `"` + name + `": "` + word
	}
	return `"` + name + `"`
}

// readPnpmWorkspace finds hosts, and treats every setting that is not known to be harmless as an effect.
func readPnpmWorkspace(s *summary, document table) {
	readHosts(s, document)
	settings := maps.Clone(document)
	maps.DeleteFunc(settings, func(key string, _ any) bool {
		return slices.Contains([]string{"packages", "catalog", "catalogs", "overrides", "peerDependencyRules", "ignoredBuiltDependencies"}, key) || isHarmless(key)
	})
	s.effects[effect{why: controlsInstalls}] = fmt.Sprint(settings)
}

// readComposerJSON reads PHP's composer.json, whose scripts work much like those of npm.
func readComposerJSON(s *summary, document table) {
	scripts := asTable(document["scripts"])
	var eventScripts []string
	for _, name := range slices.Sorted(maps.Keys(scripts)) {
		if strings.HasPrefix(name, "pre-") || strings.HasPrefix(name, "post-") || name == "init" || name == "command" {
			eventScripts = append(eventScripts, name)
		}
	}
	s.addScripts(scripts, eventScripts)
	s.watch(document, "decides which plugins run at install time", "config", "allow-plugins")
	s.addHostsBelow("repositories", document["repositories"])
}

// addScripts records the scripts named in roots, the scripts that those call in turn, and the files that all of them run.
func (s *summary) addScripts(scripts table, roots []string) {
	queue, seen := slices.Clone(roots), map[string]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		name := queue[0]
		script, ok := scripts[name]
		if !ok || seen[name] {
			continue
		}
		seen[name] = true
		s.effects[effect{fmt.Sprintf("its script %.60s runs at install time", name), scriptAnchor(name, script)}] = fmt.Sprintf("%#v", script)
		for _, command := range commandSeparator().Split(strings.Join(asStrings(script), "\n"), -1) {
			words := strings.Fields(strings.NewReplacer(`"`, " ", "'", " ").Replace(command))
			s.filesRun = append(s.filesRun, filesRunBy(words)...)
			for _, called := range scriptsCalledBy(words, scripts) {
				queue = append(queue, "pre"+called, called, "post"+called)
			}
		}
	}
}

// scriptsCalledBy returns the scripts that a command may call. It errs on the safe side: every word after a
// script runner counts as the name of a script, or as a pattern like build:*.
func scriptsCalledBy(words []string, scripts table) (names []string) {
	afterRunner := false
	for _, word := range words {
		name, isComposerReference := strings.CutPrefix(word, "@")
		if _, ok := scripts[name]; !ok {
			name = strings.TrimPrefix(strings.TrimPrefix(strings.TrimPrefix(name, "npm:"), "pnpm:"), "yarn:")
		}
		if prefix, _, isPattern := strings.Cut(name, "*"); afterRunner && isPattern {
			for script := range scripts {
				if strings.HasPrefix(script, prefix) {
					names = append(names, script)
				}
			}
		} else if afterRunner || isComposerReference {
			names = append(names, name)
		}
		afterRunner = afterRunner || slices.Contains(scriptRunners, word)
	}
	return names
}

// filesRunBy returns the files that a command may run: its program if that is a path, and the file that it passes
// to an interpreter. It includes each with the extensions that Node would try.
func filesRunBy(words []string) (files []string) {
	expectsFile := true
	for i, word := range words {
		switch {
		case slices.Contains(interpreters, word):
			expectsFile = true
		case strings.HasPrefix(word, "-"), strings.Contains(word, "="), word == "run":
		case expectsFile && (i > 0 || strings.Contains(word, "/")):
			for _, extension := range []string{"", ".js", ".cjs", ".mjs", ".ts", "/index.js"} {
				files = append(files, path.Clean(strings.ToLower(word))+extension)
			}
			expectsFile = i > 0 && strings.HasPrefix(words[i-1], "-") // The word may only have been that option's value.
		default:
			expectsFile = false
		}
	}
	return files
}

// readYarnLock reads either Yarn 1's own format, or the YAML of later versions.
func readYarnLock(s *summary, text string) {
	if strings.Contains(text, "__metadata") {
		documentReader(parseYAML, readHosts)(s, text)
	} else {
		readHostsInText(s, text)
	}
}
