package github

import (
	"regexp"
	"strings"
)

// An Address names a repository.
type Address struct {
	Host     string
	FullName string // owner/name
}

const fullNamePattern = `(\w[\w.-]*/[\w.-]+?)`

var (
	fullName = regexp.MustCompile(`^` + fullNamePattern + `$`)
	// remoteURL matches https://host/owner/name and git@host:owner/name.git alike.
	remoteURL = regexp.MustCompile(`^(?:[a-z+]+://(?:[^/]*@)?([\w.-]+)(?::\d+)?/|(?:[^/@]*@)?([\w.-]{2,}):/?)` + fullNamePattern + `(?:\.git)?/?$`)
)

// ParseAddress reads a remote's URL. A folder has no address.
func ParseAddress(remote string) (_ Address, ok bool) {
	match := remoteURL.FindStringSubmatch(remote)
	if match == nil {
		return Address{}, false
	}
	return Address{match[1] + match[2], match[3]}, true
}

// Is reports whether that is its name. The host is not compared, since ssh has aliases for one.
func (a Address) Is(fullName string) bool { return strings.EqualFold(a.FullName, fullName) }

// Owner returns the account that it belongs to.
func (a Address) Owner() string {
	owner, _, _ := strings.Cut(a.FullName, "/")
	return owner
}
