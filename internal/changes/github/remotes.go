package github

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
)

// Remote returns the checkout's remote for r. If no URL has r's name, the one that git would push
// to is either r under an earlier name, or a fork by way of whose URL r is reached.
func (r Repository) Remote(ctx context.Context) (git.Remote, error) {
	if remote, found, err := remoteNamed(ctx, r.checkout, r.FullName); found || err != nil {
		return remote, err
	}
	remote, err := r.checkout.PushRemote(ctx, "")
	if err != nil {
		return remote, err
	}
	at, err := remote.URL(ctx)
	if home, ok := ParseAddress(at); ok && !r.Is(r.Current(ctx, home).FullName) {
		return Fork(ctx, r.checkout, remote, r.FullName)
	}
	return remote, err
}

// Reopen returns the remote with a name that [Repository.Remote] gave, which is owner/name if the checkout has none for it.
func Reopen(ctx context.Context, checkout git.Git, name string) (git.Remote, error) {
	names, err := checkout.Remotes(ctx)
	if err != nil || slices.Contains(names, name) || !fullName.MatchString(name) {
		return checkout.Remote(name), err
	}
	remote, err := checkout.PushRemote(ctx, "")
	if err != nil {
		return remote, err
	}
	return Fork(ctx, checkout, remote, name)
}

// Current returns the name that a remote's repository has now, after any rename or transfer.
// So it tells r under an earlier name from a fork of r.
func (r Repository) Current(ctx context.Context, home Address) Address {
	if r.Is(home.FullName) {
		return r.Address
	}
	answer, err := one[struct {
		FullName string `json:"full_name"`
	}](ctx, r, "repos/"+home.FullName, nil)
	if err == nil && fullName.MatchString(answer.FullName) {
		return Address{r.Host, answer.FullName}
	}
	// Without GitHub's word, it is another repository if gh had a reason to choose r.
	if _, isRemote, _ := remoteNamed(ctx, r.checkout, r.FullName); isRemote || r.Is(chosenDefault(ctx, r.checkout)) {
		return home
	}
	return r.Address
}

// chosenDefault returns the owner/name that gh repo set-default has stored, or "".
func chosenDefault(ctx context.Context, checkout git.Git) string {
	line, _ := checkout.LookUp(ctx, "config", "--get-regexp", `^remote\..*\.gh-resolved$`) // without an answer there is none
	line, _, _ = strings.Cut(line, "\n")
	key, value, _ := strings.Cut(line, " ")
	if value == "base" { // it is that remote's
		at, _ := checkout.Remote(strings.TrimSuffix(strings.TrimPrefix(key, "remote."), ".gh-resolved")).URL(ctx)
		address, _ := ParseAddress(at)
		return address.FullName
	}
	if !fullName.MatchString(value) {
		return ""
	}
	return value
}

// NewPullRequestLink returns the page on which a person opens one for a remote's branch, or "" if
// its URL does not tell. It needs no gh.
func NewPullRequestLink(ctx context.Context, checkout git.Git, remote git.Remote, into, branch string) string {
	written, _ := remote.URL(ctx) // without one there is no link
	expanded, _ := remote.ExpandedURL(ctx)
	for _, at := range []string{written, expanded} {
		home, ok := ParseAddress(at)
		if ok && !strings.HasPrefix(at, "http") {
			home.Host = webHost(ctx, checkout, home.Host)
		}
		if !ok || !strings.Contains(home.Host, ".") && !strings.HasPrefix(at, "http") {
			continue
		}
		path := "/" + home.FullName + "/compare/" + into + "..." + branch
		if parent := cmp.Or(chosenDefault(ctx, checkout), home.FullName); !home.Is(parent) {
			path = "/" + parent + "/compare/" + home.Owner() + ":" + branch
		}
		return (&url.URL{Scheme: "https", Host: home.Host, Path: path, RawQuery: "expand=1"}).String()
	}
	return ""
}

// webHost returns the host that an ssh alias stands for, as gh does.
func webHost(ctx context.Context, checkout git.Git, alias string) string {
	host := checkout.SSHHost(ctx, alias)
	if _, err := netip.ParseAddr(host); err == nil || host == "" { // no certificate would be for an address
		host = alias
	}
	if strings.EqualFold(host, "ssh.github.com") {
		return "github.com"
	}
	return host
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

// Fork returns a fork or the parent of a remote, reached in the same way as that is unless it is a remote itself.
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
		return git.Remote{}, fmt.Errorf("the URL of %.100q cannot be told from that of %s; add it with git remote add", name, of.Name)
	}
	return checkout.RemoteWithURL(name, at[:match[6]]+name+at[match[7]:]), nil
}
