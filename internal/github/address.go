package github

import (
	"context"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/sandstile/sandstile/internal/git"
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

// NewPullRequestLink returns the page on which a person opens one.
func (a Address) NewPullRequestLink(into, branch string) string {
	link := url.URL{Scheme: "https", Host: a.Host, Path: "/" + a.FullName + "/compare/" + into + "..." + branch, RawQuery: "expand=1"}
	return link.String()
}

// Remote returns the checkout's remote for r. If no URL shows which that is, as after r was
// renamed, it is the one that git would push to.
func (r Repository) Remote(ctx context.Context) (git.Remote, error) {
	if remote, found, err := remoteNamed(ctx, r.checkout, r.FullName); found || err != nil {
		return remote, err
	}
	return r.checkout.PushRemote(ctx, "")
}

// IsRemote reports whether the URL of one of the checkout's remotes has r's name.
func (r Repository) IsRemote(ctx context.Context) bool {
	_, found, _ := remoteNamed(ctx, r.checkout, r.FullName)
	return found
}

func remoteNamed(ctx context.Context, checkout git.Git, fullName string) (_ git.Remote, found bool, _ error) {
	names, err := checkout.Remotes(ctx)
	for _, name := range names {
		at, err := checkout.Remote(name).URL(ctx)
		if address, _ := ParseAddress(at); err != nil || address.Is(fullName) {
			return checkout.Remote(name), err == nil, err
		}
	}
	return git.Remote{}, false, err
}

// Fork returns a fork of a remote, reached in the same way as that is unless it is a remote itself.
func Fork(ctx context.Context, checkout git.Git, of git.Remote, name string) (git.Remote, error) {
	if remote, found, err := remoteNamed(ctx, checkout, name); found || err != nil {
		return remote, err
	}
	at, err := of.URL(ctx)
	if err != nil {
		return git.Remote{}, err
	}
	match := remoteURL.FindStringSubmatchIndex(at)
	if match == nil || !fullName.MatchString(name) || strings.HasSuffix(name, "/..") {
		return git.Remote{}, fmt.Errorf("the URL of the fork %.100q cannot be told from that of %s; add it with git remote add", name, of.Name)
	}
	return checkout.RemoteAt(name, at[:match[6]]+name+at[match[7]:]), nil
}
