package github

import (
	"regexp"
	"strings"
)

// An Address identifies a repository on a GitHub host.
type Address struct {
	Host     string
	FullName string // in the form owner/name
}

const fullNameGroup = `(\w[\w.-]*/[\w.-]+?)`

var (
	fullNamePattern = regexp.MustCompile(`^` + fullNameGroup + `$`)
	// remoteURLPattern matches both https://host/owner/name and git@host:owner/name.git. The host is in the first
	// or the second group, and the full name is in the third.
	remoteURLPattern = regexp.MustCompile(`^(?:[a-z+]+://(?:[^/]*@)?([\w.-]+)(?::\d+)?/|(?:[^/@]*@)?([\w.-]{2,}):/?)` + fullNameGroup + `(?:\.git)?/?$`)
)

// ParseAddress returns the address in a remote's URL. It returns false for any other URL, such as the path of a local folder.
func ParseAddress(remoteURL string) (_ Address, ok bool) {
	match := remoteURLPattern.FindStringSubmatch(remoteURL)
	if match == nil {
		return Address{}, false
	}
	return Address{Host: match[1] + match[2], FullName: match[3]}, true
}

// HasName reports whether the repository has the given full name, ignoring case. There is no way to compare
// hosts, because an ssh alias can stand for any of them.
func (a Address) HasName(fullName string) bool { return strings.EqualFold(a.FullName, fullName) }

// Owner returns the account that the repository belongs to.
func (a Address) Owner() string {
	owner, _, _ := strings.Cut(a.FullName, "/")
	return owner
}
