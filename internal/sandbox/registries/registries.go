// Package registries finds the package registries that a repository needs, so that `sandstile run`
// can offer to allow downloads from them.
//
// A registry's host comes from the table of ecosystems, from the settings of the user's own tools,
// or from a URL in the repository. The repository's authors chose that URL, so such a host is
// untrusted and is returned apart from the others. Start with [Detect].
package registries

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"os"
	"path"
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

// These limit the search for lock files.
const (
	maxDepth            = 3
	maxFolders          = 2000
	maxEntriesPerFolder = 5000
)

// skippedFolders hold other people's code or build output. Hidden folders are skipped too.
var skippedFolders = []string{"node_modules", "bower_components", "vendor", "third_party", "venv", "site-packages", "target", "build", "dist", "testdata", "fixtures"}

// findLockFiles returns the slash paths of the files that belong to an ecosystem, breadth first. It
// follows no link to a folder.
func findLockFiles(repository string) (files []string) {
	folders := []string{"."}
	for i := 0; i < len(folders); i++ { // The slice grows during the loop.
		for _, entry := range readFolder(filepath.Join(repository, folders[i])) {
			name := path.Join(folders[i], entry.Name())
			skipped := strings.HasPrefix(entry.Name(), ".") || slices.Contains(skippedFolders, entry.Name())
			switch {
			case !entry.IsDir() && ecosystemOf(name) != nil:
				files = append(files, name)
			case entry.IsDir() && !skipped && strings.Count(name, "/") < maxDepth && len(folders) < maxFolders:
				folders = append(folders, name)
			}
		}
	}
	return files
}

// readFolder returns up to maxEntriesPerFolder entries, sorted by name. It ignores errors.
func readFolder(folder string) []fs.DirEntry {
	file, err := os.Open(folder)
	if err != nil {
		return nil
	}
	defer file.Close()
	entries, _ := file.ReadDir(maxEntriesPerFolder)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries
}

// readWholeLines returns up to limit bytes of a file. It drops a line that the limit cuts, because
// half a URL names another host. It reads only a regular file, because a link could lead to a
// device or to one of the user's own files.
func readWholeLines(name string, limit int) []byte {
	if info, err := os.Lstat(name); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.Open(name)
	if err != nil {
		return nil
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, int64(limit)))
	if len(text) == limit {
		return text[:bytes.LastIndexByte(text, '\n')+1]
	}
	return text
}
