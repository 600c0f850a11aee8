package insidecmd

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/cli/console"
	"github.com/sandstile/sandstile/internal/cli/format"
	"github.com/sandstile/sandstile/internal/review"
	"github.com/sandstile/sandstile/internal/review/tools"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/launch"
)

// A ReviewJob is what the review command tells its sandbox to do.
type ReviewJob struct {
	Agent   string
	Repo    string // the repository's path in the sandbox
	Base    string // the commit that the changes start from, or "" for the whole history
	Model   string // the model's name, or "" for the agent's default
	HasTask bool   // whether there is the text of a pull request or an issue
	Chat    bool
}

// Command returns the command line that runs the job inside the sandbox.
func (j ReviewJob) Command(prompt string) []string {
	encoded, _ := json.Marshal(j) // Strings and booleans always encode.
	return []string{sandbox.ProgramPath, "inside", string(sandbox.JobReview), string(encoded), "--", prompt}
}

// runReview is the only place that starts a review's agent, and it first proves that the agent can only read.
func runReview(ctx context.Context, env *command.Env, args []string) error {
	var job ReviewJob
	if len(args) != 2 || json.Unmarshal([]byte(args[0]), &job) != nil {
		return errors.New("give a review's job, and its prompt")
	}
	prompt := args[1]
	env.Messagef("Proving that %s can only read.", job.Agent)
	setup, err := job.setUp(ctx, env)
	if err == nil {
		err = setup.Prove(ctx, job.Chat)
	}
	if err != nil {
		return fmt.Errorf("the review was not started, since it cannot be proved that %s can only read: %w", job.Agent, err)
	}

	if job.Chat {
		chat := setup.ChatCommand(ctx, prompt)
		return env.Exec(chat.Path, chat.Args, chat.Environ())
	}
	env.Messagef("That holds. Waiting for its answer; `sandstile log SESSION` shows how its provider responds.")
	answer, err := setup.Ask(ctx, cmp.Or(prompt, review.DefaultPrompt))
	// The answer is escaped even if stdout is a file, which may be shown on a terminal later. Its tabs are preserved.
	for line := range strings.Lines(answer) {
		fields := strings.Split(strings.TrimRight(line, "\r\n"), "\t")
		fmt.Fprintln(env.Out, strings.Join(format.Each(fields, console.Escape), "\t"))
	}
	return err
}

// setUp configures the agent, with "sandstile tools" as its only source of tools.
func (j ReviewJob) setUp(ctx context.Context, env *command.Env) (review.Setup, error) {
	executable, err := os.Executable()
	if err != nil {
		return review.Setup{}, err
	}
	home, err := env.HomeDir()
	if err != nil {
		return review.Setup{}, err
	}
	toolsCommand := []string{executable, "tools", "--repo=" + j.Repo}
	if j.Base != "" {
		toolsCommand = append(toolsCommand, "--base="+j.Base)
	}
	if j.HasTask {
		toolsCommand = append(toolsCommand, "--task="+launch.TaskFile)
	}
	options := review.Options{ToolsCommand: toolsCommand, Home: home, HasTask: j.HasTask, Model: j.Model}
	return review.New(ctx, j.Agent, options)
}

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
