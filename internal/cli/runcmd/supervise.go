package runcmd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/changes/patch"
	"github.com/sandstile/sandstile/internal/cli/changescmd"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/cli/format"
)

// exitInterrupted is the exit code that shells use for a process that SIGINT has ended.
const exitInterrupted = 130

// supervise builds the sandbox of a session that has just been opened, runs args in it, and has the
// server remove it. If the command fails, its exit code is returned as a [command.ExitCode].
func (r *runner) supervise(ctx context.Context, args []string) error {
	start := time.Now()
	// A terminal or a pipe that goes away must not kill this process before it has finished the sandbox.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP)
	defer stop()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	// sandboxCtx also ends when a heartbeat finds that the sandbox is over, with the reason as its cause.
	sandboxCtx, cancel := context.WithCancelCause(ctx)
	streams := &sandboxIO{console: r.env.Console, noInput: r.noInput}
	var heartbeats sync.WaitGroup
	heartbeats.Go(func() { cancel(r.sendHeartbeats(sandboxCtx, streams)) })

	r.printSession(sandboxCtx)
	ending, err := r.buildAndRun(sandboxCtx, streams, args)
	if cause := context.Cause(sandboxCtx); cause != nil {
		err = cause
	}
	if ctx.Err() != nil {
		ending, err = api.EndingExited, command.ExitCode(exitInterrupted)
	}
	cancel(nil)
	heartbeats.Wait()
	return r.finish(context.WithoutCancel(ctx), ending, start, err)
}

func (r *runner) printSession(ctx context.Context) {
	r.env.Warn(r.Run.Warnings...)
	session, settings := r.Run.Session, r.Plan.Settings
	if r.flags.asJSON {
		_ = json.NewEncoder(r.env.Err).Encode(session) // Stdout belongs to the sandbox's command.
		return
	}
	r.env.Messagef("Session %s (%s). It ends after %s with nothing happening, or a turn of %s.", session.Name, session.ID, settings.Idle, settings.Turn)
	if !r.env.ErrIsTerminal { // The link signs its reader in, so it must not end up in a log.
		r.env.Messagef("`sandstile ui` opens its page.")
	} else if link, err := r.Serve.PageLink(ctx); err == nil {
		r.env.Messagef("Its page: %s", link)
	}
}

// buildAndRun builds the sandbox and runs args in it. The ending says whether the command got to run.
func (r *runner) buildAndRun(ctx context.Context, streams *sandboxIO, args []string) (api.Ending, error) {
	if err := r.Build(ctx); err != nil {
		if r.engineInfo.IsSnapFailure(err) {
			err = fmt.Errorf("%w; the snap of Docker cannot start a container with no-new-privileges, which a sandbox needs: "+
				"install Ubuntu's package docker.io, Docker's own docker-ce or Podman in its place (`snap remove docker` also deletes its images and volumes)", err)
		}
		return api.EndingFailed, err
	}

	var err error
	if !r.flags.unattended && !r.noInput && r.env.IsInteractive() {
		err = streams.runOnTerminal(r.Command(ctx, args, true))
	} else {
		err = streams.runWithPipes(r.Command(ctx, args, false))
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = command.ExitCode(max(exit.ExitCode(), command.ExitFailure)) // A process that was killed has the code -1.
	}
	return api.EndingExited, err
}

// finish has the server store the changes and remove the sandbox, and says what can be done next.
// It returns runErr, unless there is something more important to report.
func (r *runner) finish(ctx context.Context, ending api.Ending, start time.Time, runErr error) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	session, err := r.Serve.FinishSandbox(ctx, r.Run, ending)
	if ctx.Err() != nil {
		return errors.New("interrupted; serve goes on storing the changes and removing the sandbox")
	}
	if errors.Is(err, client.ErrUnreachable) {
		r.Kill(ctx)
		if r.Plan.Review {
			return errors.New("serve has stopped, and the review with it")
		}
		return fmt.Errorf("serve has stopped, and the sandbox with it; no change is lost: `sandstile resume %s` goes on from there", r.Run.Session.ID)
	}
	if r.flags.unattended {
		r.printBlockedHosts(ctx, start)
	}
	if err != nil {
		if _, isExitCode := errors.AsType[command.ExitCode](runErr); runErr != nil && !isExitCode {
			r.env.Messagef("%s%v", command.ErrorPrefix, runErr)
		}
		return err
	}
	if session.State == api.StateOpen {
		return errors.New("this sandbox was ended, and its session has been resumed elsewhere")
	}

	// A new sandbox that failed before its command ran has no changes worth mentioning.
	neverRan := !r.Resumed && session.Ending == api.EndingFailed && ending != api.EndingExited
	if session.Kept && !neverRan {
		r.printNextSteps(ctx, session)
	}
	if session.Ending != ending { // The server had already ended the sandbox, for a reason of its own.
		return r.endingError(session.Ending)
	}
	return runErr
}

func (r *runner) printNextSteps(ctx context.Context, session api.Session) {
	// A name refers to the newest session that has it, so an older session needs its id.
	name := session.ID
	if newest, err := r.Serve.Session(ctx, session.Name); err == nil && newest.ID == session.ID {
		name = session.Name
	}
	r.env.Messagef("The sandbox is removed, and its changes are kept: sandstile diff %s; then apply, push, resume or discard it.", name)
	if stored, err := r.Serve.StoredSandbox(ctx, session.ID); err == nil {
		changescmd.PrintOtherWork(r.env.Console, patch.Request{}, stored)
	}
}

func (r *runner) printBlockedHosts(ctx context.Context, since time.Time) {
	hosts, err := r.Serve.Hosts(ctx, r.Run.Session.ID, api.RecordFilter{Outcome: filter.Blocked, Since: since})
	if err != nil {
		r.Warn("the blocked hosts cannot be listed: " + err.Error())
	}
	for _, host := range hosts {
		r.env.Messagef("Blocked: %s (requests: %d)", host.Host, host.Requests)
	}
}

// endingError says why the server has ended the sandbox. If the disk was the reason, it also says what to do about that.
func (r *runner) endingError(ending api.Ending) error {
	message := "the sandbox was ended because " + ending.Cause()
	switch ending {
	case api.EndingDisk:
		return fmt.Errorf("%s (%s); --disk SIZE gives it more", message, format.DiskSize(r.Plan.Settings.Disk))
	case api.EndingDiskFull:
		return fmt.Errorf("%s; `%s system df` shows what takes up its space", message, r.Plan.Engine)
	default:
		return errors.New(message)
	}
}
