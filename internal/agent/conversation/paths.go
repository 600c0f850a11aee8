package conversation

import (
	"path"
	"slices"
	"strings"
)

// Paths says which files under a home belong to a conversation. Each path is a pattern for [path.Match]
// that names a file, or a folder with all that is in it.
type Paths struct {
	Include   []string   `json:"include,omitempty"`
	Exclude   []string   `json:"exclude,omitempty"`
	Databases []Database `json:"databases,omitempty"`
}

// Keeping returns p together with the earlier paths that it lacks, so that an archive which was packed with
// those can still be unpacked. The exclusions stay those of p.
func (p Paths) Keeping(earlier Paths) Paths {
	p.Include = slices.Compact(slices.Sorted(slices.Values(slices.Concat(p.Include, earlier.Include))))
	for _, database := range earlier.Databases {
		if !p.isDatabase(database.Path) {
			p.Databases = append(slices.Clip(p.Databases), database)
		}
	}
	return p
}

func (p Paths) has(name string) bool { return p.isDatabase(name) || p.hasPlainFile(name) }

func (p Paths) isDatabase(name string) bool {
	return slices.ContainsFunc(p.Databases, func(database Database) bool { return database.Path == name })
}

// hasPlainFile reports whether a file is stored as it is. A database is not, and neither are SQLite's files
// beside it, which would bring back what was scrubbed.
func (p Paths) hasPlainFile(name string) bool {
	for _, suffix := range []string{"-wal", "-shm", "-journal"} {
		if p.isDatabase(strings.TrimSuffix(name, suffix)) {
			return false
		}
	}
	return covers(p.Include, name) && !covers(p.Exclude, name)
}

func (p Paths) mayHaveFilesIn(folder string) bool {
	return !covers(p.Exclude, folder) && slices.ContainsFunc(p.Include, func(pattern string) bool { return startAlike(pattern, folder) })
}

// covers reports whether a pattern matches name, or one of the folders that it is in.
func covers(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		return strings.Count(pattern, "/") <= strings.Count(name, "/") && startAlike(pattern, name)
	})
}

// startAlike reports whether pattern matches name in all the parts that both have.
func startAlike(pattern, name string) bool {
	patterns, names := strings.Split(pattern, "/"), strings.Split(name, "/")
	for i := range min(len(patterns), len(names)) {
		if matches, _ := path.Match(patterns[i], names[i]); !matches {
			return false
		}
	}
	return true
}
