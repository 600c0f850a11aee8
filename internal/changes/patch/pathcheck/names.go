package pathcheck

import (
	"iter"
	"regexp"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/sandstile/sandstile/internal/changes/git"
)

const (
	// MaxPath is the length in bytes of the longest path, and of the longest target of a symlink.
	MaxPath      = 4096
	maxComponent = 255
)

var (
	absolutePath = regexp.MustCompile(`^([/\\]|[A-Za-z]:)`)
	// These two patterns take folded names, and include the short names that NTFS generates.
	gitDirName     = regexp.MustCompile(`^(\.git|git~\d+)$`)
	gitmodulesName = regexp.MustCompile(`^(\.gitmodules|gitmod~\d|gi7eba~\d)$`)
)

// UnsafeReason returns the reason why no file may have the given path, or "" if the path is safe.
func UnsafeReason(name string) string {
	const outside = "it is outside the repository"
	if absolutePath.MatchString(name) {
		return outside
	}
	for component := range strings.SplitSeq(name, "/") {
		if component == "" || component == "." || len(component) > maxComponent || len(name) > MaxPath || strings.ContainsRune(component, 0) {
			return "no file can have that path"
		}
	}
	for component := range strings.SplitSeq(Fold(name), "/") {
		switch {
		case component == "..":
			return outside
		case gitDirName.MatchString(component):
			return "it is inside .git, or would be on Windows or macOS"
		}
	}
	return ""
}

// Fold returns a canonical form of a path. Two paths have the same form if any common file system treats them as the same file.
func Fold(name string) string {
	components := strings.Split(strings.ReplaceAll(name, `\`, "/"), "/")
	for i, component := range components {
		components[i] = foldComponent(component)
	}
	return strings.Join(components, "/")
}

func foldComponent(name string) string {
	name = strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Cf, r) { // HFS+ ignores several of these format characters.
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, norm.NFD.String(name))
	// On NTFS, the text after a colon names a stream of the same file.
	if file, _, _ := strings.Cut(name, ":"); file != "" {
		name = file
	}
	// Windows drops trailing dots and spaces, but "." and ".." keep their meaning.
	if trimmed := strings.TrimRight(name, ". "); trimmed != "" {
		return trimmed
	}
	return strings.TrimRight(name, " ")
}

// ParentDirs yields the folders that contain a slash-separated path, outermost first.
func ParentDirs(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := range len(name) {
			if name[i] == '/' && !yield(name[:i]) {
				return
			}
		}
	}
}

// ParentDirsAndSelf is like [ParentDirs], and yields name itself last.
func ParentDirsAndSelf(name string) iter.Seq[string] { return ParentDirs(name + "/") }

// A FoldedSet is a set of folded paths. Its methods fold their argument.
type FoldedSet map[string]bool

// FoldedPaths returns the paths of the entries that have the given mode.
func FoldedPaths(entries git.Entries, mode git.Mode) FoldedSet {
	set := FoldedSet{}
	for name, entry := range entries {
		if entry.Mode == mode {
			set[Fold(name)] = true
		}
	}
	return set
}

// Covers reports whether name is in the set, or below a path in the set.
func (s FoldedSet) Covers(name string) bool { return s[Fold(name)] || s.HasParentOf(name) }

// HasParentOf reports whether name is below a path in the set.
func (s FoldedSet) HasParentOf(name string) bool {
	for dir := range ParentDirs(Fold(name)) {
		if s[dir] {
			return true
		}
	}
	return false
}
