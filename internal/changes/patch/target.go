package patch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/github"
)

// A target is where a commit is to go.
type target struct {
	remote git.Remote
	branch string
	tip    string // where that is now; "" if it does not exist
	onto   string // the commit's first parent; "" for a repository's first
	pushed bool   // the branch has the changes already

	// upstream has the branch that it is to be merged into. It differs from remote for a fork.
	upstream git.Remote
	listing  git.RemoteRefs
	into     string // "" if it has none
}

func (t target) String() string { return t.branch + " on " + t.remote.Name }

// aimAtFix goes by what the host has noted, never by what the sandbox says.
func (p *part) aimAtFix(ctx context.Context) (err error) {
	fix, t := p.source.Fix, &p.target
	if p.base != fix.Head {
		return errors.New("the changes do not start from the head that was fetched")
	}
	if err := p.checkOpen(ctx); err != nil {
		return err
	}
	t.branch, t.into = fix.Branch, fix.Into
	if t.upstream, err = github.Reopen(ctx, p.user, fix.Remote); err != nil {
		return err
	}
	if t.remote = t.upstream; fix.Fork != "" {
		if t.remote, err = github.Fork(ctx, p.user, t.upstream, fix.Fork); err != nil {
			return err
		}
	}
	if t.remote, err = t.remote.ForPush(ctx); err != nil {
		return err
	}
	home, err := t.remote.ListRefs(ctx)
	switch {
	case err != nil:
	case fix.Fork != "":
		t.listing, err = t.upstream.ListRefs(ctx)
	case t.branch == home.Default:
		err = fmt.Errorf("%s is the default branch, which nothing is pushed to; use sandstile apply", t)
	default:
		t.upstream, t.listing = t.remote, home
	}
	if err != nil {
		return err
	}

	t.tip = home.Branches[t.branch]
	if t.onto = t.tip; t.tip == "" {
		return fmt.Errorf("the branch %s is gone; the changes are kept, for sandstile apply", t)
	}
	if t.tip == fix.Head {
		return nil
	}
	p.Notes = append(p.Notes, "The branch has moved since the sandbox started, so the changes go on top of what it has now.")
	return t.remote.Fetch(ctx, git.BranchPrefix+t.branch)
}

// checkOpen does without an answer, since a push needs only git.
func (p *part) checkOpen(ctx context.Context) error {
	number := p.source.Fix.PullRequest
	if number == 0 {
		return nil
	}
	var pull github.PullRequest
	hub, err := github.Find(ctx, p.user)
	if err == nil {
		pull, err = hub.PullRequest(ctx, number)
	}
	if err != nil {
		p.Notes = append(p.Notes, "The pull request may be closed by now, since "+strings.TrimSuffix(err.Error(), ".")+".")
	} else if !pull.IsOpen() {
		return fmt.Errorf("pull request %d has been merged or closed; the changes are kept, for sandstile apply", number)
	}
	return nil
}

func (p *part) aimAtNewBranch(ctx context.Context, branch string) (err error) {
	t := &p.target
	if err := p.reader.CheckBranchName(ctx, branch); err != nil {
		return err
	}
	if t.remote, err = p.user.PushRemote(ctx, p.branch); err != nil {
		return err
	}
	if t.remote, err = t.remote.ForPush(ctx); err != nil {
		return err
	}
	if t.listing, err = t.remote.ListRefs(ctx); err != nil {
		return err
	}
	t.upstream, t.branch, t.tip, t.onto = t.remote, branch, t.listing.Branches[branch], p.base
	tracked, err := p.reader.LookUp(ctx, "config", "--get", "branch."+p.branch+".merge")
	for _, into := range []string{p.branch, strings.TrimPrefix(tracked, git.BranchPrefix), t.listing.Default} {
		if t.into == "" && t.listing.Branches[into] != "" {
			t.into = into
		}
	}
	return err
}

// recognise accepts a new branch that exists only if an earlier push of these very changes made it.
func (p *part) recognise(ctx context.Context) error {
	t := &p.target
	if err := t.remote.Fetch(ctx, git.BranchPrefix+t.branch); err != nil {
		return err
	}
	there, err := p.reader.Text(ctx, nil, "rev-list", "--no-walk", "--no-commit-header", "--format=%T %P", t.tip)
	if t.pushed = slices.Equal(strings.Fields(there), append([]string{p.to}, p.commitParents()...)); !t.pushed || t.branch == t.listing.Default {
		return cmp.Or(err, fmt.Errorf("the branch %s exists, and only a new one is pushed: name another, or work on that one with sandstile run --fix", t))
	}
	return nil
}

// notUpstream returns the commits in the history of heads that the remote does not have, newest first.
func (p *part) notUpstream(ctx context.Context, heads ...string) ([]Commit, error) {
	t := &p.target
	list := func() ([]Commit, error) {
		tips := slices.Clone(t.listing.Tags)
		for _, tip := range t.listing.Branches {
			tips = append(tips, tip)
		}
		known, err := p.reader.Commits(ctx, tips)
		if err != nil {
			return nil, err
		}
		revisions := slices.Clone(heads)
		for _, id := range known {
			revisions = append(revisions, "^"+id)
		}
		return p.describe(ctx, revisions)
	}
	if commits, err := list(); len(commits) == 0 {
		return nil, err
	}
	// They may be behind a branch that has moved on, to a commit which is not here yet.
	prefix := "refs/remotes/" + t.upstream.Name + "/"
	tracked, err := p.reader.Text(ctx, nil, "for-each-ref", "--format=%(refname)", prefix)
	if err != nil {
		return nil, err
	}
	if err := p.fetchBranches(ctx, append(strings.Fields(strings.ReplaceAll(tracked, prefix, "")), t.into)...); err != nil {
		return nil, err
	}
	return list()
}

// fetchBranches fetches those of the upstream whose tips are not here.
func (p *part) fetchBranches(ctx context.Context, branches ...string) error {
	t := &p.target
	missing := map[string]string{}
	var tips, refs []string
	for _, branch := range branches {
		if tip := t.listing.Branches[branch]; tip != "" {
			missing[tip], tips = git.BranchPrefix+branch, append(tips, tip)
		}
	}
	known, err := p.reader.Commits(ctx, tips)
	for _, tip := range known {
		delete(missing, tip)
	}
	for _, ref := range missing {
		refs = append(refs, ref)
	}
	return cmp.Or(err, t.upstream.Fetch(ctx, refs...))
}

func (p *part) describe(ctx context.Context, revisions []string, options ...string) (commits []Commit, _ error) {
	out, err := p.reader.Text(ctx, git.Lines(revisions), append([]string{"rev-list", "--stdin", "--no-commit-header", "--format=%H %s"}, options...)...)
	for line := range strings.Lines(out) {
		id, subject, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		commits = append(commits, Commit{id, subject})
	}
	return commits, err
}
