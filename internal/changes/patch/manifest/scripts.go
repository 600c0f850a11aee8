package manifest

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

var (
	// installScripts are run by npm, Yarn or pnpm when a package is installed, from git too.
	installScripts = strings.Fields(`preinstall install postinstall prepublish preprepare prepare postprepare prepack postpack
		predependencies dependencies postdependencies pnpm:devPreinstall`)
	// otherScripts are the rest of a package's lifecycle.
	otherScripts = strings.Fields(`prepublishOnly publish postpublish preversion version postversion preuninstall uninstall postuninstall preshrinkwrap shrinkwrap postshrinkwrap`)

	scriptRunners = strings.Fields("npm yarn pnpm bun run-s run-p npm-run-all npm-run-all2 concurrently turbo lerna nr --run $npm_execpath composer @composer")
	interpreters  = strings.Fields("node tsx ts-node bun deno zx sh bash zsh source . python python3 ruby perl php @php pwsh")
	commandEnd    = lazily("[;&|\n()`]+")
)

const allowsScripts = "decides which packages may run their install scripts"

func readPackageJSON(s *summary, document table) {
	scripts := tableOf(document["scripts"])
	s.addScripts(scripts, installScripts)
	for _, name := range otherScripts {
		if script, ok := scripts[name]; ok {
			s.effects[effect{"its lifecycle script " + name + " runs by itself", scriptMark(name, script)}] = fmt.Sprintf("%#v", script)
		}
	}
	for _, key := range []string{"onlyBuiltDependencies", "onlyBuiltDependenciesFile", "neverBuiltDependencies", "allowBuilds", "dangerouslyAllowAllBuilds", "configDependencies"} {
		s.watch(document, allowsScripts, "pnpm", key)
	}
	s.watch(document, allowsScripts, "trustedDependencies")
	s.watch(document, allowsScripts, "allowScripts")
	for name := range tableOf(document["dependenciesMeta"]) {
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
	s.addHostsBelow("", at(document, "publishConfig", "registry"))
}

// scriptMark tells a script's line from that of a field with its name, such as version.
func scriptMark(name string, script any) string {
	if text, ok := script.(string); ok && (name == "version" || name == "dependencies") {
		word, _, _ := strings.Cut(text, " ")
		return `"` + name + `": "` + word
	}
	return `"` + name + `"`
}

func readPnpmWorkspace(s *summary, document table) {
	readHosts(s, document)
	settings := maps.Clone(document)
	maps.DeleteFunc(settings, func(key string, _ any) bool {
		return slices.Contains([]string{"packages", "catalog", "catalogs", "overrides", "peerDependencyRules", "ignoredBuiltDependencies"}, key) || isHarmless(key)
	})
	s.effects[effect{why: steersInstalls}] = fmt.Sprint(settings)
}

func readComposerJSON(s *summary, document table) {
	scripts := tableOf(document["scripts"])
	s.addScripts(scripts, slices.DeleteFunc(slices.Sorted(maps.Keys(scripts)), func(name string) bool {
		return !strings.HasPrefix(name, "pre-") && !strings.HasPrefix(name, "post-") && name != "init" && name != "command"
	}))
	s.watch(document, "decides which plugins run at install time", "config", "allow-plugins")
	s.addHostsBelow("repositories", document["repositories"])
}

// addScripts notes the scripts with those names, those that they call in turn, and the files that they run.
func (s *summary) addScripts(scripts table, first []string) {
	queue, seen := slices.Clone(first), map[string]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		name := queue[0]
		script, ok := scripts[name]
		if !ok || seen[name] {
			continue
		}
		seen[name] = true
		s.effects[effect{fmt.Sprintf("its script %.60s runs at install time", name), scriptMark(name, script)}] = fmt.Sprintf("%#v", script)
		for _, command := range commandEnd().Split(strings.Join(textsOf(script), "\n"), -1) {
			words := strings.Fields(strings.NewReplacer(`"`, " ", "'", " ").Replace(command))
			s.runs = append(s.runs, filesRunBy(words)...)
			for _, called := range scriptsCalledBy(words, scripts) {
				queue = append(queue, "pre"+called, called, "post"+called)
			}
		}
	}
}

// scriptsCalledBy takes any word after a runner for a script's name, or a pattern like build:*.
func scriptsCalledBy(words []string, scripts table) (names []string) {
	afterRunner := false
	for _, word := range words {
		name, isComposers := strings.CutPrefix(word, "@")
		if _, ok := scripts[name]; !ok {
			name = strings.TrimPrefix(strings.TrimPrefix(strings.TrimPrefix(name, "npm:"), "pnpm:"), "yarn:")
		}
		if start, _, isPattern := strings.Cut(name, "*"); afterRunner && isPattern {
			for script := range scripts {
				if strings.HasPrefix(script, start) {
					names = append(names, script)
				}
			}
		} else if afterRunner || isComposers {
			names = append(names, name)
		}
		afterRunner = afterRunner || slices.Contains(scriptRunners, word)
	}
	return names
}

// filesRunBy returns a command's program if that is a path, and the file that it gives an interpreter.
func filesRunBy(words []string) (files []string) {
	isProgram := true
	for i, word := range words {
		switch {
		case slices.Contains(interpreters, word):
			isProgram = true
		case strings.HasPrefix(word, "-"), strings.Contains(word, "="), word == "run":
		case isProgram && (i > 0 || strings.Contains(word, "/")):
			for _, ending := range []string{"", ".js", ".cjs", ".mjs", ".ts", "/index.js"} {
				files = append(files, path.Clean(strings.ToLower(word))+ending)
			}
			isProgram = i > 0 && strings.HasPrefix(words[i-1], "-") // it may have been that option's value
		default:
			isProgram = false
		}
	}
	return files
}
