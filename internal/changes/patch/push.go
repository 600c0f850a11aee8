package patch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/sandstile/sandstile/internal/changes/git"
)

// planPush works out the single commit that would be pushed, and sets r.target, r.from and r.to.
// Branch is the name that the user has asked for, or "".
func (r *repoProposal) planPush(ctx context.Context, branch string) error {
	if err := r.chooseTarget(ctx, branch); err != nil {
		return err
	}
	if err := r.reader.Exec(ctx, nil, "var", "GIT_COMMITTER_IDENT"); err != nil {
		return errors.New("git does not know who you are; set user.name and user.email with git config")
	}
	for _, step := range []func(context.Context) error{r.refuseFilteredFiles, r.planPushTree, r.planMerge} {
		if err := step(ctx); err != nil || r.isRefused() {
			return err
		}
	}

	var err error
	switch t := &r.target; {
	case r.from == r.to && len(r.Merged) == 0:
		r.Summary = "There is nothing to push."
		t.upToDate = true
	case r.source.Fix != nil:
		r.Summary = fmt.Sprintf("Push one commit to %s.", t)
	case t.tip != "":
		r.Summary = fmt.Sprintf("The branch %s has these changes already.", t)
		err = r.requireSameCommit(ctx)
	default:
		r.Summary = fmt.Sprintf("Push one commit to the new branch %s.", t)
		if t.parent != "" {
			r.Unpushed, err = r.unpushedCommits(ctx, t.parent)
		}
	}
	return err
}

// refuseFilteredFiles refuses the files that the user's git would pass through a filter, for example to encrypt
// them or to store them with LFS. A push runs no filter, so it would publish their raw content.
func (r *repoProposal) refuseFilteredFiles(ctx context.Context) error {
	filterKeys, err := r.reader.Lookup(ctx, "config", "--name-only", "--get-regexp", `^filter\..*\.(clean|process)$`)
	if filterKeys == "" || len(r.agentChanges) == 0 {
		return err
	}
	paths := strings.Join(git.ChangedPaths(r.agentChanges), "\x00")
	out, err := r.reader.Output(ctx, strings.NewReader(paths), "check-attr", "-z", "--stdin", "filter")
	for fields := range slices.Chunk(strings.Split(out, "\x00"), 3) {
		if len(fields) < 3 {
			break
		}
		if name, filter := fields[0], fields[2]; strings.Contains(filterKeys, "filter."+filter+".") {
			r.refuse(name, "git stores it through the filter "+filter+", and a push runs none; use sandstile apply, and commit it yourself")
		}
	}
	return err
}

// planPushTree moves the changes from the start tree onto the commit's first parent. That leaves out
// the user's uncommitted work, which is never pushed.
func (r *repoProposal) planPushTree(ctx context.Context) error {
	conflicts, err := r.rebaseOntoParent(ctx)
	if err != nil || len(conflicts) == 0 {
		return err
	}
	why := fmt.Sprintf("it conflicts with what %s has gained meanwhile, by an earlier push too; use sandstile apply, or start anew from there", &r.target)
	if r.source.Fix == nil {
		why = "the change builds on uncommitted work of yours, which is never pushed; commit that first, or use sandstile apply"
		// The user may have committed that work in the meantime.
		head, err := r.headAfterBase(ctx)
		if err != nil {
			return err
		}
		if head != "" {
			why = "it conflicts with your uncommitted work at the start, and with what you have committed since; use sandstile apply"
			r.addNote("The changes build on work that you have committed since, so they go on top of your HEAD.")
			r.target.parent = head
			conflicts, err = r.rebaseOntoParent(ctx)
			if err != nil {
				return err
			}
		}
	}
	for _, name := range conflicts {
		r.refuse(name, why)
	}
	return nil
}

// rebaseOntoParent sets r.from to the tree of the target's parent, and r.to to that tree with the changes.
func (r *repoProposal) rebaseOntoParent(ctx context.Context) (conflicts []string, err error) {
	r.from, err = r.scratch.TreeOf(ctx, r.target.parent)
	if err != nil {
		return nil, err
	}
	r.to, conflicts, err = r.scratch.MergeTrees(ctx, r.start, r.from, r.end)
	return conflicts, err
}

// headAfterBase returns the user's HEAD if that is a descendant of the base, or else "".
func (r *repoProposal) headAfterBase(ctx context.Context) (string, error) {
	head, err := r.reader.Head(ctx)
	if head == "" || head == r.base {
		return "", err
	}
	if r.base != "" {
		if isDescendant, err := r.reader.Contains(ctx, head, r.base); !isDescendant {
			return "", err
		}
	}
	return head, nil
}

