package patch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/github"
)

// A pushTarget is the branch that a commit is pushed to.
type pushTarget struct {
	remote   git.Remote
	branch   string
	tip      string // the branch's current commit; "" if the branch does not exist
	parent   string // the new commit's first parent; "" for a repository's first commit
	upToDate bool   // the branch already has the changes

	// upstream is the remote that has baseBranch. It differs from remote if the branch is in a fork.
	upstream     git.Remote
	upstreamRefs git.RemoteRefs
	baseBranch   string // the branch that a pull request merges into; "" if there is none
}

// String returns a phrase such as "fix on origin".
func (t *pushTarget) String() string { return t.branch + " on " + t.remote.Name }

// lookUp points t at a branch of the repository that remote pushes to, which also becomes the upstream.
func (t *pushTarget) lookUp(ctx context.Context, remote git.Remote, branch string) error {
	remote, err := remote.ForPush(ctx)
	if err != nil {
		return err
	}
	refs, err := remote.ListRefs(ctx)
	*t = pushTarget{remote: remote, branch: branch, tip: refs.Branches[branch], upstream: remote, upstreamRefs: refs}
	return err
}

// chooseTarget sets r.target. Branch is the name that the user has asked for, or "".
func (r *repoProposal) chooseTarget(ctx context.Context, branch string) error {
	switch fix := r.source.Fix; {
	case fix == nil:
		return r.targetNewBranch(ctx, cmp.Or(branch, "sandstile/"+r.session.SessionName))
	case branch != "":
		return fmt.Errorf("this session pushes only to %s, so it takes no other branch", fix.Branch)
	default:
		return r.targetFixBranch(ctx)
	}
}

// targetFixBranch targets the branch of a session that was started with --fix. It relies only on
// what the host recorded at the start, never on what the sandbox claims.
func (r *repoProposal) targetFixBranch(ctx context.Context) error {
	fix := r.source.Fix
	if r.base != fix.Head {
		return errors.New("the changes do not start from the head that was fetched")
	}
	if err := r.requireOpenPullRequest(ctx); err != nil {
		return err
	}
	upstream, err := github.RemoteByName(ctx, r.user, fix.Remote)
	if err != nil {
		return err
	}
	remote := upstream
	if fix.Fork != "" {
		remote, err = github.RelatedRemote(ctx, r.user, upstream, fix.Fork)
		if err != nil {
			return err
		}
	}
	t := &r.target
	if err := t.lookUp(ctx, remote, fix.Branch); err != nil {
		return err
	}
	t.parent, t.baseBranch = t.tip, fix.Into
	if fix.Fork != "" {
		t.upstream = upstream
		t.upstreamRefs, err = upstream.ListRefs(ctx)
		if err != nil {
			return err
		}
	} else if t.branch == t.upstreamRefs.Default {
		return fmt.Errorf("%s is the default branch, which nothing is pushed to; use sandstile apply", t)
	}
	if t.tip == "" {
		return fmt.Errorf("the branch %s is gone; the changes are kept, for sandstile apply", t)
	}
	if t.tip == fix.Head {
		return nil
	}
	r.addNote("The branch has moved since the sandbox started, so the changes go on top of what it has now.")
	return t.remote.Fetch(ctx, git.BranchPrefix+t.branch)
}

// requireOpenPullRequest returns an error if the session's pull request is closed. If GitHub cannot
// be asked, it only adds a note, because the push itself needs nothing but git.
func (r *repoProposal) requireOpenPullRequest(ctx context.Context) error {
	number := r.source.Fix.PullRequest
	if number == 0 {
		return nil
	}
	_, pull, err := github.FindPullRequest(ctx, r.user, number)
	if err != nil {
		r.addNote("The pull request may be closed by now, since " + strings.TrimSuffix(err.Error(), ".") + ".")
		return nil
	}
	if !pull.IsOpen() {
		return fmt.Errorf("pull request %d has been merged or closed; the changes are kept, for sandstile apply", number)
	}
	return nil
}

