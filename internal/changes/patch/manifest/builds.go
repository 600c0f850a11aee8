package manifest

import (
	"fmt"
	"slices"
	"strings"
)

const (
	runsAtBuild    = "runs at build time"
	steersInstalls = "it says how packages are installed, and from where"
)

func readCargoTOML(s *summary, document table) {
	for _, section := range []string{"package", "project"} {
		build := at(document, section, "build")
		if s.runs = append(s.runs, textsOf(build)...); build != false {
			s.watch(document, runsAtBuild, section, "build")
		}
		if document[section] != nil && (build == nil || build == true) {
			s.runs = append(s.runs, "build.rs")
		}
	}
	for _, key := range []string{"proc-macro", "proc_macro"} {
		s.watch(document, "makes the crate run at build time", "lib", key)
	}
	for key, value := range document {
		if listsPackages(key) || slices.Contains([]string{"target", "patch", "replace"}, key) {
			s.addHostsBelow("dependencies", value)
		}
	}
	s.addHostsBelow("dependencies", at(document, "workspace", "dependencies"))
}

// usualBuilders are the backends and packages that most Python projects are built with.
var usualBuilders = strings.Fields(`setuptools setuptools.build_meta setuptools-scm wheel hatchling hatchling.build hatch-vcs flit-core flit_core.buildapi
	poetry-core poetry.core.masonry.api pdm-backend pdm.backend uv-build uv_build maturin`)

var packageName = lazily(`^[\w.-]*`)

func readPyproject(s *summary, document table) {
	if backend, _ := at(document, "build-system", "build-backend").(string); !slices.Contains(usualBuilders, backend) {
		s.watch(document, runsAtBuild, "build-system", "build-backend")
		module, _, _ := strings.Cut(backend, ":")
		for _, folder := range textsOf(at(document, "build-system", "backend-path")) {
			file := folder + "/" + strings.ReplaceAll(module, ".", "/")
			s.runs = append(s.runs, file+".py", file+"/__init__.py")
		}
	}
	for _, requirement := range textsOf(at(document, "build-system", "requires")) {
		name := strings.ReplaceAll(strings.ToLower(packageName().FindString(strings.TrimSpace(requirement))), "_", "-")
		if !slices.Contains(usualBuilders, name) {
			s.effects[effect{fmt.Sprintf("its build requirement %.60s %s", name, runsAtBuild), name}] = ""
		}
	}
	for _, keys := range []string{"build-system backend-path", "tool setuptools cmdclass", "tool poetry build", "tool pdm build custom-hook", "tool hatch build hooks", "tool hatch metadata hooks"} {
		s.watch(document, runsAtBuild, strings.Fields(keys)...)
	}
	for target := range tableOf(at(document, "tool", "hatch", "build", "targets")) {
		s.watch(document, runsAtBuild, "tool", "hatch", "build", "targets", target, "hooks")
	}
	for name := range tableOf(at(document, "tool", "pdm", "scripts")) {
		if strings.HasPrefix(name, "pre_") || strings.HasPrefix(name, "post_") {
			s.watch(document, "runs by itself", "tool", "pdm", "scripts", name)
		}
	}
	for _, keys := range []string{"tool poetry build", "tool poetry build script", "tool pdm build custom-hook", "tool hatch build hooks custom path"} {
		s.runs = append(s.runs, textsOf(at(document, strings.Fields(keys)...))...)
	}
	for _, keys := range []string{
		"build-system", "project dependencies", "project optional-dependencies", "dependency-groups", "tool uv", "tool pdm source", "tool pdm dev-dependencies",
		"tool poetry source", "tool poetry dependencies", "tool poetry dev-dependencies", "tool poetry group",
	} {
		s.addHostsBelow("dependencies", at(document, strings.Fields(keys)...))
	}
}

var (
	// iniEntry is a key with the lines that continue it.
	iniEntry   = lazily(`(?m)^([\w.-]+)[ \t]*[=:](.*(?:\n+[ \t]+.*)*)`)
	iniSection = lazily(`(?m)^\[(.*)\]`)
)

func readSetupCfg(s *summary, text string) error {
	text = "\n" + commentLine().ReplaceAllString(text, "")
	headers := iniSection().FindAllStringSubmatch(text, -1)
	for i, section := range iniSection().Split(text, -1)[1:] {
		for _, entry := range iniEntry().FindAllStringSubmatch(dedented(section), -1) {
			if key := strings.ReplaceAll(strings.ToLower(entry[1]), "-", "_"); key == "cmdclass" || key == "setup_requires" {
				s.effects[effect{"its " + key + " " + runsAtBuild, entry[1]}] = versionNumber().ReplaceAllString(entry[2], "")
			}
		}
		if name := headers[i][1]; strings.HasPrefix(name, "options") || name == "easy_install" {
			if err := readRequirements(s, section); err != nil {
				return err
			}
		}
	}
	return nil
}

// dedented takes the first line's indentation off all lines.
func dedented(text string) string {
	text = strings.TrimLeft(text, "\n")
	indentation := text[:len(text)-len(strings.TrimLeft(text, " \t"))]
	return strings.ReplaceAll("\n"+text, "\n"+indentation, "\n")
}

// harmlessSettings change neither what runs nor where it comes from. They are spelt without case, hyphens or underscores.
var harmlessSettings = strings.Fields(`saveexact saveprefix enginestrict fund audit auditlevel loglevel progress color updatenotifier legacypeerdeps strictpeerdependencies
	autoinstallpeers shamefullyhoist hoist linkworkspacepackages preferworkspacepackages ignoreworkspacerootcheck resolutionmode nodelinker lockfileversion preferoffline
	fetchretries fetchtimeout networktimeout timeout gittagversion tagversionprefix enabletelemetry enableglobalcache compressionlevel defaultsemverrangeprefix
	shellemulator catalogmode usenodeversion requiredversion inproject jobs bundlejobs bundleretry`)

func isHarmless(key string) bool {
	return slices.Contains(harmlessSettings, strings.ToLower(strings.NewReplacer("-", "", "_", "").Replace(key)))
}

var plainSetting = lazily(`^([\w-]+)[ \t]*[=: ][ \t]*(?:[\w.^~>=-]*|"[\w.^~>=-]*"|'[\w.^~>=-]*')$`)

// readSettings keeps every line that it does not know as harmless. So taking one out, such as ignore-scripts, is a change too.
func readSettings(s *summary, text string) error {
	var kept strings.Builder
	for line := range strings.Lines(text) {
		trimmed := strings.TrimSpace(line)
		if setting := plainSetting().FindStringSubmatch(trimmed); trimmed != "" && trimmed[0] != '#' && trimmed[0] != ';' && (setting == nil || !isHarmless(setting[1])) {
			kept.WriteString(strings.TrimRight(line, " \t\n") + "\n")
		}
	}
	s.effects[effect{why: steersInstalls}] = kept.String()
	return nil
}
