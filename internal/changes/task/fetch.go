// Package task fetches what a sandbox is to work on: a branch, a pull request or an issue. The host does
// that because the sandbox has no access to GitHub.
//
// Start with [FetchBranch] and [FetchPullRequest], which fetch commits. [FetchText] fetches the discussion.
package task

import (
	"context"
	"fmt"

	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/github"
	"github.com/sandstile/sandstile/internal/changes/repo"
)

// FetchBranch fetches a branch, and its remote's default branch, into the repository in dir.
func FetchBranch(ctx context.Context, dir, branch string) (*repo.Fix, error) {
	g := git.AsUser(dir)
	if err := g.CheckBranchName(ctx, branch); err != nil {
		return nil, err
	}
	remote, err := g.PushRemote(ctx, branch)
	if err != nil {
		return nil, err
	}
	refs, err := remote.ListRefs(ctx)
	switch {
	case err != nil:
		return nil, err
	case refs.Branches[branch] == "":
		return nil, fmt.Errorf("%s has no branch %s", remote.Name, branch)
	case refs.Default == branch:
		return nil, fmt.Errorf("%s is the default branch of %s, which nothing is pushed to; leave out --fix, for a new branch", branch, remote.Name)
	}
	fix := &repo.Fix{Remote: remote.Name, Branch: branch, Into: refs.Default}
	fix.Head, err = fetchHead(ctx, g, remote, git.BranchPrefix+branch, trackingRef(remote, branch), fix.Into)
	return fix, err
}

// FetchPullRequest fetches the head and the base of a pull request into the repository in dir. It also reports
// whether the pull request can be pushed to, which requires that it is open and that its repository still exists.
func FetchPullRequest(ctx context.Context, dir string, number int) (_ *repo.Fix, isOpen bool, _ error) {
	g := git.AsUser(dir)
	upstream, pull, err := github.FindPullRequest(ctx, g, number)
	if err != nil {
		return nil, false, err
	}
	remote, err := upstream.Remote(ctx)
	if err != nil {
		return nil, false, err
	}
	fix := &repo.Fix{Remote: remote.Name, Branch: pull.Head.Branch, Into: pull.Base.Branch, PullRequest: number}
	for _, branch := range []string{fix.Branch, fix.Into} {
		if err := g.CheckBranchName(ctx, branch); err != nil {
			return nil, false, fmt.Errorf("pull request %d: %w", number, err)
		}
	}

	headRepository := pull.Head.Repository.FullName
	remoteRef, localRef := git.BranchPrefix+fix.Branch, trackingRef(remote, fix.Branch)
	if !upstream.HasName(headRepository) || !pull.IsOpen() {
		fix.Fork = headRepository
		// The local ref keeps the commit for a resume. It is not a remote-tracking branch, so it is not copied into other sandboxes.
		remoteRef, localRef = fmt.Sprintf("refs/pull/%d/head", number), fmt.Sprintf("refs/sandstile/pull/%d", number)
	}
	fix.Head, err = fetchHead(ctx, g, remote, remoteRef, localRef, fix.Into)
	return fix, pull.IsOpen() && headRepository != "", err
}

// fetchHead fetches remoteRef as localRef, and returns its commit. It also fetches baseBranch, unless that is "".
func fetchHead(ctx context.Context, g git.Git, remote git.Remote, remoteRef, localRef, baseBranch string) (string, error) {
	refspecs := []string{"+" + remoteRef + ":" + localRef}
	if baseBranch != "" {
		refspecs = append(refspecs, "+"+git.BranchPrefix+baseBranch+":"+trackingRef(remote, baseBranch))
	}
	if err := remote.Fetch(ctx, refspecs...); err != nil {
		return "", err
	}
	return g.Output(ctx, nil, "rev-parse", "--verify", localRef+"^{commit}")
}

func trackingRef(remote git.Remote, branch string) string {
	return git.RemotePrefix + remote.Name + "/" + branch
}
