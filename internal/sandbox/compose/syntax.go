package compose

import (
	_ "crypto/sha256" // Parsing an image's digest needs this hash.
	"regexp"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/distribution/reference"
)

// A syntax is the pattern that a value must match to be safe on the engine's command line.
type syntax struct {
	pattern func() *regexp.Regexp
	advice  string
}

// newSyntax compiles its pattern on first use, because most commands never read a Compose file.
func newSyntax(pattern, advice string) syntax {
	compile := func() *regexp.Regexp { return regexp.MustCompile(`^(?:` + pattern + `)$`) }
	return syntax{pattern: sync.OnceValue(compile), advice: advice}
}

var (
	hostName     = newSyntax(`\w[\w.-]*`, "use letters, digits, dots, hyphens and underscores, and start with no dot or hyphen")
	userName     = newSyntax(`\w[\w.-]*(:\w[\w.-]*)?`, "write USER or USER:GROUP, as names or numbers")
	variableName = newSyntax(`[^-=#\s\pC][^=\s\pC]*`, "a variable's name has no space or =, and starts with no hyphen")
	absolutePath = newSyntax(`/\PC*`, "give an absolute path, on one line")
	mountTarget  = newSyntax(`/[^,:"'\pC]+`, "give an absolute path below /, on one line and with no comma, colon or quote")
)

func (s syntax) matches(value string) bool {
	return utf8.ValidString(value) && s.pattern().MatchString(value)
}

// checkSyntax refuses a value that does not match. Like the other checks in this file, it returns the
// value either way.
func (c *serviceChecker) checkSyntax(key, value string, s syntax) string {
	if !s.matches(value) {
		c.refuse(key, value, "%q cannot be used: %s", value, s.advice)
	}
	return value
}

// checkOptional is like checkSyntax, but accepts an empty value.
func (c *serviceChecker) checkOptional(key, value string, s syntax) string {
	if value == "" {
		return ""
	}
	return c.checkSyntax(key, value, s)
}

func (c *serviceChecker) checkImage() string {
	if c.config.Image == "" {
		c.refuse("image", "", "it is missing: name one")
	} else if _, err := reference.ParseNormalizedNamed(c.config.Image); err != nil || strings.HasPrefix(c.config.Image, "-") {
		c.refuse("image", "", "%q is no image: write NAME:TAG, with the name in lower case", c.config.Image)
	}
	return c.config.Image
}

// checkArguments refuses a NUL, which no process can be given, and invalid UTF-8, which JSON would
// change. The error does not quote the arguments, because they may contain passwords.
func (c *serviceChecker) checkArguments(key string, list []string) []string {
	if text := strings.Join(list, " "); strings.ContainsRune(text, 0) || !utf8.ValidString(text) {
		c.refuse(key, "", "it holds a NUL, or bytes that are not UTF-8: remove them")
	}
	return list
}

// checkCommand checks an argument list that starts with a program's name.
func (c *serviceChecker) checkCommand(key string, list []string) []string {
	if len(list) > 0 && (strings.HasPrefix(list[0], "-") || strings.ContainsAny(list[0], "\r\n")) {
		c.refuse(key, "", "%q is no program: its name starts with no hyphen and holds no line break", list[0])
	}
	return c.checkArguments(key, list)
}
