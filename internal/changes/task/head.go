// Package task fetches what a sandbox is to work on, since it has no GitHub access of its own.
package task

import (
	"context"
	"fmt"

	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/github"
	"github.com/sandstile/sandstile/internal/changes/repo"
)

// FetchBranch fetches a branch and the remote's default one, into the repository in dir.
func FetchBranch(ctx context.Context, dir, branch string) (*repo.Fix, error) {
	g := git.User(dir)
	if err := g.CheckBranchName(ctx, branch); err != nil {
		return nil, err
	}
	remote, err := g.PushRemote(ctx, branch)
	if err != nil {
		return nil, err
	}
	there, err := remote.ListRefs(ctx)
	switch {
	case err != nil:
		return nil, err
	case there.Branches[branch] == "":
		return nil, fmt.Errorf("%s has no branch %s", remote.Name, branch)
	case there.Default == branch:
		return nil, fmt.Errorf("%s is the default branch of %s, which nothing is pushed to; leave out --fix, for a new branch", branch, remote.Name)
	}
	fix := &repo.Fix{Remote: remote.Name, Branch: branch, Into: there.Default}
	return fix, fetch(ctx, g, remote, fix, git.BranchPrefix+branch, tracking(remote.Name, branch))
}

// FetchPullRequest fetches the head and the base of one, and says whether it is open.
func FetchPullRequest(ctx context.Context, dir string, number int) (_ *repo.Fix, open bool, _ error) {
	g := git.User(dir)
	hub, err := github.Find(ctx, g)
	if err != nil {
		return nil, false, err
	}
	pull, err := hub.PullRequest(ctx, number)
	if err != nil {
		return nil, false, err
	}
	remote, err := hub.Remote(ctx)
	if err != nil {
		return nil, false, err
	}
	fix := &repo.Fix{Remote: remote.Name, Branch: pull.Head.Branch, Into: pull.Base.Branch, PullRequest: number}
	for _, branch := range []string{fix.Branch, fix.Into} {
		if err := g.CheckBranchName(ctx, branch); err != nil {
			return nil, false, fmt.Errorf("pull request %d: %w", number, err)
		}
	}

	home := pull.Head.Repository.FullName
	if hub.Is(home) && pull.IsOpen() {
		return fix, true, fetch(ctx, g, remote, fix, git.BranchPrefix+fix.Branch, tracking(remote.Name, fix.Branch))
	}
	// This ref keeps the commit for a resume. It is no remote's, so no other sandbox gets it.
	fix.Fork = home
	return fix, pull.IsOpen() && home != "", fetch(ctx, g, remote, fix, fmt.Sprintf("refs/pull/%d/head", number), fmt.Sprint("refs/sandstile/pull/", number))
}

// fetch sets fix.Head.
func fetch(ctx context.Context, g git.Git, remote git.Remote, fix *repo.Fix, from, to string) (err error) {
	refspecs := []string{"+" + from + ":" + to}
	if fix.Into != "" {
		refspecs = append(refspecs, "+"+git.BranchPrefix+fix.Into+":"+tracking(fix.Remote, fix.Into))
	}
	if err := remote.Fetch(ctx, refspecs...); err != nil {
		return err
	}
	fix.Head, err = g.Text(ctx, nil, "rev-parse", "--verify", to+"^{commit}")
	return err
}

func tracking(remote, branch string) string { return "refs/remotes/" + remote + "/" + branch }
