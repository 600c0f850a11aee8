// Package registries says which package registries a repository needs.
//
// A lock file is a stranger's text, so only its name counts. Every host comes
// from the table.
package registries

import (
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

const (
	maxDepth   = 3 // of folders beneath the top
	maxFolders = 2000
	maxEntries = 5000 // in each
)

// A Registry is what one lock file needs.
type Registry struct {
	Rules    []string
	LockFile string // its slash path in the repository
}

// Implied returns the registries of a repository's lock files, nearest to the top
// first, and no rule twice. What cannot be read implies nothing.
func Implied(repository string) (implied []Registry) {
	var offered []string
	for file := range filesNearTop(repository) {
		rules := slices.DeleteFunc(hostsFor(path.Base(file)), func(host string) bool { return slices.Contains(offered, host) })
		if len(rules) > 0 {
			implied, offered = append(implied, Registry{Rules: rules, LockFile: file}), append(offered, rules...)
		}
	}
	return implied
}

func hostsFor(name string) []string {
	for _, e := range ecosystems {
		for _, pattern := range e.lockFiles {
			if matched, _ := path.Match(pattern, name); matched {
				return slices.Clone(e.hosts)
			}
		}
	}
	return nil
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
