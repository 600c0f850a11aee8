package git

import (
	"context"
	"fmt"
	"regexp"
	"strings"
)

// These prefixes start the full names of refs.
const (
	BranchPrefix = "refs/heads/"
	TagPrefix    = "refs/tags/"
	RemotePrefix = "refs/remotes/"
)

var fullRefName = regexp.MustCompile(`^refs/[^\x00-\x20\x7f]+$`)

// IsFullRefName reports whether name starts with "refs/" and has no spaces or control characters.
// Such a name cannot be mistaken for an option, or break a line-based format.
func IsFullRefName(name string) bool { return fullRefName.MatchString(name) }

// CheckBranchName returns an error unless name is a valid branch name that means nothing else to git.
func (g Git) CheckBranchName(ctx context.Context, name string) error {
	special := name == "HEAD" || name == "@" || strings.HasPrefix(name, "-") || strings.HasPrefix(name, "refs/") || strings.ContainsRune(name, 0)
	if !special {
		if err := g.Exec(ctx, nil, "check-ref-format", BranchPrefix+name); !IsExitCode1(err) {
			return err
		}
	}
	return fmt.Errorf("%.100q is no name for a branch", name)
}
