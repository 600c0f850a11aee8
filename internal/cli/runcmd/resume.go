package runcmd

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/agent"
	"github.com/sandstile/sandstile/internal/agent/cmdline"
	"github.com/sandstile/sandstile/internal/agent/conversation"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/changes/task"
	"github.com/sandstile/sandstile/internal/cli/changescmd"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/cli/console"
	"github.com/sandstile/sandstile/internal/cli/format"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/launch"
)

type resumeFlags struct {
	sandbox   sandboxFlags
	resetArgs bool
}

// NewResumeCommand returns the resume command.
func NewResumeCommand(env *command.Env) *cobra.Command {
	var flags resumeFlags
	cmd := &cobra.Command{
		Use:   "resume [flags] SESSION [-- ARGS]",
		Short: "Start a new sandbox with a session's changes and conversation",
		Long: `Start a new sandbox for a session that has ended. The sandbox gets the session's
rules, changes, conversation and services.

An agent gets its earlier arguments again, except for the first prompt, followed by
ARGS. If the session ran some other command, ARGS replace that command.`,
		Example: `  sandstile resume shop-k3x7
  sandstile resume --unattended shop-k3x7 -- "Now add a test"`,
		Args: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); dash >= 0 {
				args = args[:dash]
			}
			return command.OneArg("SESSION")(cmd, args)
		},
		ValidArgsFunction: env.CompleteArg(command.SessionsWithChanges()),
		RunE: command.WithClientFrom(env.ConnectOrStartLocal, func(ctx context.Context, admin *client.Client, args []string) error {
			return resume(ctx, env, admin, &flags, args[0], args[1:])
		}),
	}
	cmd.Flags().BoolVar(&flags.resetArgs, "reset-args", false, "do not give the agent its earlier arguments")
	flags.sandbox.addTo(cmd)
	return cmd
}

func resume(ctx context.Context, env *command.Env, admin *client.Client, flags *resumeFlags, name string, newArgs []string) error {
	session, err := admin.Session(ctx, name)
	if err != nil {
		return err
	}
	if session.Kind == api.KindSandbox && session.State == api.StateOpen {
		return fmt.Errorf("the sandbox of %s is still running: `sandstile session end %[1]s` ends it, and keeps its changes", session.Name)
	}
	stored, err := admin.StoredSandbox(ctx, session.ID)
	if err != nil {
		return err
	}
	if stored.Stored.IsZero() {
		return errors.New("its changes were never stored, so start anew with `sandstile run`")
	}
	changescmd.PrintUnstoredFiles(env.Console, stored)

	var recipe launch.Recipe
	if err := json.Unmarshal(stored.Plan.Recipe, &recipe); err != nil {
		return fmt.Errorf("what the session was started with cannot be read: %w", err)
	}
	recipe.Notes = dropMissingNotes(env.Console, recipe.Notes)

	r, err := newRunner(ctx, env, &flags.sandbox, stored.Plan, recipe)
	if err != nil {
		return err
	}
	defer r.Serve.Close()
	r.Resumed = true
	options := cmdline.ResumeOptions{NewArgs: newArgs, Mode: flags.sandbox.mode(env.Console)}
	if stored.Conversation && len(r.agent.Resume) > 0 {
		options.ConversationID, options.HasConversation, err = latestConversation(ctx, admin, session.ID, r.agent)
		if err != nil {
			return err
		}
	}
	args := resumeArgs(env.Console, flags, &r.Recipe, options)
	if err := r.prepare(ctx, session.Credentials); err != nil {
		return err
	}
	r.Task, err = task.FetchText(ctx, r.Plan.Repositories[0])
	if err != nil {
		r.Warn("the task's text is left out: " + err.Error())
	}
	// An interrupt does not cancel this call, so that supervise can end the session.
	request := api.ResumeSandboxRequest{Plan: r.Plan, Hold: recipe.SessionHold(flags.sandbox.unattended)}
	r.Run, err = r.Serve.ResumeSandbox(context.WithoutCancel(ctx), session.ID, request)
	if err != nil {
		return err
	}
	return r.supervise(ctx, args)
}

// latestConversation reports whether the session has a conversation of the agent, and returns its id if the
// agent's entry says how to find that.
func latestConversation(ctx context.Context, admin *client.Client, sessionID string, d agent.Definition) (id string, found bool, _ error) {
	archive, err := admin.Conversation(ctx, sessionID)
	if err != nil {
		return "", false, err
	}
	defer archive.Close()
	id, found, err = conversation.Latest(archive, agent.Set{d}.Conversation(), d.ConversationID)
	if err != nil {
		return "", false, fmt.Errorf("the stored conversation cannot be read: %w", err)
	}
	return id, found, nil
}

// resumeArgs returns the command line that the resumed sandbox runs, and shows it to the user. It
// updates the recipe for the next resume.
func resumeArgs(c *console.Console, flags *resumeFlags, recipe *launch.Recipe, options cmdline.ResumeOptions) []string {
	if flags.resetArgs && recipe.Agent != "" {
		recipe.Args = nil
	}
	args, omissions := recipe.Resume(options)
	for _, omission := range omissions {
		c.Messagef("Left out: %s, since %s.", formatArgs(omission.Args), omission.Reason)
	}
	if flags.sandbox.asJSON {
		return args
	}
	if recipe.Entry != nil && len(recipe.Entry.Resume) == 0 {
		c.Messagef("The entry of %s has no resume, so a new conversation begins, without the first prompt.", recipe.Agent)
	} else if recipe.Entry != nil && !options.HasConversation {
		c.Messagef("No conversation was stored, so a new one begins, without the first prompt.")
	}
	c.Messagef("Running: %s", formatArgs(args))
	return args
}

// formatArgs returns a command line for a person to read, with long arguments cut short.
func formatArgs(args []string) string {
	const maxArgLength = 60
	words := format.Each(args, func(arg string) string { return format.ShellWord(format.Truncate(arg, maxArgLength)) })
	return strings.Join(words, " ")
}

// dropMissingNotes removes the notes that were given by a path which has since gone, and says so.
func dropMissingNotes(c *console.Console, notes []string) []string {
	return slices.DeleteFunc(notes, func(note string) bool {
		if !filepath.IsAbs(note) {
			return false
		}
		_, err := os.Stat(note)
		if err != nil {
			c.Messagef("The note %s is left out: %v.", note, errors.Unwrap(err))
		}
		return err != nil
	})
}

// resumeSettings returns the settings of a resumed sandbox, before its own flags are applied.
func resumeSettings(stored, configured sandbox.Settings) sandbox.Settings {
	settings := stored
	// A flag for a time limit applies to one run only.
	settings.Idle, settings.Turn, settings.StoreEvery = configured.Idle, configured.Turn, configured.StoreEvery
	settings.Disk = cmp.Or(stored.Disk, configured.Disk) // A plan in format 1 has no disk limit.
	// The default image's name changes with its Dockerfile, so prepare chooses it afresh.
	if launch.IsDefaultImage(stored.Image) {
		settings.Image = ""
	}
	return settings
}
