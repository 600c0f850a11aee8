package changescmd

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/changes/archive"
	"github.com/sandstile/sandstile/internal/changes/patch"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/cli/console"
)

// NewDiffCommand returns the diff command.
func NewDiffCommand(env *command.Env) *cobra.Command {
	var request patch.Request
	cmd := &cobra.Command{
		Use:   "diff SESSION",
		Short: "Print a sandbox's changes as a patch for each repository",
		Long: `Print what a sandbox has changed since it started, as a binary patch for each
repository. The patch shows the sandbox's work tree, unless --from names a branch
or a stash entry. It does not include your own uncommitted work.

The agent wrote this patch, so read it before you use it.`,
		Args:              command.OneArg("SESSION"),
		ValidArgsFunction: env.CompleteArg(command.SessionsWithChanges()),
		RunE: command.WithClientFrom(env.ConnectOrStart, func(ctx context.Context, admin *client.Client, args []string) error {
			return diff(ctx, env.Console, admin, args[0], request)
		}),
	}
	addSelectionFlags(cmd, &request)
	return cmd
}

func diff(ctx context.Context, c *console.Console, admin *client.Client, session string, request patch.Request) error {
	exclusion, err := newExclusion(ctx, admin, session, request)
	if err != nil {
		return err
	}
	defer exclusion.Close()
	stream, stale, err := admin.Changes(ctx, session)
	if err != nil {
		return err
	}
	defer stream.Close()
	result, err := printSelectedChanges(c, stream, request, exclusion)
	if err != nil {
		return err
	}
	if stale != "" {
		return errors.New("these are the changes as they were last stored, and there may be later ones: " + stale)
	}

	stored, err := admin.StoredSandbox(ctx, session)
	if err != nil {
		return err
	}
	if !result.hasChanges {
		printNoChanges(c, request, stored)
	} else if !result.printed {
		c.Messagef("All changes are excluded.")
	}
	for _, warning := range result.warnings {
		c.Messagef("%s", warning)
	}
	PrintOtherWork(c, request, stored)
	return nil
}

func newExclusion(ctx context.Context, admin *client.Client, session string, request patch.Request) (*patch.Exclusion, error) {
	if len(request.Exclude) == 0 {
		return &patch.Exclusion{}, nil
	}
	stored, err := admin.StoredSandbox(ctx, session)
	if err != nil {
		return nil, err
	}
	return patch.NewExclusion(request.Exclude, stored.Plan.Repositories, request.Repository)
}

type diffResult struct {
	hasChanges bool // whether the selected repositories have changes, excluded or not
	printed    bool // whether any changes were left after the exclusion
	warnings   []string
}

// printSelectedChanges prints the patch of each repository that the request selects. If paths are
// excluded, it prints nothing until each of them is known to match a change.
func printSelectedChanges(c *console.Console, stream io.Reader, request patch.Request, exclusion *patch.Exclusion) (diffResult, error) {
	var (
		result       diffResult
		repositories []string
		buffered     []archive.Changes
	)
	for changes, err := range archive.ReadFrom(stream, request.From) {
		if err != nil {
			return result, err
		}
		repositories = append(repositories, changes.Name)
		if request.Repository != "" && request.Repository != changes.Name {
			continue
		}
		if warning := changes.Warning(); warning != "" {
			result.warnings = append(result.warnings, changes.Name+": "+warning)
		}
		if changes.Size == 0 {
			continue
		}
		result.hasChanges = true
		remaining, _, err := exclusion.Filter(changes)
		if err != nil {
			return result, err
		}
		if remaining.Size == 0 {
			continue
		}
		result.printed = true
		if len(request.Exclude) > 0 {
			buffered = append(buffered, remaining)
		} else if err := printChanges(c, remaining); err != nil {
			return result, err
		}
	}

	if request.Repository != "" && !slices.Contains(repositories, request.Repository) {
		return result, fmt.Errorf("the sandbox has no repository %q, only %s", request.Repository, strings.Join(repositories, ", "))
	}
	if err := exclusion.RequireAllMatched(); err != nil {
		return result, err
	}
	for _, changes := range buffered {
		if err := printChanges(c, changes); err != nil {
			return result, err
		}
	}
	return result, nil
}

// printChanges prints one repository's patch, after a comment line that git apply skips.
func printChanges(c *console.Console, changes archive.Changes) error {
	comment := "# " + changes.Name + ", from " + console.Cell(changes.Base)
	if len(changes.Parents) > 0 {
		comment += ", merged with " + strings.Join(changes.Parents, ", merged with ")
	}
	fmt.Fprintln(c.Out, console.Escape(comment))
	return printPatch(c, changes.Patch)
}

// printPatch copies a patch to stdout. On a terminal it escapes every control character except newlines and tabs.
func printPatch(c *console.Console, patch io.Reader) error {
	if !c.OutIsTerminal {
		_, err := io.Copy(c.Out, patch)
		return err
	}
	in, out := bufio.NewReader(patch), bufio.NewWriter(c.Out)
	for {
		r, _, err := in.ReadRune()
		switch {
		case errors.Is(err, io.EOF):
			return out.Flush()
		case err != nil:
			return err
		case r == '\n' || r == '\t':
			_, _ = out.WriteRune(r)
		default:
			_, _ = out.WriteString(console.Escape(string(r)))
		}
	}
}

// addSelectionFlags adds the flags that choose which changes diff, apply and push work on. The
// command's Args must be set already.
func addSelectionFlags(cmd *cobra.Command, request *patch.Request) {
	set := cmd.Flags()
	set.StringVar(&request.Repository, "only", "", "take only the changes of the repository with this `name` under /repos")
	set.StringVar(&request.From, "from", "", "take the changes from this `branch` or stash entry, such as stash@{0}, instead of the work tree")
	set.StringArrayVar(&request.Exclude, "exclude", nil, "leave out the file or folder at this `path` in the repository (repeatable)")
	cmd.Args = cobra.MatchAll(cmd.Args, command.NotBlank("from"))
}
