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

// Remote returns the git remote for r. If no remote's URL has r's name, then the remote that git would push to is either r under
// an earlier name, or a fork of r. For a fork, the result is derived from the fork's URL and is named owner/name.
func (r Repository) Remote(ctx context.Context) (git.Remote, error) {
	if remote, found, err := findConfiguredRemote(ctx, r.checkout, r.FullName); found || err != nil {
		return remote, err
	}
	remote, err := r.checkout.PushRemote(ctx, "")
	if err != nil {
		return git.Remote{}, err
	}
	remoteURL, err := remote.URL(ctx)
	if err != nil {
		return git.Remote{}, err
	}
	if address, ok := ParseAddress(remoteURL); ok && !r.HasName(r.CurrentAddress(ctx, address).FullName) {
		return RelatedRemote(ctx, r.checkout, remote, r.FullName)
	}
	return remote, nil
}

// RemoteByName returns the remote that [Repository.Remote] has returned earlier, given its name. It does not need gh.
func RemoteByName(ctx context.Context, checkout git.Git, name string) (git.Remote, error) {
	names, err := checkout.Remotes(ctx)
	if err != nil {
		return git.Remote{}, err
	}
	if slices.Contains(names, name) || !fullNamePattern.MatchString(name) {
		return checkout.Remote(name), nil
	}
	fork, err := checkout.PushRemote(ctx, "")
	if err != nil {
		return git.Remote{}, err
	}
	return RelatedRemote(ctx, checkout, fork, name)
}

// RelatedRemote returns a remote for the repository fullName, which is a fork or the parent of the remote known. Unless the checkout
// has such a remote, it uses known's URL with the name replaced, so that the same protocol and login apply.
func RelatedRemote(ctx context.Context, checkout git.Git, known git.Remote, fullName string) (git.Remote, error) {
	if remote, found, err := findConfiguredRemote(ctx, checkout, fullName); found || err != nil {
		return remote, err
	}
	knownURL, err := known.URL(ctx)
	if err != nil {
		return git.Remote{}, err
	}
	match := remoteURLPattern.FindStringSubmatchIndex(knownURL)
	if match == nil || !fullNamePattern.MatchString(fullName) || strings.HasSuffix(fullName, "/..") {
		return git.Remote{}, fmt.Errorf("the URL of %.100q cannot be told from that of %s; add it with git remote add", fullName, known.Name)
	}
	nameStart, nameEnd := match[6], match[7]
	return checkout.RemoteWithURL(fullName, knownURL[:nameStart]+fullName+knownURL[nameEnd:]), nil
}

// findConfiguredRemote returns the checkout's remote whose URL has the given full name.
func findConfiguredRemote(ctx context.Context, checkout git.Git, fullName string) (_ git.Remote, found bool, _ error) {
	names, err := checkout.Remotes(ctx)
	if err != nil {
		return git.Remote{}, false, err
	}
	for _, name := range names {
		remote := checkout.Remote(name)
		remoteURL, err := remote.URL(ctx)
		if err != nil {
			return git.Remote{}, false, err
		}
		if address, _ := ParseAddress(remoteURL); address.HasName(fullName) {
			return remote, true, nil
		}
	}
	return git.Remote{}, false, nil
}

// CurrentAddress returns the address that the repository in a remote's URL has today, after any rename or transfer.
// That tells r under an earlier name from a fork of r.
func (r Repository) CurrentAddress(ctx context.Context, address Address) Address {
	if r.HasName(address.FullName) {
		return r.Address
	}
	type apiRepository struct {
		FullName string `json:"full_name"`
	}
	current, err := callAPI[apiRepository](ctx, r, "repos/"+address.FullName, nil)
	if err == nil && fullNamePattern.MatchString(current.FullName) {
		return Address{Host: r.Host, FullName: current.FullName}
	}
	// GitHub has not answered. If a remote or a setting explains why gh chose r, the address is a different
	// repository. Otherwise gh can only have reached r by following a rename.
	if _, isRemote, _ := findConfiguredRemote(ctx, r.checkout, r.FullName); isRemote || r.HasName(defaultRepository(ctx, r.checkout)) {
		return address
	}
	return r.Address
}

// defaultRepository returns the owner/name that gh repo set-default has stored, or "" if there is none or it cannot be read.
func defaultRepository(ctx context.Context, checkout git.Git) string {
	settings, _ := checkout.Lookup(ctx, "config", "--get-regexp", `^remote\..*\.gh-resolved$`)
	first, _, _ := strings.Cut(settings, "\n")
	key, value, _ := strings.Cut(first, " ")
	if value == "base" { // The default is the repository of the remote in the key.
		remoteName := strings.TrimSuffix(strings.TrimPrefix(key, "remote."), ".gh-resolved")
		remoteURL, _ := checkout.Remote(remoteName).URL(ctx)
		address, _ := ParseAddress(remoteURL)
		return address.FullName
	}
	if !fullNamePattern.MatchString(value) {
		return ""
	}
	return value
}

// NewPullRequestLink returns the web page on which a person can open a pull request from a remote's branch into
// baseBranch. It returns "" if the remote's URL does not lead to a web host. It does not need gh.
func NewPullRequestLink(ctx context.Context, checkout git.Git, remote git.Remote, baseBranch, branch string) string {
	configuredURL, _ := remote.URL(ctx) // After an error the URL is empty, and gives no link.
	expandedURL, _ := remote.ExpandedURL(ctx)
	for _, remoteURL := range []string{configuredURL, expandedURL} {
		address, ok := ParseAddress(remoteURL)
		if !ok {
			continue
		}
		if !strings.HasPrefix(remoteURL, "http") {
			address.Host = webHost(ctx, checkout, address.Host)
			if !strings.Contains(address.Host, ".") { // The host is an alias that ssh does not know.
				continue
			}
		}
		path := "/" + address.FullName + "/compare/" + baseBranch + "..." + branch
		if parent := cmp.Or(defaultRepository(ctx, checkout), address.FullName); !address.HasName(parent) {
			path = "/" + parent + "/compare/" + address.Owner() + ":" + branch
		}
		return (&url.URL{Scheme: "https", Host: address.Host, Path: path, RawQuery: "expand=1"}).String()
	}
	return ""
}

// webHost returns the web host that an ssh alias stands for, in the same way as gh does.
func webHost(ctx context.Context, checkout git.Git, alias string) string {
	host := checkout.SSHHost(ctx, alias)
	if _, err := netip.ParseAddr(host); err == nil || host == "" { // An IP address would not match the site's certificate.
		host = alias
	}
	if strings.EqualFold(host, "ssh.github.com") {
		return "github.com"
	}
	return host
}
