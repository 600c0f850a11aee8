package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/changes/task"
	"github.com/sandstile/sandstile/internal/sandbox/launch"
)

type resumeFlags struct {
	sandboxFlags
	resetArgs bool
}

func newResumeCommand() *cobra.Command {
	var flags resumeFlags
	cmd := &cobra.Command{
		Use:   "resume [flags] SESSION [-- ARGS]",
		Short: "Start a new sandbox with a session's changes and its conversation",
		Long: `Start a new sandbox for a session that has ended, with its rules, changes, conversation
and services. Its agent gets the same arguments without the first prompt, and ARGS are added
to them. If it ran another command, ARGS take that one's place.`,
		Example: `  sandstile resume shop-k3x7
  sandstile resume --unattended shop-k3x7 -- "Now add a test"`,
		Args: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); dash >= 0 {
				args = args[:dash]
			}
			return needs("SESSION")(cmd, args)
		},
		ValidArgsFunction: completeArgument(keptSessions),
		RunE:              action(func(cmd *cobra.Command, args []string) error { return resume(cmd, &flags, args[0], args[1:]) }),
	}
	cmd.Flags().BoolVar(&flags.resetArgs, "reset-args", false, "forget the arguments that the agent had before")
	flags.addTo(cmd)
	return cmd
}

func resume(cmd *cobra.Command, flags *resumeFlags, name string, args []string) error {
	ctx := cmd.Context()
	serve, err := ensureServe(cmd)
	if err != nil {
		return err
	}
	defer serve.Close()
	found, err := serve.Session(ctx, name)
	if err == nil && found.Kind == api.KindSandbox && found.State == api.StateOpen {
		err = fmt.Errorf("the sandbox of %s is still running: `sandstile session end %[1]s` ends it, and keeps its changes", found.Name)
	}
	if err != nil {
		return err
	}
	kept, err := serve.Kept(ctx, found.ID)
	if err != nil {
		return err
	}
	if kept.Stored.IsZero() {
		return errors.New("its changes were never stored, so start anew with `sandstile run`")
	}
	sayLeftOut(kept)
	var recipe launch.Recipe
	if err := json.Unmarshal(kept.Plan.Recipe, &recipe); err != nil {
		return fmt.Errorf("what the session was started with cannot be read: %w", err)
	}
	command, err := flags.command(ctx, serve, found.ID, kept, &recipe, args)
	if err != nil {
		return err
	}

	recipe.Notes = slices.DeleteFunc(recipe.Notes, func(note string) bool {
		_, err := os.Stat(note)
		gone := err != nil && filepath.IsAbs(note)
		if gone {
			say("The note %s is left out: %v.", note, errors.Unwrap(err))
		}
		return gone
	})
	configured, err := serve.SandboxSettings(ctx)
	if err != nil {
		return err
	}
	was := &kept.Plan.Settings
	was.Idle, was.Turn, was.StoreEvery = configured.Idle, configured.Turn, configured.StoreEvery // their flags were for one run
	was.Disk = cmp.Or(was.Disk, configured.Disk)                                                 // a plan of format 1 has none
	if launch.IsDefaultImage(was.Image) {
		was.Image = "" // whose name changes with its Dockerfile
	}

	r, err := prepare(cmd, &flags.sandboxFlags, kept.Plan, recipe)
	if err != nil {
		return err
	}
	defer r.Serve.Close()
	r.Resumed = true
	if err := r.getReady(ctx, found.Credentials); err != nil {
		return err
	}
	if r.Task, err = task.FetchText(ctx, kept.Plan.Repositories[0]); err != nil {
		r.Warn("the task's text is left out: " + err.Error())
	}
	if r.Stay, err = r.Serve.ResumeSandbox(context.WithoutCancel(ctx), found.ID, api.Resumption{Plan: r.Plan, Hold: recipe.HoldWhen(flags.unattended)}); err != nil {
		return err
	}
	return r.attend(ctx, command)
}