// targetNewBranch targets a new branch on the remote that git push would choose.
func (r *repoProposal) targetNewBranch(ctx context.Context, branch string) error {
	if err := r.reader.CheckBranchName(ctx, branch); err != nil {
		return err
	}
	remote, err := r.user.PushRemote(ctx, r.branch)
	if err != nil {
		return err
	}
	t := &r.target
	if err := t.lookUp(ctx, remote, branch); err != nil {
		return err
	}
	t.parent = r.base
	tracked, err := r.reader.Lookup(ctx, "config", "--get", "branch."+r.branch+".merge")
	for _, name := range []string{r.branch, strings.TrimPrefix(tracked, git.BranchPrefix), t.upstreamRefs.Default} {
		if name != "" && t.upstreamRefs.Branches[name] != "" {
			t.baseBranch = name
			break
		}
	}
	return err
}

// requireSameCommit handles a new branch that already exists. That is an error unless the branch has the same
// tree and parents as the planned commit, which means that an earlier push of these changes has created it.
func (r *repoProposal) requireSameCommit(ctx context.Context) error {
	t := &r.target
	if err := t.remote.Fetch(ctx, git.BranchPrefix+t.branch); err != nil {
		return err
	}
	treeAndParents, err := r.reader.Output(ctx, nil, "rev-list", "--no-walk", "--no-commit-header", "--format=%T %P", t.tip)
	if err != nil {
		return err
	}
	t.upToDate = slices.Equal(strings.Fields(treeAndParents), append([]string{r.to}, r.commitParents()...))
	if !t.upToDate || t.branch == t.upstreamRefs.Default {
		return fmt.Errorf("the branch %s exists, and only a new one is pushed: name another, or work on that one with sandstile run --fix", t)
	}
	return nil
}

// unpushedCommits returns the commits in the history of head that the upstream does not have, newest first.
func (r *repoProposal) unpushedCommits(ctx context.Context, head string) ([]Commit, error) {
	commits, err := r.commitsBeyondUpstreamRefs(ctx, head)
	if len(commits) == 0 {
		return nil, err
	}
	// The upstream may still have them, on a branch whose latest commit has not been fetched yet.
	prefix := git.RemotePrefix + r.target.upstream.Name + "/"
	trackingRefs, err := r.reader.Output(ctx, nil, "for-each-ref", "--format=%(refname)", prefix)
	if err != nil {
		return nil, err
	}
	branches := strings.Fields(strings.ReplaceAll(trackingRefs, prefix, ""))
	if err := r.fetchUpstreamBranches(ctx, append(branches, r.target.baseBranch)...); err != nil {
		return nil, err
	}
	return r.commitsBeyondUpstreamRefs(ctx, head)
}

// commitsBeyondUpstreamRefs is like unpushedCommits, but ignores the upstream's branches and tags that have not been fetched.
func (r *repoProposal) commitsBeyondUpstreamRefs(ctx context.Context, head string) ([]Commit, error) {
	refs := r.target.upstreamRefs
	fetched, err := r.reader.ResolveCommits(ctx, slices.AppendSeq(slices.Clone(refs.Tags), maps.Values(refs.Branches)))
	if err != nil {
		return nil, err
	}
	return r.listCommits(ctx, append([]string{head}, git.Negate(fetched)...))
}

// fetchUpstreamBranches fetches those of the upstream's branches whose latest commit the user's repository lacks.
func (r *repoProposal) fetchUpstreamBranches(ctx context.Context, branches ...string) error {
	refByTip := map[string]string{}
	for _, branch := range branches {
		if tip := r.target.upstreamRefs.Branches[branch]; tip != "" {
			refByTip[tip] = git.BranchPrefix + branch
		}
	}
	fetched, err := r.reader.ResolveCommits(ctx, slices.Collect(maps.Keys(refByTip)))
	if err != nil {
		return err
	}
	for _, tip := range fetched {
		delete(refByTip, tip)
	}
	return r.target.upstream.Fetch(ctx, slices.Collect(maps.Values(refByTip))...)
}

// listCommits runs git rev-list in the user's repository.
func (r *repoProposal) listCommits(ctx context.Context, revisions []string, options ...string) ([]Commit, error) {
	args := append([]string{"rev-list", "--stdin", "--no-commit-header", "--format=%H %s"}, options...)
	out, err := r.reader.Output(ctx, git.Lines(revisions), args...)
	var commits []Commit
	for line := range strings.Lines(out) {
		id, subject, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		commits = append(commits, Commit{id, subject})
	}
	return commits, err
}