func (r *repoProposal) commitParents() []string {
	var parents []string
	if r.target.parent != "" {
		parents = append(parents, r.target.parent)
	}
	for _, merged := range r.Merged {
		parents = append(parents, merged.ID)
	}
	return parents
}

// push creates the commits of all repositories before it pushes any. If one push fails, it still tries the others.
func (p *Proposal) push(ctx context.Context, consent Consent) ([]Outcome, error) {
	if strings.ContainsRune(consent.Message+consent.Title, 0) {
		return nil, errors.New("a message cannot have a NUL in it")
	}
	commits := make([]string, len(p.repos))
	for i, r := range p.repos {
		if r.target.upToDate {
			continue
		}
		commit, err := r.createCommit(ctx, r.commitMessage(consent))
		if err != nil {
			return nil, fmt.Errorf("%s: nothing was pushed: %w", r.Name, p.session.redactError(ctx, err))
		}
		commits[i] = commit
	}

	var allOutcomes []Outcome
	var failures []string
	for i, r := range p.repos {
		outcomes, err := r.pushCommit(ctx, commits[i], consent)
		err = p.session.redactError(ctx, err)
		allOutcomes = append(allOutcomes, outcomes...)
		p.pushResults = append(p.pushResults, newResult(r.Name, outcomes, err))
		if err != nil {
			failures = append(failures, r.Name+": "+err.Error())
		}
	}
	if len(failures) > 0 {
		return allOutcomes, errors.New(strings.Join(failures, "; ") + "; the changes are kept, and pushing again finishes what is left")
	}
	return allOutcomes, nil
}

// commitMessage returns the user's message, or else a default one. It never contains text from the sandbox.
func (r *repoProposal) commitMessage(consent Consent) string {
	fallback := "Changes from the sandbox " + r.session.SessionName
	if len(r.Merged) > 0 {
		fallback = fmt.Sprintf("Merge %.12s, with changes from the sandbox %s", r.Merged[0].ID, r.session.SessionName)
	}
	return cmp.Or(strings.TrimSpace(consent.Message), strings.TrimSpace(consent.Title), fallback) + "\n"
}

// createCommit creates the commit in the user's repository, with the user as its author. It signs the commit if the user's git would.
func (r *repoProposal) createCommit(ctx context.Context, message string) (string, error) {
	if err := r.scratch.CopyTreeTo(ctx, r.user, r.to); err != nil {
		return "", err
	}
	sign, err := r.reader.Lookup(ctx, "config", "--type=bool", "commit.gpgSign")
	if err != nil {
		return "", err
	}
	var options []string
	if sign == "true" {
		options = append(options, "-S")
	}
	return r.user.CommitTree(ctx, r.to, r.commitParents(), message, options...)
}

// pushCommit pushes the commit unless the branch is up to date, and then opens a pull request for a new branch.
func (r *repoProposal) pushCommit(ctx context.Context, commit string, consent Consent) ([]Outcome, error) {
	t := &r.target
	text := r.Summary
	if !t.upToDate {
		if err := t.remote.FastForward(ctx, t.branch, t.tip, commit); err != nil {
			return nil, err
		}
		text = fmt.Sprintf("Pushed %.12s to %s.", commit, t)
	}
	outcomes := []Outcome{{Text: r.Name + ": " + text}}
	if r.source.Fix != nil || consent.PullRequest == NoPullRequest || t.baseBranch == "" || !r.hasWork() {
		return outcomes, nil
	}
	opened, err := r.openPullRequest(ctx, consent)
	if err != nil {
		return outcomes, fmt.Errorf("no pull request was opened: %w", err)
	}
	opened.Text = Redact(ctx, opened.Text, r.session.FindCredential) // The text may quote gh.
	return append(outcomes, opened), nil
}

// A Result summarises what a push has done in one repository.
type Result struct {
	Name, Text, Link string
	Failure          string // why the push or its pull request has failed; "" on success
}

func newResult(name string, outcomes []Outcome, failure error) Result {
	result := Result{Name: name}
	var texts []string
	for _, outcome := range outcomes {
		texts = append(texts, strings.TrimPrefix(outcome.Text, name+": "))
		result.Link = cmp.Or(outcome.Link, result.Link)
	}
	result.Text = strings.Join(texts, " ")
	if failure != nil {
		result.Failure = failure.Error()
	}
	return result
}

// Results returns a result for each repository that a push has been tried for, or whose changes the check refuses.
func (p *Proposal) Results() []Result {
	results := slices.Clone(p.pushResults)
	for _, r := range p.repos {
		if !r.isRefused() {
			continue
		}
		failure := "nothing was pushed, since the check refuses " + r.Refused[0].String()
		if more := len(r.Refused) - 1; more > 0 {
			failure += "; and " + english.Plural(more, "other", "")
		}
		results = append(results, Result{Name: r.Name, Failure: failure})
	}
	return results
}
