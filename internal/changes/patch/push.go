package patch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// planPush works out the one commit that would be pushed.
func (p *part) planPush(ctx context.Context, named, unnamed string) (err error) {
	t, isFix := &p.target, p.source.Fix != nil
	switch {
	case isFix && named != "":
		return fmt.Errorf("this session pushes only to %s, so it takes no other branch", p.source.Fix.Branch)
	case isFix:
		err = p.aimAtFix(ctx)
	default:
		err = p.aimAtNewBranch(ctx, cmp.Or(named, unnamed))
	}
	if err != nil {
		return err
	}
	if err := p.reader.Do(ctx, nil, "var", "GIT_COMMITTER_IDENT"); err != nil {
		return errors.New("git does not know who you are; set user.name and user.email with git config")
	}
	for _, step := range []func(context.Context) error{p.refuseFiltered, p.planTree, p.planMerge} {
		if err := step(ctx); err != nil || len(p.Refused) > 0 {
			return err
		}
	}

	switch {
	case p.from == p.to && len(p.Merged) == 0:
		t.pushed, p.Summary = true, "There is nothing to push."
	case isFix:
		p.Summary = fmt.Sprintf("Push one commit to %s.", t)
	case t.tip != "":
		p.Summary = fmt.Sprintf("The branch %s has these changes already.", t)
		return p.recognise(ctx)
	default:
		if p.Summary = fmt.Sprintf("Push one commit to the new branch %s.", t); t.onto != "" {
			p.Unpushed, err = p.notUpstream(ctx, t.onto)
		}
	}
	return err
}

// refuseFiltered keeps a file that git would first encrypt, or hand to LFS, from being pushed as it is.
func (p *part) refuseFiltered(ctx context.Context) error {
	filters, err := p.reader.LookUp(ctx, "config", "--name-only", "--get-regexp", `^filter\..*\.(clean|process)$`)
	if filters == "" {
		return err
	}
	changes, err := p.scratch.changes(ctx, p.start, p.end)
	if err != nil || len(changes) == 0 {
		return err
	}
	answer, err := p.reader.Text(ctx, strings.NewReader(strings.Join(pathsIn(changes), "\x00")), "check-attr", "-z", "--stdin", "filter")
	for said := range slices.Chunk(strings.Split(answer, "\x00"), 3) {
		if len(said) == 3 && strings.Contains(filters, "filter."+said[2]+".") {
			p.refuse(said[0], "git stores it through the filter "+said[2]+", and a push runs none; use sandstile apply, and commit it yourself")
		}
	}
	return err
}

// planTree puts the changes on the first parent, and so leaves out the uncommitted work
// that the sandbox started with.
func (p *part) planTree(ctx context.Context) error {
	t := &p.target
	var conflicts []string
	place := func() (err error) {
		if p.from, err = p.scratch.treeOf(ctx, t.onto); err == nil {
			p.to, conflicts, err = p.scratch.threeWay(ctx, p.start, p.from, p.end)
		}
		return err
	}
	if err := place(); err != nil || len(conflicts) == 0 {
		return err
	}

	why := fmt.Sprintf("it conflicts with what %s has gained meanwhile, by an earlier push too; use sandstile apply, or start anew from there", t)
	if p.source.Fix == nil {
		why = "the change builds on uncommitted work of yours, which is never pushed; commit that first, or use sandstile apply"
		later, err := p.laterHead(ctx)
		if later != "" {
			t.onto, why = later, "it conflicts with your uncommitted work at the start, and with what you have committed since; use sandstile apply"
			err = place()
			p.Notes = append(p.Notes, "The changes build on work that you have committed since, so they go on top of your HEAD.")
		}
		if err != nil {
			return err
		}
	}
	for _, name := range conflicts {
		p.refuse(name, why)
	}
	return nil
}

// laterHead returns the user's HEAD if that has moved on from the base, or else "".
func (p *part) laterHead(ctx context.Context) (string, error) {
	head, err := p.reader.LookUp(ctx, "rev-parse", "--quiet", "--verify", "HEAD")
	if head == "" || head == p.base {
		return "", err
	}
	if p.base != "" {
		if later, err := p.reader.Contains(ctx, head, p.base); !later {
			return "", err
		}
	}
	return head, nil
}

func (p *part) commitParents() (parents []string) {
	if p.target.onto != "" {
		parents = append(parents, p.target.onto)
	}
	for _, merged := range p.Merged {
		parents = append(parents, merged.ID)
	}
	return parents
}

// push makes every commit before it sends one, and goes on after one has failed.
func (p *Proposal) push(ctx context.Context, consent Consent) (outcomes []Outcome, _ error) {
	if strings.ContainsRune(consent.Message+consent.Title, 0) {
		return nil, errors.New("a message cannot have a NUL in it")
	}
	commits := make([]string, len(p.parts))
	for i, part := range p.parts {
		var err error
		if part.target.pushed {
			continue
		}
		if commits[i], err = part.commit(ctx, part.message(consent, p.session)); err != nil {
			return nil, fmt.Errorf("%s: nothing was pushed: %w", part.Name, p.redact(ctx, err))
		}
	}
	var failures []string
	for i, part := range p.parts {
		done, err := part.send(ctx, commits[i], consent, p.session)
		err = p.redact(ctx, err)
		p.results = append(p.results, resultOf(part.Name, done, err))
		if outcomes = append(outcomes, done...); err != nil {
			failures = append(failures, part.Name+": "+err.Error())
		}
	}
	if len(failures) > 0 {
		return outcomes, errors.New(strings.Join(failures, "; ") + "; the changes are kept, and pushing again finishes what is left")
	}
	return outcomes, nil
}

// message has nothing that the sandbox wrote.
func (p *part) message(consent Consent, session string) string {
	standard := "Changes from the sandbox " + session
	if len(p.Merged) > 0 {
		standard = fmt.Sprintf("Merge %.12s, with changes from the sandbox %s", p.Merged[0].ID, session)
	}
	return cmp.Or(strings.TrimSpace(consent.Message), strings.TrimSpace(consent.Title), standard) + "\n"
}

// commit makes the user's own, in their repository.
func (p *part) commit(ctx context.Context, message string) (string, error) {
	if err := p.handOver(ctx, p.to); err != nil {
		return "", err
	}
	call := slices.Concat([]string{"commit-tree", p.to}, parentFlags(p.commitParents()))
	sign, err := p.reader.LookUp(ctx, "config", "--type=bool", "commit.gpgSign")
	if err != nil {
		return "", err
	}
	if sign == "true" {
		call = append(call, "-S")
	}
	return p.user.Text(ctx, strings.NewReader(message), call...)
}

func (p *part) send(ctx context.Context, commit string, consent Consent, session string) ([]Outcome, error) {
	t := p.target
	done := []Outcome{{Text: p.Name + ": " + p.Summary}}
	if !t.pushed {
		if err := t.remote.FastForward(ctx, t.branch, t.tip, commit); err != nil {
			return nil, err
		}
		done[0].Text = fmt.Sprintf("%s: Pushed %.12s to %s.", p.Name, commit, t)
	}
	if p.source.Fix != nil || consent.PullRequest == NoPullRequest || t.into == "" || !p.hasWork() {
		return done, nil
	}
	opened, err := p.openPullRequest(ctx, consent, p.message(consent, session))
	if err != nil {
		return done, fmt.Errorf("no pull request was opened: %w", err)
	}
	opened.Text = Redact(ctx, opened.Text, p.secrets) // which may have what gh has said
	return append(done, opened), nil
}
