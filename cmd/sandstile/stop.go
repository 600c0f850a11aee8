package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/state"
)

func newStopCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "stop",
		Short: "Stop the running serve, and its sandboxes",
		Long: `Stop serve as SIGTERM does, and wait until it has stopped. Open requests get a few
seconds to finish. Sandboxes end, and their changes are kept.

It does not wait for a serve that SANDSTILE_ADMIN_URL names.`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return errors.New("stop is for all of serve, and takes no argument; `sandstile session end NAME` ends one session")
			}
			return nil
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: action(func(cmd *cobra.Command, _ []string) error {
			if servesElsewhere(cmd) {
				return askToStop(cmd)
			}
			return stopOwnServe(cmd)
		}),
	}
}

func askToStop(cmd *cobra.Command) error {
	serve, err := findServe(cmd)
	if err != nil {
		return err
	}
	defer serve.Close()
	if err := serve.Stop(cmd.Context()); err != nil {
		return err
	}
	say("Asked serve to stop.")
	return nil
}

func stopOwnServe(cmd *cobra.Command) error {
	folder, err := stateFolder(cmd)
	if err != nil {
		return err
	}
	serving, err := folder.Serving()
	switch {
	case errors.Is(err, state.ErrNotServing) && folder.CheckFree() == nil:
		say("No serve is running on the state folder %s.", folder)
		return nil
	case errors.Is(err, state.ErrNotServing):
		return fmt.Errorf("the serve on the state folder %s is just starting or stopping: try again in a moment", folder)
	case err != nil:
		return err
	}
	if err := askToStop(cmd); err != nil {
		return err
	}
	if err := awaitEnd(cmd.Context(), folder, serving); err != nil {
		return err
	}
	say("It has stopped.")
	return nil
}

// awaitEnd has no time limit, as storing a sandbox's changes has none. It does not wait for
// a successor, which a supervisor may start at once.
func awaitEnd(ctx context.Context, folder state.Folder, stopping state.Serving) error {
	for folder.CheckFree() != nil {
		switch now, err := folder.Serving(); {
		case err == nil && now != stopping:
			return nil
		case err != nil && !errors.Is(err, state.ErrNotServing):
			return err
		}
		select {
		case <-time.After(servePause):
		case <-ctx.Done():
			return errInterrupted
		}
	}
	return nil
}
