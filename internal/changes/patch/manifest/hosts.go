package manifest

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// plainHTTP starts a host that is used without TLS, which is news even if the host is not.
const plainHTTP = "http://"

var publicRegistries = []string{
	"registry.npmjs.org", "jsr.io", "npm.jsr.io", "pypi.org", "crates.io", "rubygems.org", "packagist.org", "pub.dev", "conda.anaconda.org", "services.gradle.org", "repo.maven.apache.org",
}

// sameHosts are other names of one service.
var sameHosts = map[string]string{
	"registry.yarnpkg.com": "registry.npmjs.org", "files.pythonhosted.org": "pypi.org", "pypi.python.org": "pypi.org", "index.crates.io": "crates.io",
	"repo.packagist.org": "packagist.org", "pub.dartlang.org": "pub.dev", "codeload.github.com": "github.com", "api.github.com": "github.com",
}

// cratesIndex is how Cargo names crates.io. It makes no other repository on GitHub a known one.
const cratesIndex = "registry+https://github.com/rust-lang/crates.io-index"

// lazily keeps a pattern from being compiled at the start of every command.
func lazily(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

var (
	// Node takes any number of slashes or backslashes after http:, even none.
	address     = lazily(`(?i)(?:\b(https?):[/\\]*|\b([a-z][a-z0-9]*)://|^//)([^/?#]*)`)
	scpAddress  = lazily(`(?:^|[\s@+:"'])[\w.-]+@([\w-]+(?:\.[\w-]+)*\.[A-Za-z][\w-]*|\d+(?:\.\d+){3}):[\w~/]`)
	forgePrefix = lazily(`(?:^|[@\s"'])(github|gist|gitlab|bitbucket):\s*["']?[\w.-]+`)
	// shorthand is what npm takes for a repository on GitHub.
	shorthand   = lazily(`^[\w-][\w.-]*/[\w.-]+(?:#.*)?$`)
	quoted      = lazily(`"(?:[^"\\\n]|\\.)*"`)
	commentLine = lazily(`(?m)^[ \t]*#.*$`)
	comment     = lazily(`(?m)(?:^|\s)#.*$`)

	forges = map[string]string{"github": "github.com", "gist": "gist.github.com", "gitlab": "gitlab.com", "bitbucket": "bitbucket.org"}
	// asParsed drops what a URL parser does, and undoes the escapes of Yarn's __archiveUrl.
	asParsed = strings.NewReplacer("\t", "", "\n", "", "\r", "", "%3A%2F%2F", "://", "%3a%2f%2f", "://")
)

// addHosts notes the hosts in one value. An odd one is kept as it is spelt, and so is never a known one.
func (s *summary) addHosts(value string) {
	if value = asParsed.Replace(value); value == cratesIndex {
		s.hosts["crates.io"] = true
		return
	}
	if !strings.Contains(value, ":") && !strings.HasPrefix(value, "//") {
		return
	}
	addresses := address().FindAllStringSubmatch(value, -1)
	for _, match := range addresses {
		scheme, host := strings.ToLower(match[1]+match[2]), strings.ToLower(match[3])
		if before, _, odd := strings.Cut(host, `\`); odd && strings.Contains(host, "@") { // parsers differ on which side is the host
			s.hosts[before[strings.LastIndexByte(before, '@')+1:]+`\`] = true
		}
		host = host[strings.LastIndexByte(host, '@')+1:]
		if !strings.Contains(host, ":") && strings.Contains(value, "__archiveUrl=") {
			host, _, _ = strings.Cut(host, "%2f")
		}
		if name, rest, _ := strings.Cut(host, ":"); rest == "443" || scheme == "ssh" && strings.Trim(rest, "0123456789") != "" {
			host = name
		}
		if same, ok := sameHosts[host]; ok {
			host = same
		}
		if scheme == "http" {
			host = plainHTTP + host
		}
		if host != "" && scheme != "file" {
			s.hosts[host] = true
		}
	}
	if len(addresses) > 0 {
		return
	}
	for _, match := range scpAddress().FindAllStringSubmatch(value, -1) {
		s.hosts[strings.ToLower(match[1])] = true
	}
	for _, match := range forgePrefix().FindAllStringSubmatch(value, -1) {
		s.hosts[forges[match[1]]] = true
	}
}

// prose are the keys under which a lock file or a manifest has links for people.
var prose = []string{"funding", "deprecated", "homepage", "support", "authors", "description", "license", "extra", "suggest", "abandoned", "keywords", "engines", "scripts"}

// listsPackages reports whether the keys below this one are the names of packages, whatever they read like.
func listsPackages(key string) bool {
	key = strings.ToLower(key)
	return strings.HasSuffix(key, "dependencies") || strings.HasSuffix(key, "packages") ||
		slices.Contains([]string{"requires", "default", "develop", "overrides", "resolutions", "catalog", "sources", "repositories"}, key)
}

func readHosts(s *summary, document table) { s.addHostsBelow("", document) }

func (s *summary) addHostsBelow(key string, value any) {
	switch value := value.(type) {
	case string:
		s.addHosts(value)
	case []any:
		for _, item := range value {
			s.addHostsBelow("", item)
		}
	}
	for name, child := range tableOf(value) {
		// Dart's lock files have a package's address in its description.
		if slices.Contains(prose, name) && !listsPackages(key) && (name != "description" || tableOf(child) == nil) {
			continue
		}
		if spec, _ := child.(string); (listsPackages(key) || name == "resolved") && strings.Contains(spec, "/") && at(value, "link") != true && shorthand().MatchString(spec) {
			s.hosts[forges["github"]] = true
		}
		s.addHosts(name)
		s.addHostsBelow(name, child)
	}
}

// readHostsInText is for formats that have an address as a word, or in quotes.
func readHostsInText(s *summary, text string) error {
	for line := range strings.Lines(text) {
		if strings.HasPrefix(strings.TrimSpace(line), "#") {
			continue
		}
		line = quoted().ReplaceAllStringFunc(line, func(literal string) string {
			var value string
			if json.Unmarshal([]byte(literal), &value) != nil {
				return literal
			}
			s.addHosts(value)
			return " "
		})
		for word := range strings.FieldsSeq(strings.ReplaceAll(line, `\:`, ":")) {
			s.addHosts(strings.Trim(word, `"',`))
		}
	}
	return nil
}

func readYarnLock(s *summary, text string) error {
	if strings.Contains(text, "__metadata") {
		return parsed(parseYAML, readHosts)(s, text)
	}
	return readHostsInText(s, text)
}

// readRequirements joins lines and drops quotes, as pip does.
func readRequirements(s *summary, text string) error {
	text = commentLine().ReplaceAllString(strings.Map(asPythonsLineEnd, text), "") // which no backslash continues
	text = comment().ReplaceAllString(strings.ReplaceAll(text, "\\\n", ""), "")
	for word := range strings.FieldsSeq(strings.NewReplacer(`"`, "", "'", "").Replace(text)) {
		if len(word) > 2 && word[0] == '-' && word[1] != '-' { // a short option can have its value attached
			word = word[2:]
		}
		s.addHosts(word)
		s.addHosts(strings.ReplaceAll(word, `\`, ""))
	}
	return nil
}

func asPythonsLineEnd(r rune) rune {
	if strings.ContainsRune("\v\f\x1c\x1d\x1e\u0085\u2028\u2029", r) {
		return '\n'
	}
	return r
}
