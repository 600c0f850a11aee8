package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/server/state"
)

// stopPatience covers the moments in which a serve holds its folder and does not answer:
// the end of its start, and the end of a stop that someone else asked for.
const stopPatience = 10 * time.Second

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
	if folder.CheckFree() == nil {
		return reportNoServe(cmd.Context(), folder)
	}

	// Once it has been asked there is no time limit, as storing a sandbox's changes has none.
	var target state.Serving
	for asked, began := false, time.Now(); folder.CheckFree() != nil; {
		switch serving, err := folder.Serving(); {
		case errors.Is(err, state.ErrNotServing):
			if !asked && time.Since(began) > stopPatience {
				return fmt.Errorf("the serve on the state folder %s is still starting: try again when it is ready", folder)
			}
		case err != nil:
			return err
		case target.PID != 0 && serving.PID != target.PID:
			say("It has stopped, and another has been started.")
			return nil
		case !asked:
			target, err = serving, askToStop(cmd)
			leaving := errors.Is(err, client.ErrNoAnswer) || errors.Is(err, state.ErrNotServing)
			if asked = err == nil; !asked && (!leaving || time.Since(began) > stopPatience) {
				return fmt.Errorf("%w; serve is process %d, and SIGTERM stops it too", err, serving.PID)
			}
		}
		select {
		case <-time.After(servePause):
		case <-cmd.Context().Done():
			return fmt.Errorf("%w; serve may go on stopping", errInterrupted)
		}
	}
	switch {
	case folder.Missing():
		return fmt.Errorf("the state folder was deleted or moved while serve was stopping, so its end cannot be seen; serve is process %d", target.PID)
	case folder.Abandoned():
		return errors.New("serve has ended, but not in good order, so its last records may be lost: see its log")
	}
	say("It has stopped.")
	return nil
}

// reportNoServe is for a folder that is not locked. If it may have been deleted or replaced
// under a serve, that serve first gets the time to notice.
func reportNoServe(ctx context.Context, folder state.Folder) error {
	if !folder.Missing() && !folder.Abandoned() {
		say("No serve is running on the state folder %s.", folder)
		return nil
	}
	select {
	case <-time.After(2 * state.CheckInterval):
	case <-ctx.Done():
		return errInterrupted
	}
	say("No serve is running on the state folder %s. A serve whose folder is deleted or replaced stops by itself.", folder)
	return nil
}
