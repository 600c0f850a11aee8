// Package registries says which package registries a repository needs.
//
// A host comes from the table, from the settings of the user's own tools, or from a URL in
// the repository. The last kind is a stranger's text, so it is kept apart from the others.
package registries

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/allowlist"
)

const (
	maxDepth   = 3 // of folders beneath the top
	maxFolders = 2000
	maxEntries = 5000     // in each
	maxBytes   = 32 << 20 // that are read of all lock files together
	// maxNamed keeps a repository's own hosts few enough that a person can look at each.
	maxNamed = 10
)

// A Registry is a host from which a repository downloads.
type Registry struct {
	Rule   allowlist.Rule // for the reads of that one host
	Source string         // a file's slash path in the repository, or the name of a user's setting
}

// Implied returns the registries of a repository's lock files, nearest to the top first,
// and no rule twice. Those in known come from the table or from the user's settings. Those
// in named come from the repository's text alone. What cannot be read implies nothing.
func Implied(ctx context.Context, repository string) (known, named []Registry) {
	var files []string
	var seen []*ecosystem
	for file := range filesNearTop(repository) {
		e := ecosystemOf(file)
		if e == nil {
			continue
		}
		if files = append(files, file); slices.Contains(seen, e) {
			continue
		}
		seen = append(seen, e)
		for _, host := range e.hosts {
			known = add(known, host, file)
		}
		for _, s := range e.settings {
			for url := range urlsIn(s.read(ctx), s.urls) {
				known = add(known, url, s.source())
			}
		}
	}

	all := slices.Clone(known)
	for file, url := range urlsInFiles(repository, files) {
		if all = add(all, url, file); len(all) == len(known)+maxNamed {
			break
		}
	}
	return known, all[len(known):]
}

func ecosystemOf(file string) *ecosystem {
	for _, e := range ecosystems {
		for _, pattern := range e.files {
			if matched, _ := path.Match(pattern, path.Base(file)); matched {
				return e
			}
		}
	}
	return nil
}

// add adds the host of a URL that has no path. It leaves out a wildcard, an address and a
// reserved name, so the rule opens one host, and no guard refuses it.
func add(list []Registry, url, source string) []Registry {
	const httpsPort = 443
	authority := url[strings.LastIndexAny(url, "/@")+1:] // without the scheme and any login
	target, err := allowlist.ParseTarget(authority, httpsPort)
	if _, literal := target.Host.Addr(); err != nil || literal || (allowlist.Guard{}).CheckHost(target.Host) != nil {
		return list
	}
	rule := allowlist.RuleFor(target).Reads()
	if slices.ContainsFunc(list, func(r Registry) bool { return r.Rule == rule }) {
		return list
	}
	return append(list, Registry{rule, source})
}

func urlsIn(text []byte, urls *regexp.Regexp) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, match := range urls.FindAllSubmatch(text, -1) {
			if !yield(string(match[1])) {
				return
			}
		}
	}
}

// urlsInFiles yields each URL with its file.
func urlsInFiles(repository string, files []string) iter.Seq2[string, string] {
	return func(yield func(file, url string) bool) {
		left := maxBytes
		for _, file := range files {
			urls := ecosystemOf(file).urls
			if urls == nil {
				continue
			}
			text := readStart(filepath.Join(repository, file), left)
			left -= len(text)
			for url := range urlsIn(text, urls) {
				if !yield(file, url) {
					return
				}
			}
		}
	}
}

// readStart returns the whole lines within limit, since a URL that is cut names another host.
// It reads only a regular file: a link could lead to a device, or to a file of the user's.
func readStart(name string, limit int) []byte {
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

// filesNearTop follows no link to a folder.
func filesNearTop(repository string) iter.Seq[string] {
	return func(yield func(string) bool) {
		folders := []string{"."}
		for i := 0; i < len(folders); i++ {
			for _, entry := range entriesOf(filepath.Join(repository, folders[i])) {
				switch name := path.Join(folders[i], entry.Name()); {
				case !entry.IsDir():
					if !yield(name) {
						return
					}
				case strings.HasPrefix(entry.Name(), "."), slices.Contains(foreignFolders, entry.Name()):
				case strings.Count(name, "/") < maxDepth && len(folders) < maxFolders:
					folders = append(folders, name)
				}
			}
		}
	}
}

func entriesOf(folder string) []fs.DirEntry {
	file, err := os.Open(folder)
	if err != nil {
		return nil
	}
	defer file.Close()
	entries, _ := file.ReadDir(maxEntries)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries
}
