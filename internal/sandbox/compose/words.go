package compose

import (
	_ "crypto/sha256" // for an image's digest
	"regexp"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/distribution/reference"
)

// A form is what a word must look like to be safe on the engine's command line.
type form struct {
	pattern func() *regexp.Regexp
	advice  string
}

// newForm puts off compiling, since most commands never read a Compose file.
func newForm(pattern, advice string) form {
	return form{sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(?:` + pattern + `)$`) }), advice}
}

var (
	hostName     = newForm(`\w[\w.-]*`, "use letters, digits, dots, hyphens and underscores, and start with no dot or hyphen")
	userName     = newForm(`\w[\w.-]*(:\w[\w.-]*)?`, "write USER or USER:GROUP, as names or numbers")
	variableName = newForm(`[^-=#\s\pC][^=\s\pC]*`, "a variable's name has no space or =, and starts with no hyphen")
	absolutePath = newForm(`/\PC*`, "give an absolute path, on one line")
	mountTarget  = newForm(`/[^,:"'\pC]+`, "give an absolute path below /, on one line and with no comma, colon or quote")
)

func (f form) fits(word string) bool { return utf8.ValidString(word) && f.pattern().MatchString(word) }

func (c *checker) matching(key, word string, f form) string {
	if !f.fits(word) {
		c.refuse(key, word, "%q cannot be used: %s", word, f.advice)
	}
	return word
}

func (c *checker) optional(key, word string, f form) string {
	if word == "" {
		return ""
	}
	return c.matching(key, word, f)
}

func (c *checker) image() string {
	if c.config.Image == "" {
		c.refuse("image", "", "it is missing: name one")
	} else if _, err := reference.ParseNormalizedNamed(c.config.Image); err != nil || strings.HasPrefix(c.config.Image, "-") {
		c.refuse("image", "", "%q is no image: write NAME:TAG, with the name in lower case", c.config.Image)
	}
	return c.config.Image
}

// arguments refuses what no process can be given, or JSON would change. It quotes
// nothing, since they may be passwords.
func (c *checker) arguments(key string, list []string) []string {
	if text := strings.Join(list, " "); strings.ContainsRune(text, 0) || !utf8.ValidString(text) {
		c.refuse(key, "", "it holds a NUL, or bytes that are not UTF-8: remove them")
	}
	return list
}

// program checks an argument list that starts with a program's name.
func (c *checker) program(key string, list []string) []string {
	if len(list) > 0 && (strings.HasPrefix(list[0], "-") || strings.ContainsAny(list[0], "\r\n")) {
		c.refuse(key, "", "%q is no program: its name starts with no hyphen and holds no line break", list[0])
	}
	return c.arguments(key, list)
}
