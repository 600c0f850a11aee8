//go:build unix

package github

import (
	"testing"

	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/testutil/testrepo"
)

func TestMain(m *testing.M) { testrepo.Main(m) }

func TestNewPullRequestLinkResolvesAliasesAndForks(t *testing.T) {
	// This script stands in for ssh -G, because the real ssh would read this machine's configuration.
	checkout := testrepo.New(t, testrepo.Files{"ssh": `#!/bin/sh
		test "$1 $2" = "-G --" && echo user git && case $3 in
			work | github.com-me) echo hostname github.com;; tunnel) echo hostname ssh.github.com;; git.example.com) echo hostname 192.0.2.1;; *) echo hostname $3;; esac`})
	checkout.Git("config", "core.sshCommand", "./ssh")
	checkout.Git("config", "url.git@work:.insteadOf", "gh:")
	checkout.Git("remote", "add", "upstream", "https://github.com/acme/shop")
	g := git.AsUser(checkout.Dir)
	wantLink := func(url, link string) {
		t.Helper()
		checkout.Git("config", "remote.origin.url", url)
		if got := NewPullRequestLink(t.Context(), g, g.Remote("origin"), "main", "a/b#c"); got != link {
			t.Errorf("%s: got %q, want %q", url, got, link)
		}
	}
	for _, url := range []string{"https://github.com/me/shop", "git@github.com:me/shop.git", "work:me/shop", "git@github.com-me:me/shop", "ssh://git@tunnel:443/me/shop", "gh:me/shop"} {
		wantLink(url, "https://github.com/me/shop/compare/main...a/b%23c?expand=1")
	}
	wantLink("git@git.example.com:me/shop", "https://git.example.com/me/shop/compare/main...a/b%23c?expand=1")
	wantLink("unknown:me/shop", "")
	wantLink("../folder", "")

	const toParent = "https://github.com/acme/shop/compare/me:a/b%23c?expand=1"
	checkout.Git("config", "remote.origin.gh-resolved", "acme/shop")
	wantLink("work:me/shop", toParent)
	checkout.Git("config", "--unset", "remote.origin.gh-resolved")
	checkout.Git("config", "remote.upstream.gh-resolved", "base")
	wantLink("work:me/shop", toParent)
}
