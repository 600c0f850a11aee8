package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/changes/patch"
	"github.com/sandstile/sandstile/internal/changes/repo"
)

func newDiffCommand() *cobra.Command {
	var request patch.Request
	cmd := &cobra.Command{
		Use:   "diff SESSION",
		Short: "Print a sandbox's changes, as a patch for each repository",
		Long: `Print what a sandbox has changed since it started, as a binary patch for each repository.
Your own uncommitted work is not in it. The patch is the agent's work: read it before you use it.
It is that of the work tree, unless --from names a branch or a stash entry.`,
		Args:              needs("SESSION"),
		ValidArgsFunction: completeArgument(keptSessions),
		RunE: withServeFrom(ensureAnyServe, func(ctx context.Context, serve *client.Client, args []string) error {
			return diff(ctx, serve, args[0], request)
		}),
	}
	cmd.Flags().StringVar(&request.Repository, "only", "", "only the repository with this `name` under /repos")
	addFromFlag(cmd, &request.From)
	addExcludeFlag(cmd, &request.Exclude)
	return cmd
}

func diff(ctx context.Context, serve *client.Client, name string, request patch.Request) error {
	exclusion, err := exclusionFor(ctx, serve, name, request)
	if err != nil {
		return err
	}
	defer exclusion.Close()
	only := request.Repository
	stream, stale, err := serve.Changes(ctx, name)
	if err != nil {
		return err
	}
	defer stream.Close()
	var names, warnings []string
	var filtered []repo.Changes // which wait until each excluded path is known to match
	changed := false
	for changes, err := range repo.ReadFrom(stream, request.From) {
		if err != nil {
			return err
		}
		if names = append(names, changes.Name); only != "" && only != changes.Name {
			continue
		}
		if warning := changes.Warning(); warning != "" {
			warnings = append(warnings, changes.Name+": "+warning)
		}
		if changes.Size == 0 {
			continue
		}
		changes, _, err := exclusion.Filter(changes)
		if err != nil {
			return err
		}
		changed = changed || changes.Size > 0
		if len(request.Exclude) > 0 {
			filtered = append(filtered, changes)
		} else if err := printChanges(changes); err != nil {
			return err
		}
	}
	if only != "" && !slices.Contains(names, only) {
		return fmt.Errorf("the sandbox has no repository %q, only %s", only, strings.Join(names, ", "))
	}
	if err := exclusion.Unmatched(); err != nil {
		return err
	}
	if err := printChanges(filtered...); err != nil {
		return err
	}
	if stale != "" {
		return errors.New("these are the changes as they were last stored, and there may be later ones: " + stale)
	}
	kept, err := serve.Kept(ctx, name)
	switch {
	case err != nil:
		return err
	case !changed && len(filtered) > 0:
		say("All changes are excluded.")
	case !changed:
		sayNoChanges(request, kept)
	}
	for _, warning := range warnings {
		say("%s", warning)
	}
	sayRest(request, kept)
	return nil
}

func exclusionFor(ctx context.Context, serve *client.Client, name string, request patch.Request) (*patch.Exclusion, error) {
	if len(request.Exclude) == 0 {
		return &patch.Exclusion{}, nil
	}
	kept, err := serve.Kept(ctx, name)
	if err != nil {
		return nil, err
	}
	return patch.NewExclusion(request.Exclude, kept.Plan.Repositories, request.Repository)
}

func printChanges(all ...repo.Changes) error {
	for _, changes := range all {
		if changes.Size == 0 {
			continue
		}
		// git apply passes over this line.
		fmt.Println(printable(strings.Join(append([]string{"# " + changes.Name + ", from " + cell(changes.Base)}, changes.Parents...), ", merged with ")))
		if err := printPatch(changes.Patch); err != nil {
			return err
		}
	}
	return nil
}

// printPatch leaves the bytes as they are, unless a terminal would act on them.
func printPatch(patch io.Reader) error {
	if !isTerminal(os.Stdout) {
		_, err := io.Copy(os.Stdout, patch)
		return err
	}
	in, out := bufio.NewReader(patch), bufio.NewWriter(os.Stdout)
	for {
		switch r, _, err := in.ReadRune(); {
		case errors.Is(err, io.EOF):
			return out.Flush()
		case err != nil:
			return err
		case r == '\n' || r == '\t':
			_ = out.WriteByte(byte(r))
		default:
			_, _ = out.WriteString(printable(string(r)))
		}
	}
}
