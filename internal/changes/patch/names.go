package patch

import (
	"iter"
	"regexp"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/sandstile/sandstile/internal/changes/git"
)

// A repository is checked out on every system, so a name is judged by all that it may mean.

const (
	maxPath = 4096
	maxPart = 255
)

var (
	startsAtRoot = regexp.MustCompile(`^([/\\]|[A-Za-z]:)`)
	gitFolder    = regexp.MustCompile(`^(\.git|git~\d+)$`)
	modulesFile  = regexp.MustCompile(`^(\.gitmodules|gitmod~\d|gi7eba~\d)$`)
)

// unsafeName returns why no file may have that path, or "".
func unsafeName(name string) string {
	if startsAtRoot.MatchString(name) {
		return outside
	}
	for part := range strings.SplitSeq(name, "/") {
		if part == "" || part == "." || len(part) > maxPart || len(name) > maxPath || strings.ContainsRune(part, 0) {
			return "no file can have that path"
		}
	}
	for part := range strings.SplitSeq(fold(name), "/") {
		switch {
		case part == "..":
			return outside
		case gitFolder.MatchString(part):
			return "it is inside .git, or would be on Windows or macOS"
		}
	}
	return ""
}

const outside = "it is outside the repository"

// fold returns the same for all paths that some system takes for one.
func fold(name string) string {
	parts := strings.Split(strings.ReplaceAll(name, `\`, "/"), "/")
	for i, part := range parts {
		part = strings.Map(func(r rune) rune {
			if unicode.Is(unicode.Cf, r) { // HFS+ passes over several of these
				return -1
			}
			return unicode.ToLower(unicode.ToUpper(r))
		}, norm.NFD.String(part))
		if file, _, _ := strings.Cut(part, ":"); file != "" { // on NTFS the rest names a stream of it
			part = file
		}
		if parts[i] = strings.TrimRight(part, ". "); parts[i] == "" { // as Windows does
			parts[i] = strings.TrimRight(part, " ")
		}
	}
	return strings.Join(parts, "/")
}

// foldersOf yields those that a path is in, the outermost first.
func foldersOf(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := range len(name) {
			if name[i] == '/' && !yield(name[:i]) {
				return
			}
		}
	}
}

// A pathSet has folded paths.
type pathSet map[string]bool

func (l listing) folded(mode git.Mode) pathSet {
	set := pathSet{}
	for name, e := range l {
		if e.mode == mode {
			set[fold(name)] = true
		}
	}
	return set
}

// cover reports whether name is one of them, or below one.
func (s pathSet) cover(name string) bool { return s[fold(name)] || s.areAbove(name) }

func (s pathSet) areAbove(name string) bool {
	for folder := range foldersOf(fold(name)) {
		if s[folder] {
			return true
		}
	}
	return false
}
