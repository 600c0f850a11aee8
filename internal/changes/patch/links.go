package patch

import (
	"context"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
)

// maxHops is more links than any system follows for one path.
const maxHops = 64

// links are those of a tree.
type links struct {
	targets map[string]string   // by path
	alike   map[string][]string // the targets by folded path
	// unlisted returns the target of a link that the tree does not have but a work tree does, or "".
	unlisted func(name string) string
}

func (s *scratch) links(ctx context.Context, tree listing) (links, error) {
	var names, ids []string
	for name, e := range tree {
		if e.mode == git.Symlink {
			names, ids = append(names, name), append(ids, e.id)
		}
	}
	l := links{map[string]string{}, map[string][]string{}, func(string) string { return "" }}
	return l, s.eachBlob(ctx, ids, func(i int, content io.Reader) error {
		target, err := io.ReadAll(io.LimitReader(content, maxPath+1))
		l.targets[names[i]] = string(target)
		l.alike[fold(names[i])] = append(l.alike[fold(names[i])], string(target))
		return err
	})
}

// beside adds the links in a work tree that git ignores, or that its listing does not have yet.
func (l links) beside(workTree string, listed listing) links {
	l.unlisted = func(name string) string {
		if _, ok := listed[name]; ok {
			return ""
		}
		target, _ := os.Readlink(filepath.Join(workTree, filepath.FromSlash(name))) // most are no link
		return filepath.ToSlash(target)
	}
	return l
}

// follow returns the paths that a link leads to on one system or another. Inside is false
// if one is outside the work tree or in .git, or if that cannot be told.
func (l links) follow(name string) (places []string, inside bool) {
	hops := 0
	var through func(at []string, target string, rest []string) bool
	through = func(at []string, target string, rest []string) bool {
		unclear := target == "" || len(target) > maxPath || strings.ContainsAny(target, "\\\x00") || slices.ContainsFunc(rest, climbs)
		if hops++; hops > maxHops || unclear || startsAtRoot.MatchString(target) {
			return false
		}
		for parts := slices.Concat(strings.Split(target, "/"), rest); len(parts) > 0; parts = parts[1:] {
			switch part := parts[0]; {
			case part == "" || fold(part) == ".":
			case gitFolder.MatchString(fold(part)), climbs(part) && len(at) == 0:
				return false
			case climbs(part):
				at = at[:len(at)-1]
			default:
				at = append(slices.Clip(at), part)
				for _, next := range l.at(strings.Join(at, "/")) {
					if !through(at[:len(at)-1], next, parts[1:]) {
						return false
					}
				}
			}
		}
		places = append(places, path.Join(at...))
		return true
	}
	parts := strings.Split(name, "/")
	inside = through(parts[:len(parts)-1], l.targets[name], nil)
	return places, inside
}

func (l links) at(name string) []string {
	if target := l.unlisted(name); target != "" {
		return append(slices.Clip(l.alike[fold(name)]), target)
	}
	return l.alike[fold(name)]
}

func climbs(part string) bool { return fold(part) == ".." }
