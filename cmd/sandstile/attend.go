package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/changes/patch"
)

const (
	pulsePause = time.Second
	// missedPulses is how many may get no answer before serve counts as gone.
	missedPulses    = 3
	exitInterrupted = 130
)

var errServeGone = errors.New("serve has gone")

type endedBy api.Ending

func (e endedBy) Error() string { return "the sandbox was ended because " + api.Ending(e).Cause() }

// attend builds the sandbox of a session that has just been opened, runs command in it,
// and has it removed.
func (r *runner) attend(ctx context.Context, command []string) error {
	began := time.Now()
	// A terminal or a pipe that goes away ends the sandbox in good order too.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP)
	defer stop()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	running, cancel := context.WithCancelCause(ctx)
	var pulsing sync.WaitGroup
	display := &display{noInput: r.noInput}
	pulsing.Go(func() { cancel(r.keepPulse(running, display)) })

	r.describe(running)
	ending, err := api.EndingFailed, r.explainStart(r.Build(running))
	if err == nil {
		onTerminal := !r.unattended && !r.noInput && isTerminal(os.Stdin) && isTerminal(os.Stdout)
		ending, err = api.EndingExited, display.run(r.Command(running, command, onTerminal), onTerminal)
	}
	cause := context.Cause(running)
	if ctx.Err() != nil {
		ending, cause = api.EndingExited, exitCode(exitInterrupted)
	}
	cancel(nil)
	pulsing.Wait()

	if exit, ok := errors.AsType[*exec.ExitError](err); ok && ending == api.EndingExited {
		err = exitCode(max(exit.ExitCode(), exitFailure)) // it has none if it was killed
	}
	if cause != nil {
		err = cause
	}
	return r.finish(context.WithoutCancel(ctx), ending, began, err)
}

func (r *runner) describe(ctx context.Context) {
	warn(r.Stay.Warnings)
	s, limits := r.Stay.Session, r.Plan.Settings
	if r.asJSON {
		_ = json.NewEncoder(os.Stderr).Encode(s) // stdout is the command's
		return
	}
	say("Session %s (%s). It ends after %s with nothing happening, or a turn of %s.", s.Name, s.ID, limits.Idle, limits.Turn)
	if !isTerminal(os.Stderr) { // a log is no place for a link that lets its reader in
		say("`sandstile ui` opens its page.")
	} else if link, err := r.Serve.PageLink(ctx); err == nil {
		say("Its page: %s", link)
	}
}

// keepPulse returns why the sandbox is over, or nil when ctx ends.
func (r *runner) keepPulse(ctx context.Context, d *display) error {
	var last api.SandboxStatus
	for missed := 0; missed < missedPulses; {
		select {
		case <-time.After(pulsePause):
		case <-ctx.Done():
			return nil
		}
		news, err := r.Serve.Heartbeat(ctx, r.Stay, d.pulse())
		switch {
		case err != nil:
			missed++
		case news.Ending != "":
			return r.endingError(news.Ending)
		default:
			r.tell(d, last, news)
			missed, last = 0, news
		}
	}
	return errServeGone
}

// tell shows what is new.
func (r *runner) tell(d *display, last, news api.SandboxStatus) {
	if r.unattended { // its blocked hosts come at the end
		news.Pending = nil
	}
	fresh := slices.DeleteFunc(slices.Clone(news.Pending), func(rule string) bool { return slices.Contains(last.Pending, rule) })
	title, diskWarned := r.tellOfDisk(d, last.Disk, news.Disk)
	if len(news.Pending) > 0 {
		title = append(title, fmt.Sprintf("%d pending: %s", len(news.Pending), strings.Join(news.Pending, ", ")))
	}
	warned := news.Near != "" && news.Near != last.Near
	if news.Near != "" {
		title = append(title, "ends in "+news.Left.String())
	}
	if warned {
		unless := map[api.Ending]string{api.EndingIdle: "unless something happens", api.EndingTurn: "unless you type, since one turn may last " + r.Plan.Settings.Turn.String()}
		kept := map[bool]string{false: " Its changes will be kept."}[r.Plan.Review]
		d.say(fmt.Sprintf("Sandstile: this sandbox ends in %s, %s.%s", news.Left, unless[news.Near], kept))
	}
	if !d.show(strings.Join(title, "; "), warned || diskWarned || len(fresh) > 0) {
		for _, rule := range fresh {
			d.say(fmt.Sprintf("Sandstile: %s is pending. Decide with `sandstile ui` or `sandstile pending --watch`.", rule))
		}
	}
}

// finish has the sandbox removed, and returns the run's result, which is outcome if all went well.
func (r *runner) finish(ctx context.Context, ending api.Ending, began time.Time, outcome error) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	ended, err := r.Serve.FinishSandbox(ctx, r.Stay, ending)
	if ctx.Err() != nil {
		return errors.New("interrupted; serve goes on storing the changes and removing the sandbox")
	}
	if errors.Is(err, client.ErrNoAnswer) {
		if r.Halt(ctx); r.Plan.Review {
			return errors.New("serve has stopped, and the review with it")
		}
		return fmt.Errorf("serve has stopped, and the sandbox with it; no change is lost: `sandstile resume %s` goes on from there", r.Stay.Session.ID)
	}
	if r.unattended {
		r.printBlocked(ctx, began)
	}
	switch {
	case err != nil:
		if _, onlyCode := errors.AsType[exitCode](outcome); outcome != nil && !onlyCode {
			say("sandstile: %v", outcome)
		}
		return err
	case ended.State == api.StateOpen:
		return errors.New("this sandbox was ended, and its session has been resumed elsewhere")
	case ended.Kept && (ended.Ending != api.EndingFailed || r.Resumed || ending == api.EndingExited):
		name := ended.ID
		if newest, err := r.Serve.Session(ctx, ended.Name); err == nil && newest.ID == ended.ID {
			name = ended.Name
		}
		say("The sandbox is removed, and its changes are kept: sandstile diff %s; then apply, push, resume or discard it.", name)
		if kept, err := r.Serve.Kept(ctx, ended.ID); err == nil {
			sayRest(patch.Request{}, kept)
		}
	}
	if ended.Ending != ending {
		return r.endingError(ended.Ending)
	}
	return outcome
}

func (r *runner) printBlocked(ctx context.Context, since time.Time) {
	hosts, err := r.Serve.Hosts(ctx, r.Stay.Session.ID, api.Selection{Outcome: filter.Blocked, Since: since})
	if err != nil {
		r.Warn("the blocked hosts cannot be listed: " + err.Error())
	}
	for _, host := range hosts {
		say("Blocked: %s (requests: %d)", host.Host, host.Requests)
	}
}
