package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/review"
	"github.com/sandstile/sandstile/internal/review/tools"
)

func newToolsCommand() *cobra.Command {
	var task, ready pathFlag
	var dir, base string
	cmd := &cobra.Command{
		Use:   "tools",
		Short: "Serve a review's read-only file tools, by MCP on stdin and stdout",
		Long: `Serve the tools list, read, search and diff for one repository, by the Model Context Protocol.
They write nothing, and read nothing outside it. sandstile review starts this inside its sandbox.`,
		Args: cobra.MatchAll(cobra.NoArgs, notBlank("base")),
		RunE: action(func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			sources, err := repo.Find(ctx, []string{dir}, nil)
			if err != nil {
				return err
			}
			options := tools.Options{Dir: sources[0].Dir, Task: string(task), Ready: string(ready)}
			from, err := review.FindBase(ctx, sources[0], base)
			if options.Base = from.Commit; err != nil {
				return err
			}
			return tools.Serve(ctx, options, buildVersion(), newStdio(), os.Stdout)
		}),
	}
	addRepoFlag(cmd, &dir)
	cmd.Flags().StringVar(&base, "base", "", baseUsage)
	cmd.Flags().Var(&task, "task", "a `file` that read also shows, as "+tools.TaskPath)
	cmd.Flags().Var(&ready, "ready-file", "a `file` to make once the client has listed the tools")
	_ = cmd.Flags().MarkHidden("ready-file")
	return cmd
}

const baseUsage = "the changes are those since the history parted from this `ref` (default: the default branch)"
