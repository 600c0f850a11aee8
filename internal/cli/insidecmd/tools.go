package insidecmd

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/review"
	"github.com/sandstile/sandstile/internal/review/tools"
)

// NewToolsCommand returns the tools command.
func NewToolsCommand(env *command.Env) *cobra.Command {
	var dir, baseRef, taskFile, readyFile string
	cmd := &cobra.Command{
		Use:   "tools",
		Short: "Serve a review's read-only file tools over MCP, on stdin and stdout",
		Long: `Serve the tools list, read, search and diff for one repository, over the Model Context
Protocol. The tools write nothing, and read nothing outside the repository.
"sandstile review" starts this command inside its sandbox.`,
		Args: cobra.MatchAll(cobra.NoArgs, command.NotBlank("base")),
		RunE: command.Action(func(ctx context.Context, _ []string) error {
			sources, err := repo.Find(ctx, []string{dir}, nil)
			if err != nil {
				return err
			}
			base, err := review.FindBase(ctx, sources[0], baseRef)
			if err != nil {
				return err
			}
			options := tools.Options{Dir: sources[0].Dir, Base: base.Commit, TaskFile: taskFile, ReadyFile: readyFile}
			conn := newStdioConn(env)
			return tools.Serve(ctx, options, env.Version, conn, conn)
		}),
	}
	env.AddRepoFlag(cmd, &dir)
	command.AddBaseFlag(cmd, &baseRef)
	cmd.Flags().Var(env.PathValue(&taskFile), "task", "let the read tool show this `file` as "+tools.TaskPath)
	cmd.Flags().Var(env.PathValue(&readyFile), "ready-file", "create this `file` once the client has listed the tools")
	_ = cmd.Flags().MarkHidden("ready-file")
	return cmd
}
