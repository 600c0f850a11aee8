package manifest

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
)

// insecurePrefix marks a host that is used without TLS. That needs consent even if the host itself is not new.
const insecurePrefix = "http://"

// publicRegistries are the default registries of the package managers.
var publicRegistries = []string{
	"registry.npmjs.org", "jsr.io", "npm.jsr.io", "pypi.org", "crates.io", "rubygems.org", "packagist.org", "pub.dev", "conda.anaconda.org", "services.gradle.org", "repo.maven.apache.org",
}

// hostAliases maps other host names of a service to its main one.
var hostAliases = map[string]string{
	"registry.yarnpkg.com": "registry.npmjs.org", "files.pythonhosted.org": "pypi.org", "pypi.python.org": "pypi.org", "index.crates.io": "crates.io",
	"repo.packagist.org": "packagist.org", "pub.dartlang.org": "pub.dev", "codeload.github.com": "github.com", "api.github.com": "github.com",
}

// cratesIndex is how Cargo names crates.io. It must not count as a use of github.com, or any repository there would pass.
const cratesIndex = "registry+https://github.com/rust-lang/crates.io-index"

var (
	// urlPattern matches a scheme and an authority. Node accepts any number of slashes or backslashes after "http:", even none.
	urlPattern  = lazyRegexp(`(?i)(?:\b(https?):[/\\]*|\b([a-z][a-z0-9]*)://|^//)([^/?#]*)`)
	scpAddress  = lazyRegexp(`(?:^|[\s@+:"'])[\w.-]+@([\w-]+(?:\.[\w-]+)*\.[A-Za-z][\w-]*|\d+(?:\.\d+){3}):[\w~/]`)
	forgePrefix = lazyRegexp(`(?:^|[@\s"'])(github|gist|gitlab|bitbucket):\s*["']?[\w.-]+`)
	// githubShorthand matches owner/name, which npm takes for a repository on GitHub.
	githubShorthand = lazyRegexp(`^[\w-][\w.-]*/[\w.-]+(?:#.*)?$`)
	quotedString    = lazyRegexp(`"(?:[^"\\\n]|\\.)*"`)
	commentLine     = lazyRegexp(`(?m)^[ \t]*#.*$`)
	trailingComment = lazyRegexp(`(?m)(?:^|\s)#.*$`)

	forges = map[string]string{"github": "github.com", "gist": "gist.github.com", "gitlab": "gitlab.com", "bitbucket": "bitbucket.org"}
	// urlNormalizer removes the white space that URL parsers ignore, and unescapes the scheme in Yarn's __archiveUrl.
	urlNormalizer = strings.NewReplacer("\t", "", "\n", "", "\r", "", "%3A%2F%2F", "://", "%3a%2f%2f", "://")
)

// addHosts records the hosts in one string. A host with an unusual spelling is recorded as it is spelt, so it never equals a known one.
func (s *summary) addHosts(value string) {
	value = urlNormalizer.Replace(value)
	if value == cratesIndex {
		s.hosts["crates.io"] = true
		return
	}
	if !strings.Contains(value, ":") && !strings.HasPrefix(value, "//") {
		return
	}
	urls := urlPattern().FindAllStringSubmatch(value, -1)
	for _, match := range urls {
		s.addURLHost(strings.ToLower(match[1]+match[2]), strings.ToLower(match[3]), strings.Contains(value, "__archiveUrl="))
	}
	if len(urls) > 0 {
		return
	}
	for _, match := range scpAddress().FindAllStringSubmatch(value, -1) {
		s.hosts[strings.ToLower(match[1])] = true
	}
	for _, match := range forgePrefix().FindAllStringSubmatch(value, -1) {
		s.hosts[forges[match[1]]] = true
	}
}

// addURLHost records the host in a URL's authority. If isEscaped is set, the authority may be followed by a percent-encoded path.
func (s *summary) addURLHost(scheme, authority string, isEscaped bool) {
	stripUser := func(text string) string { return text[strings.LastIndexByte(text, '@')+1:] }
	// URL parsers disagree on which side of a backslash is the host, so both are recorded.
	if before, _, ok := strings.Cut(authority, `\`); ok && strings.Contains(authority, "@") {
		s.hosts[stripUser(before)+`\`] = true
	}
	host := stripUser(authority)
	if isEscaped && !strings.Contains(host, ":") {
		host, _, _ = strings.Cut(host, "%2f")
	}
	// In an ssh URL, npm also accepts a path after the colon.
	if name, port, _ := strings.Cut(host, ":"); port == "443" || scheme == "ssh" && strings.Trim(port, "0123456789") != "" {
		host = name
	}
	host = cmp.Or(hostAliases[host], host)
	if scheme == "http" {
		host = insecurePrefix + host
	}
	if host != "" && scheme != "file" {
		s.hosts[host] = true
	}
}

// informationalKeys are the keys under which a lock file or a manifest has links that are only for people.
var informationalKeys = []string{"funding", "deprecated", "homepage", "support", "authors", "description", "license", "extra", "suggest", "abandoned", "keywords", "engines", "scripts"}

// listsPackages reports whether the keys below key are package names. A package may be called "funding", like an informational key.
func listsPackages(key string) bool {
	key = strings.ToLower(key)
	return strings.HasSuffix(key, "dependencies") || strings.HasSuffix(key, "packages") ||
		slices.Contains([]string{"requires", "default", "develop", "overrides", "resolutions", "catalog", "sources", "repositories"}, key)
}

// readHosts records the hosts anywhere in a document.
func readHosts(s *summary, document table) { s.addHostsBelow("", document) }

// addHostsBelow records the hosts in a value, which is stored under key, and in all of its children.
func (s *summary) addHostsBelow(key string, value any) {
	switch value := value.(type) {
	case string:
		s.addHosts(value)
	case []any:
		for _, item := range value {
			s.addHostsBelow("", item)
		}
	}
	for name, child := range asTable(value) {
		// Dart's lock files have a package's URL in a table named description.
		isDartDescription := name == "description" && asTable(child) != nil
		if slices.Contains(informationalKeys, name) && !listsPackages(key) && !isDartDescription {
			continue
		}
		spec, _ := child.(string)
		isPackageSpec := (listsPackages(key) || name == "resolved") && lookup(value, "link") != true // A link is a local path.
		if isPackageSpec && strings.Contains(spec, "/") && githubShorthand().MatchString(spec) {
			s.hosts[forges["github"]] = true
		}
		s.addHosts(name)
		s.addHostsBelow(name, child)
	}
}

// readHostsInText records the hosts in a line-based format, where a URL is a word or a quoted string.
func readHostsInText(s *summary, text string) {
	for line := range strings.Lines(text) {
		if strings.HasPrefix(strings.TrimSpace(line), "#") {
			continue
		}
		line = quotedString().ReplaceAllStringFunc(line, func(literal string) string {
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
}
