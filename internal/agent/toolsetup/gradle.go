package toolsetup

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/agent/home"
)

const gradlePropertiesFile = ".gradle/gradle.properties"

// These lines surround Sandstile's properties. The leading empty line ends any preceding line that has
// a trailing backslash.
const (
	gradleBegin = "\n\n# Sandstile writes the lines from here on for each session.\n"
	gradleEnd   = "# Sandstile's lines end here.\n"
)

var gradleSection = regexp.MustCompile(regexp.QuoteMeta(gradleBegin) + `(systemProp\.https?\.proxy.*\n)*` + regexp.QuoteMeta(gradleEnd))

// setGradleProperties appends lines to the user's Gradle properties in the home dir, where they
// override earlier ones. It removes the lines of a previous call.
func setGradleProperties(dir, lines string) error {
	return home.EditFile(dir, gradlePropertiesFile, 0o600, func(existing []byte) ([]byte, error) {
		if at := gradleSection.FindIndex(existing); at != nil {
			var gap []byte
			if at[1] < len(existing) { // The user has added lines after Sandstile's.
				gap = []byte("\n\n")
			}
			existing = slices.Concat(existing[:at[0]], gap, existing[at[1]:])
		}
		if lines == "" {
			return existing, nil
		}
		return slices.Concat(existing, []byte(gradleBegin+lines+gradleEnd)), nil
	})
}

// gradleProperties returns the properties with the proxy's login. Gradle takes the address from the
// JVM's options.
func gradleProperties(proxy *url.URL) string {
	// A session's proxy URL has a login, and that login needs no escaping.
	if !environment.IsProxyURL(proxy.String()) {
		return ""
	}
	var text strings.Builder
	password, _ := proxy.User.Password()
	for _, scheme := range proxySchemes {
		fmt.Fprintf(&text, "systemProp.%s.proxyUser=%s\nsystemProp.%[1]s.proxyPassword=%[3]s\n", scheme, proxy.User.Username(), password)
	}
	return text.String()
}
