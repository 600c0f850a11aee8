// Package registries finds the package registries that a repository needs, so that `sandstile run`
// can offer to allow downloads from them.
//
// A registry's host comes from the table of ecosystems, from the settings of the user's own tools,
// or from a URL in the repository. The repository's authors chose that URL, so such a host is
// untrusted and is returned apart from the others. Start with [Detect].
package registries

import (
	"context"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/allowlist"
)

const (
	// maxBytes limits how much is read of all lock files together.
	maxBytes = 32 << 20
	// maxUntrusted keeps the repository's own hosts few enough for a person to check each one.
	maxUntrusted = 10
)

// A Registry is a host from which a repository downloads packages.
type Registry struct {
	// Rule allows reads from that one host.
	Rule allowlist.Rule
	// Source says where the host was found: a file's slash path in the repository, or the name of
	// one of the user's settings.
	Source string
}

// Detect returns the registries that a repository's lock files need. The trusted ones come from
// the table or from the user's settings, and the untrusted ones only from the repository's text.
// Files nearer to the top come first, and no rule appears twice. What cannot be read is ignored.
func Detect(ctx context.Context, repository string) (trusted, untrusted []Registry) {
	lockFiles := findLockFiles(repository)
	seen := map[*ecosystem]bool{}
	for _, file := range lockFiles {
		e := ecosystemOf(file)
		if seen[e] {
			continue
		}
		seen[e] = true
		for _, host := range e.hosts {
			trusted = addRegistry(trusted, host, file)
		}
		for _, setting := range e.settings {
			for _, url := range findURLs(setting.read(ctx), setting.urls) {
				trusted = addRegistry(trusted, url, setting.source())
			}
		}
	}

	return trusted, findUntrusted(repository, lockFiles, trusted)
}

// findUntrusted returns the hosts of the download URLs in a repository's lock files, except for the trusted ones.
func findUntrusted(repository string, lockFiles []string, trusted []Registry) []Registry {
	all, remaining := slices.Clone(trusted), maxBytes
	for _, file := range lockFiles {
		pattern := ecosystemOf(file).urls
		if pattern == nil {
			continue
		}
		text := readWholeLines(filepath.Join(repository, file), remaining)
		remaining -= len(text)
		for _, url := range findURLs(text, pattern) {
			all = addRegistry(all, url, file)
			if len(all) == len(trusted)+maxUntrusted {
				return all[len(trusted):]
			}
		}
	}
	return all[len(trusted):]
}

// addRegistry appends the host of a URL that has no path, unless list has it already. It skips a
// wildcard, an IP address and a reserved name, so that the rule allows exactly one host and the
// guard does not refuse it.
func addRegistry(list []Registry, url, source string) []Registry {
	const httpsPort = 443
	hostAndPort := url[strings.LastIndexAny(url, "/@")+1:] // This drops the scheme and any login.
	target, err := allowlist.ParseTarget(hostAndPort, httpsPort)
	if err != nil {
		return list
	}
	var guard allowlist.Guard
	if _, isAddr := target.Host.Addr(); isAddr || guard.CheckHost(target.Host) != nil {
		return list
	}
	rule := allowlist.RuleFor(target).Reads()
	if slices.ContainsFunc(list, func(r Registry) bool { return r.Rule == rule }) {
		return list
	}
	return append(list, Registry{rule, source})
}

// findURLs returns the first group of each match of pattern.
func findURLs(text []byte, pattern *regexp.Regexp) (urls []string) {
	for _, match := range pattern.FindAllSubmatch(text, -1) {
		urls = append(urls, string(match[1]))
	}
	return urls
}
