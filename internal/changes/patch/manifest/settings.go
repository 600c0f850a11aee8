package manifest

import (
	"slices"
	"strings"
)

// harmlessSettings change neither what runs nor where it comes from. They are listed in lower case, without hyphens or underscores.
var harmlessSettings = strings.Fields(`saveexact saveprefix enginestrict fund audit auditlevel loglevel progress color updatenotifier legacypeerdeps strictpeerdependencies
	autoinstallpeers shamefullyhoist hoist linkworkspacepackages preferworkspacepackages ignoreworkspacerootcheck resolutionmode nodelinker lockfileversion preferoffline
	fetchretries fetchtimeout networktimeout timeout gittagversion tagversionprefix enabletelemetry enableglobalcache compressionlevel defaultsemverrangeprefix
	shellemulator catalogmode usenodeversion requiredversion inproject jobs bundlejobs bundleretry`)

func isHarmless(key string) bool {
	return slices.Contains(harmlessSettings, strings.ToLower(strings.NewReplacer("-", "", "_", "").Replace(key)))
}

// simpleSetting matches a line with a key and a value that cannot be a path, a URL or a command.
var simpleSetting = lazyRegexp(`^([\w-]+)[ \t]*[=: ][ \t]*(?:[\w.^~>=-]*|"[\w.^~>=-]*"|'[\w.^~>=-]*')$`)

// readSettings reads a package manager's configuration, such as .npmrc. Every line that is not known to be harmless
// must stay the same. So removing a line, such as ignore-scripts, needs consent too.
func readSettings(s *summary, text string) {
	var relevant strings.Builder
	for line := range strings.Lines(text) {
		trimmed := strings.TrimSpace(line)
		if trimmed == "" || trimmed[0] == '#' || trimmed[0] == ';' {
			continue
		}
		if setting := simpleSetting().FindStringSubmatch(trimmed); setting == nil || !isHarmless(setting[1]) {
			relevant.WriteString(strings.TrimRight(line, " \t\n") + "\n")
		}
	}
	s.effects[effect{why: controlsInstalls}] = relevant.String()
}
