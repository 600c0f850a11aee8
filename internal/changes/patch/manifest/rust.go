package manifest

import (
	"slices"
	"strings"
)

// readCargoTOML finds the build script, procedural macros and the hosts of dependencies.
func readCargoTOML(s *summary, document table) {
	for _, section := range []string{"package", "project"} {
		build := lookup(document, section, "build")
		s.filesRun = append(s.filesRun, asStrings(build)...)
		if build != false {
			s.watch(document, runsAtBuild, section, "build")
		}
		// Unless the setting says otherwise, Cargo runs build.rs.
		if document[section] != nil && (build == nil || build == true) {
			s.filesRun = append(s.filesRun, "build.rs")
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
	s.addHostsBelow("dependencies", lookup(document, "workspace", "dependencies"))
}

var (
	rustToken = lazyRegexp(`(?s)"(?:[^"\\]|\\.)*"|//[^\n]*|\s+|\w+|.`)
	// rustUnsupported matches the syntax that rustToken would misread: a raw string, a block comment, or a quote as a character.
	rustUnsupported = lazyRegexp(`\b[bc]?r[#"]|/\*|'\\?"'`)
)

// normalizeRust removes version numbers. It also removes comments and layout, if it can reliably tell those from strings.
func normalizeRust(text string) string {
	text = normalizeVersions(text)
	if rustUnsupported().MatchString(text) {
		return text
	}
	tokens := slices.DeleteFunc(rustToken().FindAllString(text, -1), func(token string) bool {
		return strings.HasPrefix(token, "//") || strings.TrimSpace(token) == ""
	})
	return strings.Join(tokens, " ")
}
