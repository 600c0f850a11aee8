package manifest

import (
	"fmt"
	"slices"
	"strings"
)

// commonBuildTools are the backends and packages that most Python projects are built with. They need no consent.
var commonBuildTools = strings.Fields(`setuptools setuptools.build_meta setuptools-scm wheel hatchling hatchling.build hatch-vcs flit-core flit_core.buildapi
	poetry-core poetry.core.masonry.api pdm-backend pdm.backend uv-build uv_build maturin`)

var packageName = lazyRegexp(`^[\w.-]*`)

// readPyproject finds unusual build tools, build hooks and the hosts of dependencies. Below, a string
// such as "tool poetry build" is a path of keys.
func readPyproject(s *summary, document table) {
	if backend, _ := lookup(document, "build-system", "build-backend").(string); !slices.Contains(commonBuildTools, backend) {
		s.watch(document, runsAtBuild, "build-system", "build-backend")
		module, _, _ := strings.Cut(backend, ":")
		for _, folder := range asStrings(lookup(document, "build-system", "backend-path")) {
			file := folder + "/" + strings.ReplaceAll(module, ".", "/")
			s.filesRun = append(s.filesRun, file+".py", file+"/__init__.py")
		}
	}
	for _, requirement := range asStrings(lookup(document, "build-system", "requires")) {
		name := strings.ReplaceAll(strings.ToLower(packageName().FindString(strings.TrimSpace(requirement))), "_", "-")
		if !slices.Contains(commonBuildTools, name) {
			s.effects[effect{fmt.Sprintf("its build requirement %.60s %s", name, runsAtBuild), name}] = ""
		}
	}
	for _, keys := range []string{"build-system backend-path", "tool setuptools cmdclass", "tool poetry build", "tool pdm build custom-hook", "tool hatch build hooks", "tool hatch metadata hooks"} {
		s.watch(document, runsAtBuild, strings.Fields(keys)...)
	}
	for target := range asTable(lookup(document, "tool", "hatch", "build", "targets")) {
		s.watch(document, runsAtBuild, "tool", "hatch", "build", "targets", target, "hooks")
	}
	for name := range asTable(lookup(document, "tool", "pdm", "scripts")) {
		if strings.HasPrefix(name, "pre_") || strings.HasPrefix(name, "post_") {
			s.watch(document, "runs by itself", "tool", "pdm", "scripts", name)
		}
	}
	for _, keys := range []string{"tool poetry build", "tool poetry build script", "tool pdm build custom-hook", "tool hatch build hooks custom path"} {
		s.filesRun = append(s.filesRun, asStrings(lookup(document, strings.Fields(keys)...))...)
	}
	for _, keys := range []string{
		"build-system", "project dependencies", "project optional-dependencies", "dependency-groups", "tool uv", "tool pdm source", "tool pdm dev-dependencies",
		"tool poetry source", "tool poetry dependencies", "tool poetry dev-dependencies", "tool poetry group",
	} {
		s.addHostsBelow("dependencies", lookup(document, strings.Fields(keys)...))
	}
}

var (
	// iniEntry matches a key and its value, including the indented lines that continue the value.
	iniEntry   = lazyRegexp(`(?m)^([\w.-]+)[ \t]*[=:](.*(?:\n+[ \t]+.*)*)`)
	iniSection = lazyRegexp(`(?m)^\[(.*)\]`)
)

// readSetupCfg finds custom build commands, setup requirements and the hosts of dependencies.
func readSetupCfg(s *summary, text string) {
	text = "\n" + commentLine().ReplaceAllString(text, "")
	headers := iniSection().FindAllStringSubmatch(text, -1)
	for i, section := range iniSection().Split(text, -1)[1:] {
		for _, entry := range iniEntry().FindAllStringSubmatch(dedent(section), -1) {
			if key := strings.ReplaceAll(strings.ToLower(entry[1]), "-", "_"); key == "cmdclass" || key == "setup_requires" {
				s.effects[effect{"its " + key + " " + runsAtBuild, entry[1]}] = versionConstraint().ReplaceAllString(entry[2], "")
			}
		}
		if name := headers[i][1]; strings.HasPrefix(name, "options") || name == "easy_install" {
			readRequirements(s, section)
		}
	}
}

// dedent removes the indentation of the first line from all lines.
func dedent(text string) string {
	text = strings.TrimLeft(text, "\n")
	indentation := text[:len(text)-len(strings.TrimLeft(text, " \t"))]
	return strings.ReplaceAll("\n"+text, "\n"+indentation, "\n")
}

// readRequirements finds the hosts in a requirements file. Like pip, it first joins continued lines and removes quotes.
func readRequirements(s *summary, text string) {
	text = pythonLineEnd().ReplaceAllString(text, "\n")
	// Comment lines go first, because a backslash at the end of one does not continue it.
	text = commentLine().ReplaceAllString(text, "")
	text = trailingComment().ReplaceAllString(strings.ReplaceAll(text, "\\\n", ""), "")
	for word := range strings.FieldsSeq(strings.NewReplacer(`"`, "", "'", "").Replace(text)) {
		if len(word) > 2 && word[0] == '-' && word[1] != '-' { // A short option can have its value attached.
			word = word[2:]
		}
		s.addHosts(word)
		s.addHosts(strings.ReplaceAll(word, `\`, ""))
	}
}

// pythonLineEnd matches the characters besides a newline that Python's splitlines treats as a line end.
var pythonLineEnd = lazyRegexp("[\v\f\x1c\x1d\x1e\u0085\u2028\u2029]")
