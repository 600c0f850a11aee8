package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

// A Remote is a repository that git fetches from and pushes to.
type Remote struct {
	// Name is shown to the user. It is never a URL, because a URL may contain a password.
	Name string

	pushTo   string // the remote's configured name, or a URL
	readFrom string // the same as pushTo, or the remote's push URL
	git      Git
}

// Remote returns the configured remote with the given name.
func (g Git) Remote(name string) Remote { return g.RemoteWithURL(name, name) }

// RemoteWithURL returns a remote that is not in the repository's configuration.
func (g Git) RemoteWithURL(name, url string) Remote {
	return Remote{Name: name, pushTo: url, readFrom: url, git: g}
}

// Remotes returns the names of the configured remotes.
func (g Git) Remotes(ctx context.Context) ([]string, error) {
	names, err := g.Output(ctx, nil, "remote")
	return strings.Fields(names), err
}

// PushRemote returns the remote that git push would choose on a branch. The branch may be "".
func (g Git) PushRemote(ctx context.Context, branch string) (Remote, error) {
	names, err := g.Remotes(ctx)
	switch {
	case err != nil:
		return Remote{}, err
	case len(names) == 0:
		return Remote{}, errors.New("the repository has no remote; add one with git remote add")
	case len(names) == 1:
		return g.Remote(names[0]), nil
	}
	for _, key := range []string{"branch." + branch + ".pushRemote", "remote.pushDefault", "branch." + branch + ".remote"} {
		name, err := g.Lookup(ctx, "config", "--get", key)
		if err != nil {
			return Remote{}, err
		}
		if slices.Contains(names, name) {
			return g.Remote(name), nil
		}
	}
	if slices.Contains(names, "origin") {
		return g.Remote("origin"), nil
	}
	return Remote{}, errors.New("the repository has several remotes, and none is origin; choose one with git config remote.pushDefault")
}

// ForPush returns a copy of r that lists and fetches from the URL that a push goes to. That may be a
// different repository from the one at the fetch URL.
func (r Remote) ForPush(ctx context.Context) (Remote, error) {
	if r.pushTo != r.Name {
		return r, nil
	}
	fetchURL, errFetch := r.git.Output(ctx, nil, "remote", "get-url", "--", r.pushTo)
	pushURL, errPush := r.git.Output(ctx, nil, "remote", "get-url", "--push", "--all", "--", r.pushTo)
	if strings.Contains(pushURL, "\n") {
		return r, fmt.Errorf("%s pushes to several URLs, and only one can be checked; choose another remote with git config remote.pushDefault", r.Name)
	}
	if pushURL != fetchURL {
		r.readFrom = pushURL
	}
	return r, cmp.Or(errFetch, errPush)
}

// URL returns the URL that the remote is read from. Where possible, it is spelled as the user configured it.
func (r Remote) URL(ctx context.Context) (string, error) {
	if r.readFrom != r.Name {
		return r.readFrom, nil
	}
	urls, err := r.git.Lookup(ctx, "config", "--get-all", "remote."+r.pushTo+".url")
	first, _, _ := strings.Cut(urls, "\n")
	return first, err
}

// ExpandedURL returns the remote's URL after git has applied the url.*.insteadOf settings.
func (r Remote) ExpandedURL(ctx context.Context) (string, error) {
	return r.git.Output(ctx, nil, "ls-remote", "--get-url", "--", r.readFrom)
}

// SSHHost returns the host that git's ssh command would connect to for an alias, or "" if ssh does not tell.
// It makes no connection.
func (g Git) SSHHost(ctx context.Context, alias string) string {
	configured, _ := g.Lookup(ctx, "config", "--get", "core.sshCommand")
	command := cmp.Or(os.Getenv("GIT_SSH_COMMAND"), configured, "ssh")
	// A git alias runs the command in the shell that git itself would use for it, also on Windows.
	settings, _ := g.WithConfig("alias.sandstile-ssh=!"+command).Output(ctx, nil, "sandstile-ssh", "-G", "--", alias)
	for line := range strings.Lines(settings) {
		if host, ok := strings.CutPrefix(line, "hostname "); ok {
			return strings.TrimSpace(host)
		}
	}
	return ""
}

// RemoteRefs are the branches and tags of a remote at one moment.
type RemoteRefs struct {
	Default  string            // the default branch, or "" if the remote names none
	Branches map[string]string // commit IDs by branch name
	Tags     []string          // the object IDs that the tags point to
}

// ListRefs asks the remote for its branches and tags.
func (r Remote) ListRefs(ctx context.Context) (RemoteRefs, error) {
	out, err := r.git.Output(ctx, nil, "ls-remote", "--symref", "--", r.readFrom, "HEAD", BranchPrefix+"*", TagPrefix+"*")
	if err != nil {
		return RemoteRefs{}, fmt.Errorf("%s cannot be read: %w", r.Name, err)
	}
	refs := RemoteRefs{Branches: map[string]string{}}
	for line := range strings.SplitSeq(out, "\n") {
		value, name, _ := strings.Cut(line, "\t")
		if branch, ok := strings.CutPrefix(value, "ref: "+BranchPrefix); ok && name == "HEAD" {
			refs.Default = branch
		} else if branch, ok := strings.CutPrefix(name, BranchPrefix); ok && IsID(value) {
			refs.Branches[branch] = value
		} else if strings.HasPrefix(name, TagPrefix) && IsID(value) {
			refs.Tags = append(refs.Tags, value)
		}
	}
	return refs, nil
}

// Fetch fetches refspecs from the remote. It changes only the refs that they name as destinations.
func (r Remote) Fetch(ctx context.Context, refspecs ...string) error {
	if len(refspecs) == 0 {
		return nil
	}
	err := r.git.Exec(ctx, Lines(refspecs), "fetch", "--quiet", "--stdin", "--refmap=", "--no-tags", "--no-prune", "--no-write-fetch-head",
		"--no-recurse-submodules", "--no-auto-maintenance", "--", r.readFrom)
	if err != nil {
		return fmt.Errorf("fetching from %s: %w", r.Name, err)
	}
	return nil
}

// FastForward moves the remote's branch from the commit from to its descendant to. If from is "", it
// creates the branch. It pushes nothing else, and fails if the branch is no longer at from.
func (r Remote) FastForward(ctx context.Context, branch, from, to string) error {
	if from != "" {
		isDescendant, err := r.git.Contains(ctx, to, from)
		if err != nil {
			return err
		}
		if !isDescendant {
			return fmt.Errorf("%s would lose commits", branch)
		}
	}
	// Without the lease, git would also push onto a branch that somebody has just created or rewound.
	ref := BranchPrefix + branch
	out, err := r.git.Output(ctx, nil, "push", "--porcelain", "--no-follow-tags", "--recurse-submodules=no",
		"--force-with-lease="+ref+":"+from, "--", r.pushTo, to+":"+ref)
	for line := range strings.SplitSeq(out, "\n") {
		fields := strings.Split(line, "\t") // flag, refspec and summary
		if len(fields) != 3 || fields[0] != "!" {
			continue
		}
		if strings.Contains(fields[2], "stale info") {
			return fmt.Errorf("%s has just changed on %s; push again", branch, r.Name)
		}
		return fmt.Errorf("%s did not take %s: %s: %w", r.Name, branch, fields[2], err)
	}
	return err
}
