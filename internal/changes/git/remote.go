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

// BranchPrefix starts the full name of a branch.
const BranchPrefix = "refs/heads/"

// CheckBranch fails unless name can be a branch's, and means nothing else to git.
func (g Git) CheckBranch(ctx context.Context, name string) error {
	special := name == "HEAD" || name == "@" || strings.HasPrefix(name, "-") || strings.HasPrefix(name, "refs/") || strings.ContainsRune(name, 0)
	if !special {
		if err := g.Do(ctx, nil, "check-ref-format", BranchPrefix+name); !SaidNo(err) {
			return err
		}
	}
	return fmt.Errorf("%.100q is no name for a branch", name)
}

// A Remote is a repository that git fetches from and pushes to.
type Remote struct {
	Name string // for people, so never a URL, which may hold a password
	at   string // its name or URL
	read string // the same, or the URL that a push goes to
	git  Git
}

// Remote returns the one with that name.
func (g Git) Remote(name string) Remote { return g.RemoteAt(name, name) }

// RemoteAt returns one that is not configured.
func (g Git) RemoteAt(name, url string) Remote { return Remote{name, url, url, g} }

// Remotes returns the names of those that are configured.
func (g Git) Remotes(ctx context.Context) ([]string, error) {
	names, err := g.Text(ctx, nil, "remote")
	return strings.Fields(names), err
}

// PushRemote returns the one that git push would choose on branch, which may be "".
func (g Git) PushRemote(ctx context.Context, branch string) (Remote, error) {
	names, err := g.Remotes(ctx)
	for _, key := range []string{"branch." + branch + ".pushRemote", "remote.pushDefault", "branch." + branch + ".remote"} {
		if err != nil {
			break
		}
		var name string
		if name, err = g.LookUp(ctx, "config", "--get", key); slices.Contains(names, name) {
			return g.Remote(name), nil
		}
	}
	switch {
	case err != nil:
		return Remote{}, err
	case slices.Contains(names, "origin"):
		return g.Remote("origin"), nil
	case len(names) == 1:
		return g.Remote(names[0]), nil
	case len(names) == 0:
		return Remote{}, errors.New("the repository has no remote; add one with git remote add")
	}
	return Remote{}, errors.New("the repository has several remotes, and none is origin; choose one with git config remote.pushDefault")
}

// AsPushedTo returns the remote such that it is read where a push would go, which may be
// another repository than it is fetched from.
func (r Remote) AsPushedTo(ctx context.Context) (Remote, error) {
	if r.at != r.Name {
		return r, nil
	}
	fetched, errFetched := r.git.Text(ctx, nil, "remote", "get-url", "--", r.at)
	pushed, errPushed := r.git.Text(ctx, nil, "remote", "get-url", "--push", "--all", "--", r.at)
	if strings.Contains(pushed, "\n") {
		return r, fmt.Errorf("%s pushes to several URLs, and only one can be checked; choose another remote with git config remote.pushDefault", r.Name)
	}
	if pushed != fetched {
		r.read = pushed
	}
	return r, cmp.Or(errFetched, errPushed)
}

// URL returns the one that a remote is read at, as the user wrote it if it can.
func (r Remote) URL(ctx context.Context) (string, error) {
	if r.read != r.Name {
		return r.read, nil
	}
	urls, err := r.git.LookUp(ctx, "config", "--get-all", "remote."+r.at+".url")
	first, _, _ := strings.Cut(urls, "\n")
	return first, err
}

// ExpandedURL returns the one that git makes of that by url.*.insteadOf.
func (r Remote) ExpandedURL(ctx context.Context) (string, error) {
	return r.git.Text(ctx, nil, "ls-remote", "--get-url", "--", r.read)
}

// SSHHost returns the host that git's ssh would connect to for a name, or "" if it does not say.
// It makes no connection.
func (g Git) SSHHost(ctx context.Context, name string) string {
	configured, _ := g.LookUp(ctx, "config", "--get", "core.sshCommand")
	// As an alias, the command is run by the shell that git would use for it, on Windows too.
	settings, _ := g.Set("alias.sandstile-ssh=!"+cmp.Or(os.Getenv("GIT_SSH_COMMAND"), configured, "ssh")).Text(ctx, nil, "sandstile-ssh", "-G", "--", name)
	for line := range strings.Lines(settings) {
		if host, ok := strings.CutPrefix(line, "hostname "); ok {
			return strings.TrimSpace(host)
		}
	}
	return ""
}

// A Listing is what a remote has at one moment.
type Listing struct {
	Default  string            // its default branch, if it says
	Branches map[string]string // each one's commit
	Tags     []string          // what they point at
}

// List asks the remote.
func (r Remote) List(ctx context.Context) (Listing, error) {
	out, err := r.git.Text(ctx, nil, "ls-remote", "--symref", "--", r.read, "HEAD", BranchPrefix+"*", "refs/tags/*")
	if err != nil {
		return Listing{}, fmt.Errorf("%s cannot be read: %w", r.Name, err)
	}
	l := Listing{Branches: map[string]string{}}
	for line := range strings.SplitSeq(out, "\n") {
		value, name, _ := strings.Cut(line, "\t")
		if branch, ok := strings.CutPrefix(value, "ref: "+BranchPrefix); ok && name == "HEAD" {
			l.Default = branch
		} else if branch, ok := strings.CutPrefix(name, BranchPrefix); ok && IsID(value) {
			l.Branches[branch] = value
		} else if strings.HasPrefix(name, "refs/tags/") && IsID(value) {
			l.Tags = append(l.Tags, value)
		}
	}
	return l, nil
}

// Fetch changes no ref but those that refspecs name as their destinations.
func (r Remote) Fetch(ctx context.Context, refspecs ...string) error {
	if len(refspecs) == 0 {
		return nil
	}
	err := r.git.Do(ctx, Lines(refspecs), "fetch", "--quiet", "--stdin", "--refmap=", "--no-tags", "--no-prune", "--no-write-fetch-head",
		"--no-recurse-submodules", "--no-auto-maintenance", "--", r.read)
	if err != nil {
		return fmt.Errorf("fetching from %s: %w", r.Name, err)
	}
	return nil
}

// Advance moves a branch from one commit to a descendant of it, or with from empty makes
// the branch. It sends nothing else, and fails if the branch is not where it was.
func (r Remote) Advance(ctx context.Context, branch, from, to string) error {
	if from != "" {
		if forward, err := r.git.Leads(ctx, to, from); !forward {
			return cmp.Or(err, fmt.Errorf("%s would lose commits", branch))
		}
	}
	// Without a lease, git would also add to a branch that has just been made or wound back.
	ref := BranchPrefix + branch
	out, err := r.git.Text(ctx, nil, "push", "--porcelain", "--no-follow-tags", "--recurse-submodules=no",
		"--force-with-lease="+ref+":"+from, "--", r.at, to+":"+ref)
	for line := range strings.SplitSeq(out, "\n") {
		switch fields := strings.Split(line, "\t"); {
		case len(fields) != 3 || fields[0] != "!":
		case strings.Contains(fields[2], "stale info"):
			return fmt.Errorf("%s has just changed on %s; push again", branch, r.Name)
		default:
			return fmt.Errorf("%s did not take %s: %s: %w", r.Name, branch, fields[2], err)
		}
	}
	return err
}
