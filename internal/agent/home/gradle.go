package home

import (
	"regexp"
	"slices"
)

const gradleProperties = ".gradle/gradle.properties"

// The lines around our properties. The first is empty, to end a line of theirs that has
// a backslash at its end.
const (
	gradleBegin = "\n\n# Sandstile writes the lines from here on for each session.\n"
	gradleEnd   = "# Sandstile's lines end here.\n"
)

var gradleSection = regexp.MustCompile(regexp.QuoteMeta(gradleBegin) + `(systemProp\.https?\.proxy.*\n)*` + regexp.QuoteMeta(gradleEnd))

// SetGradleProperties puts lines about the proxy at the end of the user's properties for
// Gradle in dir, where they outrank the others. Those of an earlier call are removed.
func SetGradleProperties(dir, lines string) error {
	return edit(dir, gradleProperties, 0o600, func(theirs []byte) ([]byte, error) {
		if at := gradleSection.FindIndex(theirs); at != nil {
			var gap []byte
			if at[1] < len(theirs) { // they have added lines after ours
				gap = []byte("\n\n")
			}
			theirs = slices.Concat(theirs[:at[0]], gap, theirs[at[1]:])
		}
		if lines == "" {
			return theirs, nil
		}
		return slices.Concat(theirs, []byte(gradleBegin+lines+gradleEnd)), nil
	})
}
