package servecmd

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/cli/console"
	"github.com/sandstile/sandstile/internal/server/state"
)

const (
	stopPollInterval = 20 * time.Millisecond
	// stopRequestTimeout covers the moments in which a server has locked its folder but does not
	// answer: the end of its start, and the end of a stop that someone else has asked for.
	stopRequestTimeout = 10 * time.Second
)

// NewStopCommand returns the stop command.
func NewStopCommand(env *command.Env) *cobra.Command {
	return &cobra.Command{
		Use:   "stop",
		Short: "Stop the running server and its sandboxes",
		Long: `Stop the server as SIGTERM does, and wait until it has stopped. Open requests get
a few seconds to finish. Running sandboxes end, and their changes are kept.

If SANDSTILE_ADMIN_URL names the server, the command asks it to stop but does not wait.`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return errors.New("stop is for all of serve, and takes no argument; `sandstile session end NAME` ends one session")
			}
			return nil
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: command.Action(func(ctx context.Context, _ []string) error {
			if env.UsesRemoteServer() {
				return requestStop(ctx, env)
			}
			return stopLocalServer(ctx, env)
		}),
	}
}

func requestStop(ctx context.Context, env *command.Env) error {
	admin, err := env.Connect(ctx)
	if err != nil {
		return err
	}
	defer admin.Close()
	if err := admin.Stop(ctx); err != nil {
		return err
	}
	env.Messagef("Asked serve to stop.")
	return nil
}

// stopLocalServer asks the server to stop, and waits until it has unlocked the state folder. Once
// the server has accepted the request there is no time limit, because storing a sandbox's changes has none.
func stopLocalServer(ctx context.Context, env *command.Env) error {
	folder, err := env.StateFolder()
	if err != nil {
		return err
	}
	if folder.CheckUnlocked() == nil {
		return reportNoServer(ctx, env, folder)
	}

	var (
		pid      int  // the process that is being stopped, once it is known
		accepted bool // whether that process has accepted the request
	)
	deadline := time.Now().Add(stopRequestTimeout)
	for folder.CheckUnlocked() != nil {
		serving, err := folder.RunningServer()
		switch {
		case errors.Is(err, state.ErrNotServing):
			if !accepted && time.Now().After(deadline) {
				return fmt.Errorf("the serve on the state folder %s is still starting: try again when it is ready", folder)
			}
		case err != nil:
			return err
		case pid != 0 && serving.PID != pid:
			env.Messagef("It has stopped, and another has been started.")
			return nil
		case !accepted:
			pid = serving.PID
			err := requestStop(ctx, env)
			accepted = err == nil
			mayBeStopping := errors.Is(err, client.ErrUnreachable) || errors.Is(err, state.ErrNotServing)
			if !accepted && (!mayBeStopping || time.Now().After(deadline)) {
				return fmt.Errorf("%w; serve is process %d, and SIGTERM stops it too", err, pid)
			}
		}
		select {
		case <-time.After(stopPollInterval):
		case <-ctx.Done():
			return fmt.Errorf("%w; serve may go on stopping", console.ErrInterrupted)
		}
	}

	switch {
	case folder.LockFileMissing():
		return fmt.Errorf("the state folder was deleted or moved while serve was stopping, so its end cannot be seen; serve is process %d", pid)
	case folder.HadUncleanShutdown():
		return errors.New("serve has ended, but not in good order, so its last records may be lost: see its log")
	}
	env.Messagef("It has stopped.")
	return nil
}

// reportNoServer reports that the folder is not locked. If the folder may have been deleted or
// replaced under a running server, it first gives that server the time to notice and stop.
func reportNoServer(ctx context.Context, env *command.Env, folder state.Folder) error {
	if !folder.LockFileMissing() && !folder.HadUncleanShutdown() {
		env.Messagef("No serve is running on the state folder %s.", folder)
		return nil
	}
	select {
	case <-time.After(2 * state.CheckInterval):
	case <-ctx.Done():
		return console.ErrInterrupted
	}
	env.Messagef("No serve is running on the state folder %s. A serve whose folder is deleted or replaced stops by itself.", folder)
	return nil
}
